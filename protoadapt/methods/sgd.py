"""The optimiser, the training loop and the batches that the trained methods share."""

from collections.abc import Iterable
from math import inf, isfinite, prod

import numpy as np
import torch
from torch import Tensor

from protoadapt.errors import TrainingError

MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4
MAX_WEIGHT = 1e5  # a few layers of larger ones overflow
DIVERGED = "the training diverged; lower the learning rate"


class AnnealedSGD:
    """Nesterov SGD whose rates fall as (1 + 10 t / T)^-0.75.

    Written out, since `torch.optim` takes seconds to import and costs more a step than a head's update.
    """

    def __init__(
        self,
        groups: Iterable[tuple[Iterable[Tensor], float]],
        steps: int,
        weight_decay: float = WEIGHT_DECAY,
        level_from: float = inf,
    ) -> None:
        """`groups` are (parameters, initial rate), and `steps` is T. Rates stop falling at `level_from`."""
        self.groups = [(list(parameters), rate) for parameters, rate in groups]
        self.velocities = [[torch.zeros_like(each) for each in parameters] for parameters, _ in self.groups]
        self.steps, self.weight_decay, self.level_from = steps, weight_decay, level_from
        self.steps_done = 0

    def minimise(self, losses: Iterable[Tensor]) -> None:
        """The training loop: a step for each loss, which must be made lazily. Another call goes on."""
        for loss in losses:
            if not isfinite(loss.item()):
                raise TrainingError(DIVERGED)
            self.descend(loss, self.steps_done)
            self.steps_done += 1
        if not all(each.abs().max() < MAX_WEIGHT for parameters, _ in self.groups for each in parameters):
            raise TrainingError(DIVERGED)

    def descend(self, loss: Tensor, step: int) -> None:
        loss.backward()
        with torch.no_grad():
            for (parameters, rate), velocities in zip(self.groups, self.velocities, strict=True):
                gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
                torch._foreach_add_(gradients, parameters, alpha=self.weight_decay)
                torch._foreach_mul_(velocities, MOMENTUM)
                torch._foreach_add_(velocities, gradients)
                torch._foreach_add_(gradients, velocities, alpha=MOMENTUM)
                annealing = (1 + 10 * min(step, self.level_from) / self.steps) ** -0.75
                torch._foreach_add_(parameters, gradients, alpha=-rate * annealing)
                for each in parameters:
                    each.grad = None


def balanced_draws(codes: np.ndarray, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Row numbers, every class being equally likely."""
    return members_of(codes, random.integers(codes.max() + 1, size=shape), random)


def members_of(codes: np.ndarray, classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For each of `classes`, the number of a random row that has it."""
    sizes = np.bincount(codes)
    places = (sizes.cumsum() - sizes)[classes] + random.integers(sizes[classes])
    return np.argsort(codes, kind="stable")[places]


def shuffled_draws(count: int, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Row numbers, in one shuffled pass over `count` rows after another."""
    size = prod(shape)
    passes = random.permuted(np.tile(np.arange(count), (-(-size // count), 1)), axis=1)
    return passes.ravel()[:size].reshape(shape)


def epoch_draws(count: int, epochs: int, batch_size: int, random: np.random.Generator) -> np.ndarray:
    """(steps, batch_size) row numbers. An epoch has only full batches, and at least one."""
    return shuffled_draws(count, (epochs * max(1, count // batch_size), batch_size), random)
