"""A 2-D map of both domains' features."""

from typing import NamedTuple

import numpy as np
from sklearn.manifold import TSNE
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from protoadapt.methods.prototypes import unit

MAX_POINTS_A_DOMAIN = 600
MIN_POINTS_FOR_TSNE = 20
REDUCED_WIDTH = 50
TSNE_STEPS = 400


class FeatureMap(NamedTuple):
    """A sample of each domain's rows, and their places in the unit square."""

    source_rows: np.ndarray
    source_points: np.ndarray
    target_rows: np.ndarray
    target_points: np.ndarray


def feature_map(source: np.ndarray, target: np.ndarray) -> FeatureMap:
    random = np.random.default_rng(0)
    source_rows, target_rows = (
        random.permutation(len(side))[:MAX_POINTS_A_DOMAIN] for side in (source, target)
    )
    points = _layout(unit(np.concatenate([source[source_rows], target[target_rows]])))
    extent = np.ptp(points, axis=0)
    points = 0.5 + (points - points.min(axis=0) - extent / 2) / np.where(extent > 0, extent, 1)
    return FeatureMap(source_rows, points[: len(source_rows)], target_rows, points[len(source_rows) :])


def _layout(rows: np.ndarray) -> np.ndarray:
    """t-SNE; or the two principal axes, if there are too few distinct rows for it."""
    left, strengths, _ = randomized_svd(
        rows - rows.mean(axis=0), min(REDUCED_WIDTH, *rows.shape), random_state=0
    )
    reduced = np.pad(left * strengths, [(0, 0), (0, 1)])  # one feature still gets two axes
    if len({row.tobytes() for row in rows}) < MIN_POINTS_FOR_TSNE:
        return reduced[:, :2]
    perplexity = min(20, (len(rows) - 1) / 3)
    with threadpool_limits(1):  # its threads spin, and take ten times as long on a busy machine
        return TSNE(perplexity=perplexity, max_iter=TSNE_STEPS, angle=0.8, random_state=0).fit_transform(
            reduced
        )
