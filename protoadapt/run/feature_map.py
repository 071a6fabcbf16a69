"""A 2-D map of both domains' features."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.manifold import TSNE
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from protoadapt.data import Samples
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.prototypes import unit

MAX_POINTS_A_DOMAIN = 600
MIN_POINTS_FOR_TSNE = 20
REDUCED_WIDTH = 50
TSNE_STEPS = 400
MAX_MAP_NAMES = 40
MAP_WIDTH, MAP_HEIGHT, MAP_MARGIN = 540, 460, 24
LETTER_WIDTH, LINE_HEIGHT, MAX_NAME_LETTERS = 6, 12, 18


def feature_map(source: Samples, target: Samples) -> dict[str, Any]:
    """Its `size`; an (x, y, label, path) for a sample of the `source` and the `target`; and class `names`."""
    random = np.random.default_rng(0)
    sides = [side.take(random.permutation(len(side))[:MAX_POINTS_A_DOMAIN]) for side in (source, target)]
    points = _layout(unit(np.concatenate([side.features for side in sides])))
    extent, size = np.ptp(points, axis=0), np.array([MAP_WIDTH, MAP_HEIGHT])
    points = 0.5 + (points - points.min(axis=0) - extent / 2) / np.where(extent > 0, extent, 1)
    places = iter((MAP_MARGIN + points * (size - 2 * MAP_MARGIN)).round().astype(int).tolist())
    source_dots, target_dots = (
        [(*next(places), str(label), str(path)) for label, path in zip(side.labels, side.paths, strict=True)]
        for side in sides
    )
    named = source_dots or [dot for dot in target_dots if dot[2] != UNKNOWN_NAME]  # with names alone
    return {"size": size, "source": source_dots, "target": target_dots, "names": _map_names(named)}


def _layout(rows: np.ndarray) -> np.ndarray:
    """t-SNE; or the two principal axes, if there are too few distinct rows for it."""
    width = min(REDUCED_WIDTH, *rows.shape)
    left, strengths, _ = randomized_svd(rows - rows.mean(axis=0), width, random_state=0)
    reduced = np.pad(left * strengths, [(0, 0), (0, 1)])  # one feature still gets two axes
    if len({row.tobytes() for row in rows}) < MIN_POINTS_FOR_TSNE:
        return reduced[:, :2]
    embedder = TSNE(perplexity=min(20, (len(rows) - 1) / 3), max_iter=TSNE_STEPS, angle=0.8, random_state=0)
    with threadpool_limits(1):  # its threads spin, and take ten times as long on a busy machine
        return embedder.fit_transform(reduced)


def _map_names(dots: list[tuple]) -> list[tuple[float, float, str]]:
    """The larger classes' names, each above its most central dot, where it covers no other name."""
    placed: list[tuple[float, float, str]] = []
    for name, _ in Counter(dot[2] for dot in dots).most_common(MAX_MAP_NAMES):
        points = np.array([dot[:2] for dot in dots if dot[2] == name])
        x, y = points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()].tolist()
        text = name if len(name) <= MAX_NAME_LETTERS else name[: MAX_NAME_LETTERS - 1] + "…"
        half = len(text) * LETTER_WIDTH / 2
        x, y = min(max(x, half), MAP_WIDTH - half), y - LINE_HEIGHT / 2
        if not any(
            abs(x - other_x) < half + len(other) * LETTER_WIDTH / 2 and abs(y - other_y) < LINE_HEIGHT
            for other_x, other_y, other in placed
        ):
            placed.append((x, y, text))
    return placed
