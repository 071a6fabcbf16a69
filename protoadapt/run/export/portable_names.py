"""Names for files and folders that Linux, macOS and Windows all take, and all keep apart."""

import ntpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import count

from protoadapt.data.folders import is_clutter

MAX_NAME_BYTES = 100  # a class and a file together then fit into the 260 letters of a path on Windows
FORBIDDEN = '<>:"/\\|?*'


def portable_name(name: str) -> str:
    """The name itself, if it will do. Never hidden, and never a path."""
    letters = ("_" if each in FORBIDDEN or not each.isprintable() else each for each in name)
    name = "".join(letters).encode()[:MAX_NAME_BYTES].decode(errors="ignore").rstrip(". ")
    return f"_{name}" if not name or is_clutter(name) or ntpath.isreserved(name) else name


def distinct_names(names: list[str], taken: Iterable[str] = ()) -> list[str]:
    """A portable name for each, in one folder. One that needs no change has the first claim to its own."""
    wanted, used = list(map(portable_name, names)), set(map(_caseless, taken))
    numbers: dict[str, count] = defaultdict(lambda: count(2))  # or a much repeated name takes quadratic time
    found = wanted.copy()
    clashing = []
    for row in sorted(range(len(names)), key=lambda row: wanted[row] != names[row]):
        if (key := _caseless(wanted[row])) in used:
            clashing.append(row)
        used.add(key)
    for row in clashing:
        while _caseless(found[row]) in used:
            found[row] = f"{wanted[row]}-{next(numbers[_caseless(wanted[row])])}"
        used.add(_caseless(found[row]))
    return found


def _caseless(name: str) -> str:
    """Windows compares in upper case, and macOS folds both case and accents' encodings."""
    return unicodedata.normalize("NFD", name.upper().casefold())
