"""`protoadapt.adapt` and `extract`."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone

from protoadapt.config import NAMES_ALONE_METHODS, Options, checked, choose_method
from protoadapt.data import Samples
from protoadapt.data.answers import GivenAnswers, read_answers, with_answers
from protoadapt.data.descriptions import GivenClasses
from protoadapt.data.folders import natural_key
from protoadapt.data.inputs import Given, read_inputs
from protoadapt.data.sides import MAX_CLASSES_NAMED, OwnInputs, read_own
from protoadapt.data.tasks import Sides, Task, names_task, own_task
from protoadapt.errors import InputError, TrainingError
from protoadapt.features.words import Words
from protoadapt.finetune import require_images
from protoadapt.fit import plan_fits, require_rotations, run_fits
from protoadapt.messages import announce, collected_notes, counted, elapsed_time, note, some, warn
from protoadapt.methods import Method
from protoadapt.own_methods import CANNOT_BE_SAVED
from protoadapt.run import DEFAULT_METHOD
from protoadapt.run.embed import embed, embed_names, embed_own
from protoadapt.run.model import Model
from protoadapt.run.result import Run, index_of
from protoadapt.run.scene import Scene
from protoadapt.run.summary import premises_of
from protoadapt.run.trust import with_ways

if TYPE_CHECKING:
    from torch import nn

type AnyBackbone = str | os.PathLike | nn.Module | None


def adapt(
    source: Given | None = None,
    target: Given | None = None,
    *,
    classes: GivenClasses | None = None,
    answers: GivenAnswers | None = None,
    method: str | None = None,
    backbone: AnyBackbone = None,
    allow_unknown: bool | None = None,
    seed: int = 0,
    finetune: bool = False,
    params: Mapping[str, Any] = {},
    **options: Any,
) -> Run:
    """Label `target`, given a labelled `source` or the names of `classes`. Only the cache is written.

    Args:
        source, target: a folder, a list file, a feature file, a DataFrame with `path` and perhaps `label`,
            a path or a PIL image; or a list of these. The target's labels are only ever scored.
        classes: names, a mapping of names to descriptions, or a file of them. With a source they describe
            some of its classes. Without one they are the classes, and the backbone needs a text tower.
        answers: for some of the target's images, as `Run.answer` takes them.
        method: `consensus` by default, or `cpr` with `finetune`.
        backbone: `siglip-base` by default, `resnet50` with `finetune`, or that of the feature files. Any timm
            name, Hugging Face name or folder will do, or a `torch.nn.Module`. That is run in eval mode, where
            it is, on RGB pixels (n, 3, image_size, image_size) normalised by ImageNet's mean and deviation
            (a timm model's by its own), and must return (n, d). Its features are not cached.
        allow_unknown: False if every target image is of a source class.
        finetune: train the backbone too. It wants a GPU.
        params: the method's own, which may also be given as keywords: `method="mncp", k=3`.
        options: `weights`, `image_size`, `crop`, `precision`, `device`, `view_pairs`, `flip`, `root`,
            `path_column`, `label_column`, `source_part`, `target_part`, `score` and `skip_unreadable`, as on
            the command line.
    """
    if target is None:
        raise InputError("there is no target: call adapt(source, target), or adapt(classes=..., target=...)")
    # A near miss stays among the options, whose error names the right one.
    theirs = [name for name in options if not get_close_matches(name, Options.model_fields, cutoff=0.9)]
    params = {**params, **{name: options.pop(name) for name in theirs}}
    chosen = checked(Options, options | {"backbone": backbone})
    if finetune:
        chosen.backbone = "resnet50" if chosen.backbone is None else chosen.backbone
        chosen.crop = chosen.crop is not False  # it trains on crops, whatever the backbone is used to
    name = method or ("cpr" if finetune else DEFAULT_METHOD)
    how = choose_method(name, params, chosen, finetune, allow_unknown, seed)
    if not how.estimator.can_be_saved:
        raise InputError(f"{name} runs only on benchmarks: {CANNOT_BE_SAVED}")
    if source is None and classes is not None:
        _check_names_alone(how)
    with collected_notes() as notes:
        given = read_own(source, target, classes, chosen.of_source(), chosen.of_target())
        entries = [] if answers is None else read_answers(answers)
        if finetune:
            require_images(*given.sources, *given.targets)
        if how.uses_rotations:
            require_rotations(name, *given.sources, *given.targets)
        how.estimator.check_size(*(sum(map(len, side)) for side in (given.sources, given.targets)))
        _announce_inputs(given)
        task, words = _embedded_task(given, how, chosen)
    if len(present := task.source_classes.tolist()) < 2:
        raise InputError(f"only one source class, {present[0]!r}, has images that can be read")
    known = {label: given.classes[label] for label in present}
    sheet = with_answers({}, entries, task.target, known) if entries else {}
    model, seen = _fitted(how, task, words, known, chosen)
    scene = Scene.of(
        task.target,
        task.target_rows,
        seen,
        classes=model.classes,
        nouns=list(words.nouns) if words else [],
        premises=premises_of(given, model, *seen, notes, words),
    )
    inputs = [*(Path(part.name) for part in given.sources + given.targets), *filter(None, [chosen.weights])]
    run = Run(model, scene, {}, inputs, index_of(target, len(task.target)))
    run = run.having(with_ways(scene.draws, sheet)) if sheet else run
    for warning in run.summary.warnings:
        warn(warning)
    return run


def extract(images: Given, *, backbone: AnyBackbone = None, **options: Any) -> np.ndarray:
    """The (n, d) features of `images`, in their order. With `skip_unreadable`, such an image's row is NaN."""
    return extracted(images, checked(Options, {"backbone": backbone, "view_pairs": 0} | options)).features


def extracted(images: Given, options: Options, rotations: bool = False) -> Samples:
    parts = read_inputs(images, options.of_target())
    if tables := [part.name for part in parts if part.has_features]:
        raise InputError(f"{tables[0]} holds features already; give it to adapt or predict as it is")
    return embed([parts], options, options.view_pairs, rotations=rotations)[0]


def _check_names_alone(how: Method) -> None:
    if how.tuning:
        raise InputError("fine-tuning trains on labelled images, so it needs a source, not names alone")
    if how.name not in NAMES_ALONE_METHODS:
        raise InputError(
            f"{how.name} needs a source; with names alone, use {' or '.join(NAMES_ALONE_METHODS)}"
        )


def _announce_inputs(given: OwnInputs) -> None:
    source_rows, target_rows = (sum(map(len, side)) for side in (given.sources, given.targets))
    scored = sum(np.count_nonzero(part.labels) for part in given.targets)
    names = [label if name == label else f"{label} ({name})" for label, name in given.classes.items()]
    known = f"Source: {counted(source_rows, 'image')} in {counted(len(names), 'class')}"
    if not given.sources:
        known = f"{len(given.classes):,} classes by name alone: {some(given.classes, 10)}"
    labelled = f"{scored:,} with a label to score" if scored else "unlabelled"
    announce(f"{known}. Target: {counted(target_rows, 'image')}, {labelled}.")
    if given.sources:
        announce(f"Classes: {some(sorted(names, key=natural_key), MAX_CLASSES_NAMED)}.")


def _embedded_task(given: OwnInputs, how: Method, options: Options) -> tuple[Task, Words | None]:
    alone, uses_names, words = not given.sources, how.estimator.uses_names, None
    *source, target = embed_own(given, options, options.view_pairs * how.uses_views, how.uses_rotations)
    if alone or uses_names:
        words = embed_names(given.classes, given.descriptions, target, options, alone, uses_names)
    elif given.descriptions:
        note(f"the descriptions went unused: beside a source, only consensus reads them, not {how.name}")
    return names_task(words.by_class, target) if words and alone else own_task(source[0], target), words


def _fitted(
    how: Method, task: Task, words: Words | None, classes: dict, options: Options
) -> tuple[Model, Sides]:
    """The model, and the source and the target as it sees them."""
    (fit,) = plan_fits([how], [task], "model" if how.tuning or options.keep_fit else "nothing", words)
    with nullcontext() if how.tuning else elapsed_time(f"adapting with {how.name}"):
        (outcome,) = run_fits([fit], options.pool(), how.name)
    if "failure" in outcome:
        raise TrainingError(outcome["failure"].item())
    seen, origin, weights = task.sides(), task.target.origin, options.weights and options.weights.absolute()
    if how.tuning:
        seen = replace(seen[0], features=outcome["source"]), replace(seen[1], features=outcome["target"])
        origin, weights = origin | {"weights": outcome["weights_hash"].item()}, fit.weights
    estimator = clone(how.estimator).restore(outcome)
    return Model(how.name, estimator, classes, origin, weights, options.module), seen
