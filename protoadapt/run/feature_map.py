"""A 2-D map of both domains' features."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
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


class Layout(NamedTuple):
    """A sample of each domain's images, with x and y from 0 to 1."""

    source: list[tuple[float, float, str, str]]  # x, y, class and path
    target: list[tuple[float, float, int]]  # x, y and the row in the predictions


def lay_out(source: Samples, target: np.ndarray, rows: np.ndarray) -> Callable[[], Layout]:
    """Takes the sample now, and leaves the slow part for later. `target` has the features of these `rows`."""
    random = np.random.default_rng(0)
    source = source.take(random.permutation(len(source))[:MAX_POINTS_A_DOMAIN])
    drawn = random.permutation(len(target))[:MAX_POINTS_A_DOMAIN]
    features = unit(np.concatenate([source.features, target[drawn]]))

    def finish() -> Layout:
        points = _layout(features).astype(float)
        extent = np.ptp(points, axis=0)
        points = 0.5 + (points - points.min(axis=0) - extent / 2) / np.where(extent > 0, extent, 1)
        ours, theirs = (side.tolist() for side in np.split(points.round(3), [len(source)]))
        named = zip(ours, source.labels.tolist(), source.shown_paths(), strict=True)
        return Layout(
            [(x, y, label, path) for (x, y), label, path in named],
            [(x, y, row) for (x, y), row in zip(theirs, rows[drawn].tolist(), strict=True)],
        )

    return finish


def feature_map(layout: Layout, table: pd.DataFrame) -> dict[str, Any]:
    """Its `size`; an (x, y, label, path) for each dot of the `source` and the `target`; and class `names`."""

    def dot(x: float, y: float, label: str, path: str) -> tuple[int, int, str, str]:
        inner = MAP_WIDTH - 2 * MAP_MARGIN, MAP_HEIGHT - 2 * MAP_MARGIN
        return round(MAP_MARGIN + x * inner[0]), round(MAP_MARGIN + y * inner[1]), label, path

    source = [dot(*each) for each in layout.source]
    target = [dot(x, y, table["label"].iat[row], table["path"].iat[row]) for x, y, row in layout.target]
    named = source or [each for each in target if each[2] != UNKNOWN_NAME]  # with names alone
    return {"size": (MAP_WIDTH, MAP_HEIGHT), "source": source, "target": target, "names": _map_names(named)}


def _layout(rows: np.ndarray) -> np.ndarray:
    """t-SNE; or the two principal axes, if there are too few distinct rows for it."""
    from sklearn.manifold import TSNE  # slow to import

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
