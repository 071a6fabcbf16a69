"""Fitting a method to tasks, for every front. A fit that is kept in the store is never redone."""

import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from protoadapt.data import Samples, rows_of
from protoadapt.data.tasks import Task
from protoadapt.errors import InputError, TrainingError
from protoadapt.features.framing import framing_of
from protoadapt.features.words import Words
from protoadapt.finetune import Job, decode_once
from protoadapt.hashing import code_fingerprint, file_hash, fingerprint
from protoadapt.messages import progress
from protoadapt.methods import Method
from protoadapt.methods.base import ABOUT_THE_FIT, Adapter, Problem
from protoadapt.own_methods import is_own, own_fingerprint
from protoadapt.parallel import Workers
from protoadapt.storage import ARRAY_FILE_ERRORS, atomic_path, store_folder

MAX_GROUP_VALUES = 1 << 28  # features in the tasks that one worker holds at once
# On one thread a fit's bits do not depend on the cores or the workers. Beyond this, speed matters more.
MAX_VALUES_FOR_ONE_THREAD = 1 << 26
TUNING_CODE = (
    "finetune",
    "methods.cpr.finetuned",
    "features.augment",
    "features.backbones",
    "features.towers",
)

# Fitted attributes, `seconds`, and what a fine-tuning adds to them; or else a `failure`.
Outcome = dict[str, np.ndarray]
Keep = Literal["nothing", "labels", "model"]  # in the store


@dataclass(frozen=True)
class Fit:
    method: Method
    task: Task
    keep: Keep
    inputs: str  # a hash of the task's features, source labels and words, if the fit is to be kept
    pixels: tuple[tuple[Path, np.ndarray], ...]  # of each side, for a fine-tuning
    words: Words | None = None  # for a method that uses names

    @cached_property
    def key(self) -> str:
        """Covers the code that this method can reach, and no other method's."""
        estimator, tuning, tuned = self.method.estimator, self.method.tuning, []
        code = [code_fingerprint(__name__), code_fingerprint(type(estimator).__module__, with_imports=True)]
        code += (
            [own_fingerprint(self.method.name, estimator.get_params())] if is_own(self.method.name) else []
        )
        if tuning:  # the frozen features stand for the backbone's weights
            tuned = [tuning.recipe.image_size, tuning.flip, tuning.options]
            tuned += [code_fingerprint(f"protoadapt.{module}") for module in TUNING_CODE]
            tuned += [fingerprint(file.name, places) for file, places in self.pixels]
        return fingerprint(self.method.name, repr(estimator.get_params()), self.inputs, code, tuned)

    @property
    def path(self) -> Path:
        return store_folder("fits") / f"{self.key}.npz"

    @property
    def weights(self) -> Path:
        """Of the fine-tuned backbone, if the model is kept."""
        return self.path.with_suffix(".safetensors")

    @property
    def checkpoint(self) -> Path:
        return store_folder("checkpoints") / f"{self.key}.safetensors"

    def job(self) -> Job:
        assert self.method.tuning
        estimator, frozen = clone(self.method.estimator), problem_of(self.task, with_views=False)
        weights = self.weights if self.keep == "model" else None
        return Job(estimator, frozen, self.method.tuning, self.pixels, self.checkpoint, weights)

    def stored(self) -> Outcome:
        """Empty if it has not run, is damaged, or lacks what is wanted now."""
        try:
            with np.load(self.path) as arrays:
                found = dict(arrays)
            if self.keep != "model" or "failure" in found:
                return found
            has_weights = not self.method.tuning or found["weights_file_hash"] == file_hash(self.weights)
            return found if "classes_" in found and has_weights else {}
        except ARRAY_FILE_ERRORS:
            return {}


def problem_of(
    task: Task, with_views: bool, words: Words | None = None, with_rotations: bool = False
) -> Problem:
    """All that a method sees, which is no target label."""
    source, target = task.source, task.target
    views = rows_of(target.views, task.target_rows) if with_views and target.views.size else None
    X, X_target = rows_of(source.features, task.source_rows), rows_of(target.features, task.target_rows)
    problem = Problem(X, source.labels[task.source_rows], X_target, views)
    if with_rotations:
        problem = problem._replace(
            source_rotations=rows_of(source.rotated_views, task.source_rows),
            target_rotations=rows_of(target.rotated_views, task.target_rows),
        )
    if words is None:
        return problem
    return problem._replace(
        name_vectors=words.name_vectors(problem.y.tolist()), noun_vectors=words.noun_vectors
    )


def require_rotations(method: str, *parts: Samples) -> None:
    """Refuse features that come without them. Images that are yet to be read can still be turned."""
    for part in parts:
        if part.has_features and not part.rotated_views.size:
            raise InputError(
                f"{method} trains on rotated images, but {part.name or 'this data'} has features of upright "
                "ones only; give the images, or a file from `protoadapt extract --rotations`"
            )


def plan_fits(
    seeded: Sequence[Method], tasks: Iterable[Task], keep: Keep = "labels", words: Words | None = None
) -> list[Fit]:
    """A fit for each task and each of `seeded`, which is one method with different seeds."""
    first, fits = seeded[0], []
    words = words if first.estimator.uses_names else None
    decoded: dict[int, tuple[Path, np.ndarray]] = {}
    for task in tasks:
        first.estimator.check_size(len(task.source_rows), len(task.target_rows))
        if first.uses_rotations:
            require_rotations(first.name, task.source, task.target)
        inputs, pixels = "", []
        if keep != "nothing":
            problem = problem_of(task, first.uses_views, words, first.uses_rotations)
            inputs = fingerprint(*problem._replace(y=problem.y.tolist()))  # whatever the width of its dtype
        if first.tuning:
            for side, rows in ((task.source, task.source_rows), (task.target, task.target_rows)):
                if id(side) not in decoded:
                    decoded[id(side)] = decode_once(side, framing_of(first.tuning.recipe))
                pixels.append((decoded[id(side)][0], decoded[id(side)][1][rows]))
        fits += [Fit(method, task, keep, inputs, tuple(pixels), words) for method in seeded]
    return fits


def run_fits(fits: list[Fit], workers: Workers, title: str) -> list[Outcome]:
    outcomes = [{} if fit.keep == "nothing" else fit.stored() for fit in fits]
    pending = [number for number, outcome in enumerate(outcomes) if not outcome]
    computed = _compute([fits[number] for number in pending], workers) if pending else []
    shown = progress(computed, title, len(pending), unit=" fits", disable=len(pending) < 2)
    for outcome, number in zip(shown, pending, strict=True):
        fit, outcomes[number] = fits[number], outcome
        if fit.keep != "nothing":
            with atomic_path(fit.path) as partial:
                np.savez(partial, allow_pickle=False, **outcome)
        if fit.method.tuning:
            fit.checkpoint.unlink(missing_ok=True)
            fit.checkpoint.with_suffix(".json").unlink(missing_ok=True)
    return outcomes


def _compute(fits: list[Fit], workers: Workers) -> Iterator[Outcome]:
    method, whole = fits[0].method, fits[0].keep != "labels"
    if method.tuning:
        return workers.map(partial(_fine_tune, whole), (fit.job() for fit in fits), len(fits), slow=True)
    rows = max(len(fit.task.source_rows) + len(fit.task.target_rows) for fit in fits)
    values = rows * fits[0].task.source.features.shape[1]
    is_large = values > MAX_VALUES_FOR_ONE_THREAD
    workers = replace(workers, device="cpu", count=1 if is_large else workers.count)
    # Even shares, as large as the method likes and memory allows.
    most = min(method.estimator.fits_at_once, max(1, MAX_GROUP_VALUES // values))
    count = min(len(fits), workers.size * -(-len(fits) // (most * workers.size)))
    groups = ([fits[number] for number in share] for share in np.array_split(np.arange(len(fits)), count))
    work = partial(_fit_group, whole, None if is_large else 1)
    return chain.from_iterable(workers.map(work, map(_with_problems, groups), count, slow=most > 1))


def _with_problems(group: list[Fit]) -> list[tuple[Adapter, Problem]]:
    tasks, method = {id(fit.task): fit.task for fit in group}, group[0].method
    problems = {
        key: problem_of(task, method.uses_views, group[0].words, method.uses_rotations)
        for key, task in tasks.items()
    }
    return [(clone(fit.method.estimator), problems[id(fit.task)]) for fit in group]


def _fit_group(whole: bool, threads: int | None, group: list[tuple[Adapter, Problem]]) -> list[Outcome]:
    started = time.perf_counter()
    try:
        with threadpool_limits(threads), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The number of unique classes")  # as with one image a class
            type(group[0][0]).fit_many(group)
    except TrainingError as error:
        if len(group) > 1:  # to find out whose it was
            return [outcome for alone in group for outcome in _fit_group(whole, threads, [alone])]
        return [{"failure": np.array(str(error))}]
    seconds = (time.perf_counter() - started) / len(group)
    return [_outcome(estimator, whole, seconds) for estimator, _ in group]


def _fine_tune(whole: bool, job: Job) -> Outcome:
    started = time.perf_counter()
    try:
        return job.run() | _outcome(job.estimator, whole, time.perf_counter() - started)
    except TrainingError as error:
        return {"failure": np.array(str(error))}


def _outcome(estimator: Adapter, whole: bool, seconds: float) -> Outcome:
    kept = {name: value for name, value in estimator.fitted_state().items() if whole or name in ABOUT_THE_FIT}
    if objects := [name for name, value in kept.items() if value.dtype.hasobject]:
        raise InputError(f"cannot save {type(estimator).__name__}.{objects[0]}: it is no array or number")
    return kept | {"seconds": np.array(seconds)}
