"""A user's sources and target, with their classes matched by name and checked before any long work."""

import os
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.class_names import Names, is_no_label, lookalikes, loose_name, marks_among
from protoadapt.data.column import FEWEST_TO_REPEAT
from protoadapt.data.descriptions import (
    Descriptions,
    GivenClasses,
    of_source_classes,
    read_classes,
    require_distinct_words,
)
from protoadapt.data.inputs import Given, read_inputs
from protoadapt.data.numbering import Numbered, matched, numbered
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, option, some

MAX_CLASSES = 5_000
MAX_CLASSES_NAMED = 40
RESERVED_NAME = "unknown"
FEWEST_LETTERS = 3  # for two spellings to be one class: `A` and `a`, or `Co` and `CO`, may differ
MAX_COMPARISONS = 200_000  # of names, in search of a near spelling


class OwnInputs(NamedTuple):
    sources: list[Samples]  # none with names alone
    targets: list[Samples]
    classes: Names
    descriptions: Descriptions


def read_own(
    source: Given | None,
    target: Given,
    classes: GivenClasses | None,
    of_source: ReadOptions,
    of_target: ReadOptions,
) -> OwnInputs:
    """`classes` describes those of the source, or stands in for it."""
    if source is None and classes is None:
        raise InputError(
            "give a labelled source and then the target, or name the classes with --classes cat,dog "
            "(in Python, classes)"
        )
    where, described = read_classes(() if classes is None else classes)
    if source is not None:
        sources, targets, names = read_sides(source, target, of_source, of_target)
        described = of_source_classes(where, described, names)
    else:
        sources, names = [], {name: name for name in described}
        _require_few(where, names)
        _require_unreserved(where, names)
        require_distinct_words(where, described)
        targets = [in_source_names(part, names, of_target.score) for part in read_inputs(target, of_target)]
    return OwnInputs(sources, targets, names, {label: text for label, text in described.items() if text})


def read_sides(
    source: Given,
    target: Given,
    of_source: ReadOptions = ReadOptions(is_source=True),
    of_target: ReadOptions = ReadOptions(),
) -> tuple[list[Samples], list[Samples], Names]:
    """The sources, whose rows are all labelled; the targets, whose labels are kept only to score; and the
    classes, each spelt as in the first source that has it."""
    both = "".join(sorted(_files_among(source) & _files_among(target))[:1])
    sources = read_inputs(source, of_source._replace(on_both_sides=both))
    targets = read_inputs(target, of_target._replace(on_both_sides=both))
    for inner in (Path(part.name) for part in targets if Path(part.name).is_dir()):
        if outer := [part.name for part in sources if Path(part.name).resolve() in inner.resolve().parents]:
            raise InputError(f"the target {inner} is inside the source {outer[0]}, which would learn from it")
    pooled: dict[str, str] = {}
    sources, classes = labelled_sources(sources, pooled)
    return sources, [in_source_names(part, classes, of_target.score, pooled) for part in targets], classes


def labelled_sources(parts: list[Samples], pooled: dict[str, str]) -> tuple[list[Samples], Names]:
    """Their labelled rows, and their classes. `pooled` gains the folders that share a number."""
    classes: Names = {}
    sources = [_add_source(_labelled(part, classes), classes, pooled) for part in parts]
    if len(classes) < 2:
        raise InputError(f"{sources[0].name} has one class, {min(classes)!r}; a source needs at least two")
    return sources, classes


def in_source_names(target: Samples, classes: Names, score: bool, pooled: Mapping[str, str] = {}) -> Samples:
    """Subfolders or labels count as classes if any of them is a source class; otherwise they are removed."""
    if not score:
        return target.relabelled({})
    found, matches, new = _known_and_new(_tidied(target, classes), classes, pooled)
    called = [name for label in new for name in found.folders[label] or [label]]
    lacking = _with_near_spellings([name for name in called if name != RESERVED_NAME], classes, matches)
    if matches:
        _require_few(target.name, found.folders)
        if lacking:
            which = f"{counted(len(lacking), 'class')} that the source lacks"
            note(f"{target.name} has {which}, scored as new: {some(lacking, MAX_CLASSES_NAMED)}")
        return found.rows.relabelled(new | matches)
    if len(new) > 1:
        note(
            f"{target.name} is taken as unlabelled: none of its folders or labels ({some(lacking, 3)}) "
            f"is a source class ({some(classes, 3)})"
        )
    return target.relabelled({})


def _files_among(given: Given) -> set[str]:
    items = given if isinstance(given, list | tuple) else [given]
    return {str(Path(item).expanduser()) for item in items[:100] if isinstance(item, str | os.PathLike)}


def _tidied(found: Samples, classes: Collection[str]) -> Samples:
    """With no mark of "no label", and one spelling of each class. Those of `classes` stay as they are."""
    counts = found.label_counts
    marks = [
        label
        for label in (filter(is_no_label, counts) if classes else marks_among(counts))
        if label not in classes
    ]
    if marks:
        count = counted(sum(counts[mark] for mark in marks), "image")
        note(f"{found.name}: {count} marked {some(list(map(repr, marks)))}, and so taken as unlabelled")
    spelling = {label: label for label in counts if label not in marks}
    for loose, group in lookalikes(filter(None, spelling)).items():
        if len(group) > 1 and (len(loose) >= FEWEST_LETTERS or loose.isdecimal()):
            usual = max(group, key=lambda label: (label in classes, counts[label]))
            spelling |= {label: usual for label in group if label not in classes}
            note(f"{found.name}: {' and '.join(map(repr, group))} count as one class")
        elif len(group) > 1 and not classes:
            note(f"{found.name}: {' and '.join(map(repr, group))} look alike, but count as different classes")
    return found.relabelled(spelling)


def _labelled(source: Samples, classes: Names) -> Samples:
    if 0 < len(loose := source.paths[source.labels == ""].tolist()) < len(source):
        note(f"{source.name}: left out {counted(len(loose), 'image')} with no class: {some(loose)}")
    source = _tidied(source, classes)
    if source.label_counts[""] == len(source):
        path = Path(source.name)
        remedies = {
            ".npy": f"save them beside it as {path.stem}.labels.npy or {path.stem}.labels.txt",
            ".npz": "add an array called labels",
            ".mat": "add an array called labels",
        }
        remedy = remedies.get(path.suffix.lower(), "give class folders, or a column called label")
        raise InputError(f"{source.name} has no labels, which a source needs: {remedy}")
    return source.take(np.flatnonzero(source.labels != "")) if source.label_counts[""] else source


def _add_source(source: Samples, classes: Names, pooled: dict[str, str]) -> Samples:
    """Adds the source's new classes to `classes`, and to `pooled` the folders that share a number."""
    _require_few(source.name, source.label_counts)
    _require_unreserved(source.name, source.label_counts)
    if len(source.label_counts) == len(source) >= FEWEST_TO_REPEAT:
        note(
            f"{source.name} has a class for each image; if those are no classes, see {option('label_column')}"
        )
    found, matches, new = _known_and_new(source, classes, pooled)
    if classes and not matches:
        note(f"{source.name} shares no class with the sources before it")
    classes |= {new[label]: name for label, name in found.names.items() if label in new}
    pooled |= {name: new[label] for label in new for name in found.folders[label] if found.folders[label][1:]}
    return found.rows.relabelled(new | matches)


def _known_and_new(
    rows: Samples, classes: Names, pooled: Mapping[str, str]
) -> tuple[Numbered, dict[str, str], dict[str, str]]:
    """The class of each label that has one, and a label for each other: its number may stand for a class."""
    found, matches = matched(numbered(rows), classes, pooled)
    if respelt := [f"{label!r} as {known!r}" for label, known in matches.items() if label != known]:
        note(f"{rows.name}: read {some(respelt, 3)}")
    new = {
        label: f"{label} ({some(folders or ['new'], 3)})" if label in classes else label
        for label, folders in found.folders.items()
        if label not in matches
    }
    return found, matches, new


def _with_near_spellings(lacking: list[str], classes: Names, matches: dict[str, str]) -> list[str]:
    """Those that may be a slip come first. A class that the target also has is less likely to be meant."""
    present = set(matches.values())
    absent = {loose_name(name): name for label, name in classes.items() if label not in present}
    every, slips = {loose_name(name): name for name in classes.values()}, {}
    for name in lacking[: MAX_COMPARISONS // len(classes)]:
        near = get_close_matches(loose_name(name), absent, 1, 0.7) or get_close_matches(
            loose_name(name), every, 1, 0.85
        )
        if near and any(map(str.isalpha, name)):
            slips[name] = f"{name} (did you mean {every[near[0]]}?)"
    return [*slips.values(), *(name for name in lacking if name not in slips)]


def _require_unreserved(where: str, labels: Iterable[str]) -> None:
    for label in labels:
        if loose_name(label) == RESERVED_NAME:
            raise InputError(
                f"{where} has a class called {label!r}, which is the label for images of no source "
                "class; rename it or take it out"
            )


def _require_few(where: str, names: Collection[str]) -> None:
    if len(names) > MAX_CLASSES:
        raise InputError(f"{where} has {len(names):,} classes; the limit is {MAX_CLASSES:,}")
