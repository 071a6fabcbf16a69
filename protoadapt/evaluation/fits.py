"""Fitting a method on every task and seed. Finished fits are kept in the store and never redone."""

import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from protoadapt.evaluation.tasks import Task
from protoadapt.finetuning import Setup
from protoadapt.finetuning.job import Job, checkpoint_of, discard
from protoadapt.methods import METHODS, estimator_class
from protoadapt.methods.base import Adapter, Problem
from protoadapt.parallel import Workers
from protoadapt.storage import atomic_path, code_fingerprint, fingerprint, store_folder

# The fitted attributes that scores and figures read, where a method has them.
KEPT = ("transduction_", "confidence_", "round_codes_", "curves_", "curve_steps_", "log_probabilities_")
MAX_GROUP_VALUES = 1 << 28  # features in the tasks that one worker holds at once

Outcome = dict[str, np.ndarray]


@dataclass(frozen=True)
class Fit:
    task: Task
    seed: int
    estimator: Adapter
    key: str
    tuning: Setup | None = None

    @property
    def path(self) -> Path:
        return store_folder("fits") / f"{self.key}.npz"

    def tuning_job(self) -> Job:
        assert self.tuning
        task, checkpoint = self.task, checkpoint_of(self.key)
        frozen = task.problem(with_views=False)
        return Job(clone(self.estimator), frozen, task.source_rows, task.target_rows, self.tuning, checkpoint)

    def outcome(self) -> Outcome | None:
        """None if it has not run, or its file is damaged."""
        try:
            with np.load(self.path) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None


def plan_fits(
    method: str,
    arguments: dict[str, Any],
    tasks: list[Task],
    seeds: Sequence[int],
    tuning: Setup | None = None,
) -> list[Fit]:
    """A method that takes no seed gets one fit a task."""
    make = estimator_class(method)
    seeded = "random_state" in make().get_params()
    fits = []
    for task in tasks:
        make.check_size(len(task.source_rows), len(task.target_rows))
        data = problem_hash(task.problem(METHODS[method].uses_views and not tuning))
        for seed in seeds if seeded else [0]:
            estimator = make(**arguments, **({"random_state": seed} if seeded else {}))
            key = fit_key(method, estimator, data, tuning and tuning.identity())
            fits.append(Fit(task, seed, estimator, key, tuning))
    return fits


def problem_hash(problem: Problem) -> str:
    return fingerprint(*(part for part in problem if part is not None))


def fit_key(method: str, estimator: Adapter, *inputs: Any) -> str:
    """Covers the shared modules and the method's own package, but not other methods' packages."""
    code = code_fingerprint("methods/[!_]*.py", f"methods/{method}/*.py", "evaluation/fits.py")
    return fingerprint(method, estimator.get_params(), inputs, code)


def run_fits(method: str, fits: list[Fit], workers: Workers, title: str) -> list[Outcome]:
    outcomes = {fit.key: found for fit in fits if (found := fit.outcome())}
    pending = [fit for fit in fits if fit.key not in outcomes]
    if not pending:
        finished: Iterable[Outcome] = []
    elif pending[0].tuning:
        jobs = (fit.tuning_job() for fit in pending)
        finished = replace(workers, for_gpu=True).map(_fine_tune, jobs, len(pending), slow=True)
    else:
        groups = list(_groups(pending, workers.size))
        batches = (_job(group, METHODS[method].uses_views) for group in groups)
        slow = estimator_class(method).fits_at_once > 1
        finished = chain.from_iterable(workers.map(_fit_group, batches, len(groups), slow))
    progress = tqdm(finished, title, len(pending), unit=" fits", delay=2, mininterval=1)
    for outcome, fit in zip(progress, pending, strict=True):
        with atomic_path(fit.path) as partial:
            np.savez(partial, allow_pickle=False, **outcome)
        outcomes[fit.key] = outcome
        if fit.tuning:
            discard(checkpoint_of(fit.key))
    return [outcomes[fit.key] for fit in fits]


def _groups(fits: list[Fit], workers: int) -> Iterator[list[Fit]]:
    """Even shares, as large as the method likes and memory allows."""
    width = fits[0].task.table.features.shape[1]
    largest = width * max(len(fit.task.source_rows) + len(fit.task.target_rows) for fit in fits)
    most = min(fits[0].estimator.fits_at_once, max(1, MAX_GROUP_VALUES // largest))
    count = min(len(fits), workers * -(-len(fits) // (most * workers)))
    for share in np.array_split(np.arange(len(fits)), count):
        yield [fits[number] for number in share]


def _job(group: list[Fit], with_views: bool) -> list[tuple[Adapter, Problem]]:
    problems = {
        name: task.problem(with_views) for name, task in {fit.task.name: fit.task for fit in group}.items()
    }
    return [(clone(fit.estimator), problems[fit.task.name]) for fit in group]


def _fit_group(job: list[tuple[Adapter, Problem]]) -> list[Outcome]:
    # One thread a fit, so that its bits do not depend on the number of cores or workers.
    with threadpool_limits(1):
        started = time.perf_counter()
        type(job[0][0]).fit_many(job)
        seconds = (time.perf_counter() - started) / len(job)
    return [_outcome(estimator, seconds) for estimator, _ in job]


def _fine_tune(job: Job) -> Outcome:
    started = time.perf_counter()
    job.run()
    return _outcome(job.estimator, time.perf_counter() - started)


def _outcome(estimator: Adapter, seconds: float) -> Outcome:
    kept = {name: getattr(estimator, name) for name in KEPT if hasattr(estimator, name)}
    return kept | {"seconds": np.array(seconds)}
