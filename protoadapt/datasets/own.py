"""A user's sources and target, with their classes matched by name and checked before any long work."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from protoadapt.datasets.class_names import Names, lookalikes, loose_name, match_classes
from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.folders import ImageSet, class_level
from protoadapt.datasets.inputs import Input, read_input
from protoadapt.errors import InputError
from protoadapt.notes import counted, note, some

MAX_CLASSES = 5_000
RESERVED_NAME = "unknown"
SUBSET_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing", "dev", "eval"}


@dataclass(frozen=True)
class OwnData:
    """
    Attributes:
        root: the folder that the paths in lists start from.
        score: whether to read the target's labels, if it has any.
    """

    sources: Sequence[Path]
    target: Path
    root: Path | None = None
    score: bool = True


@dataclass(frozen=True)
class Sides:
    """Every source row is labelled, and a class is spelt as in the first source that has it."""

    sources: list[Input]
    target: Input
    classes: Names

    def contents(self) -> list[ImageSet | FeatureSet]:
        return [each.content for each in (*self.sources, self.target)]


def read_sides(data: OwnData) -> Sides:
    classes: Names = {}
    sources = []
    for path in data.sources:
        if path.resolve() in data.target.resolve().parents and data.target.is_dir():
            raise InputError(
                f"the target {data.target} is inside the source {path}, which would learn from it"
            )
        sources.append(_add_source(_labelled(read_input(path, data.root)), classes))
    if len(classes) < 2:
        raise InputError(
            f"{data.sources[0]} has one class, {next(iter(classes))!r}; a source needs at least two"
        )
    target = read_input(data.target, data.root)
    return Sides(sources, in_source_names(target, classes) if data.score else target.relabelled({}), classes)


def in_source_names(target: Input, classes: Names) -> Input:
    """Subfolders or labels count as classes if any of them is a source class; otherwise they are removed."""
    names = target.names()
    matches = _matches(target, names, classes)
    if matches:
        _require_few(target, names)
        return target.relabelled(_new_classes(names, matches, classes) | matches)
    if len(names) > 1:
        note(
            f"{target.path} is taken as unlabelled: none of its folders or labels ({some(names, 3)}) "
            f"is a source class ({some(classes, 3)})"
        )
    return target.relabelled({})


def _labelled(source: Input) -> Input:
    unlabelled = [path for path, label in zip(source.paths, source.labels, strict=True) if not label]
    if len(unlabelled) == len(source.paths):
        raise InputError(f"{source.path} has no labels, which a source needs: {_how_to_label(source.path)}")
    if source.path.is_dir():
        _check_class_level(source)
    if not unlabelled:
        return source
    note(f"{source.path}: left out {counted(len(unlabelled), 'image')} with no class: {some(unlabelled)}")
    return source.labelled_rows()


def _how_to_label(path: Path) -> str:
    if path.is_dir():
        return "put its images in a subfolder for each class"
    hints = {
        ".npy": f"save them beside it as {path.stem}.labels.npy or {path.stem}.labels.txt",
        ".npz": "add an array called labels",
        ".mat": "add an array called labels",
    }
    return hints.get(path.suffix.lower(), "give a folder of class folders, or a list of paths and labels")


def _check_class_level(source: Input) -> None:
    """A folder of subsets or domains would pass for a folder of classes."""
    level = class_level(source.paths)
    inner: dict[str, set[str]] = defaultdict(set)
    for folder in {tuple(path.split("/")[level:-1]) for path in source.paths} - {()}:
        inner[folder[0]].update(folder[1:][-1:])
    subsets = [name for name in inner if name.lower() in SUBSET_NAMES and len(inner[name]) > 1]
    if subsets and len(inner) > 1:
        example = source.path.joinpath(*max(source.paths, key=len).split("/")[:level], min(subsets))
        raise InputError(
            f"{source.path} holds subsets ({some(sorted(inner))}), not classes; "
            f"give one or more of them as sources, such as {example}"
        )
    if len(inner) > 1 and len(repeated := set.intersection(*inner.values())) > 1:
        note(
            f"{source.path}: the classes are taken to be {some(sorted(inner), 3)}. If they are the folders "
            f"inside those ({some(sorted(repeated), 3)}), give each outer folder as a source"
        )


def _add_source(source: Input, classes: Names) -> Input:
    """Adds the source's new classes to `classes`."""
    names = source.names()
    _require_few(source, names)
    for label in names:
        if loose_name(label) == RESERVED_NAME:
            raise InputError(
                f"{source.path} has a class called {label!r}, which is the label for images of no source "
                "class; rename it or take it out"
            )
    for group in lookalikes(names).values():
        if len(group) > 1:
            note(
                f"{source.path}: {' and '.join(map(repr, group))} look alike, but count as different classes"
            )
    matches = _matches(source, names, classes)
    if classes and not matches:
        note(f"{source.path} shares no class with the sources before it")
    new = _new_classes(names, matches, classes)
    classes |= {new_label: names[label] for label, new_label in new.items()}
    return source.relabelled(new | matches)


def _matches(found: Input, names: Names, classes: Names) -> dict[str, str]:
    matches = match_classes(names, classes, str(found.path))
    if respelt := [f"{label!r} as {known!r}" for label, known in matches.items() if label != known]:
        note(f"{found.path}: read {some(respelt, 3)}")
    return matches


def _new_classes(names: Names, matches: dict[str, str], classes: Names) -> dict[str, str]:
    """A label for each class that matched none. Its number may already stand for another class."""
    new = {}
    for label in names:
        if label not in matches:
            new[label] = f"{label} ({names[label]})" if label in classes else label
    return new


def _require_few(found: Input, names: Names) -> None:
    if len(names) > MAX_CLASSES:
        raise InputError(f"{found.path} has {len(names):,} classes; the limit is {MAX_CLASSES:,}")
