"""`report.html`: one file, with no script and nothing to fetch."""

import base64
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from protoadapt.data import Samples
from protoadapt.data.folders import natural_key
from protoadapt.features.decode import AnyImage
from protoadapt.messages import counted
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.run.feature_map import feature_map
from protoadapt.run.prediction_table import GROUP_COLUMNS, scored_rows
from protoadapt.run.scene import Scene
from protoadapt.run.summary import Summary
from protoadapt.run.thumbnails import thumbnail
from protoadapt.scores import score_titles

EACH_END = 4  # the surest images of a class, and as many of the least sure
MAX_THUMBNAILS = 3000
THUMBNAIL_SIDE = 112
THREADS = 4  # each may hold a decoded photograph
MAX_GROUPS = 40
MAX_MATRIX_SIDE = 100
MAX_MISTAKES = 15
PAGES = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
PAGES.trim_blocks = PAGES.lstrip_blocks = True


class Picture(NamedTuple):
    image: AnyImage | None  # None for a row of a feature file
    path: str
    confidence: float | None = None
    truth: str = ""  # only where the label is wrong


class Gallery(NamedTuple):
    name: str
    size: int
    example: Picture | None
    surest: list[Picture]
    least_sure: list[Picture]
    suggested_name: str = ""  # of a group of unknowns
    nearest_class: str = ""


def render_report(summary: Summary, scene: Scene, table: pd.DataFrame) -> bytes:
    """`table` has the predictions, and each unknown image's `typicality` of its group."""
    scored = scored_rows(table, summary.target_counts)
    truth, labels = scored["true_label"].to_numpy(str), scored["label"].to_numpy(str)
    answers = np.where(np.isin(truth, list(summary.target_counts)), truth, UNKNOWN_NAME)
    rows = table.assign(
        truth=scored["true_label"][labels != answers], image=pd.Series(scene.target.images, dtype=object)
    )
    rows = rows.fillna({"truth": ""}).iloc[scene.rows]
    rows = rows.sort_values("confidence", ascending=False, kind="stable")
    galleries, groups = _class_galleries(summary, scene.examples, rows), _unknown_galleries(rows)
    shown = (one for each in galleries + groups for one in (each.example, *each.surest, *each.least_sure))
    images = {id(each): each.image for each in shown if each and each.image is not None}
    pool = ThreadPoolExecutor(THREADS)
    try:
        thumbnails = dict(zip(images, pool.map(_thumbnail, images.values()), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)
    page = PAGES.get_template("report.html").render(
        run=summary,
        scores=score_titles(summary.scores),
        colours=_colours(summary),
        galleries=galleries,
        groups=groups,
        group_count=len(summary.groups),
        thumbnail=lambda picture: thumbnails.get(id(picture)),
        map=feature_map(scene.layout(), table),
        confusion=_confusion(summary, truth, labels) if summary.scored else None,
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
    row_of = {name: row for row, name in enumerate(source.labels.tolist()) if name in largest}
    examples = {name: Picture(source.images[row], str(source.paths[row])) for name, row in row_of.items()}
    of_class = rows.groupby("label").get_group
    return [_gallery(name, of_class(name), each_end, examples.get(name)) for name in names if name in largest]


def _unknown_galleries(rows: pd.DataFrame) -> list[Gallery]:
    """A gallery for each group, the largest first; or one for all, if the method has no groups."""
    unknown = rows[rows["label"] == UNKNOWN_NAME]
    if "unknown_group" not in rows:
        return [_gallery(UNKNOWN_NAME, unknown, EACH_END)] if len(unknown) else []
    groups = sorted(unknown.groupby("unknown_group", dropna=False), key=lambda each: -len(each[1]))
    return [
        _gallery("no group" if group is pd.NA else f"group {group}", members, EACH_END)._replace(
            **members.iloc[0][list(GROUP_COLUMNS[1:])]
        )
        for group, members in groups[:MAX_GROUPS]
    ]


def _gallery(name: str, rows: pd.DataFrame, each_end: int, example: Picture | None = None) -> Gallery:
    surest = min(each_end, (len(rows) + 1) // 2)
    cells = rows[list(Picture._fields)].to_numpy()
    ends = cells[:surest], cells[surest:][-each_end:]
    first, last = ([Picture(*row) for row in end] for end in ends)
    return Gallery(name, len(rows), example, first, last)


def _thumbnail(file: AnyImage) -> str:
    """A data URL; an empty one if the image has become unreadable."""
    content = thumbnail(file, THUMBNAIL_SIDE)
    return "data:image/jpeg;base64," + base64.b64encode(content).decode() if content else ""


def _confusion(summary: Summary, truth: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    truths = truth[truth != ""].tolist()
    cells, totals = Counter(zip(truths, labels[truth != ""].tolist(), strict=True)), Counter(truths)
    answers = {name: name if name in summary.source_counts else UNKNOWN_NAME for name in totals}
    rows = sorted(totals, key=lambda name: (answers[name] == UNKNOWN_NAME, natural_key(name)))
    predicted = {label for _, label in cells}
    # Classes that the target has come first, so that right answers lie on the diagonal.
    columns = [name for name in rows if name in summary.source_counts]
    columns += [name for name in [*summary.source_counts, UNKNOWN_NAME] if name in predicted - set(columns)]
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
