"""A 2-D map of both domains' features."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple
from unicodedata import east_asian_width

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
# Names keep their size as the map shrinks, so they are placed once for each of these widths. All in pixels:
SHOWN_WIDTHS = {"narrow": 340, "wide": MAP_WIDTH}
FONT_SIZE, LINE_HEIGHT, MAX_NAME_WIDTH = 12, 14, 140
FAR_APART = 50  # a class's source and target images, to be named twice


class Layout(NamedTuple):
    """A sample of each domain's images, with x and y from 0 to 1."""

    source: list[tuple[float, float, str, str]]  # x, y, class and path
    target: list[tuple[float, float, int]]  # x, y and the row in the predictions


class MapName(NamedTuple):
    x: float  # of its middle
    y: float
    text: str  # a class's name, or its number in the legend
    width: float

    def covers(self, other: MapName) -> bool:
        return abs(self.x - other.x) < (self.width + other.width) / 2 and abs(self.y - other.y) < LINE_HEIGHT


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


def feature_map(layout: Layout, table: pd.DataFrame, numbers: Mapping[str, int]) -> dict[str, Any]:
    """Its `size`; an (x, y, label, path) for each dot of the `source` and the `target`; and `names`.

    Those are an (x, y, text), in percent, for each of `SHOWN_WIDTHS`. `numbers` are the legend's.
    """

    def dot(x: float, y: float, label: str, path: str) -> tuple[int, int, str, str]:
        inner = MAP_WIDTH - 2 * MAP_MARGIN, MAP_HEIGHT - 2 * MAP_MARGIN
        return round(MAP_MARGIN + x * inner[0]), round(MAP_MARGIN + y * inner[1]), label, path

    source = [dot(*each) for each in layout.source]
    labels, paths = table["label"].to_numpy(), table["path"].to_numpy()
    target = [dot(x, y, labels[row], paths[row]) for x, y, row in layout.target]
    centres = _class_centres(source), _class_centres(target)
    names = {kind: _map_names(*centres, numbers, width) for kind, width in SHOWN_WIDTHS.items()}
    return {"size": (MAP_WIDTH, MAP_HEIGHT), "source": source, "target": target, "names": names}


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


def _class_centres(dots: list[tuple[int, int, str, str]]) -> dict[str, np.ndarray]:
    """The most central dot of each class, the largest class first."""
    members = defaultdict(list)
    for x, y, label, _ in dots:
        members[label].append((x, y))
    members.pop(UNKNOWN_NAME, None)
    return {
        name: np.array(points[np.abs(points - np.median(points, axis=0)).sum(axis=1).argmin()])
        for name, points in sorted(members.items(), key=lambda each: -len(each[1]))
    }


def _map_names(
    source: dict[str, np.ndarray], target: dict[str, np.ndarray], numbers: Mapping[str, int], width: int
) -> list[tuple[float, float, str]]:
    """Numbers go first, so that no long name keeps a class off the map. Names replace them where they fit."""
    scale = width / MAP_WIDTH
    size, placed = (width, MAP_HEIGHT * scale), dict[int, MapName]()
    spots = [(name, scale * dot) for name, dot in (target | source).items()][:MAX_MAP_NAMES]
    again = [
        (name, scale * target[name])
        for name, dot in spots
        if name in target and math.dist(dot, scale * target[name]) > FAR_APART
    ]
    spots += again * (len(spots + again) <= MAX_MAP_NAMES)
    for is_named in (False, True):
        for spot, (name, dot) in enumerate(spots):
            others = [each for key, each in placed.items() if key != spot]
            places = _places_around(dot, name if is_named else f"#{numbers[name]}", size)
            if free := next((place for place in places if not any(map(place.covers, others))), None):
                placed[spot] = free
    return [
        (round(100 * x / size[0], 1), round(100 * y / size[1], 1), text) for x, y, text, _ in placed.values()
    ]


def _places_around(dot: np.ndarray, text: str, size: tuple[float, float]) -> Iterator[MapName]:
    """Above, below and beside a dot, within the map."""
    if (width := _text_width(text)) > MAX_NAME_WIDTH:
        return
    (x, y), across, down = dot.tolist(), width / 2, LINE_HEIGHT / 2
    for right, below in [(0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1)]:
        left, top = x + right * (across + 3), y + below * (down + 3)
        yield MapName(
            min(max(left, across), size[0] - across), min(max(top, down), size[1] - down), text, width
        )


def _text_width(text: str) -> float:
    """A generous guess, as the font is the reader's."""

    def in_ems(letter: str) -> float:
        if letter in "mwMW@%" or east_asian_width(letter) in "WF":
            return 1.05
        return (
            0.42 if letter in "fijlrt .,'-" else 0.65 if letter.isascii() and not letter.isupper() else 0.85
        )

    return FONT_SIZE * sum(map(in_ems, text)) + 4
