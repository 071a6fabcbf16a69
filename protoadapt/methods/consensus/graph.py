"""The nearest-neighbour graph of the target."""

import numpy as np
from scipy import sparse

from protoadapt.methods.prototypes import TINY, blocks, unit

SEARCH_ROWS = 512
ONE_WAY_WEIGHT = 0.1
SHARPNESS = 3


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


def smoothed(rows: np.ndarray, graph: sparse.csr_array, hops: int) -> np.ndarray:
    """Unit rows, each drawn towards its neighbourhood."""
    for _ in range(hops):
        rows = unit(graph @ rows)
    return rows
