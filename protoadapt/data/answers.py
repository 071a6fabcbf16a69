"""A user's answers, from a mapping, a table or a file, matched with the target's images and the classes."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from protoadapt.data import Samples
from protoadapt.data.class_names import (
    MAX_NAME_LETTERS,
    Names,
    class_called,
    clean_name,
    is_no_label,
    label_text,
    loose_name,
)
from protoadapt.data.headings import LABEL_HEADINGS, PATH_HEADINGS
from protoadapt.data.label_studio import FLAT_KEYS, Annotation, annotations_of, json_annotations
from protoadapt.data.path_text import folded
from protoadapt.data.sides import MAX_CLASSES, RESERVED_NAME
from protoadapt.data.table_samples import FORMULA_GUARD
from protoadapt.data.tables import TEXT_SUFFIXES, read_lines
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

ANSWERED, ORIGINAL_LABEL = "answered", "original_label"  # columns of the predictions
WAYS = BY_IMAGE, BY_DRAW, BY_GROUP = "image", "random", "group"


class Answer(NamedTuple):
    label: str  # empty for an image that was skipped
    way: str = ""  # one of WAYS, once a run has taken it


class Entry(NamedTuple):
    """An answer as it was given."""

    place: str  # for an error to name
    path: str
    answer: Answer


type AnswerSheet = dict[str, Answer]  # by the image's path in the predictions, the latest last
type GivenAnswers = Mapping[Any, Any] | pd.Series | pd.DataFrame | str | os.PathLike


def read_answers(given: GivenAnswers, changed_only: bool = False) -> list[Entry]:
    """Predictions give their changed rows and, unless `changed_only`, those that had been answered."""
    if isinstance(given, pd.DataFrame):
        rows = enumerate(given.itertuples(index=False))
        cells = ((f"row {number} of the answers", list(map(label_text, row))) for number, row in rows)
        return list(_table_entries("the answers", list(map(str, given.columns)), cells, changed_only))
    if isinstance(given, Mapping | pd.Series):
        return [Entry("an answer", str(path), Answer(label_text(label))) for path, label in given.items()]
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"cannot use a {type(given).__name__} as answers: give {{path: label}}, or a file")
    file = Path(given).expanduser()
    if not file.is_file():
        raise InputError(f"the answers file {file} does not exist")
    if file.suffix.lower() == ".json":
        return _annotated(json_annotations(file))
    if file.suffix.lower() not in TEXT_SUFFIXES:
        raise InputError(f'cannot read answers from {file}; save it as .csv (in Excel, "CSV UTF-8")')
    lines = [line for line in read_lines(file) if any(line.cells[1:]) or not line.cell(0).startswith("# ")]
    is_header = (any(loose_name(cell) in PATH_HEADINGS for cell in line.cells) for line in lines)
    start = next((number for number, found in enumerate(is_header, 1) if found), 0)
    if not start and (wide := next((line for line in lines if any(line.cells[2:])), None)):
        raise InputError(f"{file}, line {wide.number} has over two cells; head the columns path and label")
    header = lines[start - 1].cells if start else ["path", "label"]
    if FLAT_KEYS.issubset(header):
        return _annotated(
            annotations_of(file, (dict(zip(header, line.cells, strict=False)) for line in lines[start:]))
        )
    cells = ((f"{file}, line {line.number}", line.cells) for line in lines[start:])
    return list(_table_entries(str(file), header, cells, changed_only))


def with_answers(
    earlier: AnswerSheet, entries: Iterable[Entry], target: Samples, classes: Names
) -> AnswerSheet:
    """`earlier`, and these too, under the paths and the spellings that the run uses."""
    paths, spelling = _Paths(target), _Spelling(classes, (each.label for each in earlier.values()))
    found: dict[str, Entry] = {}
    for entry in entries:
        path = paths.find(entry)
        own_way = earlier[path].way if path in earlier and earlier[path].way != BY_GROUP else ""
        entry = entry._replace(answer=Answer(spelling.of(entry), entry.answer.way or own_way))
        if (other := found.setdefault(path, entry)).answer.label != entry.answer.label:
            raise InputError(
                f"{entry.place} says that {path} is {entry.answer.label!r}, but {other.place} says "
                f"{other.answer.label!r}"
            )
    unread = set(target.take(target.unreadable_rows()).shown_paths())
    if unused := [path for path, entry in found.items() if path in unread and entry.answer.label]:
        note(f"{counted(len(unused), 'answer')} went unused, as the image cannot be read: {some(unused)}")
    kept = {path: answer for path, answer in earlier.items() if path not in found}
    return kept | {path: entry.answer for path, entry in found.items()}


def labels_by_row(answers: AnswerSheet, paths: Iterable[str]) -> dict[int, str]:
    """As an estimator takes them, whose target has these paths."""
    return {
        row: label for row, path in enumerate(paths) if path in answers and (label := answers[path].label)
    }


def _annotated(annotations: list[Annotation]) -> list[Entry]:
    return [Entry(place, path, Answer(label)) for place, path, label in annotations]


def _table_entries(
    where: str, header: list[str], rows: Iterable[tuple[str, list[str]]], changed_only: bool
) -> Iterator[Entry]:
    headings = list(map(loose_name, header))

    def column(*names: str) -> int | None:
        return next((headings.index(name) for name in map(loose_name, names) if name in headings), None)

    columns = (
        column(*PATH_HEADINGS),
        column("answer", *LABEL_HEADINGS),
        column(ORIGINAL_LABEL),
        column(ANSWERED),
    )
    if None in columns[:2]:
        raise InputError(f"{where} needs the columns path and label, but has {some(header, 20)}")
    is_predictions = columns[2] is not None
    if not is_predictions and "confidence" in headings:
        raise InputError(
            f"{where} looks like predictions, but without the column {ORIGINAL_LABEL} nothing shows which "
            "rows were changed; keep just those rows, and the columns path and label"
        )
    for place, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{place} has too many cells; quote a name that holds the separator")
        path, label, original, way = (
            FORMULA_GUARD.sub("", cells[each]) if each is not None and each < len(cells) else ""
            for each in columns
        )
        if is_predictions and label != original:
            yield Entry(place, path, Answer(label, BY_DRAW if way == BY_DRAW else BY_IMAGE))
        elif not changed_only and (way or not is_predictions):
            yield Entry(place, path, Answer(label, way if way in WAYS else ""))


class _Paths:
    """An image goes by its path in the predictions, as any system would write that, or by its file."""

    def __init__(self, target: Samples) -> None:
        self._target, self._shown = target, target.shown_paths()
        self._exact = set(self._shown)

    def find(self, entry: Entry) -> str:
        if entry.path in self._exact:
            return entry.path
        keys = _path_key(entry.path), _path_key(os.path.abspath(entry.path))  # noqa: PTH100 - as it was kept
        found = sorted(self._alike[keys[0]] or self._alike[keys[1]])
        if len(found) > 1:
            raise InputError(f"{entry.place}: {entry.path!r} could be any of {some(found)}")
        if not found:
            tail = "/" + keys[0].rpartition("/")[2]
            near = [path for path in self._shown if f"/{_path_key(path)}".endswith(tail)] or self._shown
            raise InputError(
                f"{entry.place}: the target has no image {entry.path!r}; its paths are like {near[0]!r}"
            )
        return found[0]

    @cached_property
    def _alike(self) -> dict[str, set[str]]:
        alike = defaultdict(set)
        for path, image in zip(self._shown, self._target.images, strict=True):
            alike[_path_key(path)].add(path)
            if isinstance(image, str):
                alike[_path_key(os.path.abspath(image))].add(path)  # noqa: PTH100 - far faster
        return alike


def _path_key(path: str) -> str:
    return folded(path.replace("\\", "/").removeprefix("./").strip())


class _Spelling:
    """A label is a class's if it matches as a folder's name would. Otherwise it names a new class."""

    def __init__(self, classes: Names, named: Iterable[str]) -> None:
        self._classes = {name: name for name in named if name not in ("", RESERVED_NAME)} | classes
        self._known = {label: label for label in ["", *self._classes]}

    def of(self, entry: Entry) -> str:
        label = clean_name(entry.answer.label)
        if label not in self._known:
            self._known[label] = self._match(label, entry.place)
        return self._known[label]

    def _match(self, label: str, place: str) -> str:
        if loose_name(label) == RESERVED_NAME:
            return RESERVED_NAME
        if len(label) > MAX_NAME_LETTERS:
            raise InputError(f"{place}: a class's name may have at most {MAX_NAME_LETTERS} letters")
        if found := class_called(label, self._classes, place):
            return found
        if is_no_label(label):
            note(f"{place}: {label!r} counts as no answer, here and further on")
            return ""
        if len(self._classes) >= MAX_CLASSES:
            raise InputError(f"{place}: {label!r} would be one class more than the limit of {MAX_CLASSES:,}")
        for near in get_close_matches(label, self._classes, n=1, cutoff=0.75):
            note(f"{place}: {label!r} is taken for a new class; did you mean {near!r}?")
        self._classes[label] = label
        return label
