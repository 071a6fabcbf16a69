"""Time and peak memory of the methods at each size, through each interface, beside plain scikit-learn.

    python -m perf.sizes --sizes office31 visda --methods mncp cpr --through estimator peer

`visda10` writes 17 GB to the temporary folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from perf.baselines import PUBLISHED
from perf.clone import Clone
from perf.common import measure, print_heading, real_tasks, seconds
from perf.synthetic import write_labels, write_task
from protoadapt.errors import InputError
from protoadapt.methods import METHODS, estimator_class
from protoadapt.methods.base import Problem

SIZES = {
    "visda": (150_000, 55_000, 12),
    "classes345": (35_000, 20_000, 345),
    "visda10": (1_500_000, 550_000, 12),
}
INTERFACES = ("estimator", "peer", "command", "pipeline")
PEERS = ("nn", "ncp", "mncp")  # CPR's is in perf.cpr, and the others' in perf.adapters


def write_office31(folder: Path) -> None:
    (task,) = (task for task in real_tasks("office31", "closed") if task.name == "A-W")
    for name, rows in (("source", task.source_rows), ("target", task.target_rows)):
        np.save(folder / f"{name}.npy", task.source.features[rows])
        write_labels(folder, name, task.source.labels[rows])


def peer(method: str, problem: Problem) -> np.ndarray:
    from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
    from sklearn.preprocessing import normalize

    from perf.mncp import plain_mncp

    if method == "nn":
        return KNeighborsClassifier(1).fit(problem.X, problem.y).predict(problem.X_target)
    if method == "ncp":
        return NearestCentroid().fit(normalize(problem.X), problem.y).predict(normalize(problem.X_target))
    return plain_mncp(problem)


def fit_here(folder: str, method: str, interface: str) -> None:
    """Runs in a process of its own, and prints the time of the fit alone."""
    names = ("source", "source.labels", "target", "target.labels")
    source, labels, target, truth = (np.load(f"{folder}/{name}.npy", mmap_mode="r") for name in names)
    estimator, found = estimator_class(method)(), []
    fit = partial(peer, method, Problem(source, labels, target))
    ours = lambda: estimator.fit(source, labels, target).transduction_  # noqa: E731
    try:
        time = seconds(
            lambda: found.append(fit() if interface == "peer" else ours()), 1 + (len(source) < 5000)
        )
    except InputError as error:
        sys.exit(str(error))
    print(json.dumps({"seconds": time, "accuracy": float(np.mean(found[0] == truth))}))


def run_case(folder: Path, method: str, interface: str) -> str:
    source, target = str(folder / "source.npy"), str(folder / "target.npy")
    with tempfile.TemporaryDirectory() as scratch:
        directory, variables = None, Clone(Path(scratch)).environment
        if interface == "command":
            command = [
                sys.executable,
                "-m",
                "protoadapt",
                "adapt",
                source,
                target,
                "--method",
                method,
                "--out",
                f"{scratch}/run",
            ]
        elif interface == "pipeline":
            own = {"big": {"source": source, "target": target}}
            directory = Clone.fresh(
                Path(scratch), own=own, datasets=["big"], methods=[method], seeds=1
            ).folder
            command = ["dvc", "repro"]
        else:
            code = "import sys, perf.sizes; perf.sizes.fit_here(*sys.argv[1:])"
            command = [sys.executable, "-c", code, str(folder), method, interface]
        try:
            time, memory, output = measure(command, directory, variables)
        except subprocess.CalledProcessError as error:
            return f"stopped: {error.output.strip().splitlines()[-1:] or error.returncode}"
    if interface in ("estimator", "peer"):
        reported = json.loads(output.splitlines()[-1])
        return f"{reported['seconds']:8.2f} s {memory:6.2f} GB  accuracy {reported['accuracy']:.1%}"
    return f"{time:8.2f} s {memory:6.2f} GB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for option, choices in {
        "sizes": ["office31", *SIZES],
        "methods": [*METHODS],
        "through": [*INTERFACES],
    }.items():
        usual = [choice for choice in choices if choice not in PUBLISHED["universal"]]  # those take hours
        parser.add_argument(f"--{option}", nargs="+", choices=choices, default=usual)
    options = parser.parse_args()
    print_heading("Methods by size; memory is the peak that is not backed by files")
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            write_task(Path(scratch), *SIZES[size]) if size in SIZES else write_office31(Path(scratch))
            # These two hold all features in memory, several times over.
            skipped = ("peer", "pipeline") if size == "visda10" else ()
            for method in options.methods:
                for interface in options.through:
                    if interface not in skipped and (interface != "peer" or method in PEERS):
                        found = run_case(Path(scratch), method, interface)
                        print(f"  {size:11}{method:10}{interface:10}{found}", flush=True)


if __name__ == "__main__":
    main()
