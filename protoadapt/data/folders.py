"""Finding the images in a folder."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from protoadapt.errors import InputError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".tif", ".tiff", ".bmp", ".gif"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm"),
)
CLUTTER = ("__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "system volume information")
SUBSET_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing", "dev", "eval"}
ABSOLUTE = re.compile(r"[/\\]|~/|[A-Za-z][\w+.-]*:[/\\]")  # on any system, or an address
MAX_FILES = 2_000_000


def is_clutter(name: str) -> bool:
    """Whether a file or folder is something that operating systems and editors leave behind."""
    return name.startswith(".") or name.lower() in CLUTTER


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_image_name(name: str) -> bool:
    return has_image_suffix(name) and not is_clutter(name)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts without regard to case, and 2 before 10."""
    pieces = re.split(r"(\d+)", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def list_images(folder: Path) -> list[str]:
    """Every image below `folder`, as a relative POSIX path, in natural order. Follows symlinks."""
    return [path for path in list_files(folder) if has_image_suffix(path)]


def holds_images(path: Path) -> bool:
    return path.is_dir() and any(map(has_image_suffix, _walk(str(path), "", ())))


def list_files(folder: Path) -> list[str]:
    """As `list_images`, but every file that is not clutter."""
    paths = list(islice(_walk(str(folder), "", ()), MAX_FILES + 1))
    if len(paths) > MAX_FILES:
        raise InputError(f"{folder} holds more than the limit of {MAX_FILES:,} files")
    return paths


def require_few_rows(table: Path, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{table} has more than the limit of {MAX_FILES:,} lines")


def _walk(folder: str, prefix: str, ancestors: tuple[Path, ...]) -> Iterator[str]:
    real = Path(folder).resolve()
    if any(ancestor.is_relative_to(real) for ancestor in ancestors):  # a link back up the tree
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name)):
        if is_clutter(entry.name):
            continue
        if entry.is_symlink() and not Path(entry).exists():  # listed, so that it is reported
            yield prefix + entry.name
        elif entry.is_dir():
            yield from _walk(entry.path, f"{prefix}{entry.name}/", (*ancestors, real))
        elif entry.is_file():
            yield prefix + entry.name
