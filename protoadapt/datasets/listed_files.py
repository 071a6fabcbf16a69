"""Finding the files that a list names, though it was written elsewhere or on another system."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from protoadapt.errors import InputError
from protoadapt.notes import some

SAMPLE_PATHS = 200


def locate(list_file: Path, paths: Sequence[str], root: Path | None = None) -> tuple[Path, list[str]]:
    """The folder that the paths start from, and each as the disk spells it. A missing one stays as it is."""
    finder, beside = _Finder(), list_file.absolute().parent
    usual = [list_file.parent, beside.resolve().parent, beside / list_file.stem, beside / "images", Path()]
    roots = [root] if root else usual
    sample = paths[:: len(paths) // SAMPLE_PATHS + 1]
    found = [sum(finder.find(folder, path) is not None for path in sample) for folder in roots]
    if not any(found):
        raise InputError(
            f"{list_file}: its images, such as {paths[0]}, are not in {root or beside}; "
            "give the folder that its paths start from as the root (--root)"
        )
    best = [folder for folder, count in zip(roots, found, strict=True) if count == max(found)]
    if best[0] != roots[0] and len(distinct := {str(folder.resolve()) for folder in best}) > 1:
        raise InputError(
            f"{list_file}: its paths fit several folders ({some(sorted(distinct))}); "
            "give the right one as the root (--root)"
        )
    return best[0], [finder.find(best[0], path) or path for path in paths]


class _Finder:
    """Windows ignores case and macOS the two encodings of an accent, so their lists may differ in either."""

    def __init__(self) -> None:
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, root: Path, path: str) -> str | None:
        if os.path.isfile(os.path.join(root, path)):  # noqa: PTH113, PTH118 - far faster
            return path
        found = Path()
        for part in Path(path).parts:
            names = self._listing(root / found).get(_folded(part), [])
            found /= names[0] if len(names) == 1 else part
        return found.as_posix() if os.path.isfile(root / found) else None  # noqa: PTH113 - never raises

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError, ValueError):
                for entry in folder.iterdir():
                    self._listings[folder][_folded(entry.name)].append(entry.name)
        return self._listings[folder]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
