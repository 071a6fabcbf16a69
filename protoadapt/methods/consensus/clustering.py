"""Spherical k-means with centres that belong to no class."""

import numpy as np

from protoadapt.methods.prototypes import TINY, group_sums, unit

MAX_STEPS = 8


def cluster(rows: np.ndarray, fixed_starts: np.ndarray, free: int, random: np.random.Generator) -> np.ndarray:
    """Cluster numbers, without gaps, from `fixed_starts` plus `free` centres seeded far from those."""
    distance = 1 - (rows @ fixed_starts.T).max(axis=1)
    starts = list(fixed_starts)
    for _ in range(free):
        odds = np.cumsum(np.square(distance, dtype=np.float64) + TINY)
        starts.append(rows[np.searchsorted(odds, random.random() * odds[-1])])
        distance = np.minimum(distance, 1 - rows @ starts[-1])
    members = (rows @ np.array(starts).T).argmax(axis=1)
    for _ in range(MAX_STEPS):
        previous, members = members, (rows @ centres(rows, members).T).argmax(axis=1)
        if np.array_equal(members, previous):
            break
    return np.unique(members, return_inverse=True)[1]


def centres(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The unit mean of each cluster."""
    return unit(group_sums(rows, members, members.max() + 1))
