"""Where rows lie among the anchors. It is all that a run keeps of its target's features."""

from typing import NamedTuple

import numpy as np

COSINE_NOISE = 1e-5  # of float32


class Places(NamedTuple):
    points: np.ndarray  # (n, d) unit rows in the learnt space
    closest: np.ndarray  # (n, a) the nearest anchors, in order
    cosines: np.ndarray  # (n, a) to those
    keys: np.ndarray  # (n,) the same for exact copies

    def of(self, rows: np.ndarray | slice) -> Places:
        """Some of the rows, fit for arithmetic."""
        points, closest, cosines, keys = (each[rows] for each in self)
        return Places(points.astype(np.float32), closest, cosines, keys)

    def compact(self) -> Places:
        return Places(self.points.astype(np.float16), self.closest.astype(np.int32), self.cosines, self.keys)

    def distances(self) -> np.ndarray:
        return np.maximum(1 - self.cosines, COSINE_NOISE)

    def weights(self, sharpness: float) -> np.ndarray:
        """(n, a) of the nearest anchors, by inverse distance: an anchor's own is nearly 1."""
        distances = self.distances()
        weights = (distances[:, :1] / distances) ** (1 + sharpness)
        return weights / weights.sum(axis=1, keepdims=True)

    def most_like(self, row: int, count: int) -> np.ndarray:
        """Other images, sought among those that follow this row's anchors, if they are enough."""
        others = self.keys != self.keys[row]
        near = others & np.isin(self.closest[:, 0], self.closest[row])
        rows = np.flatnonzero(near if len(np.unique(self.keys[near])) >= count else others)
        order = np.argsort(-self.of(rows).points @ self.points[row].astype(np.float32), kind="stable")
        return self.without_copies(rows[order])[:count]

    def without_copies(self, rows: np.ndarray) -> np.ndarray:
        """The first of each image, in the order given."""
        return rows[np.sort(np.unique(self.keys[rows], return_index=True)[1])]


def interpolated(values: np.ndarray, closest: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(n, k), from (anchors, k)."""
    return np.einsum("na,nak->nk", weights, values[closest])


def looked_up(keys: np.ndarray, sorted_keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of `keys` are among `sorted_keys`, and where."""
    at = np.searchsorted(sorted_keys, keys)
    found = np.flatnonzero(np.searchsorted(sorted_keys, keys, "right") > at)
    return found, at[found]
