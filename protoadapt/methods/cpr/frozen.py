"""Training CPR's points on frozen features, many runs side by side."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd

from protoadapt.hardware import one_thread
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr.estimator import CPR, project
from protoadapt.methods.cpr.start import starting_points
from protoadapt.methods.cpr.training import Batch, Trainer
from protoadapt.methods.prototypes import blocks, unit
from protoadapt.methods.sgd import balanced_draws

MAX_AXES_SAMPLE = 4096  # rows of each domain that the axes are found from
PERTURBED_PAIRS = 2
STEPS_DRAWN_AT_ONCE = 500


class Bank(NamedTuple):
    """One task's unit features: the source's rows, then (weak, strong) for every pair of target views."""

    axes: np.ndarray
    rows: np.ndarray
    codes: np.ndarray

    def start(self, config: CPR, random: np.random.Generator) -> np.ndarray:
        source, views = np.split(self.rows, [len(self.codes)])
        return starting_points(config, source, self.codes, views[::2], random)

    def draw(self, shape: tuple[int, int], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For (steps, batch): the row numbers of each step's `Batch.features`, and its labels."""
        source = balanced_draws(self.codes, shape, random)
        weak = len(self.codes) + 2 * random.integers((len(self.rows) - len(self.codes)) // 2, size=shape)
        return np.concatenate([source, weak, weak + 1], axis=1), self.codes[source]


def train_side_by_side(fits: Sequence[tuple[CPR, Problem]]) -> None:
    """Sets each estimator's points, axes and curves. A run's result does not depend on the others."""
    banks: dict[tuple, Bank] = {}
    alike: dict[tuple, list[tuple[CPR, Bank]]] = defaultdict(list)
    for estimator, problem in fits:
        if (key := (id(problem), estimator.dimensions, estimator.perturbation)) not in banks:
            banks[key] = _bank(estimator, problem)
        bank = banks[key]
        estimator.axes_ = bank.axes
        warmup, steps = estimator.schedule(max(len(problem.X), len(problem.X_target)))
        config = estimator.get_params() | {"random_state": None, "warmup": warmup, "steps": steps}
        alike[tuple(config.items()), len(estimator.classes_), bank.rows.shape[1]].append((estimator, bank))
    with one_thread():
        for (config_items, *_), runs in alike.items():
            _train(CPR(**dict(config_items)), runs)


def _train(config: CPR, runs: list[tuple[CPR, Bank]]) -> None:
    distinct = {id(bank): bank.rows for _, bank in runs}
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
    rows = torch.from_numpy(np.concatenate(list(distinct.values())))
    offsets = np.array([starts[id(bank)] for _, bank in runs])[:, None]
    randoms = [np.random.default_rng(estimator.random_state) for estimator, _ in runs]
    points = np.stack([bank.start(config, random) for (_, bank), random in zip(runs, randoms, strict=True)])
    trainer, width = Trainer(config, torch.from_numpy(points)), rows.shape[1]
    features = torch.empty(len(runs), 3 * config.batch_size, width)
    for first in range(0, config.steps, STEPS_DRAWN_AT_ONCE):
        shape = (STEPS_DRAWN_AT_ONCE, config.batch_size)
        draws = [bank.draw(shape, random) for (_, bank), random in zip(runs, randoms, strict=True)]
        numbers, labels = (np.stack(part, axis=1) for part in zip(*draws, strict=True))
        steps = zip(
            range(first, config.steps),
            torch.from_numpy(numbers + offsets),
            torch.from_numpy(labels),
            strict=False,
        )
        for step, step_numbers, step_labels in steps:
            torch.index_select(rows, 0, step_numbers.view(-1), out=features.view(-1, width))
            trainer.step(step, Batch(features, step_labels))
    for number, (estimator, _) in enumerate(runs):
        trainer.finish(estimator, number)


def _bank(config: CPR, problem: Problem) -> Bank:
    """The same for every seed."""
    source, codes, target, views = problem
    random = np.random.default_rng(0)
    axes = np.empty((0, 0), np.float32)
    if 0 < config.dimensions < source.shape[1]:
        sample = np.concatenate([rows[:: -(-len(rows) // MAX_AXES_SAMPLE)] for rows in (source, target)])
        axes = randomized_svd(unit(sample), config.dimensions, n_iter=1, random_state=0)[2].T.copy()
    parts = [project(source[block], axes) for block in blocks(len(source))]
    for block in blocks(len(target), 1024):
        pairs = _perturbed(target[block], config.perturbation, random) if views is None else views[block]
        parts.append(project(pairs.reshape(-1, target.shape[1]), axes))
    return Bank(axes, np.concatenate(parts), codes)


def _perturbed(rows: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Stand-ins for image views: the weak one is the row itself, and the strong one drops some features."""
    pairs = np.tile(rows[:, None, None], (1, PERTURBED_PAIRS, 2, 1))
    pairs[:, :, 1] *= random.random(pairs[:, :, 1].shape, np.float32) >= share
    return pairs
