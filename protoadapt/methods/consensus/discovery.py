"""What the target lacks, and what is new in it."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from protoadapt.methods.consensus.voting import centres, cluster
from protoadapt.methods.prototypes import chord

MAX_PIECES = 200
ROWS_A_PIECE = 4
SAME_GROUP_COSINE = 0.3
STRAY_SHARE = 0.5


def absent_classes(known_codes: np.ndarray, presence: np.ndarray) -> np.ndarray:
    """Marks the classes with no row, and those with only a few strays and seldom a cluster of their own."""
    sizes = np.bincount(known_codes, minlength=len(presence))
    typical = sizes.sum() / max(presence.sum(), 1)
    return (sizes == 0) | ((presence < 0.5) & (sizes < STRAY_SHARE * typical))


def candidate_classes(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A group for each unit row: small k-means pieces, joined by average linkage while they are alike."""
    if len(rows) < 2:
        return np.zeros(len(rows), int)
    pieces = cluster(rows, rows[:1], min(MAX_PIECES, len(rows) // ROWS_A_PIECE + 1), random)
    if not pieces.any():
        return pieces
    tree = linkage(centres(rows, pieces), "average")
    return fcluster(tree, chord(np.array(SAME_GROUP_COSINE)), "distance")[pieces] - 1
