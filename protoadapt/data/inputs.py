"""Whatever a user may give as images or features: files and folders, or their Python equals."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.class_names import clean_labels
from protoadapt.data.feature_files import FEATURE_SUFFIXES, features_in, read_features
from protoadapt.data.folder_samples import folder_samples
from protoadapt.data.folders import has_image_suffix
from protoadapt.data.parts import chosen_part
from protoadapt.data.separators import HEAD_LINES
from protoadapt.data.table_samples import columns_of, images_in_memory, samples_in
from protoadapt.data.tables import TABLE_SUFFIXES
from protoadapt.errors import InputError
from protoadapt.messages import collected_notes

# A folder, a list, an image or a feature file; a DataFrame; a PIL image; rows of features; or several.
type Given = str | os.PathLike | pd.DataFrame | Image.Image | np.ndarray | Samples | Iterable

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def read_inputs(given: Given, how: ReadOptions = ReadOptions()) -> list[Samples]:
    """A table for each input, but one for a run of single images."""
    is_whole = isinstance(given, str | bytes | pd.DataFrame | Mapping) or getattr(given, "ndim", 1) != 1
    items = list(given) if isinstance(given, Iterable) and not is_whole else [given]
    parts: list[Samples] = []
    for are_images, run in groupby(items, _is_one_image):
        if are_images:
            parts.append(images_in_memory(list(run), first_row=sum(map(len, parts))))
        else:
            parts += [_read_one(item, how) for item in run]
    if not parts:
        raise InputError("no images were given")
    return [part.relabelled(clean_labels(part.label_counts)) for part in parts]


def holds_features(path: Path, how: ReadOptions) -> bool:
    """By its suffix, or a table's first rows. A fault in it is left for the reading to report."""
    if path.suffix.lower() in TABLE_SUFFIXES:
        with suppress(InputError, OSError), collected_notes(quiet=True):
            return columns_of(path, how, HEAD_LINES).holds_features
    return path.suffix.lower() in FEATURE_SUFFIXES


def _is_one_image(item: Any) -> bool:
    if isinstance(item, str | os.PathLike):
        return has_image_suffix(os.fspath(item)) and not Path(item).is_dir()
    return isinstance(item, Image.Image | bytes)


def _read_one(item: Any, how: ReadOptions) -> Samples:
    if isinstance(item, Samples):
        return item
    if isinstance(item, pd.DataFrame):
        return samples_in(columns_of(item, how), how)
    if isinstance(item, np.ndarray) and item.ndim == 2:
        return features_in("the array", {"features": item})
    if not isinstance(item, str | os.PathLike):
        raise InputError(
            f"cannot use a {type(item).__name__} as images: give paths, PIL images (see Image.fromarray), "
            "or a DataFrame with a column called path or image, and perhaps one called label"
        )
    path = Path(item).expanduser()
    if path.is_dir():
        return chosen_part(folder_samples(path, how), how)
    if not path.is_file():
        raise InputError(f"{path} is not a file or folder" if path.exists() else f"{path} does not exist")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return samples_in(columns_of(path, how), how)
    if path.suffix.lower() in FEATURE_SUFFIXES:
        return read_features(path, how)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        raise InputError(f'cannot read {path}: save its sheet as .csv (in Excel, Save As > "CSV UTF-8")')
    raise InputError(
        f"cannot use {path}: give a folder of images (unpack an archive first), an image, a list "
        f"({', '.join(TABLE_SUFFIXES)}) or features ({', '.join(FEATURE_SUFFIXES)})"
    )
