"""A user's sources and target, with their classes matched by name and checked before any long work."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.class_names import Names, lookalikes, loose_name, match_classes, names_of
from protoadapt.data.descriptions import (
    Descriptions,
    GivenClasses,
    of_source_classes,
    read_classes,
    require_distinct_words,
)
from protoadapt.data.folders import class_level
from protoadapt.data.inputs import Given, read_inputs
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

MAX_CLASSES = 5_000
RESERVED_NAME = "unknown"
SUBSET_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing", "dev", "eval"}


class OwnInputs(NamedTuple):
    sources: list[Samples]  # none with names alone
    targets: list[Samples]
    classes: Names
    descriptions: Descriptions


def read_own(
    source: Given | None, target: Given, classes: GivenClasses | None, root: Path | None, score: bool
) -> OwnInputs:
    """`classes` describes those of the source, or stands in for it."""
    if source is None and classes is None:
        raise InputError(
            "give a labelled source and then the target, or name the classes with --classes cat,dog "
            "(in Python, classes)"
        )
    where, described = read_classes(() if classes is None else classes)
    if source is not None:
        sources, targets, names = read_sides(source, target, root, score)
        described = of_source_classes(where, described, names)
    else:
        sources, names = [], {name: name for name in described}
        _require_few(where, names)
        _require_unreserved(where, names)
        require_distinct_words(where, described)
        targets = [in_source_names(part, names, score) for part in read_inputs(target, root)]
    return OwnInputs(sources, targets, names, {label: text for label, text in described.items() if text})


def read_sides(
    source: Given, target: Given, root: Path | None = None, score: bool = True
) -> tuple[list[Samples], list[Samples], Names]:
    """The sources, whose rows are all labelled; the targets, whose labels are kept only to `score`; and the
    classes, each spelt as in the first source that has it."""
    sources, targets = read_inputs(source, root), read_inputs(target, root)
    for inner in (Path(part.name) for part in targets if Path(part.name).is_dir()):
        if outer := [part.name for part in sources if Path(part.name).resolve() in inner.resolve().parents]:
            raise InputError(f"the target {inner} is inside the source {outer[0]}, which would learn from it")
    classes: Names = {}
    sources = [_add_source(_labelled(part), classes) for part in sources]
    if len(classes) < 2:
        raise InputError(f"{sources[0].name} has one class, {min(classes)!r}; a source needs at least two")
    return sources, [in_source_names(part, classes, score) for part in targets], classes


def in_source_names(target: Samples, classes: Names, score: bool) -> Samples:
    """Subfolders or labels count as classes if any of them is a source class; otherwise they are removed."""
    names = _class_names(target) if score else {}
    matches = _matches(target, names, classes)
    if matches:
        _require_few(target.name, names)
        return target.relabelled(_new_classes(names, matches, classes) | matches)
    if len(names) > 1:
        note(
            f"{target.name} is taken as unlabelled: none of its folders or labels ({some(names, 3)}) "
            f"is a source class ({some(classes, 3)})"
        )
    return target.relabelled({})


def _labelled(source: Samples) -> Samples:
    path, unlabelled = Path(source.name), source.paths[source.labels == ""].tolist()
    if len(unlabelled) == len(source):
        remedies = {
            ".npy": f"save them beside it as {path.stem}.labels.npy or {path.stem}.labels.txt",
            ".npz": "add an array called labels",
            ".mat": "add an array called labels",
        }
        remedy = remedies.get(path.suffix.lower(), "give class folders, or a column called label")
        remedy = "put its images in a subfolder for each class" if path.is_dir() else remedy
        raise InputError(f"{source.name} has no labels, which a source needs: {remedy}")
    if path.is_dir():
        _check_class_level(source)
    if unlabelled:
        note(f"{source.name}: left out {counted(len(unlabelled), 'image')} with no class: {some(unlabelled)}")
    return source.take(np.flatnonzero(source.labels != ""))


def _check_class_level(source: Samples) -> None:
    """A folder of subsets or domains would pass for a folder of classes."""
    level = class_level(source.paths.tolist())
    inner: dict[str, set[str]] = defaultdict(set)
    for folder in {tuple(path.split("/")[level:-1]) for path in source.paths} - {()}:
        inner[folder[0]].update(folder[1:][-1:])
    subsets = [name for name in inner if name.lower() in SUBSET_NAMES and len(inner[name]) > 1]
    if subsets and len(inner) > 1:
        example = Path(source.name, *max(source.paths, key=len).split("/")[:level], min(subsets))
        raise InputError(
            f"{source.name} holds subsets ({some(sorted(inner))}), not classes; "
            f"give one or more of them as sources, such as {example}"
        )
    if len(inner) > 1 and len(repeated := set.intersection(*inner.values())) > 1:
        note(
            f"{source.name}: the classes are taken to be {some(sorted(inner), 3)}. If they are the folders "
            f"inside those ({some(sorted(repeated), 3)}), give each outer folder as a source"
        )


def _add_source(source: Samples, classes: Names) -> Samples:
    """Adds the source's new classes to `classes`."""
    names = _class_names(source)
    _require_few(source.name, names)
    _require_unreserved(source.name, names)
    for group in lookalikes(names).values():
        if len(group) > 1:
            note(
                f"{source.name}: {' and '.join(map(repr, group))} look alike, but count as different classes"
            )
    matches = _matches(source, names, classes)
    if classes and not matches:
        note(f"{source.name} shares no class with the sources before it")
    new = _new_classes(names, matches, classes)
    classes |= {new_label: names[label] for label, new_label in new.items()}
    return source.relabelled(new | matches)


def _matches(found: Samples, names: Names, classes: Names) -> dict[str, str]:
    matches = match_classes(names, classes, found.name)
    if respelt := [f"{label!r} as {known!r}" for label, known in matches.items() if label != known]:
        note(f"{found.name}: read {some(respelt, 3)}")
    return matches


def _new_classes(names: Names, matches: dict[str, str], classes: Names) -> dict[str, str]:
    """A label for each class that matched none. Its number may already stand for another class."""
    new = {}
    for label in names:
        if label not in matches:
            new[label] = f"{label} ({names[label]})" if label in classes else label
    return new


def _class_names(found: Samples) -> Names:
    return names_of(found.paths.tolist(), found.labels.tolist())


def _require_unreserved(where: str, labels: Iterable[str]) -> None:
    for label in labels:
        if loose_name(label) == RESERVED_NAME:
            raise InputError(
                f"{where} has a class called {label!r}, which is the label for images of no source "
                "class; rename it or take it out"
            )


def _require_few(where: str, names: Names) -> None:
    if len(names) > MAX_CLASSES:
        raise InputError(f"{where} has {len(names):,} classes; the limit is {MAX_CLASSES:,}")
