"""Run a stage's methods, or a study's variants, on every task and seed of a data set."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from protoadapt.benchmark import Result, write_results
from protoadapt.benchmark.studies import STUDIES, variants
from protoadapt.data.feature_files import has_rotations, read_features
from protoadapt.data.tasks import CLOSED_SETTINGS, names_task, own_task
from protoadapt.messages import warn
from protoadapt.methods import Method
from protoadapt.own_methods import CANNOT_BE_SAVED, is_own
from protoadapt.params import Params
from protoadapt.stages import features_file, manifest_file, results_file, run_stage, stage_of
from protoadapt.storage import read_json

if TYPE_CHECKING:
    from protoadapt.benchmark.grid import Grid


def main(params: Params, stage: str, name: str) -> None:
    study = stage.partition("study-")[2]
    results = _study(params, study, name) if study else _methods(params, stage, name)
    write_results(results_file(name, stage), results)


def open_grid(params: Params, name: str, methods: list[Method], backbone: int = 0) -> Grid:
    """`params` is the copy for that backbone."""
    # These are slow to import, and a stage may have no method to run.
    from protoadapt.benchmark.grid import Grid
    from protoadapt.data.answers import Answer, labels_by_row
    from protoadapt.run.embed import embed_names
    from protoadapt.stages.extract import table_of

    table, options = read_features(features_file(name, backbone)), params.options(name)
    if any(method.tuning for method in methods):
        table = replace(table, images=table_of(params, name, with_views=False).images)
    changes = params.feature_changes() if "weights" in table.origin else {}
    alone = name in params.own and not params.own[name].source
    uses_names, words = any(method.estimator.uses_names for method in methods), None
    if alone or uses_names:
        labels = {"classes": {label: label for label in np.unique(table.labels).tolist()}, "descriptions": {}}
        named = read_json(manifest_file(name)) if name in params.own else labels
        words = embed_names(named["classes"], named["descriptions"], table, options, alone, uses_names)
    if name not in params.own:
        shuffled = name in params.benchmarks or any(is_own(method.name) for method in methods)
        tasks_of = partial(params.dataset(name).split_tasks, table, shuffled=shuffled)
        return Grid(name, table, tasks_of, params.seeds, options.pool(), changes=changes, words=words)
    source, target = (table.take(np.flatnonzero(table.domains == side)) for side in ("source", "target"))
    task = names_task(words.by_class, target) if words and alone else own_task(source, target)
    sheet = {path: Answer(*each) for path, each in read_json(manifest_file(name)).get("answers", {}).items()}
    answers = labels_by_row(sheet, np.array(target.shown_paths(), object)[task.target_rows])
    # The models are kept, so that `predictions` finds each fit done.
    grid = Grid(name, table, lambda _: [task], params.seeds, options.pool(), "model", changes, words, answers)
    return replace(grid, probes=not alone)


def _methods(params: Params, stage: str, name: str) -> list[Result]:
    chosen = [method for method in params.methods if stage_of(method) == stage]
    results, splits, copies = [], params.class_splits(name), params.by_backbone(name) if chosen else []
    for number, each in enumerate(copies):
        if methods := _runnable(each, chosen, name):
            grid, rival = open_grid(each, name, methods, number), each.backbone[0] * (len(copies) > 1)
            results += [
                replace(grid.run(method, setting, splits[setting]), backbone=rival)
                for setting in params.settings
                for method in methods
                if setting in splits and _runs_in(method, setting)
            ]
    return results


def _runnable(params: Params, chosen: Iterable[str], name: str) -> list[Method]:
    methods = []
    for method in (params.method(each, name) for each in chosen if params.can_run(each, name)):
        if name in params.own and not method.estimator.can_be_saved:
            warn(f"{method.name} is left out for {name}: {CANNOT_BE_SAVED}")
        elif method.uses_rotations and not has_rotations(features_file(name)):
            warn(f"{method.name} is left out for {name}: it trains on rotated images, not on features")
        else:
            methods.append(method)
    return methods


def _study(params: Params, study: str, name: str) -> list[Result]:
    subject, setting = STUDIES[study]
    if (split := params.class_splits(name).get(setting)) is None or not params.can_run(subject, name):
        return []
    peers = params.methods if study == "unknown_classes" else []
    methods = _runnable(params, dict.fromkeys([subject, *peers]), name)
    grid, values = replace(open_grid(params, name, methods), keep="labels"), getattr(params.sweeps, study, [])

    def is_drawn(variant: Method) -> bool:
        return study == "ablations" and variant.estimator.start == methods[0].estimator.start

    return [
        replace(grid.run(variant, setting, its_split, is_drawn(variant)), study=study, variant=label)
        for method in methods
        if _runs_in(method, setting)
        for label, variant, its_split in variants(study, values, method, split, grid.table.labels.tolist())
    ]


def _runs_in(method: Method, setting: str) -> bool:
    """Where the target has new classes, a method that cannot reject would always score H = 0."""
    return method.estimator.rejects or setting in CLOSED_SETTINGS


if __name__ == "__main__":
    run_stage(main)
