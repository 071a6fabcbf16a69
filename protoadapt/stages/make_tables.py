"""`protoadapt tables`: run all that can be had as a DVC experiment, which leaves the workspace alone."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from dvc.api import DVCFileSystem

from protoadapt.benchmark import TABLE_FORMATS
from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import find_obtainable
from protoadapt.data.tasks import SETTINGS
from protoadapt.errors import InputError
from protoadapt.methods import METHODS
from protoadapt.params import Params
from protoadapt.project import git, with_author, with_own_python
from protoadapt.storage import atomic_path

OUTPUT = Path("metrics/tables")


def make_tables(params: Params, asked: list[str], visda: bool) -> None:
    """`asked` replaces the usual data sets."""
    usual = [name for name, entry in catalogue().items() if not entry.large]
    names = list(dict.fromkeys((asked or usual) + ["visda"] * visda))
    if unknown := [name for name in names if name not in catalogue()]:
        raise InputError(
            f"unknown data set {unknown[0]!r}; choose from {', '.join(catalogue())}. "
            "A benchmark of your own gets its tables from dvc repro"
        )
    if git(Path(), "rev-parse", "--verify", "HEAD").returncode:
        raise InputError("a DVC experiment needs a commit: run `git add -A && git commit -m start` first")

    obtainable, problems = find_obtainable([params.dataset(name) for name in names])
    if "visda" not in names:
        problems.append(
            "visda is large, and runs only on request: make tables VISDA=1, or protoadapt tables --visda"
        )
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


def _run_experiment(name: str, overrides: list[str]) -> None:
    """It is a hidden commit, and so needs an author."""
    command = [sys.executable, "-m", "dvc", "exp", "run", "--temp", "--name", name, *overrides]
    if subprocess.run(command, env=with_own_python(with_author(Path()))).returncode:
        raise InputError("the pipeline failed, as shown above. Finished work is kept for the next run.")
