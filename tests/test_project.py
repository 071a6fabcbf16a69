"""`protoadapt init`, and a project that runs a built wheel, far from the checkout."""

import os
import re
import subprocess
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from perf.clone import Clone
from tests.support import CHECKOUT, write_blobs


def git(*arguments):
    return subprocess.check_output(["git", *arguments], text=True)


@pytest.mark.slow
def test_a_wheel_makes_a_project_that_runs_and_follows_an_upgrade(tmp_path):
    (wheel,) = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site := tmp_path / "site")
    project = Clone(tmp_path)
    project.environment["PYTHONPATH"] = str(site)
    (project.folder / "set").mkdir(parents=True)
    project.run("python -m protoadapt init .")
    for name in ("dvc.yaml", "params.yaml"):
        assert (project.folder / name).read_bytes() == (CHECKOUT / name).read_bytes()

    for seed, domain in enumerate(["day", "dusk"]):
        write_blobs(project.folder / f"set/{domain}.npz", "abc", seed=seed)
    page = (CHECKOUT / "docs/benchmarks.md").read_text(encoding="utf-8")
    (project.folder / "mine.py").write_text(re.search(r"```py\n(.*?)```", page, re.DOTALL)[1])
    project.set_params(
        datasets=["b"], benchmarks={"b": {"root": "set"}}, methods=["mncp", "spl", "mine:Centred"]
    )
    # Git tracks neither the data nor the method, so the experiment's copy has neither.
    project.run("git config user.name test")
    project.run("git config user.email test@localhost")
    project.run("dvc exp run --temp --name first -S k=3 -S +Centred.strength=0.4")
    assert project.runs("mncp")[0].data.params["k"] == "3"
    assert project.runs("mine:Centred")[0].data.params["strength"] == "0.4"
    assert project.runs("mine:Centred")[0].data.metrics["score"] == 100

    def surveyed():
        project.run("python -m protoadapt.stages.survey")
        return {(file.stem, file.read_bytes()) for file in (project.folder / "data/survey").iterdir()}

    before = surveyed()
    for name in ("methods/capls.py", "__init__.py", "cli.py"):
        with (site / "protoadapt" / name).open("a") as file:
            file.write("UPGRADED = True\n")
    assert {stage for stage, _ in surveyed() - before} == {"baselines", "study", "all"}


def test_init_loses_nothing_of_a_folder_in_use(shell, monkeypatch):
    for name in ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.delenv("GIT_AUTHOR_EMAIL", raising=False)
    Path(".gitignore").write_text("secret.txt")
    Path("notes.txt").write_text("mine")
    assert "needs a git identity" in shell.succeeds("init .")
    assert Path(".gitignore").read_text() == "secret.txt\n" + (CHECKOUT / ".gitignore").read_text()
    assert git("status", "--porcelain") == "?? notes.txt\n"
    assert "up to date" in shell.succeeds("init .")

    for name in ("dvc.yaml", "params.yaml"):
        Path(name).write_text("edited: true\n")
    assert "--overwrite" in shell.fails("init .")
    assert Path("dvc.yaml").read_text() == "edited: true\n"
    shell.succeeds("init . --overwrite")
    assert git("status", "--porcelain") == " M params.yaml\n?? notes.txt\n"
    assert "is a file" in shell.fails("init notes.txt")
    assert "no mlflow.db" in shell.fails("ui")
