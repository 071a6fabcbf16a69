"""What the DVC stages share: where their files are, and how they start and fail."""

import sys
from collections.abc import Callable
from pathlib import Path

from protoadapt.datasets.own import Sides, read_sides
from protoadapt.errors import InputError
from protoadapt.evaluation.results import Result, read_results
from protoadapt.methods import METHODS
from protoadapt.notes import collected_notes
from protoadapt.params import Params, load_params


def watch_file(dataset: str) -> Path:
    return Path("data/own", f"data-{dataset}.json")


def features_file(dataset: str) -> Path:
    return Path("data/features", f"{dataset}.npz")


def results_file(dataset: str, stage: str) -> Path:
    return Path("data/results", dataset, f"{stage}.json")


def method_results(params: Params) -> list[Result]:
    """By name, never by glob: data sets that are no longer asked for leave their files behind."""
    stages = dict.fromkeys(method.stage for method in METHODS.values())
    results = [
        each
        for name in params.datasets
        for stage in stages
        for each in read_results(results_file(name, stage))
    ]
    return sorted(
        results, key=lambda each: (params.datasets.index(each.dataset), params.settings.index(each.setting))
    )


def study_results(params: Params) -> list[Result]:
    files = (results_file(name, f"study-{study}") for name in params.datasets for study in params.studies)
    return [result for file in files for result in read_results(file)]


def own_sides(params: Params, name: str) -> Sides:
    with collected_notes(show=False):  # the watch stage has shown them
        return read_sides(params.own[name].data())


def run_stage(stage: Callable[..., None]) -> None:
    """Call `stage` with the checked params and the command's arguments. A user's mistake gets one line."""
    try:
        stage(load_params(), *sys.argv[1:])
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
