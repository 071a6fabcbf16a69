"""Fitting a method on every task and seed. Finished fits are kept in the store and never redone."""

import time
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from protoadapt.evaluation.tasks import Task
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

    @property
    def path(self) -> Path:
        return store_folder("fits") / f"{self.key}.npz"

    def outcome(self) -> Outcome | None:
        """None if it has not run, or its file is damaged."""
        try:
            with np.load(self.path) as arrays:
                return dict(arrays)
        except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile):
            return None


def plan_fits(method: str, arguments: dict[str, Any], tasks: list[Task], seeds: Sequence[int]) -> list[Fit]:
    """A method that takes no seed gets one fit a task."""
    make = estimator_class(method)
    seeded = "random_state" in make().get_params()
    code = code_fingerprint("methods", "evaluation/fits.py")
    fits = []
    for task in tasks:
        data = fingerprint(*(part for part in task.problem(METHODS[method].uses_views) if part is not None))
        for seed in seeds if seeded else [0]:
            estimator = make(**arguments, **({"random_state": seed} if seeded else {}))
            fits.append(Fit(task, seed, estimator, fingerprint(method, estimator.get_params(), data, code)))
    return fits


def run_fits(method: str, fits: list[Fit], workers: Workers, title: str) -> list[Outcome]:
    outcomes = {fit.key: found for fit in fits if (found := fit.outcome())}
    pending = [fit for fit in fits if fit.key not in outcomes]
    groups = list(_groups(pending, workers.size))
    jobs = (_job(group, METHODS[method].uses_views) for group in groups)
    slow = estimator_class(method).fits_at_once > 1
    with tqdm(total=len(pending), desc=title, unit=" fits", delay=2, mininterval=1) as progress:
        for finished, group in zip(workers.map(_fit_group, jobs, len(groups), slow), groups, strict=True):
            for fit, outcome in zip(group, finished, strict=True):
                with atomic_path(fit.path) as partial:
                    np.savez(partial, allow_pickle=False, **outcome)
                outcomes[fit.key] = outcome
            progress.update(len(group))
    return [outcomes[fit.key] for fit in fits]


def _groups(fits: list[Fit], workers: int) -> Iterator[list[Fit]]:
    """Even shares, as large as the method likes and memory allows."""
    if not fits:
        return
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
        seconds = np.array((time.perf_counter() - started) / len(job))
    return [
        {name: getattr(estimator, name) for name in KEPT if hasattr(estimator, name)} | {"seconds": seconds}
        for estimator, _ in job
    ]
