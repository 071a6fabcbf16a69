"""Small array kernels that the methods share."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

TINY = 1e-12
BLOCK_ROWS = 4096
# Methods that solve an eigenproblem a round, which is cubic in the width, first keep this many principal
# axes. With no more samples or features than that, it changes nothing.
MAX_RANK = 1024
MAX_AXES_SAMPLE = 4096  # rows of each part that `shared_axes` are found from
# Heads scale unit rows to about the length of raw ResNet50 features, which their papers' rates assume.
FEATURE_LENGTH = 20.0


def blocks(count: int, size: int = BLOCK_ROWS) -> Iterator[slice]:
    """Slices over `count` rows, to bound the size of temporaries."""
    return (slice(start, start + size) for start in range(0, count, size))


def lengths(rows: np.ndarray) -> np.ndarray:
    """Euclidean length along the last axis, never quite zero."""
    return np.maximum(np.sqrt(np.einsum("...d,...d->...", rows, rows)), TINY)


def unit(rows: np.ndarray) -> np.ndarray:
    """A copy scaled to unit length along the last axis; a zero row stays zero."""
    return rows / lengths(rows)[..., None]


def group_sums(
    rows: np.ndarray, groups: np.ndarray, count: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """(count, d): the weighted sum of the rows in each group."""
    weights = np.ones(len(rows), rows.dtype) if weights is None else weights.astype(rows.dtype)
    membership = sparse.csc_array((weights, groups, np.arange(len(rows) + 1)), shape=(count, len(rows)))
    return membership @ rows


def class_prototypes(rows: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """(count, d): the unit-length mean of each class's unit-length rows."""
    return unit(group_sums(rows, codes, count, 1 / lengths(rows)))


def cosines(rows: np.ndarray, unit_points: np.ndarray) -> np.ndarray:
    """(n, points), without making a normalised copy of `rows`."""
    return rows @ unit_points.T / lengths(rows)[:, None]


def chord(cosine: np.ndarray) -> np.ndarray:
    """The distance between two unit vectors with this cosine."""
    return np.sqrt(np.maximum(2 - 2 * cosine, 0))


def best(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The column and the value of each row's highest score."""
    return scores.argmax(axis=1), scores.max(axis=1)


def shared_axes(parts: Sequence[np.ndarray], count: int) -> np.ndarray:
    """(d, count): roughly those of the parts' unit rows. Empty if `count` is 0, or would drop nothing."""
    if not 0 < count < parts[0].shape[1]:
        return np.empty((0, 0), np.float32)
    sample = np.concatenate([rows[:: -(-len(rows) // MAX_AXES_SAMPLE)] for rows in parts])
    return randomized_svd(unit(sample), count, n_iter=1, random_state=0)[2].T.copy()


def project(rows: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Unit rows along these axes. Empty `axes` keep the features as they are."""
    return unit(rows @ axes if axes.size else rows)


def class_cosines(rows: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """(n, K): to the nearest of each class's unit prototypes, which are (K, k, d)."""
    class_count, each, width = prototypes.shape
    return cosines(rows, prototypes.reshape(-1, width)).reshape(len(rows), class_count, each).max(axis=2)


def nearest_prototype(rows: np.ndarray, prototypes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The class of each row's nearest unit prototype, of (K, k, d), and a confidence.

    The confidence is one minus the nearest class's distance over the mean of all classes' distances.
    """
    distances = chord(class_cosines(rows, prototypes)) + TINY
    return distances.argmin(axis=1), (1 - distances.min(axis=1) / distances.mean(axis=1)).clip(0, 1)


def surest_of_each_class(codes: np.ndarray, confidence: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Marks, in each class, that class's share of its rows, the most confident first."""
    order = np.lexsort((-confidence, codes))
    sizes = np.bincount(codes, minlength=len(shares))
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order)) - (np.cumsum(sizes) - sizes)[codes[order]]
    return rank < (shares * sizes)[codes]


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """(d, at most count): the leading right singular vectors of `rows`, exactly. Centre first for PCA."""
    wide = len(rows) < rows.shape[1]
    values, vectors = linalg.eigh(rows @ rows.T if wide else rows.T @ rows, driver="evd")
    rank = max(1, int((values > values[-1] * 1e-6).sum()))
    leading = vectors[:, ::-1][:, : min(count, rank)]
    return unit(leading.T @ rows).T if wide else np.ascontiguousarray(leading)
