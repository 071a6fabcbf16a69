"""Training CPR's points on frozen features, many runs side by side."""

from collections import defaultdict
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import torch

from protoadapt.hardware import one_thread
from protoadapt.methods.base import Problem
from protoadapt.methods.cpr.training import Batch, Trainer, starting_points
from protoadapt.methods.prototypes import blocks, project, shared_axes
from protoadapt.methods.sgd import balanced_draws

PERTURBED_PAIRS = 2
STEPS_DRAWN_AT_ONCE = 500


class Bank(NamedTuple):
    """One task's unit features: the source's rows, then (weak, strong) for every pair of target views."""

    axes: np.ndarray
    rows: np.ndarray
    codes: np.ndarray

    def start(self, config: SimpleNamespace, random: np.random.Generator) -> np.ndarray:
        source, views = np.split(self.rows, [len(self.codes)])
        return starting_points(config, source, self.codes, views[::2], random)

    def draw(self, shape: tuple[int, int], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For (steps, batch): the row numbers of each step's `Batch.features`, and its labels."""
        source = balanced_draws(self.codes, shape, random)
        weak = len(self.codes) + 2 * random.integers((len(self.rows) - len(self.codes)) // 2, size=shape)
        return np.concatenate([source, weak, weak + 1], axis=1), self.codes[source]


def train_side_by_side(runs: Sequence[tuple[SimpleNamespace, Problem]]) -> list[dict[str, np.ndarray]]:
    """Each run's points, axes and curves, which do not depend on the other runs."""
    banks: dict[tuple, Bank] = {}
    alike: dict[tuple, dict[int, Bank]] = defaultdict(dict)
    for number, (config, problem) in enumerate(runs):
        if (key := (id(problem), config.dimensions, config.perturbation)) not in banks:
            banks[key] = _bank(config, problem)
        params = tuple((vars(config) | {"random_state": None}).items())
        alike[params, problem.y.max(), banks[key].rows.shape[1]][number] = banks[key]
    trained: dict[int, dict[str, np.ndarray]] = {}
    for group in alike.values():
        seeded = [(bank, np.random.default_rng(runs[n][0].random_state)) for n, bank in group.items()]
        trainer = _train(runs[min(group)][0], seeded)
        trained |= {number: trainer.trained(run, group[number].axes) for run, number in enumerate(group)}
    return [trained[number] for number in range(len(runs))]


@one_thread()
def _train(config: SimpleNamespace, runs: list[tuple[Bank, np.random.Generator]]) -> Trainer:
    distinct = {id(bank): bank.rows for bank, _ in runs}
    starts = dict(zip(distinct, np.cumsum([0, *map(len, distinct.values())]), strict=False))
    rows = torch.from_numpy(np.concatenate(list(distinct.values())))
    offsets = np.array([starts[id(bank)] for bank, _ in runs])[:, None]
    points = np.stack([bank.start(config, random) for bank, random in runs])
    trainer, width = Trainer(config, torch.from_numpy(points)), rows.shape[1]
    features = torch.empty(len(runs), 3 * config.batch_size, width)
    for step in range(config.steps):
        if not (drawn := step % STEPS_DRAWN_AT_ONCE):
            draws = [bank.draw((STEPS_DRAWN_AT_ONCE, config.batch_size), random) for bank, random in runs]
            numbers, labels = (np.stack(part, axis=1) for part in zip(*draws, strict=True))
        chosen = torch.from_numpy(numbers[drawn] + offsets)
        torch.index_select(rows, 0, chosen.view(-1), out=features.view(-1, width))
        trainer.step(step, Batch(features, torch.from_numpy(labels[drawn])))
    return trainer


def _bank(config: SimpleNamespace, problem: Problem) -> Bank:
    """The same for every seed."""
    source, codes, target, views, *_ = problem
    random = np.random.default_rng(0)
    axes = shared_axes([source, target], config.dimensions)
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
