"""The space in which rows are compared: a joint PCA, whitening, and a graph of neighbours."""

from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from protoadapt.methods.prototypes import TINY, blocks, group_sums, lengths, principal_axes, unit

SEARCH_ROWS = 512


class Settings:
    """The params of `Consensus` that its steps read."""

    clusterings: int
    rounds: int
    neighbours: int
    sharpness: float
    own_weight: float
    temperature: float
    inertia: float
    size_weight: float
    evenness: float
    reach: int


def root_normalised(rows: np.ndarray) -> np.ndarray:
    """Signed square root, then unit length, so that a few large activations do not decide a cosine."""
    roots = np.abs(rows)
    np.copysign(np.sqrt(roots, out=roots), rows, out=roots)
    return np.divide(roots, lengths(roots)[..., None], out=roots)


def leading_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """(d, at most count): the leading principal axes; exact where that is the quicker way."""
    if min(centred.shape) <= 4 * count:
        return principal_axes(centred, count)
    return np.ascontiguousarray(randomized_svd(centred, count, n_iter=2, random_state=0)[2].T)


def group_means(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The mean of each group's rows; zero for an empty group."""
    return group_sums(rows, groups, count, 1 / np.bincount(groups)[groups])


def scatter(differences: np.ndarray) -> np.ndarray:
    """(d, d): the mean outer product."""
    return differences.T @ differences / len(differences)


def whitening(nuisance: np.ndarray, shrinkage: float) -> np.ndarray:
    """(d, d): the map that evens out a scatter, after adding `shrinkage` times its mean variance."""
    identity = np.eye(len(nuisance), dtype=nuisance.dtype)
    ridge = shrinkage * np.trace(nuisance) / len(nuisance) + TINY**0.5
    # Not SciPy's: its BLAS has threads of its own, which fight NumPy's for the cores when calls alternate.
    return np.linalg.inv(np.linalg.cholesky(nuisance + ridge * identity)).T


def top_two(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    second, first = np.partition(scores, -2)[:, -2:].T
    return first, second


def nearest(queries: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the points of highest dot product, best first, and those products; (queries, count)."""
    found = np.empty((len(queries), count), np.intp)
    products = np.empty((len(queries), count), np.float32)
    for block in blocks(len(queries), SEARCH_ROWS):
        similarity = queries[block] @ points.T
        rows = np.arange(len(similarity))
        # For a handful of neighbours, repeated argmax is several times faster than argpartition.
        for rank in range(count):
            closest = similarity.argmax(axis=1)
            found[block, rank], products[block, rank] = closest, similarity[rows, closest]
            similarity[rows, closest] = -np.inf
    return found, products


class Graph:
    """Links each unit row to its neighbours. All of its one-way links weigh about as much as a mutual one."""

    def __init__(
        self, rows: np.ndarray, settings: Settings, search: tuple[np.ndarray, np.ndarray] | None = None
    ) -> None:
        """`search` is what `nearest` has already found among these rows."""
        size, self._own_weight = len(rows), settings.own_weight
        count = min(1 + settings.neighbours, isqrt(size))  # a row finds itself first
        self.search = search or nearest(rows, rows, count)
        found, cosines = (each[:, :count].copy() for each in self.search)
        self.closest = cosines[:, min(1, count - 1)]
        # Measured against the closest neighbour, so that a small class is not drowned by the next one.
        strength = np.clip(cosines / np.maximum(self.closest, TINY)[:, None], 0, 1) ** settings.sharpness
        found[:, 0], strength[:, 0] = np.arange(size), 1
        links = sparse.csr_array((strength.ravel(), found.ravel(), np.arange(size + 1) * count), (size, size))
        links = links.minimum(links.T) + links / count
        self.averaging = sparse.diags_array(1 / links.sum(axis=1)) @ links

    def around(self, values: np.ndarray) -> np.ndarray:
        """The mean over each row's neighbours, and theirs."""
        return self.averaging @ (self.averaging @ values)

    def far_around(self, values: np.ndarray) -> np.ndarray:
        """The mean over eight links, which is much the same all over a cluster."""
        for _ in range(4):
            values = self.around(values)
        return values

    def of_others(self, values: np.ndarray) -> np.ndarray:
        """The mean over each row's neighbours, without the row itself."""
        own = self.averaging.diagonal()[:, None]
        return (self.averaging @ values - own * values) / np.maximum(1 - own, TINY**0.25)

    def smoothed(self, values: np.ndarray) -> np.ndarray:
        return self._own_weight * values + (1 - self._own_weight) * self.around(values)

    def smoothed_directions(self, rows: np.ndarray) -> np.ndarray:
        return unit(self._own_weight * rows + (1 - self._own_weight) * unit(self.around(rows)))

    def raised(self, values: np.ndarray, steps: int) -> np.ndarray:
        """Lifts each value to its neighbours' mean, again and again, so that a cluster shares its best."""
        for _ in range(steps):
            values = np.maximum(values, self.averaging @ values)
        return values


class Domains(NamedTuple):
    """The anchors of both domains along the joint axes, about the mean of the source's classes."""

    source: np.ndarray
    codes: np.ndarray
    class_means: np.ndarray
    target: np.ndarray
    centre: np.ndarray  # that mean

    def first_metric(self, settings: Settings) -> np.ndarray:
        """Plays down what varies within a source class, and between neighbours in the target."""
        graph = Graph(unit(self.target - self.target.mean(axis=0)), settings)
        within_classes = scatter(self.source - self.class_means[self.codes])
        return whitening(within_classes + scatter(self.target - graph.averaging @ self.target), 1)
