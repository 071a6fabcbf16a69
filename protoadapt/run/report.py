"""`report.html`: one file, with no script and nothing to fetch."""

import base64
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from protoadapt.data import Samples
from protoadapt.data.answers import ANSWERED, BY_GROUP
from protoadapt.data.folders import natural_key
from protoadapt.features.decode import AnyImage
from protoadapt.messages import counted
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.own_methods import method_class
from protoadapt.run.feature_map import feature_map
from protoadapt.run.prediction_table import GROUP_COLUMNS, scored_rows
from protoadapt.run.scene import Scene
from protoadapt.run.summary import Summary, groups_in
from protoadapt.run.thumbnails import thumbnail
from protoadapt.run.verdict import SURE_ENOUGH, doubtful_rows, unanswered_rows, verdict
from protoadapt.scores import score_titles

EACH_END = 4  # the surest images of a class, and as many of the least sure
MAX_THUMBNAILS = 3000
THUMBNAIL_SIDE = 112
THREADS = 4  # each may hold a decoded photograph
MAX_GROUPS = 40
MAX_MATRIX_SIDE = 100
MAX_MISTAKES = 15
MAX_DOUBTFUL, MAX_ANSWERS = 27, 18  # that are pictured
BY_CONFIDENCE, BY_TYPICALITY = ("surest", "least sure"), ("most typical", "least typical")
PAGES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
PAGES.trim_blocks = PAGES.lstrip_blocks = True


class Picture(NamedTuple):
    image: AnyImage | None  # None for a row of a feature file
    path: str
    label: str = ""
    confidence: float | None = None  # an answer has none
    truth: str = ""  # only where the label is wrong


class Gallery(NamedTuple):
    name: str
    size: int
    answered: int
    strips: dict[str, list[Picture]]  # by their titles
    suggested_name: str = ""  # of a group of unknowns
    nearest_class: str = ""


def render_report(summary: Summary, scene: Scene, table: pd.DataFrame) -> bytes:
    """`table` has the predictions, and each unknown image's `typicality` of its group."""
    # As in the scores: a method that does not learn is right to call a named class's other images unknown.
    learns = method_class(summary.method).learns_from_answers
    classes = list(summary.target_counts if learns else summary.source_counts)
    scored = scored_rows(table, classes)
    truth, labels = scored["true_label"].to_numpy(str), scored["label"].to_numpy(str)
    is_wrong = labels != np.where(np.isin(truth, classes), truth, UNKNOWN_NAME)
    rows = table.assign(
        truth=scored["true_label"][is_wrong], image=pd.Series(scene.target.images, dtype=object)
    )
    rows = rows.fillna({"truth": ""}).iloc[scene.rows]
    rows = rows.sort_values("confidence", ascending=False, kind="stable")
    open_rows = unanswered_rows(rows)
    doubtful = doubtful_rows(summary, open_rows)
    least_sure = _pictures(_cells((open_rows if doubtful is None else doubtful)[::-1][:MAX_DOUBTFUL]))
    answered = rows.drop(open_rows.index)
    own_first = answered.sort_values(ANSWERED, key=lambda ways: ways == BY_GROUP, kind="stable")
    answers = _pictures(_cells(own_first[:MAX_ANSWERS]))
    galleries, groups = _class_galleries(summary, scene.examples, rows), _unknown_galleries(rows)
    strips = (strip for each in galleries + groups for strip in each.strips.values())
    thumbnails = _thumbnails(chain(least_sure, answers, *strips))
    numbers = {name: number for number, name in enumerate(summary.target_counts, 1)}
    page = PAGES.get_template("report.html").render(
        run=summary,
        verdict=verdict(summary, table),
        scores=score_titles(summary.scores),
        colours=_colours(summary),
        numbers=numbers,
        least_sure=least_sure,
        doubtful_count=None if doubtful is None else len(doubtful),
        sure_enough=SURE_ENOUGH,
        answers=answers,
        by_group=int((answered[ANSWERED] == BY_GROUP).sum()),
        galleries=galleries,
        groups=groups,
        group_count=len(groups_in(rows[rows["label"] == UNKNOWN_NAME])),
        thumbnail=lambda picture: thumbnails.get(id(picture.image)),
        map=feature_map(scene.layout(), table, numbers),
        confusion=_confusion(classes, truth, labels) if summary.scored else None,
        counted=counted,
    )
    return page.encode("utf-8", "backslashreplace")


def _colours(summary: Summary) -> dict[str, str]:
    """Steps of the golden angle keep neighbouring hues apart, however many classes there are."""
    return {
        name: f"hsl({number * 137.5 % 360:.0f} 68% {(44, 58, 34)[number % 3]}%)"
        for number, name in enumerate(summary.target_counts)
    } | {UNKNOWN_NAME: "#222"}


def _class_galleries(summary: Summary, source: Samples, rows: pd.DataFrame) -> list[Gallery]:
    """With very many classes, fewer images of each, and then only the largest classes."""
    names = [name for name, count in summary.target_counts.items() if count]
    each_end = int(np.clip((MAX_THUMBNAILS // max(len(names), 1) - 1) // 2, 1, EACH_END))
    largest = set(sorted(names, key=lambda name: -summary.target_counts[name])[: MAX_THUMBNAILS // 3])
    examples = {
        name: [Picture(image, str(path))]
        for name, image, path in zip(source.labels.tolist(), source.images, source.paths, strict=True)
        if image is not None
    }
    places, galleries = rows.groupby("label").indices, []
    cells, is_answered = _cells(rows), (rows[ANSWERED] != "").to_numpy()
    for name in filter(largest.__contains__, names):
        answered, others = (
            cells[places[name][is_answered[places[name]] == wanted]] for wanted in (True, False)
        )
        strips = {"source": examples.get(name, [])}
        # A class that an answer named has no source image, and perhaps none but those answered.
        if name in summary.named_classes or not len(others):
            strips["answered"] = _pictures(answered[: 1 if len(others) else each_end])
        strips |= _ends(others, each_end, BY_CONFIDENCE)
        galleries.append(Gallery(name, len(places[name]), len(answered), strips))
    return galleries


def _unknown_galleries(rows: pd.DataFrame) -> list[Gallery]:
    """A gallery for each group, the largest first; or one for all, if the method has no groups."""
    unknown = rows[rows["label"] == UNKNOWN_NAME]
    if "unknown_group" not in rows:
        return [_unknown_gallery(UNKNOWN_NAME, unknown, BY_CONFIDENCE)] if len(unknown) else []
    unknown = unknown.sort_values("typicality", ascending=False, kind="stable")
    groups = sorted(unknown.groupby("unknown_group", dropna=False), key=lambda each: -len(each[1]))
    return [
        _unknown_gallery("no group" if group is pd.NA else f"group {group}", members, BY_TYPICALITY)._replace(
            **members.iloc[0][list(GROUP_COLUMNS[1:])]
        )
        for group, members in groups[:MAX_GROUPS]
    ]


def _unknown_gallery(name: str, rows: pd.DataFrame, titles: tuple[str, str]) -> Gallery:
    cells, is_answered = _cells(rows), (rows[ANSWERED] != "").to_numpy()
    strips = {"answered": _pictures(cells[:EACH_END])} if is_answered.all() else {}
    return Gallery(
        name, len(rows), int(is_answered.sum()), strips | _ends(cells[~is_answered], EACH_END, titles)
    )


def _ends(cells: np.ndarray, each_end: int, titles: tuple[str, str]) -> dict[str, list[Picture]]:
    first = min(each_end, (len(cells) + 1) // 2)
    return {titles[0]: _pictures(cells[:first]), titles[1]: _pictures(cells[first:][-each_end:])}


def _cells(rows: pd.DataFrame) -> np.ndarray:
    """The fields of a `Picture` for each row. Slices of a DataFrame are too slow for hundreds of classes."""
    cells = rows[list(Picture._fields)].to_numpy(copy=True)
    cells[rows[ANSWERED] != "", Picture._fields.index("confidence")] = None
    return cells


def _pictures(cells: np.ndarray) -> list[Picture]:
    return [Picture(*row) for row in cells]


def _thumbnails(pictures: Iterable[Picture]) -> dict[int, str]:
    """By the `id` of the image, which may be shown twice and need not be hashable."""
    images = {id(each.image): each.image for each in pictures if each.image is not None}
    pool = ThreadPoolExecutor(THREADS)
    try:
        return dict(zip(images, pool.map(_thumbnail, images.values()), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)


def _thumbnail(file: AnyImage) -> str:
    """A data URL; an empty one if the image has become unreadable."""
    content = thumbnail(file, THUMBNAIL_SIDE)
    return "data:image/jpeg;base64," + base64.b64encode(content).decode() if content else ""


def _confusion(classes: list[str], truth: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    truths = truth[truth != ""].tolist()
    cells, totals = Counter(zip(truths, labels[truth != ""].tolist(), strict=True)), Counter(truths)
    answers = {name: name if name in classes else UNKNOWN_NAME for name in totals}
    rows = sorted(totals, key=lambda name: (answers[name] == UNKNOWN_NAME, natural_key(name)))
    predicted = {label for _, label in cells}
    # Classes that the target has come first, so that right answers lie on the diagonal.
    columns = [name for name in rows if name in classes]
    columns += [name for name in [*classes, UNKNOWN_NAME] if name in predicted - set(columns)]
    mistakes = [(*pair, count) for pair, count in cells.most_common() if pair[1] != answers[pair[0]]]
    return {
        "rows": rows,
        "columns": columns,
        "cells": cells,
        "totals": totals,
        "answers": answers,
        "new_classes": [name for name in rows if answers[name] == UNKNOWN_NAME],
        "mistakes": mistakes[:MAX_MISTAKES],
        "fits": max(len(rows), len(columns)) <= MAX_MATRIX_SIDE,
    }
