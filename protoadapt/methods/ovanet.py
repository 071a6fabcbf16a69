"""OVANet (Saito and Saenko, 2021), with its two heads trained on cached features."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import FEATURE_LENGTH, cosines, unit

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(eq=False, repr=False)
class OVANet(Adapter):
    """A closed-set head picks the class, and that class's one-vs-all head accepts or rejects it.

    A two-way softmax depends only on the difference of its logits, so each one-vs-all head is one vector.

    Args:
        steps, batch_size, learning_rate: of SGD.
        entropy_weight: of the one-vs-all heads' mean entropy on the target.
    """

    rejects = True

    steps: int = 1000
    batch_size: int = 36
    learning_rate: float = 0.01
    entropy_weight: float = 0.1
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "steps", "batch_size")
        self._require_between(0, 100, "learning_rate", "entropy_weight")

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        import torch  # only training needs it

        from protoadapt.hardware import one_thread
        from protoadapt.methods.sgd import AnnealedSGD, balanced_draws

        random = np.random.default_rng(self.random_state)
        shape = (codes.max() + 1, source.shape[1])
        closed, one_vs_all = (torch.zeros(shape, requires_grad=True) for _ in range(2))
        # The difference of two vectors moves twice as fast as either.
        rates = [([closed], self.learning_rate), ([one_vs_all], 2 * self.learning_rate)]

        def loss(rows: np.ndarray) -> Tensor:
            batches = source[rows], target[random.integers(len(target), size=self.batch_size)]
            labelled, unlabelled = (torch.from_numpy(FEATURE_LENGTH * unit(batch)) for batch in batches)
            labels = torch.from_numpy(codes[rows])
            return (
                torch.nn.functional.cross_entropy(labelled @ closed.T, labels)
                + _hardest_negative_loss(labelled @ one_vs_all.T, labels)
                + self.entropy_weight * _binary_entropy(unlabelled @ one_vs_all.T)
            )

        draws = balanced_draws(codes, (self.steps, self.batch_size), random)
        with one_thread():
            AnnealedSGD(rates, self.steps).minimise(map(loss, draws))
        self.closed_, self.one_vs_all_ = closed.detach().numpy(), one_vs_all.detach().numpy()
        return self._classify(target)

    def _classify(self, rows: np.ndarray) -> Labelling:
        codes = self._class_scores(rows).argmax(axis=1)
        accept = expit(FEATURE_LENGTH * cosines(rows, self.one_vs_all_)[np.arange(len(rows)), codes])
        return np.where(accept < 0.5, UNKNOWN, codes), np.maximum(accept, 1 - accept)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.closed_.T


def _hardest_negative_loss(logits: Tensor, labels: Tensor) -> Tensor:
    from torch.nn.functional import logsigmoid

    hardest = logits.scatter(1, labels[:, None], -np.inf).amax(dim=1)
    return -(logsigmoid(logits.gather(1, labels[:, None])).mean() + logsigmoid(-hardest).mean()) / 2


def _binary_entropy(logits: Tensor) -> Tensor:
    from torch.nn.functional import logsigmoid

    accept = logits.sigmoid()
    return -(accept * logsigmoid(logits) + (1 - accept) * logsigmoid(-logits)).mean()
