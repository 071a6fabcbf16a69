"""Where images and labels come from, and `Samples`, the one table that every reader gives."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protoadapt.hashing import file_hash, fingerprint

VIEW_COLUMNS = ("views", "rotated_views")
COLUMNS = ("paths", "labels", "images", "features", *VIEW_COLUMNS, "domains", "problems")


class ReadOptions(NamedTuple):
    """What a user says of an input where it leaves a doubt, and what it is read for."""

    root: Path | None = None  # the folder that a table's paths start from
    path_column: str | None = None
    label_column: str | None = None
    part: str | None = None  # subsets or domains of a table, or arrays of a feature file
    score: bool = True  # a target's labels
    is_source: bool = False
    is_whole: bool = False  # its parts are chosen later
    on_both_sides: str = ""  # a file that was given as the source and as the target


@dataclass(frozen=True)
class Samples:
    """A row an image. A column that is not known is blank, or has no width."""

    paths: np.ndarray  # (n,) what the user calls each image
    labels: np.ndarray  # (n,) class names; an empty one is an unlabelled row
    images: np.ndarray  # (n,) a file's name, a file's content or a PIL image; None in a feature file
    features: np.ndarray  # (n, d) float32, of the plain view
    views: np.ndarray  # (n, pairs, 2, d) of augmented views: weak, then strong
    rotated_views: np.ndarray  # (n, 3, d) of the plain view turned anticlockwise by 90, 180 and 270 degrees
    domains: np.ndarray  # (n,) in a table that holds a whole data set
    problems: np.ndarray  # (n,) why an image has no features
    origin: dict[str, Any] = field(default_factory=dict)  # the backbone and preprocessing, where known
    name: str = ""  # the file or folder that it was read from, or a description

    @classmethod
    def of(cls, paths: Iterable[str], labels: Sequence[str] | np.ndarray = (), **columns: Any) -> Samples:
        names = paths if isinstance(paths, np.ndarray) else np.fromiter(paths, object)
        blank: dict[str, Any] = {
            "images": np.full(len(names), None),
            "features": np.empty((len(names), 0), np.float32),
            "views": np.empty((len(names), 0, 2, 0), np.float32),
            "rotated_views": np.empty((len(names), 0, 0), np.float32),
            "domains": np.full(len(names), ""),
            "problems": np.full(len(names), "", object),
        }
        return cls(names, np.asarray(labels, str) if len(labels) else blank["domains"], **blank | columns)

    @classmethod
    def of_files(
        cls, root: Path, paths: Sequence[str], labels: Sequence[str] = (), name: str = ""
    ) -> Samples:
        start = "" if root == Path() else str(root)
        files = (os.path.join(start, path) for path in paths)  # noqa: PTH118 - far faster
        return cls.of(paths, labels, images=np.fromiter(files, object), name=name)

    @classmethod
    def joined(cls, parts: Sequence[Samples]) -> Samples:
        """End to end. Where only some parts have views, the others' are zeros."""
        if len(parts) == 1:
            return parts[0]
        pieces = {name: [getattr(part, name) for part in parts] for name in COLUMNS}
        for name in VIEW_COLUMNS:
            shape = max(each.shape[1:] for each in pieces[name])
            pieces[name] = [
                each if each.size else np.zeros((len(each), *shape), np.float32) for each in pieces[name]
            ]
        columns: dict = {name: np.concatenate(each) for name, each in pieces.items()}
        return replace(parts[0], **columns)

    def __len__(self) -> int:
        return len(self.paths)

    @property
    def has_features(self) -> bool:
        return self.features.shape[1] > 0

    @cached_property
    def label_counts(self) -> Counter[str]:
        """In order of first appearance, the empty label included."""
        return Counter(self.labels.tolist())

    def file_names(self) -> np.ndarray:
        """Each image's file, or its path if it has none."""
        return np.where([isinstance(image, str) for image in self.images], self.images, self.paths)

    def places(self) -> list[str]:
        """To know an image again in another input: its file, or else its path within this input."""
        return [
            os.path.abspath(image if isinstance(image, str) else f"{self.name}/{path}")  # noqa: PTH100
            for image, path in zip(self.images, self.paths, strict=True)
        ]

    def shown_paths(self) -> list[str]:
        """A file name need not be valid text, and the csv module does not quote a lone carriage return."""
        return [path.encode("utf-8", "backslashreplace").decode().replace("\r", "\\r") for path in self.paths]

    def unreadable_rows(self) -> np.ndarray:
        return np.flatnonzero(self.problems != "")

    def readable_rows(self) -> np.ndarray:
        return np.flatnonzero(self.problems == "")

    def take(self, rows: np.ndarray) -> Samples:
        columns: dict = {name: rows_of(getattr(self, name), rows) for name in COLUMNS}
        return replace(self, **columns)

    def relabelled(self, new_label: Mapping[str, str]) -> Samples:
        """A label that `new_label` lacks is removed."""
        if all(new_label.get(label, "") == label for label in self.label_counts):
            return self
        return replace(self, labels=np.array([new_label.get(label, "") for label in self.labels.tolist()]))

    def manifest(self) -> dict[str, int | str]:
        """Size and content hash, the same on every machine."""
        hashes = [_hash_or_none(file) for file in self.images if file]
        names = [self.paths.tolist(), self.labels.tolist(), self.origin]
        arrays = [self.features, self.views] + [self.rotated_views] * bool(self.rotated_views.size)
        return {"samples": len(self), "hash": fingerprint(names, hashes, *arrays)}


def rows_of(column: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A run of consecutive rows is not copied, so a memory-mapped column stays mapped."""
    is_run = len(rows) and (np.diff(rows) == 1).all()
    taken: np.ndarray = column[int(rows[0]) : int(rows[-1]) + 1] if is_run else column[rows]
    return np.ascontiguousarray(taken) if is_run else taken


def _hash_or_none(file: str) -> str | None:
    """Extraction lists all the files that cannot be read, which says more than the first error here."""
    try:
        return file_hash(file)
    except OSError:
        return None
