"""Training OVANet's two heads."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, logsigmoid

from protoadapt.hardware import one_thread
from protoadapt.methods.ovanet import FEATURE_LENGTH, OVANet
from protoadapt.methods.prototypes import unit
from protoadapt.methods.sgd import AnnealedSGD, balanced_draws


@one_thread()
def train(
    config: OVANet, source: np.ndarray, codes: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, (K, d) each, of the closed head and of the one-vs-all heads."""
    random = np.random.default_rng(config.random_state)
    closed, one_vs_all = (torch.zeros(codes.max() + 1, source.shape[1], requires_grad=True) for _ in range(2))
    # The difference of two vectors moves twice as fast as either.
    optimiser = AnnealedSGD(
        [([closed], config.learning_rate), ([one_vs_all], 2 * config.learning_rate)], config.steps
    )
    for step, rows in enumerate(balanced_draws(codes, (config.steps, config.batch_size), random)):
        labelled, unlabelled = (
            torch.from_numpy(FEATURE_LENGTH * unit(batch))
            for batch in (source[rows], target[random.integers(len(target), size=config.batch_size)])
        )
        labels = torch.from_numpy(codes[rows])
        loss = (
            cross_entropy(labelled @ closed.T, labels)
            + _hardest_negative_loss(labelled @ one_vs_all.T, labels)
            + config.entropy_weight * _binary_entropy(unlabelled @ one_vs_all.T)
        )
        optimiser.descend(loss, step)
    return closed.detach().numpy(), one_vs_all.detach().numpy()


def _hardest_negative_loss(logits: Tensor, labels: Tensor) -> Tensor:
    hardest = logits.scatter(1, labels[:, None], -torch.inf).amax(dim=1)
    return -(logsigmoid(logits.gather(1, labels[:, None])).mean() + logsigmoid(-hardest).mean()) / 2


def _binary_entropy(logits: Tensor) -> Tensor:
    accept = logits.sigmoid()
    return -(accept * logsigmoid(logits) + (1 - accept) * logsigmoid(-logits)).mean()
