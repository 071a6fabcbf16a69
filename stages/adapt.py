"""Run one stage's methods on every setting, task and seed of a data set."""

from protoadapt.datasets.feature_files import read_features
from protoadapt.datasets.obtain import ImageSet, obtain
from protoadapt.errors import InputError
from protoadapt.evaluation.grid import Grid
from protoadapt.evaluation.results import write_results
from protoadapt.finetuning import Setup
from protoadapt.methods import METHODS, runs_in
from protoadapt.params import Params
from stages import features_file, own_sides, results_file, run_stage


def open_grid(params: Params, name: str, methods: list[str]) -> Grid:
    tuning = _tuning(params, name) if params.finetune.enabled and "cpr" in methods else None
    return Grid(
        params.dataset(name), read_features(features_file(name)), params.seeds, params.workers(), tuning
    )


def _tuning(params: Params, name: str) -> Setup:
    from protoadapt.features.pixels import decode_once  # loads PyTorch

    dataset, recipe = params.dataset(name), params.recipe()
    files = []
    domains = own_sides(params, name).contents() if name in params.own else obtain(dataset).values()
    for domain in domains:
        if not isinstance(domain, ImageSet):
            raise InputError(f"finetune.enabled needs images, but {name} has only features")
        files += domain.files()
    return Setup(
        recipe,
        decode_once(files, recipe.uncropped_size),
        dataset.flip,
        **params.finetune.model_dump(exclude={"enabled", "steps"}),
        device=params.compute.device,
        checkpoint_seconds=params.compute.checkpoint_seconds,
    )


def adapt(params: Params, stage: str, name: str) -> None:
    methods = [method for method in METHODS if method in params.methods and METHODS[method].stage == stage]
    results = []
    if methods:
        grid, splits = open_grid(params, name, methods), params.class_splits(name)
        results = [
            grid.run(method, params.of_method(method), setting, splits[setting])
            for setting in params.settings
            for method in methods
            if setting in splits and runs_in(method, setting)
        ]
    write_results(results_file(name, stage), results)


if __name__ == "__main__":
    run_stage(adapt)
