"""The nearest-neighbour graph of the target."""

import numpy as np
from scipy import sparse

from protoadapt.methods.consensus.space import ramp
from protoadapt.methods.prototypes import TINY, blocks, group_sums, unit

SEARCH_ROWS = 512
ONE_WAY_WEIGHT = 0.1
SHARPNESS = 3
PROBES = 1000
# The source's nearest-neighbour accuracy over its nearest-mean accuracy: from mere noise to a sound guide.
SOUND_NEIGHBOURS = (0.7, 0.9)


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
