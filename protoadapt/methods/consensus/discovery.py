"""What the target lacks, and what is new in it."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from scipy.special import softmax

from protoadapt.methods import UNKNOWN
from protoadapt.methods.consensus.places import Places
from protoadapt.methods.consensus.space import Graph, Settings, group_means, nearest
from protoadapt.methods.prototypes import TINY, group_sums, unit

NO_GROUP = -1


def absent_classes(
    found: np.ndarray, likeness: np.ndarray, new: np.ndarray, temperature: float
) -> np.ndarray:
    """Marks the classes that label no row, and that less than one row is expected to be of."""
    # Squared, or the small doubts about a whole cluster of new rows would add up to a known one.
    expected = (1 - new) ** 2 @ softmax(likeness / temperature, axis=1)
    return (expected < 1) & ~np.isin(np.arange(len(expected)), found)


def grouping_directions(rows: np.ndarray, metric: np.ndarray, settings: Settings) -> np.ndarray:
    rows = unit((rows - rows.mean(axis=0)) @ metric)
    return Graph(rows, settings).smoothed_directions(rows)


def unknown_row_groups(
    places: Places, unknown: np.ndarray, anchors: np.ndarray, rejected: np.ndarray, of_rejected: np.ndarray
) -> np.ndarray:
    """Each `unknown` row joins the group of its nearest rejected anchor. The largest group is 0."""
    groups, of_anchor = np.zeros(len(unknown), int), np.full(len(anchors), NO_GROUP)
    if rejected.any():
        of_anchor[rejected] = of_rejected
        around = of_anchor[places.closest[unknown]]
        groups = around[np.arange(len(around)), (around != NO_GROUP).argmax(axis=1)]
        far = groups == NO_GROUP
        groups[far] = of_rejected[nearest(places.of(unknown[far]).points, anchors[rejected], 1)[0][:, 0]]
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]


def candidate_classes(rows: np.ndarray, codes: np.ndarray, settings: Settings) -> np.ndarray:
    """A group for each unknown row: the cut of an average-linkage tree with the best silhouette."""
    is_known = codes != UNKNOWN
    known_means, rows = group_means(rows[is_known], codes[is_known], codes.max() + 2), rows[~is_known]
    if len(rows) < 2:
        return np.zeros(len(rows), int)
    to_known = 1 - (rows @ known_means.T).max(axis=1)  # a rival for every cut, so that one group can win
    tree = linkage(squareform(np.maximum(1 - rows @ rows.T, 0), checks=False), "average")
    counts = np.unique(np.geomspace(1, len(rows) // 2, settings.clusterings).round())
    tried = (fcluster(tree, count, "maxclust") - 1 for count in counts)
    return max(tried, key=lambda groups: _silhouette(rows, groups, to_known))


def _silhouette(rows: np.ndarray, groups: np.ndarray, to_known: np.ndarray) -> float:
    """From the groups' sums, where scikit-learn's takes every pair at every cut."""
    sizes, own = np.bincount(groups), (np.arange(len(rows)), groups)
    distances = 1 - rows @ group_sums(rows, groups, len(sizes)).T / sizes
    within = distances[own] * sizes[groups] / np.maximum(sizes[groups] - 1, 1)
    distances[own] = to_known
    between = distances.min(axis=1)
    return float(np.mean((sizes[groups] > 1) * (between - within) / (np.maximum(between, within) + TINY)))
