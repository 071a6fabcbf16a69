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
        return nearest_class(-self._class_scores(rows))

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return -class_distances(rows - self.mean_, self.samples_, self.codes_)


def class_distances(rows: np.ndarray, samples: np.ndarray, sorted_codes: np.ndarray) -> np.ndarray:
    """(n, K): to the nearest sample of each class."""
    class_starts = np.flatnonzero(np.diff(sorted_codes, prepend=-1))
    squared_lengths = np.einsum("nd,nd->n", samples, samples)
    squared = [
        np.minimum.reduceat(squared_lengths - 2 * (rows[block] @ samples.T), class_starts, axis=1)
        for block in blocks(len(rows), max(1, MAX_BLOCK_DISTANCES // len(samples)))
    ]
    return np.sqrt(np.maximum(np.concatenate(squared) + np.einsum("nd,nd->n", rows, rows)[:, None], TINY))


def nearest_class(distances: np.ndarray) -> Labelling:
    """Confidence is how much nearer the nearest class is than the second nearest."""
    first, second = np.partition(distances, 1, axis=1)[:, :2].T
    return distances.argmin(axis=1), 1 - first / second
