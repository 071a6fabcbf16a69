"""Finding the images that a table names, though it was written on another machine or system."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from protoadapt.data.folders import ABSOLUTE, MAX_FILES, SUBSET_NAMES, has_image_suffix, is_clutter
from protoadapt.data.path_text import ByFolder, by_folder, by_name, folded, folder_and_name
from protoadapt.data.tails import ASK_FOR_ROOT, TailSearch, Tree
from protoadapt.errors import InputError
from protoadapt.messages import some

SAMPLE_PATHS = 200


class Located(NamedTuple):
    paths: list[str]  # in the disk's own case
    files: list[str]
    lost: set[str]  # the paths that have no file


def sample_of[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[:: len(items) // SAMPLE_PATHS + 1]


class ImageFinder:
    """A path may lack its suffix, and differ in case. With no `table`, it starts from the current folder."""

    def __init__(self, table: Path | None, root: Path | None) -> None:
        self.table, self._root, self._where = table, root, str(table or "the table")
        self._top = root or (table.parent if table else Path())
        self._usual = [self._top]
        if table and not root:
            parent = self._top.resolve().parent
            self._usual += [parent, self._top / table.stem, self._top / "images", parent / "images", Path()]
        self._names_in, self._tree = cache(_names_in), cache(_tree)
        self._inner = cache(lambda start, folder: by_name(self._names_in(start, folder)))

    def is_near(self, path: str) -> bool:
        """Whether it fits one of the usual folders, with no search."""
        return any(self._is_in(start, path) for start in self._usual)

    def finds_most(self, paths: Sequence[str]) -> bool:
        if 2 * sum(map(self.is_near, paths)) > len(paths):
            return True
        return 2 * sum(folded(folder_and_name(path)[1]) in self._all_names for path in paths) > len(paths)

    def locate(self, paths: list[str]) -> Located:
        start = self._best_start(sample_of(paths))
        prefix = "" if start == Path() else f"{start}/".replace("//", "/")
        is_exact = self._are_exact(start, paths)
        others, found = by_folder(compress(paths, (~is_exact).tolist())), dict[str, str]()
        for folder, names in others.items():
            found |= self._in(start, folder, names)
        respelt = {path: own for path, own in found.items() if folded(path) == folded(own)}
        for is_absolute in {_is_absolute(folder) for folder in others}:
            # If some paths of a kind are there, the others are missing, and must not be found elsewhere.
            present = chain(found.values(), compress(paths, is_exact.tolist()))
            if is_absolute not in map(_is_absolute, present):
                found |= self._by_tails(
                    {key: each for key, each in others.items() if _is_absolute(key) == is_absolute}
                )
        lost = {
            path: folder + name
            for folder, names in others.items()
            for path, name in names.items()
            if path not in found
        }
        found |= lost
        files = [path if ABSOLUTE.match(path) else prefix + path for path in _replaced(paths, found)]
        return Located(_replaced(paths, respelt), files, set(lost))

    def none_found(self, example: str) -> InputError:
        where = self._top.absolute()
        return InputError(f"{self._where}: its images, such as {example}, are not in {where}; {ASK_FOR_ROOT}")

    @cached_property
    def _all_names(self) -> Collection[str]:
        return by_name(chain.from_iterable(self._tree(self._top).values()))

    def _best_start(self, paths: Sequence[str]) -> Path:
        counts = [sum(self._is_in(start, path) for path in paths) for start in self._usual]
        best = [start for start, count in zip(self._usual, counts, strict=True) if count == max(counts)]
        if best[0] != self._top and len(distinct := {str(start.resolve()) for start in best}) > 1:
            raise InputError(
                f"{self._where}: its paths fit several folders ({some(sorted(distinct))}); {ASK_FOR_ROOT}"
            )
        return best[0]

    def _are_exact(self, start: Path, paths: list[str]) -> np.ndarray:
        """Which are there as they are written. A listing is far faster than asking for each file."""
        if not all(map(has_image_suffix, sample_of(paths))):  # an id may be a folder's name too
            return np.zeros(len(paths), bool)
        folders = {path[: path.rfind("/") + 1] for path in paths}
        there = (hash(folder + name) for folder in folders for name in self._names_in(start, folder))
        return pd.Index(np.fromiter(map(hash, paths), np.int64)).isin(np.fromiter(there, np.int64))

    def _is_in(self, start: Path, path: str) -> bool:
        folder, name = folder_and_name(path)
        is_exact = os.path.isfile(f"{start / folder}/{name}")  # noqa: PTH113 - it never raises
        return is_exact or bool(self._in(start, folder, {path: name}))

    def _in(self, start: Path, folder: str, names: dict[str, str]) -> dict[str, str]:
        """Those that are in this folder, as the disk spells them."""
        inner, found = self._inner(start, folder := self._on_disk(start, folder)), {}
        for path, name in names.items() if inner else ():
            fitting = inner.get(folded(name), [])
            # An image need not have a suffix, but a folder is none.
            is_exact = name in fitting and (has_image_suffix(name) or (start / folder / name).is_file())
            images = [name] if is_exact else list(filter(has_image_suffix, fitting))
            if len(images) > 1:
                raise InputError(
                    f"{self._where}: {path} could be any of {some(sorted(images))}; name it in full"
                )
            if images:
                found[path] = folder + images[0]
        return found

    def _on_disk(self, start: Path, folder: str) -> str:
        found = ""
        for part in folder.split("/")[:-1]:
            names = [
                name for name in self._inner(start, found).get(folded(part), []) if not has_image_suffix(name)
            ]
            found += (names[0] if len(names) == 1 else part) + "/"
        return found

    def _by_tails(self, wanted: ByFolder) -> dict[str, str]:
        """Below the top, and below those of the other usual folders that the paths name."""
        named = {name for folder in sample_of(sorted(wanted)) for name in folder.split("/")} - {"", ".", ".."}
        beside = [start / self._on_disk(start, f"{name}/") for start in self._usual[1:] for name in named]
        tops = [self._top, *filter(os.path.isdir, beside)]
        tree = {folder: names for top in tops for folder, names in self._tree(top).items()}
        usual = {start.resolve().as_posix() for start in [*self._usual, *self._top.resolve().parents]}
        telling = None if self._root else {*SUBSET_NAMES, folded(Path(self._where).stem)}
        return TailSearch(self._where, tree, usual, telling).find(wanted)


def _is_absolute(path: str) -> bool:
    return ABSOLUTE.match(path) is not None


def _replaced(paths: list[str], new: dict[str, str]) -> list[str]:
    return [new.get(path, path) for path in paths] if new else paths


def _names_in(start: Path, folder: str) -> list[str]:
    with suppress(OSError, ValueError):
        return os.listdir(start / folder)  # noqa: PTH208 - far faster
    return []


def _tree(top: Path) -> Tree:
    """Links to folders are followed, each once."""
    tree, seen, count = {}, set(), 0
    for folder, inner, names in os.walk(top.resolve(), followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen and count <= 2 * MAX_FILES
        seen.add(real)
        count += len(names) + len(inner)
        inner[:] = [name for name in sorted(inner) if is_new and not is_clutter(name)]
        if is_new:
            tree[folder.replace(os.sep, "/")] = list(filter(has_image_suffix, names))
    return tree
