"""A task: which rows of which tables are the source and the target."""

import hashlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from protoadapt.data import Samples
from protoadapt.data.class_names import spelt_as
from protoadapt.data.folders import natural_key
from protoadapt.errors import InputError
from protoadapt.hashing import fingerprint

SETTINGS = ("closed", "partial", "open", "universal")
CLOSED_SETTINGS = SETTINGS[:2]  # the target has no new class
MAX_SORTED_BYTES = 1 << 30

Sides = tuple[Samples, Samples]  # a source and a target


@dataclass(frozen=True)
class Split:
    """Each group is a list of class names, or a count of the next unused classes in alphabetical order.

    With a `seed` the order is a random one. `Split()` takes every class on both sides.
    """

    shared: Sequence[str] | int = 0
    source_only: Sequence[str] | int = 0
    target_only: Sequence[str] | int = 0
    seed: int | None = None

    @property
    def groups(self) -> tuple[Sequence[str] | int, ...]:
        return self.shared, self.source_only, self.target_only

    @property
    def named(self) -> list[str]:
        return [name for group in self.groups if not isinstance(group, int) for name in group]

    def spelt_as(self, classes: Collection[str]) -> Split:
        """`back_pack` may mean the class `Back Pack`."""
        spelling = spelt_as(classes, self.named)
        shared, source_only, target_only = (
            group if isinstance(group, int) else [spelling[name] for name in group] for group in self.groups
        )
        return Split(shared, source_only, target_only, self.seed)

    def sides(self, classes: Iterable[str]) -> tuple[list[str], list[str]]:
        """The source's classes and the target's, out of all that the data set has."""
        classes = sorted(set(classes), key=natural_key)
        if self == Split():
            return classes, classes
        if self.seed is not None:  # by a hash, which no release of a library can change
            classes.sort(key=lambda name: fingerprint(self.seed, name))
        groups, named = self.groups, self.named
        for name in named:
            if name not in classes:
                raise InputError(f"the split names {name!r}, which is not one of {', '.join(classes)}")
            if named.count(name) > 1:
                raise InputError(f"the split names {name!r} twice")
        needed = len(named) + sum(group for group in groups if isinstance(group, int))
        if needed > len(classes):
            raise InputError(f"the split needs {needed} classes, but there are {len(classes)}")
        unused = (name for name in classes if name not in named)
        shared, source_only, target_only = (
            [next(unused) for _ in range(group)] if isinstance(group, int) else list(group)
            for group in groups
        )
        return shared + source_only, shared + target_only


@dataclass(frozen=True)
class Task:
    """Rows are taken only when they are needed, since the tasks of a data set share one table."""

    name: str
    source: Samples
    source_rows: np.ndarray
    target: Samples
    target_rows: np.ndarray

    @property
    def truth(self) -> np.ndarray:
        return self.target.labels[self.target_rows]

    @property
    def source_classes(self) -> np.ndarray:
        return np.unique(self.source.labels[self.source_rows])

    def sides(self) -> Sides:
        return self.source.take(self.source_rows), self.target.take(self.target_rows)


def own_task(source: Samples, target: Samples) -> Task:
    """A user's data is never split, and its file names, class folders and order cannot sway a method."""
    return Task("S-T", source, _content_order(source), target, _content_order(target))


def names_task(vectors: Mapping[str, np.ndarray], target: Samples) -> Task:
    """With names alone, the source has a row for each, in sorted order: its text vector."""
    names = sorted(vectors)
    source = Samples.of(names, names, features=np.stack([vectors[name] for name in names]))
    return Task("S-T", source, np.arange(len(names)), target, _content_order(target))


def _content_order(samples: Samples) -> np.ndarray:
    """The rows that have features, by a hash of those; unless a sorted copy of them would hurt."""
    rows = samples.readable_rows()
    if samples.features.nbytes > MAX_SORTED_BYTES:
        return rows
    return rows[np.argsort([hashlib.sha256(samples.features[row]).digest() for row in rows], kind="stable")]
