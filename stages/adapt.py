"""Run one stage's methods on every setting, task and seed of a data set."""

from protoadapt.datasets.feature_files import read_features
from protoadapt.evaluation.grid import Grid
from protoadapt.evaluation.results import write_results
from protoadapt.methods import METHODS, runs_in
from protoadapt.parallel import Workers
from protoadapt.params import Params
from stages import features_file, results_file, run_stage


def open_grid(params: Params, name: str) -> Grid:
    workers = Workers(params.compute.workers, params.compute.device)
    return Grid(params.dataset(name), read_features(features_file(name)), params.seeds, workers)


def adapt(params: Params, stage: str, name: str) -> None:
    methods = [method for method in METHODS if method in params.methods and METHODS[method].stage == stage]
    results = []
    if methods:
        grid, splits = open_grid(params, name), params.class_splits(name)
        results = [
            grid.run(method, params.of_method(method), setting, splits[setting])
            for setting in params.settings
            for method in methods
            if setting in splits and runs_in(method, setting)
        ]
    write_results(results_file(name, stage), results)


if __name__ == "__main__":
    run_stage(adapt)
