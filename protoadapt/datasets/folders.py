"""Finding the images in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp", ".heic", ".heif")


def is_clutter(name: str) -> bool:
    """Whether a file or folder is something that operating systems and editors leave behind."""
    return name.startswith(".") or name == "__MACOSX"


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES) and not is_clutter(name)


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts without regard to case, and 2 before 10."""
    pieces = re.split(r"(\d+)", name.casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], name


def list_images(folder: Path) -> list[str]:
    """Every image below `folder`, as a relative POSIX path, in natural order. Follows symlinks."""
    return list(_walk(str(folder), "", frozenset()))


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back up the tree
        return
    for entry in sorted(os.scandir(folder), key=lambda entry: natural_key(entry.name)):
        if entry.is_dir():
            if not is_clutter(entry.name):
                yield from _walk(entry.path, f"{prefix}{entry.name}/", ancestors | {real})
        elif is_image_name(entry.name):
            yield prefix + entry.name
