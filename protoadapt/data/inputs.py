"""Whatever a user may give as images or features: files and folders, or their Python equals."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data import Samples
from protoadapt.data.class_names import clean_name, label_text, loose_name
from protoadapt.data.feature_files import FEATURE_SUFFIXES, features_in, read_features
from protoadapt.data.folders import IMAGE_SUFFIXES, folder_labels, list_files
from protoadapt.data.lists import LABEL_HEADINGS, LIST_SUFFIXES, PATH_HEADINGS, TABLE_SUFFIXES, read_list
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some

# A folder, a list, an image or a feature file; a DataFrame; a PIL image; rows of features; or several.
type Given = str | os.PathLike | pd.DataFrame | Image.Image | np.ndarray | Iterable

# Files that are expected among images, and not worth a note.
DOCUMENT_SUFFIXES = (*LIST_SUFFIXES, *TABLE_SUFFIXES, ".md", ".json", ".xml", ".yaml", "readme", "license")


def read_inputs(given: Given, root: Path | None = None) -> list[Samples]:
    """A table for each input, but one for a run of single images. Paths in lists may start from `root`."""
    is_whole = isinstance(given, str | bytes | pd.DataFrame | Mapping) or getattr(given, "ndim", 1) != 1
    items = list(given) if isinstance(given, Iterable) and not is_whole else [given]
    parts: list[Samples] = []
    for are_images, run in groupby(items, _is_one_image):
        if are_images:
            parts.append(_of_images(list(run), first_row=sum(map(len, parts))))
        else:
            parts += [_read_one(item, root) for item in run]
    if not parts:
        raise InputError("no images were given")
    return [part.relabelled({name: clean_name(name) for name in set(part.labels.tolist())}) for part in parts]


def _is_one_image(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return os.fspath(item).lower().endswith(IMAGE_SUFFIXES) and not Path(item).is_dir()
    return isinstance(item, Image.Image | bytes)


def _read_one(item: Any, root: Path | None) -> Samples:
    if isinstance(item, pd.DataFrame):
        return _of_frame(item, root)
    if isinstance(item, np.ndarray) and item.ndim == 2:
        return features_in("the array", {"features": item})
    if not isinstance(item, str | os.PathLike):
        raise InputError(
            f"cannot use a {type(item).__name__} as images: give paths, PIL images (see Image.fromarray), "
            "or a DataFrame with a column called path or image, and perhaps one called label"
        )
    path = Path(item).expanduser()
    if path.is_dir():
        return _of_folder(path)
    if not path.is_file():
        raise InputError(f"{path} is not a file or folder" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() in LIST_SUFFIXES + TABLE_SUFFIXES:
        return read_list(path, root)
    if path.suffix.lower() not in FEATURE_SUFFIXES:
        raise InputError(
            f"cannot use {path}: give a folder of images (unpack an archive first), an image, a list "
            f"({', '.join(LIST_SUFFIXES + TABLE_SUFFIXES)}) or features ({', '.join(FEATURE_SUFFIXES)})"
        )
    table = read_features(path)
    if len(domains := np.unique(table.domains).astype(str).tolist()) > 1:
        note(f"{path} holds several domains ({some(domains)}), which are taken as one")
    return table


def _of_folder(folder: Path) -> Samples:
    files = list_files(folder)
    paths = [path for path in files if path.lower().endswith(IMAGE_SUFFIXES)]
    if not paths:
        raise InputError(f"{folder} holds no images" + f", only {some(files)}" * bool(files))
    if others := [path for path in files if not path.lower().endswith(IMAGE_SUFFIXES + DOCUMENT_SUFFIXES)]:
        note(f"{folder}: left out {counted(len(others), 'file')} of no known image type: {some(others)}")
    return Samples.of_files(folder, paths, folder_labels(paths), str(folder))


def _of_images(items: list, root: Path | None = None, first_row: int = 0) -> Samples:
    """An image in memory is called by the file that it was opened from, or else by its row."""
    paths, images = [], np.empty(len(items), object)
    for row, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
            images[row] = os.path.join(root or "", os.path.expanduser(item))  # noqa: PTH111, PTH118 - faster
        elif isinstance(item, Image.Image | bytes):
            paths.append(os.fsdecode(getattr(item, "filename", "")) or str(first_row + row))
            images[row] = item
        else:
            raise InputError(f"row {row} of the table holds {item!r:.80}, which is no path or PIL image")
    is_lone_file = len(items) == 1 and isinstance(images[0], str)
    return Samples.of(paths, images=images, name=paths[0] if is_lone_file else "the images")


def _of_frame(frame: pd.DataFrame, root: Path | None) -> Samples:
    """Its columns are known by the same headings as a file's. Images in memory go before their paths."""

    def headed(headings: Iterable[str]) -> list[pd.Series]:
        return [cells for key in headings for name, cells in frame.items() if loose_name(str(name)) == key]

    columns, labels = headed(PATH_HEADINGS), headed(LABEL_HEADINGS)
    if not columns or frame.empty:
        found = f"{counted(len(frame), 'row')} and the columns {some(frame.columns.astype(str), 20)}"
        raise InputError(f"a DataFrame needs rows, and a column called path or image; this has {found}")
    images = next((cells for cells in columns if isinstance(cells.iloc[0], Image.Image | bytes)), columns[0])
    table = replace(_of_images(images.tolist(), root), name="the table")
    if images is not columns[0]:
        table = replace(table, paths=columns[0].map(str).to_numpy(object))
    if not labels:
        return table
    return replace(table, labels=np.array(list(map(label_text, labels[0].tolist()))))
