"""Images that stand twice, known by their equal features. They would flatter a score, or cannot be right."""

import hashlib
from collections import defaultdict
from dataclasses import replace

import numpy as np

from protoadapt.data import Samples
from protoadapt.messages import counted, note, some


def without_duplicates_scored(target: Samples, source: Samples | None = None) -> Samples:
    """The target, with no label on an image that the source has too, or that it has in two classes."""
    sides = [target] if source is None else [target, source]
    shared: dict[int, int] = {}  # for a row of the target, one of the source
    torn = [set[int]() for _ in sides]
    for group in _equal_rows(sides):
        rows = [[row for side, row in group if side == number] for number in range(len(sides))]
        if source is not None and all(rows):
            shared |= dict.fromkeys(rows[0], rows[1][0])
        for number, side in enumerate(sides):
            if len(set(side.labels[rows[number]].tolist()) - {""}) > 1:
                torn[number].update(rows[number])
    if source is not None and torn[1]:
        listed = _with_classes(source, torn[1])
        note(f"the source has the same image in several classes, and each counts: {listed}")
    if source is not None and shared:
        row, verb = min(shared), "is" if len(shared) == 1 else "are"
        fate = ", and so left out of the score" * bool(target.labels[list(shared)].any())
        count = f"{len(shared):,} of the target's {counted(len(target), 'image')}"
        example = f"{_name(target, row)} is the same as {_name(source, shared[row])}"
        note(f"{count} {verb} also in the source{fate}: {example}")
    if torn[0]:
        note(
            "the target has the same image in several classes, which is left out of the score: "
            + _with_classes(target, torn[0])
        )
    if not (unscored := [*shared, *torn[0]]):
        return target
    labels = target.labels.copy()
    labels[unscored] = ""
    return replace(target, labels=labels)


def note_shared_images(table: Samples) -> None:
    """Between the domains of a benchmark, which is scored whole, as the published ones are."""
    groups = ([row for _, row in group] for group in _equal_rows([table]))
    if shared := [rows for rows in groups if len(set(table.domains[rows].tolist())) > 1]:
        example = " and ".join(f"{_name(table, row)} of {table.domains[row]}" for row in shared[0][:3])
        note(
            f"{counted(len(shared), 'image')} in several domains, and scored all the same, such as {example}"
        )


def _equal_rows(sides: list[Samples]) -> list[list[tuple[int, int]]]:
    """Groups of a side's number and a row. The sum of a row's bits quickly rules out nearly all."""
    sums = [side.features.view(np.uint32).sum(axis=1, dtype=np.uint64) for side in sides]
    values, counts = np.unique(np.concatenate(sums), return_counts=True)
    groups = defaultdict(list)
    for number, side in enumerate(sides):
        is_suspect = np.isin(sums[number], values[counts > 1]) & (side.problems == "")
        for row in np.flatnonzero(is_suspect).tolist():
            groups[hashlib.sha256(side.features[row]).digest()].append((number, row))
    return [group for group in groups.values() if len(group) > 1]


def _name(side: Samples, row: int) -> str:
    return (
        str(side.take(np.array([row])).file_names()[0])
        if side.images[row] is not None
        else f"row {side.paths[row]}"
    )


def _with_classes(side: Samples, rows: set[int]) -> str:
    shown = [f"{_name(side, row)} ({side.labels[row]})" for row in sorted(rows)[:6]]
    return some(shown + [""] * (len(rows) - len(shown)), 6)
