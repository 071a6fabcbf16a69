"""The space in which rows are compared: a joint PCA, a centre for each domain, whitening and smoothing."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from protoadapt.methods.prototypes import TINY, blocks, group_sums, principal_axes, unit

POWER_ITERATIONS = 2
# An offset between the domains comes from the target's classes, not from a shift, if both of these hold:
TOWARDS_A_CLASS = (0.25, 0.4)  # its cosine to a class's direction rises through this range,
NARROWER = (0.8, 0.97)  # and the target's variance over the source's falls through this one

ROWS_A_NEIGHBOUR = 16
SEARCH_ROWS = 512
ONE_WAY_WEIGHT = 0.1
SHARPNESS = 3
PROBES = 1000
# The source's nearest-neighbour accuracy over its nearest-mean accuracy: from mere noise to a sound guide.
SOUND_NEIGHBOURS = (0.7, 0.9)


def root_normalised(rows: np.ndarray) -> np.ndarray:
    """Signed square root, then unit length, so that a few large activations do not decide a cosine."""
    return unit(np.copysign(np.sqrt(np.abs(rows)), rows))


def leading_axes(centred: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(d, at most count): an orthonormal basis of about the leading principal subspace."""
    if min(centred.shape) <= 2 * count:
        return principal_axes(centred, count)
    axes = centred[random.choice(len(centred), count + count // 4, replace=False)].T
    for _ in range(POWER_ITERATIONS):
        axes = _orthonormal(centred.T @ (centred @ axes))
    return axes @ principal_axes(centred @ axes, count)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """Whitened columns are orthonormal, and cost a third of a QR decomposition."""
    precise = columns.astype(np.float64)
    return (precise @ whitening(precise.T @ precise, TINY)).astype(np.float32)


def domain_centres(
    source: np.ndarray, codes: np.ndarray, target: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points to subtract from each domain, which takes out most of the shift between them.

    They are the two means, unless the target holds few of the classes: its own mean would erase them.
    """
    source_mean = source.mean(axis=0)
    # The mean of a handful of rows says more about their classes than about their domain.
    offset = (target.mean(axis=0) - source_mean) * (len(target) / (len(target) + 1))
    directions = group_means(source, codes) - source_mean
    class_axes = principal_axes(directions, len(directions))
    width = target.var(axis=0).sum() / (source.var(axis=0).sum() + TINY)
    lopsided = ramp((unit(directions) @ unit(offset)).max(), TOWARDS_A_CLASS) * (1 - ramp(width, NARROWER))
    return source_mean, source_mean + offset - lopsided * (class_axes @ (offset @ class_axes))


def ramp(value: float | np.floating, between: tuple[float, float]) -> float:
    """0 up to the first bound, 1 from the second, and linear in between."""
    return float(np.interp(value, between, (0, 1)))


def group_means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean of each group's rows; zero for an empty group."""
    return group_sums(rows, groups, groups.max() + 1, 1 / np.bincount(groups)[groups])


def residuals(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row less the mean of its group."""
    return rows - group_means(rows, groups)[groups]


def scatter(differences: np.ndarray) -> np.ndarray:
    """(d, d): the mean outer product."""
    return differences.T @ differences / len(differences)


def whitening(nuisance: np.ndarray, shrinkage: float) -> np.ndarray:
    """(d, d): the map that evens out a scatter, after adding `shrinkage` times its mean variance."""
    identity = np.eye(len(nuisance), dtype=nuisance.dtype)
    ridge = shrinkage * np.trace(nuisance) / len(nuisance) + TINY**0.5
    # Not SciPy's: its BLAS has threads of its own, which fight NumPy's for the cores when calls alternate.
    return np.linalg.inv(np.linalg.cholesky(nuisance + ridge * identity)).T


class Blend(NamedTuple):
    local_weight: float  # of the scatter among target neighbours, beside the scatter within classes
    shrinkage: float
    hops: int


# Without target labels, the target's neighbourhoods are the only guide to what varies within its classes.
UNLABELLED = Blend(local_weight=1.0, shrinkage=1.0, hops=3)
PSEUDO_LABELLED = Blend(local_weight=0.1, shrinkage=0.1, hops=2)


class View(NamedTuple):
    metric: np.ndarray  # (d, d)
    prototypes: np.ndarray  # (K, d) unit source class means
    rows: np.ndarray  # (n, d) unit target rows
    smooth: np.ndarray  # (n, d) those, averaged over their neighbourhoods


class Domains:
    """Centred source and target rows, and the metrics that can be learnt from them."""

    def __init__(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, neighbours: int) -> None:
        self.source, self.codes, self.target = source, codes, target
        self.class_means = group_means(source, codes)
        # In a tiny target, further neighbours would be of other classes.
        rows_a_class = (len(target) - 1) // len(self.class_means)
        self.neighbours = min(neighbours, rows_a_class, len(target) // ROWS_A_NEIGHBOUR)
        self.trust = trust_in_neighbours(source, codes)
        self.local_scatter = scatter(target - neighbour_graph(target, self.neighbours) @ target)

    def first_view(self) -> View:
        """Plays down what varies within a source class, and between neighbours in the target."""
        return self._view(residuals(self.source, self.codes), UNLABELLED)

    def adapted_view(self, chosen: np.ndarray, labels: np.ndarray) -> View:
        """With the `chosen` target rows in their classes, the scatter within a class holds the shift too."""
        rows = np.concatenate([self.source, self.target[chosen]])
        return self._view(residuals(rows, np.append(self.codes, labels[chosen])), PSEUDO_LABELLED)

    def _view(self, within_classes: np.ndarray, blend: Blend) -> View:
        nuisance = scatter(within_classes) + blend.local_weight * self.local_scatter
        metric = whitening(nuisance, blend.shrinkage)
        rows = unit(self.target @ metric)
        smooth = smoothed(rows, neighbour_graph(rows, self.neighbours), blend.hops, self.trust)
        return View(metric, unit(self.class_means @ metric), rows, smooth)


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


def closeness_to_others(rows: np.ndarray) -> np.ndarray:
    """The cosine from each unit row to its nearest other row; 1 for a row that is alone."""
    return nearest(rows, rows, min(2, len(rows)))[1][:, -1]


def neighbour_graph(rows: np.ndarray, neighbours: int) -> sparse.csr_array:
    """A sparse matrix that averages each unit row with its neighbours; close and mutual ones count most."""
    size, count = len(rows), 1 + neighbours  # a row finds itself first
    found, cosines = nearest(rows, rows, count)
    # Measured against the closest neighbour, so that a small class is not drowned by the next one.
    closeness = np.clip(cosines / np.maximum(cosines[:, [min(1, neighbours)]], TINY), 0, 1) ** SHARPNESS
    closeness[:, 0] = 1
    links = sparse.csr_array(
        (closeness.ravel(), found.ravel(), np.arange(size + 1) * count), shape=(size, size)
    )
    weights = ONE_WAY_WEIGHT * links + (1 - ONE_WAY_WEIGHT) * links.minimum(links.T)
    return sparse.diags_array(1 / weights.sum(axis=1)) @ weights


def trust_in_neighbours(source: np.ndarray, codes: np.ndarray) -> float:
    """From 0 to 1, by leaving one out in the source. In noisy features, class means guide far better."""
    probes = np.flatnonzero(np.bincount(codes)[codes] > 1)[:: len(codes) // PROBES + 1]
    rows, own = source[probes], codes[probes]
    by_neighbour = np.sum(codes[nearest(rows, source, 2)[0][:, 1]] == own)
    sums = group_sums(source, codes, codes.max() + 1)
    cosines = rows @ unit(sums).T
    cosines[np.arange(len(rows)), own] = np.einsum("nd,nd->n", rows, unit(sums[own] - rows))
    by_mean = np.sum(cosines.argmax(axis=1) == own)
    return ramp((by_neighbour + 1) / (by_mean + 1), SOUND_NEIGHBOURS)


def smoothed(rows: np.ndarray, graph: sparse.csr_array, hops: int, trust: float) -> np.ndarray:
    """Unit rows, each drawn towards its neighbourhood."""
    for _ in range(hops):
        rows = unit(trust * (graph @ rows) + (1 - trust) * rows)
    return rows
