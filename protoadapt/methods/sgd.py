"""The optimiser and the batches that CPR and OVANet share."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

MOMENTUM = 0.9
WEIGHT_DECAY = 5e-4


class AnnealedSGD:
    """Nesterov SGD whose rates fall as (1 + 10 t / T)^-0.75.

    Written out, since `torch.optim` takes seconds to import and costs more a step than a head's update.
    """

    def __init__(self, groups: Iterable[tuple[Iterable[Tensor], float]], steps: int) -> None:
        """`groups` are (parameters, initial rate)."""
        self.groups = [(list(parameters), rate) for parameters, rate in groups]
        self.velocities = [[torch.zeros_like(each) for each in parameters] for parameters, _ in self.groups]
        self.steps = steps

    def descend(self, loss: Tensor, step: int) -> None:
        loss.backward()
        with torch.no_grad():
            for (parameters, rate), velocities in zip(self.groups, self.velocities, strict=True):
                gradients = [torch.zeros_like(one) if one.grad is None else one.grad for one in parameters]
                torch._foreach_add_(gradients, parameters, alpha=WEIGHT_DECAY)
                torch._foreach_mul_(velocities, MOMENTUM)
                torch._foreach_add_(velocities, gradients)
                torch._foreach_add_(gradients, velocities, alpha=MOMENTUM)
                annealing = (1 + 10 * step / self.steps) ** -0.75
                torch._foreach_add_(parameters, gradients, alpha=-rate * annealing)
                for each in parameters:
                    each.grad = None


def balanced_draws(codes: np.ndarray, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Row numbers, every class being equally likely."""
    sizes = np.bincount(codes)
    classes = random.integers(len(sizes), size=shape)
    places = (sizes.cumsum() - sizes)[classes] + random.integers(sizes[classes])
    return np.argsort(codes, kind="stable")[places]
