"""`make tables`: run all that can be obtained as a DVC experiment, which leaves the workspace as it is."""

import os
import shutil
import subprocess
import time
from pathlib import Path

from dvc.api import DVCFileSystem

from protoadapt.benchmark import TABLE_FORMATS
from protoadapt.config import Params
from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import find_obtainable
from protoadapt.data.tasks import SETTINGS
from protoadapt.errors import InputError
from protoadapt.methods import METHODS
from protoadapt.stages import run_stage
from protoadapt.storage import atomic_path

OUTPUT = Path("metrics/tables")


def main(params: Params, *asked: str) -> None:
    """`asked` replaces the usual data sets; a name after `+` adds to them."""
    usual = [name for name, entry in catalogue().items() if not entry.large]
    names = [name for name in asked if name[0] != "+"] or usual
    names = list(dict.fromkeys(names + [name[1:] for name in asked if name[0] == "+"]))
    if unknown := [name for name in names if name not in catalogue()]:
        raise InputError(f"unknown data set {unknown[0]!r}; choose from {', '.join(catalogue())}")
    if _git("rev-parse", "--verify", "HEAD").returncode:
        raise InputError("a DVC experiment needs a commit: run `git add -A && git commit -m start` first")

    obtainable, problems = find_obtainable([params.dataset(name) for name in names])
    if "visda" not in names:
        problems.append("visda is large, and runs only on request: make tables VISDA=1")
    left_out = "".join(f"\n- {problem}" for problem in problems)
    if not obtainable:
        raise InputError(f"no data set could be obtained:{left_out}")
    print("Running", ", ".join(dataset.name for dataset in obtainable), flush=True)

    lists = {
        "datasets": [dataset.name for dataset in obtainable],
        "settings": SETTINGS,
        "methods": METHODS,
        "studies": dict.fromkeys(["ablations", *params.studies]),
        "tables": TABLE_FORMATS,
    } | {f"++domains.{each.name}": each.domains for each in obtainable if each != catalogue()[each.name]}
    experiment = time.strftime("tables-%Y%m%d-%H%M%S")
    _run_experiment(experiment, [f"--set-param={key}=[{','.join(values)}]" for key, values in lists.items()])
    with atomic_path(OUTPUT) as fresh:
        DVCFileSystem(".", rev=experiment).get(OUTPUT.as_posix(), str(fresh), recursive=True)
        shutil.rmtree(OUTPUT, ignore_errors=True)
    print(f"\nThe tables are in {OUTPUT} and in MLflow. Open {OUTPUT}/html/report.html")
    if problems:
        print(f"\nNot run, so their cells are empty:{left_out}")


def _git(*arguments: str) -> subprocess.CompletedProcess:
    return subprocess.run(["git", *arguments], capture_output=True)


def _run_experiment(name: str, overrides: list[str]) -> None:
    environment = dict(os.environ)
    if _git("config", "user.email").returncode:  # the experiment is a hidden commit, which needs an author
        for role in ("AUTHOR", "COMMITTER"):
            environment.setdefault(f"GIT_{role}_NAME", "protoadapt")
            environment.setdefault(f"GIT_{role}_EMAIL", "protoadapt@localhost")
    if subprocess.run(
        ["dvc", "exp", "run", "--temp", "--name", name, *overrides], env=environment
    ).returncode:
        raise InputError("the pipeline failed, as shown above. Finished work is kept for the next run.")


if __name__ == "__main__":
    run_stage(main)
