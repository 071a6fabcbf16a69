"""The nearest-neighbour graph of the target."""

import numpy as np
from scipy import sparse

from protoadapt.methods.prototypes import blocks, unit

SEARCH_ROWS = 512
ONE_WAY_WEIGHT = 0.25
HOPS = 2


def nearest(queries: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """(queries, count): the points of highest dot product, best first."""
    found = np.empty((len(queries), count), np.intp)
    for block in blocks(len(queries), SEARCH_ROWS):
        similarity = queries[block] @ points.T
        rows = np.arange(len(similarity))
        # For a handful of neighbours, repeated argmax is several times faster than argpartition.
        for rank in range(count):
            found[block, rank] = similarity.argmax(axis=1)
            similarity[rows, found[block, rank]] = -np.inf
    return found


def neighbour_graph(rows: np.ndarray, neighbours: int) -> sparse.csr_array:
    """A sparse matrix that averages each unit row with its neighbours, mutual ones counting most."""
    size = len(rows)
    # A row finds itself first. In a tiny target, most neighbours would be of another class.
    count = 1 + min(neighbours, size // 8)
    links = sparse.csr_array(
        (np.ones(size * count, np.float32), nearest(rows, rows, count).ravel(), np.arange(size + 1) * count),
        shape=(size, size),
    )
    weights = ONE_WAY_WEIGHT * links + (1 - ONE_WAY_WEIGHT) * links.multiply(links.T)
    return sparse.diags_array(1 / weights.sum(axis=1)) @ weights


def smoothed(rows: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """Unit rows, each drawn towards its neighbourhood."""
    for _ in range(HOPS):
        rows = unit(graph @ rows)
    return rows
