"""Whatever a user may give as images or features: files and folders, or their Python equals."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.class_folders import folder_labels
from protoadapt.data.class_names import clean_name
from protoadapt.data.feature_files import FEATURE_SUFFIXES, features_in, read_features
from protoadapt.data.folders import has_image_suffix, list_files
from protoadapt.data.parts import chosen_part
from protoadapt.data.separators import HEAD_LINES
from protoadapt.data.table_samples import columns_of, images_in_memory, samples_in
from protoadapt.data.tables import TABLE_SUFFIXES
from protoadapt.errors import InputError
from protoadapt.messages import collected_notes, counted, note, some

# A folder, a list, an image or a feature file; a DataFrame; a PIL image; rows of features; or several.
type Given = str | os.PathLike | pd.DataFrame | Image.Image | np.ndarray | Samples | Iterable

# Files that are expected among images, and not worth a note.
DOCUMENT_SUFFIXES = (*TABLE_SUFFIXES, ".md", ".xml", ".yaml", "readme", "license")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")
# The tables that label the images around them.
LABEL_TABLES = {
    stem + suffix
    for stem in ("metadata", "labels", "_classes")
    for suffix in (".csv", ".tsv", ".jsonl", ".parquet")
}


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
    return [part.relabelled({name: clean_name(name) for name in part.label_counts}) for part in parts]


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
        return chosen_part(_of_folder(path, how), how)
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


def _of_folder(folder: Path, how: ReadOptions) -> Samples:
    paths, others = [], []
    for path in list_files(folder):
        (paths if has_image_suffix(path) else others).append(path)
    if not paths:
        raise InputError(f"{folder} holds no images" + f", only {some(others)}" * bool(others))
    if odd := [path for path in others if not path.lower().endswith(DOCUMENT_SUFFIXES)]:
        note(f"{folder}: left out {counted(len(odd), 'file')} of no known image type: {some(odd)}")
    tables = [path for path in others if path.rpartition("/")[2].lower() in LABEL_TABLES]
    # Subsets are no fault in a source whose table has its classes.
    with collected_notes(quiet=True) as about_folders:
        labels = folder_labels(str(folder), paths, how.is_source and all("/" in table for table in tables))
    found = Samples.of_files(folder, paths, labels, str(folder))
    labelled = _labelled_by_tables(found, [folder / table for table in tables], how)
    for message in about_folders * (labelled is found):
        note(message)
    if how.is_source and not labelled.label_counts.keys() - {""}:
        listings = [path for path in others if path.lower().endswith(TABLE_SUFFIXES)]
        remedy = "put its images in a subfolder for each class, or their labels in metadata.csv"
        raise InputError(
            f"{folder} has no labels, which a source needs: {remedy}"
            + (f". If {folder / listings[0]} has them, give that as the source" if listings else "")
        )
    return labelled


def _labelled_by_tables(found: Samples, tables: list[Path], how: ReadOptions) -> Samples:
    """Beside class folders, a table counts only if a column is headed as labels, and differs from those."""
    has_classes = len(found.label_counts.keys() - {""}) > 1
    said: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for table in tables:
        whole = how._replace(root=table.parent, part=None)
        try:
            columns = columns_of(table, whole)
            if columns.has_headed_labels or not has_classes:
                listed = samples_in(columns, whole, mention_parts=False)
                for place, *row in zip(
                    listed.places(), listed.labels.tolist(), listed.domains.tolist(), strict=True
                ):
                    said[place].add(tuple(row))
            else:
                note(f"{found.name}: its folders are the classes, as {table.name} has no column called label")
        except InputError as error:
            if how.is_source and (not has_classes or how.label_column):
                raise
            note(f"{table} is passed over: {error}")
    if not said:
        return found
    places = found.places()
    if torn := [place for place in places if len({label for label, _ in said.get(place, ())}) > 1]:
        note(
            f"{found.name}: {counted(len(torn), 'image')} with several labels count as unlabelled: {some(torn)}"
        )
    if missing := sorted(said.keys() - places):
        note(f"{found.name} lacks {counted(len(missing), 'image')} that its table names: {some(missing)}")
    said |= {place: {("", "")} for place in torn}
    labels, domains = np.array([min(said.get(place, [("", "")])) for place in places]).T
    pairs = set(zip(found.labels.tolist(), labels.tolist(), strict=True))
    if not labels.any() or (
        has_classes and len(pairs) == len(found.label_counts) == len(set(labels.tolist()))
    ):
        return found
    note(f"{found.name}: the labels are those of {some([str(table) for table in tables])}")
    return replace(found, labels=labels, domains=domains)
