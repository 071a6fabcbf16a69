"""What the DVC stages share: where their files are, and how they start and fail."""

import sys
from collections.abc import Callable
from pathlib import Path

from protoadapt.benchmark import Result, read_results
from protoadapt.config import Params, load_params
from protoadapt.errors import as_program

STAGE_OF = {"nn": "mncp", "ncp": "mncp", "mncp": "mncp", "cpr": "cpr", "consensus": "consensus"}
VIEWS_FILE = Path("data/params/views.json")


def stage_of(method: str) -> str:
    return STAGE_OF.get(method, "baselines")


def features_file(dataset: str) -> Path:
    return Path("data/features", f"{dataset}.npz")


def manifest_file(dataset: str) -> Path:
    return Path("data/manifests", f"{dataset}.json")


def results_file(dataset: str, stage: str) -> Path:
    return Path("data/results", dataset, f"{stage}.json")


def method_results(params: Params) -> list[Result]:
    """By name, never by glob: data sets that are no longer asked for leave their files behind."""
    stages = set(map(stage_of, params.methods))
    files = (results_file(name, stage) for name in params.datasets for stage in stages)
    lists = {"dataset": params.datasets, "setting": params.settings, "method": params.methods}
    results = (result for file in files for result in read_results(file))
    return sorted(results, key=lambda each: [order.index(getattr(each, key)) for key, order in lists.items()])


def study_results(params: Params) -> list[Result]:
    files = (results_file(name, f"study-{study}") for name in params.datasets for study in params.studies)
    return [result for file in files for result in read_results(file)]


def run_stage(stage: Callable[..., None]) -> None:
    """Call `stage` with the params and the command's arguments."""
    with as_program():
        stage(load_params(), *sys.argv[1:])
