"""The space in which rows are compared: a joint PCA, a centre for each domain, and whitening."""

import numpy as np

from protoadapt.methods.prototypes import TINY, group_sums, principal_axes, unit

POWER_ITERATIONS = 2
# An offset between the domains comes from the target's classes, not from a shift, if both of these hold:
TOWARDS_A_CLASS = (0.25, 0.4)  # its cosine to a class's direction rises through this range,
NARROWER = (0.8, 0.97)  # and the target's variance over the source's falls through this one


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
