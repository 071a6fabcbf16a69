"""`report.html`: one file, with no script and nothing to fetch."""

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Environment, StrictUndefined

from protoadapt.datasets.folders import natural_key
from protoadapt.features.own import Embedded
from protoadapt.methods.base import UNKNOWN_NAME
from protoadapt.notes import counted
from protoadapt.workflow.feature_map import feature_map
from protoadapt.workflow.labelling import Labelled
from protoadapt.workflow.summary import Summary, score_titles
from protoadapt.workflow.thumbnails import thumbnails

EACH_END = 4  # the surest images of a class, and as many of the least sure
MAX_THUMBNAILS = 3000
MAX_GROUPS = 40
MAX_MATRIX_SIDE = 100
MAX_MISTAKES = 15
MAX_MAP_NAMES = 40
MAP_WIDTH, MAP_HEIGHT, MAP_MARGIN = 540, 460, 24
LETTER_WIDTH, LINE_HEIGHT, MAX_NAME_LETTERS = 6, 12, 18


class Picture(NamedTuple):
    file: str  # empty for a row of a feature file
    path: str
    confidence: float | None = None
    truth: str = ""  # only where the label is wrong


class Gallery(NamedTuple):
    name: str
    size: int
    example: Picture | None
    surest: list[Picture]
    least_sure: list[Picture]


def write_report(file: Path, summary: Summary, source: Embedded, labelled: Labelled) -> None:
    galleries, groups = _class_galleries(summary, source, labelled), _unknown_galleries(summary, labelled)
    shown = [
        picture for each in galleries + groups for picture in (each.example, *each.surest, *each.least_sure)
    ]
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    page = environment.from_string(Path(__file__).with_suffix(".html").read_text(encoding="utf-8")).render(
        run=summary,
        scores=score_titles(summary.scores),
        colours=_colours(summary),
        galleries=galleries,
        groups=groups,
        group_count=0 if labelled.groups is None else len(set(labelled.groups.tolist()) - {-1}),
        thumbnails=thumbnails({picture.file for picture in shown if picture and picture.file}),
        map=_map(source, labelled),
        confusion=_confusion(summary, labelled) if summary.scored else None,
        counted=counted,
    )
    file.write_text(page, encoding="utf-8", errors="backslashreplace")


def _colours(summary: Summary) -> dict[str, str]:
    """Steps of the golden angle keep neighbouring hues apart, however many classes there are."""
    return {
        name: f"hsl({number * 137.5 % 360:.0f} 68% {(44, 58, 34)[number % 3]}%)"
        for number, name in enumerate(summary.source_counts)
    } | {UNKNOWN_NAME: "#222"}


def _class_galleries(summary: Summary, source: Embedded, labelled: Labelled) -> list[Gallery]:
    """With very many classes, fewer images of each, and then only the largest classes."""
    rows_of = _surest_first(labelled.labels, labelled.confidence)
    names = [name for name in summary.target_counts if name in rows_of]
    each_end = int(np.clip((MAX_THUMBNAILS // max(len(names), 1) - 1) // 2, 1, EACH_END))
    largest = set(sorted(names, key=lambda name: -len(rows_of[name]))[: MAX_THUMBNAILS // 3])
    examples = dict(zip(source.table.labels.tolist(), source.rows.tolist(), strict=True))
    return [
        _gallery(name, rows_of[name], each_end, summary, labelled)._replace(
            example=Picture(source.files[examples[name]], source.paths[examples[name]])
        )
        for name in names
        if name in largest
    ]


def _unknown_galleries(summary: Summary, labelled: Labelled) -> list[Gallery]:
    """A gallery for each of the largest groups, and one for the unknowns that are in none."""
    groups = np.full(len(labelled.labels), -1) if labelled.groups is None else labelled.groups
    rows_of = _surest_first(np.where(labelled.labels == UNKNOWN_NAME, groups, -2), labelled.confidence)
    rows_of.pop(-2, None)
    ungrouped = "no group" if len(rows_of) > 1 else UNKNOWN_NAME
    return [
        _gallery(
            f"group {group + 1}" if group >= 0 else ungrouped, rows_of[group], EACH_END, summary, labelled
        )
        for group in sorted(rows_of, key=lambda group: (group < 0, -len(rows_of[group]), group))[:MAX_GROUPS]
    ]


def _surest_first(keys: np.ndarray, confidence: np.ndarray) -> dict[Any, list[int]]:
    order = np.argsort(-confidence, kind="stable")
    rows_of = defaultdict(list)
    for key, row in zip(keys[order].tolist(), order.tolist(), strict=True):
        rows_of[key].append(row)
    return dict(rows_of)


def _gallery(name: str, rows: list[int], each_end: int, summary: Summary, labelled: Labelled) -> Gallery:
    def picture(row: int) -> Picture:
        place, truth = labelled.images.rows[row], str(labelled.truth[row])
        is_right = labelled.labels[row] == _right_answer(truth, summary)
        file, path = labelled.images.files[place], labelled.images.paths[place]
        return Picture(file, path, float(labelled.confidence[row]), "" if is_right else truth)

    surest = min(each_end, (len(rows) + 1) // 2)
    ends = rows[:surest], rows[surest:][-each_end:]
    return Gallery(name, len(rows), None, *([picture(row) for row in end] for end in ends))


def _right_answer(truth: str, summary: Summary) -> str:
    return truth if truth in summary.source_counts else UNKNOWN_NAME


def _map(source: Embedded, labelled: Labelled) -> dict[str, Any]:
    found = feature_map(source.table.features, labelled.images.table.features)
    size = np.array([MAP_WIDTH, MAP_HEIGHT])

    def dots(images: Embedded, labels: np.ndarray, rows: np.ndarray, points: np.ndarray) -> list[tuple]:
        places = (MAP_MARGIN + points * (size - 2 * MAP_MARGIN)).round().astype(int).tolist()
        return [
            (x, y, str(labels[row]), str(images.table.paths[row]))
            for row, (x, y) in zip(rows, places, strict=True)
        ]

    source_dots = dots(source, source.table.labels, found.source_rows, found.source_points)
    target_dots = dots(labelled.images, labelled.labels, found.target_rows, found.target_points)
    return {"size": size, "source": source_dots, "target": target_dots, "names": _map_names(source_dots)}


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


def _confusion(summary: Summary, labelled: Labelled) -> dict[str, Any]:
    given = labelled.truth != ""
    truths = labelled.truth[given].tolist()
    cells, totals = Counter(zip(truths, labelled.labels[given].tolist(), strict=True)), Counter(truths)
    answers = {name: _right_answer(name, summary) for name in totals}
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
