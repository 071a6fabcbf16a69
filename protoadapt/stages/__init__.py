"""What the DVC stages share: where their files are, and how they start and fail."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from protoadapt.benchmark import Result, read_results
from protoadapt.errors import as_program
from protoadapt.own_methods import is_own
from protoadapt.params import Params, load_params

STAGE_OF = {"nn": "mncp", "ncp": "mncp", "mncp": "mncp", "cpr": "cpr", "consensus": "consensus"}
METHOD_STAGES = ("mncp", "cpr", "baselines", "consensus", "own_methods")
BENCHMARK_TABLES = Path("metrics/benchmarks")
VIEWS_FILE = Path("data/params/views.json")


def stage_of(method: str) -> str:
    return "own_methods" if is_own(method) else STAGE_OF.get(method, "baselines")


def survey_file(name: str) -> Path:
    return Path("data/survey", f"{name}.json")


def features_file(dataset: str, backbone: int = 0) -> Path:
    """By the backbone's place in the list. DVC needs fixed outputs, so all but the first share a folder."""
    return (
        backbones_folder(dataset) / f"{backbone}.npz" if backbone else Path("data/features", f"{dataset}.npz")
    )


def backbones_folder(dataset: str) -> Path:
    return Path("data/backbones", dataset)


def file_stem(text: str) -> str:
    return re.sub(r"[^\w.@-]", "_", text)


def manifest_file(dataset: str) -> Path:
    return Path("data/manifests", f"{dataset}.json")


def results_file(dataset: str, stage: str) -> Path:
    return Path("data/results", dataset, f"{stage}.json")


def method_results(params: Params) -> list[Result]:
    """By name, never by glob: data sets that are no longer asked for leave their files behind."""
    stages = set(map(stage_of, params.methods))
    files = (results_file(name, stage) for name in params.datasets for stage in stages)
    lists = {"dataset": params.datasets, "setting": params.settings, "method": params.methods}
    # The sort is stable, so a method's backbones stay in their order.
    results = (result for file in files for result in read_results(file))
    return sorted(results, key=lambda each: [order.index(getattr(each, key)) for key, order in lists.items()])


def study_results(params: Params) -> list[Result]:
    files = (results_file(name, f"study-{study}") for name in params.datasets for study in params.studies)
    return [result for file in files for result in read_results(file)]


def run_stage(stage: Callable[..., None]) -> None:
    """Call `stage` with the params and the command's arguments."""
    with as_program():
        stage(load_params(), *sys.argv[1:])
