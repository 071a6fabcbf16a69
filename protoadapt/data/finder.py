"""Finding the images that a table names, though it was written on another machine or system."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from urllib.parse import unquote

from protoadapt.data.folders import ABSOLUTE, MAX_FILES, has_image_suffix, is_clutter, is_image_name
from protoadapt.data.label_studio import LOCAL_FILES_URL
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

SAMPLE_PATHS = 200
ASK_FOR_ROOT = "give the folder that its paths start from as the root (--root)"


def folded(name: str) -> str:
    """Windows ignores case and macOS the two encodings of an accent, so their lists may differ in either."""
    return unicodedata.normalize("NFC", name).casefold()


def sample_of[Item](items: Sequence[Item]) -> Sequence[Item]:
    return items[:: len(items) // SAMPLE_PATHS + 1]


class ImageFinder:
    """A path may lack its suffix, and differ in case. With no `table`, it starts from the current folder."""

    def __init__(self, table: Path | None, root: Path | None) -> None:
        self.table = table
        self._where, self._top = str(table or "the table"), root or (table.parent if table else Path())
        self._usual = [self._top]
        if table and not root:
            self._usual += [self._top.resolve().parent, self._top / table.stem, self._top / "images", Path()]
        self._listing, self._folder = cache(_listing), cache(self._folder_on_disk)
        self._images_below = cache(_images_below)

    def is_near(self, path: str) -> bool:
        """Whether it fits one of the usual folders, with no search."""
        return any(self._in(start, _plain(path)) for start in self._usual)

    def finds_most(self, paths: Sequence[str]) -> bool:
        if 2 * sum(map(self.is_near, paths)) > len(paths):
            return True
        return 2 * sum(folded(_plain(path).rpartition("/")[2]) in self._names for path in paths) > len(paths)

    @cached_property
    def _names(self) -> Collection[str]:
        return _by_ending(self._images_below(self._top), 1)

    def locate(self, paths: list[str]) -> tuple[list[str], list[str], list[int]]:
        """Each path as the disk spells it; its file; and the rows whose file is missing."""
        start = self._best_start(list(map(_plain, sample_of(paths))))
        prefix = "" if start == Path() else os.path.join(start, "")  # noqa: PTH118 - text is far faster
        files, shown, lost = [prefix + path for path in paths], paths.copy(), []
        for row in _rows_not_listed(prefix, paths):
            found = self._in(start, plain := _plain(paths[row]))
            files[row] = os.path.join(start, found or plain).removeprefix("./")  # noqa: PTH118
            if found and folded(found) == folded(paths[row]):
                shown[row] = found
            lost += [] if found else [row]
        # If some paths of a kind are there, the others are missing, and must not be found elsewhere.
        is_lost = set(lost)
        for is_absolute in {bool(ABSOLUTE.match(paths[row])) for row in lost}:
            kind = [row for row, path in enumerate(paths) if bool(ABSOLUTE.match(path)) == is_absolute]
            if is_lost.issuperset(kind):
                moved = self._by_tails({_plain(paths[row]) for row in kind})
                for row in kind:
                    if file := moved.get(_plain(paths[row])):
                        files[row] = file
                        is_lost.remove(row)
        return shown, files, sorted(is_lost)

    def none_found(self, example: str) -> InputError:
        where = self._top.absolute()
        return InputError(f"{self._where}: its images, such as {example}, are not in {where}; {ASK_FOR_ROOT}")

    def _best_start(self, paths: list[str]) -> Path:
        counts = [sum(self._in(start, path) is not None for path in paths) for start in self._usual]
        best = [start for start, count in zip(self._usual, counts, strict=True) if count == max(counts)]
        if best[0] != self._top and len(distinct := {str(start.resolve()) for start in best}) > 1:
            raise InputError(
                f"{self._where}: its paths fit several folders ({some(sorted(distinct))}); {ASK_FOR_ROOT}"
            )
        return best[0]

    def _in(self, start: Path, path: str) -> str | None:
        folder, slash, name = path.rpartition("/")
        if has_image_suffix(name) and os.path.isfile(os.path.join(start, path)):  # noqa: PTH113, PTH118
            return path
        folder = self._folder(start, folder + slash)
        names = self._listing(start, folder)[1].get(folded(name), [])
        if len(names) > 1 and name not in names:
            raise InputError(f"{self._where}: {path} could be any of {some(sorted(names))}; name it in full")
        return folder + (name if name in names else names[0]) if names else None

    def _folder_on_disk(self, start: Path, folder: str) -> str:
        found = ""
        for part in folder.split("/")[:-1]:
            names = self._listing(start, found)[0].get(folded(part), []) if part else []
            found += (names[0] if len(names) == 1 else part) + "/"
        return found

    def _by_tails(self, paths: set[str]) -> dict[str, str]:
        """Leading folders are dropped until the rest fits. Paths that start alike lose as many."""
        parts = {path: folded(path).split("/") for path in sorted(paths)}
        named = {part for path in sample_of(list(parts)) for part in path.split("/")[:-1]} - {"", ".", ".."}
        places = [
            self._top,
            *(start / self._folder(start, f"{name}/") for start in self._usual[1:] for name in named),
        ]
        files = set(chain.from_iterable(map(self._images_below, filter(os.path.isdir, places))))
        ending_in = cache(lambda depth: _by_ending(files, depth))
        found: dict[str, str] = {}
        names = ending_in(1)
        parts = {path: each for path, each in parts.items() if each[-1] in names}
        folders = {"/".join(folded(file).split("/")[-2:-1]) for file in files}
        for dropped in range(max(map(len, parts.values()), default=0)):
            tails = {path: each[dropped:] for path, each in parts.items()}
            fits = {
                path: fitting
                for path, tail in tails.items()
                if (len(tail) == 1 or (tail and tail[-2] in folders))
                and (fitting := ending_in(len(tail)).get("/".join(tail)))
            }
            found |= self._unrivalled(fits, dropped)
            settled = {tuple(parts[path][:dropped]) for path in fits}
            parts = {path: each for path, each in parts.items() if tuple(each[:dropped]) not in settled}
        if 2 * len(found) <= len(paths) or len(set(found.values())) < len(set(map(folded, found))):
            return {}  # a few names fit by chance, or different paths would be one file
        example = min(found)
        note(f"{self._where}: found {counted(len(found), 'image')} elsewhere: {example} is {found[example]}")
        return found

    def _unrivalled(self, fits: dict[str, list[str]], dropped: int) -> dict[str, str]:
        """If one path fits below several folders, then for all of them only a usual folder will do."""
        if not (torn := [path for path, files in fits.items() if len(files) > 1]):
            return {path: files[0] for path, files in fits.items()}
        usual, found = {start.resolve().as_posix() for start in self._usual}, {}
        for path, files in fits.items():
            kept = [file for file in files if file.rsplit("/", path.count("/") + 1 - dropped)[0] in usual]
            if len(kept) > 1 or (not kept and path == torn[0]):
                raise InputError(
                    f"{self._where}: {path} could be any of {some(sorted(files))}; {ASK_FOR_ROOT}"
                )
            if kept:
                found[path] = kept[0]
        return found


def _plain(path: str) -> str:
    """Of an address, the part that names a file."""
    if LOCAL_FILES_URL in path:
        return unquote(path.rpartition(LOCAL_FILES_URL)[2])
    if re.match(r"(https?|file)://", path):
        return unquote(path.removeprefix("file://").partition("?")[0])
    return os.path.expanduser(path.replace("\\", "/"))  # noqa: PTH111 - far faster


def _rows_not_listed(prefix: str, paths: list[str]) -> list[int]:
    """One listing of each folder is far faster than asking for each file."""
    present: set[str] = set()
    for folder in {path[: path.rfind("/") + 1] for path in paths}:
        if not ABSOLUTE.match(folder) or not prefix:
            with suppress(OSError, ValueError):
                present.update([folder + name for name in os.listdir(prefix + folder or ".")])  # noqa: PTH208
    return [row for row, path in enumerate(paths) if path not in present]


def _keys(name: str) -> Iterable[str]:
    key = folded(name)
    return (key, key.rpartition(".")[0]) if has_image_suffix(name) else (key,)


def _listing(start: Path, folder: str) -> tuple[dict[str, list[str]], dict[str, list[str]]]:
    """Its folders and its files, by what a path may call them."""
    folders, files = defaultdict(list), defaultdict(list)
    with suppress(OSError, ValueError):
        for entry in os.scandir(start / folder):
            for key in _keys(entry.name):
                (folders if entry.is_dir() else files)[key].append(entry.name)
    return folders, files


def _images_below(top: Path) -> list[str]:
    """Absolute. Links to folders are followed, each once."""

    def walk() -> Iterable[str]:
        seen = set()
        for folder, inner, names in os.walk(top.resolve(), followlinks=True):
            is_new = (real := os.path.realpath(folder)) not in seen
            seen.add(real)
            inner[:] = [name for name in sorted(inner) if is_new and not is_clutter(name)]
            yield from (f"{folder.replace(os.sep, '/')}/{name}" for name in names * is_new)

    return [file for file in islice(walk(), 2 * MAX_FILES) if is_image_name(file.rpartition("/")[2])]


def _by_ending(files: Iterable[str], depth: int) -> dict[str, list[str]]:
    """The files by their last `depth` parts, with and without the suffix."""
    found = defaultdict(list)
    for file in files:
        for key in _keys("/".join(file.rsplit("/", depth)[1:])):
            found[key].append(file)
    return found
