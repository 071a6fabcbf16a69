"""OVANet (Saito and Saenko, 2021), with its two heads trained on cached features."""

import numpy as np
from scipy.special import expit

from protoadapt.methods.base import UNKNOWN, Adapter, Labelling
from protoadapt.methods.prototypes import cosines

# Unit rows are scaled to about the length of raw ResNet50 features, which the paper's rates assume.
FEATURE_LENGTH = 20.0


class OVANet(Adapter):
    """A closed-set head picks the class, and that class's one-vs-all head accepts or rejects it.

    A two-way softmax depends only on the difference of its logits, so each one-vs-all head is one vector.

    Args:
        steps, batch_size, learning_rate: of SGD.
        entropy_weight: of the one-vs-all heads' mean entropy on the target.
    """

    rejects = True

    def __init__(
        self,
        steps: int = 1000,
        batch_size: int = 36,
        learning_rate: float = 0.01,
        entropy_weight: float = 0.1,
        random_state: int | None = 0,
    ) -> None:
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.entropy_weight = entropy_weight
        self.random_state = random_state

    def check_params(self) -> None:
        self._require_whole(1, "steps", "batch_size")
        self._require_between(0, 100, "learning_rate", "entropy_weight")

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        from protoadapt.methods.ovanet.training import train  # only training needs PyTorch

        self.closed_, self.one_vs_all_ = train(self, source, codes, target)
        return self._classify(target)

    def _classify(self, rows: np.ndarray) -> Labelling:
        codes = (rows @ self.closed_.T).argmax(axis=1)
        accept = expit(FEATURE_LENGTH * cosines(rows, self.one_vs_all_)[np.arange(len(rows)), codes])
        return np.where(accept < 0.5, UNKNOWN, codes), np.maximum(accept, 1 - accept)
