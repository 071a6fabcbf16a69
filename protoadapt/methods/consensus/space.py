"""The spaces in which rows are compared: a joint PCA, and whitenings of it."""

import numpy as np
from scipy import linalg

from protoadapt.methods.prototypes import TINY, group_sums, principal_axes, unit

POWER_ITERATIONS = 2


def root_normalised(rows: np.ndarray) -> np.ndarray:
    """Signed square root, then unit length, so that a few large activations do not decide a cosine."""
    return unit(np.copysign(np.sqrt(np.abs(rows)), rows))


def leading_axes(centred: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """(d, at most count): an orthonormal basis of about the leading principal subspace."""
    if min(centred.shape) <= 2 * count:
        return principal_axes(centred, count)
    axes = centred[random.choice(len(centred), count + count // 4, replace=False)].T
    for _ in range(POWER_ITERATIONS):
        axes = linalg.qr(centred.T @ (centred @ axes), mode="economic", check_finite=False)[0]
    return axes @ principal_axes(centred @ axes, count)


def group_means(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, d); zero for an empty group."""
    return group_sums(rows, groups, count, 1 / np.bincount(groups)[groups])


def residuals(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row less the mean of its group."""
    return rows - group_means(rows, groups, groups.max() + 1)[groups]


def scatter(differences: np.ndarray) -> np.ndarray:
    """(d, d): the mean outer product."""
    return differences.T @ differences / len(differences)


def whitening(nuisance: np.ndarray, shrinkage: float) -> np.ndarray:
    """(d, d): the map that evens out a scatter, after adding `shrinkage` times its mean variance."""
    identity = np.eye(len(nuisance), dtype=nuisance.dtype)
    ridge = shrinkage * np.trace(nuisance) / len(nuisance) + TINY**0.5
    lower = linalg.cholesky(nuisance + ridge * identity, lower=True, check_finite=False)
    return linalg.solve_triangular(lower, identity, lower=True, check_finite=False).T
