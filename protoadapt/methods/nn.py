"""The nearest-neighbour baseline."""

import numpy as np

from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import TINY, blocks

MAX_BLOCK_DISTANCES = 1 << 25


class NN(Adapter):
    """The label of the nearest source sample, by Euclidean distance on the features as they are."""

    max_pairs = 1e10

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        by_class = np.argsort(codes, kind="stable")
        # A shift changes no distance, and keeps float32 accurate far from the origin.
        self.mean_ = source.mean(axis=0)
        self.samples_, self.codes_ = source[by_class], codes[by_class]
        self.samples_ -= self.mean_
        return self._classify(target)

    def _classify(self, rows: np.ndarray) -> Labelling:
        return nearest_sample(rows - self.mean_, self.samples_, self.codes_)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return nearness(rows - self.mean_, self.samples_, self.codes_)


def nearness(rows: np.ndarray, samples: np.ndarray, sorted_codes: np.ndarray) -> np.ndarray:
    """(n, K): a row's squared length, less its squared distance to the nearest sample of each class."""
    class_starts = np.flatnonzero(np.diff(sorted_codes, prepend=-1))
    squared_lengths = np.einsum("nd,nd->n", samples, samples)
    by_block = [
        np.maximum.reduceat(2 * (rows[block] @ samples.T) - squared_lengths, class_starts, axis=1)
        for block in blocks(len(rows), max(1, MAX_BLOCK_DISTANCES // len(samples)))
    ]
    return np.concatenate(by_block)


def nearest_sample(rows: np.ndarray, samples: np.ndarray, sorted_codes: np.ndarray) -> Labelling:
    """Confidence is how much nearer the nearest class is than the second nearest."""
    scores = nearness(rows, samples, sorted_codes)
    two_nearest = np.partition(-scores, 1, axis=1)[:, :2] + np.einsum("nd,nd->n", rows, rows)[:, None]
    first, second = np.sqrt(np.maximum(two_nearest, TINY)).T
    return scores.argmax(axis=1), 1 - first / second
