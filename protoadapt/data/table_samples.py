"""The images or the features that a table holds, once its columns are known."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.columns import Columns, option
from protoadapt.data.feature_files import features_in
from protoadapt.data.finder import ImageFinder, sample_of
from protoadapt.data.folders import IMAGE_SUFFIXES, has_image_suffix, is_clutter
from protoadapt.data.parts import rows_of_part
from protoadapt.data.tables import read_table
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some


def columns_of(given: Path | pd.DataFrame, how: ReadOptions, most_rows: int | None = None) -> Columns:
    if isinstance(given, pd.DataFrame):
        if given.empty:
            found = f"{counted(len(given), 'row')} and the columns {some(given.columns.astype(str), 20)}"
            raise InputError(f"a DataFrame needs rows, and a column called path or image; this has {found}")
        return Columns("the table", given, ImageFinder(None, how.root), how)
    finder = ImageFinder(given, how.root)
    if (table := read_table(given, finder.is_near, most_rows)).empty:
        raise InputError(f"{given} names no image")
    return Columns(str(given), table, finder, how)


def samples_in(columns: Columns, how: ReadOptions, mention_parts: bool = True) -> Samples:
    if columns.paths is None and columns.pixels is None and not columns.holds_features:
        raise InputError(
            f"{columns.where} names no image: no cell ends in {', '.join(IMAGE_SUFFIXES)}, or is the name of "
            f"such a file nearby. Its columns are {columns.listed()}. Give the images' folder with --root, or "
            f"choose a column called path or image with {option('path_column')}"
        )
    labels, domains = columns.labels(), np.full(len(columns.table), "")
    if columns.parts:
        domains = np.array(list(map("/".join, zip(*map(columns.texts, columns.parts), strict=True))))
    if how.is_source and not labels.any():
        raise InputError(
            f"{columns.where} has no labels, which a source needs. Its columns are {columns.listed()}; "
            f"add one called label, or choose one with {option('label_column')}"
        )
    rows = rows_of_part(columns.where, domains, how) if mention_parts else np.arange(len(domains))
    if columns.holds_features:
        names = {} if columns.paths is None else {"paths": np.array(columns.texts(columns.paths))}
        found = features_in(columns.where, {"features": columns.features()} | names).take(rows)
        note(f"{columns.where} is read as {counted(found.features.shape[1], 'feature')} a row")
    elif columns.pixels is not None:
        found = images_in_memory(columns.table.iloc[rows, columns.pixels].tolist())
        if columns.paths is not None:
            found = replace(found, paths=np.array(columns.texts(columns.paths), object)[rows])
    else:
        found, rows = _files(columns, rows)
    return replace(found, labels=labels[rows], domains=domains[rows], name=columns.where)


def images_in_memory(items: list, first_row: int = 0) -> Samples:
    """Or single files. An image is called by the file that it was opened from, or else by its row."""
    paths, images = [], np.empty(len(items), object)
    for row, item in enumerate(items):
        if isinstance(item, str | os.PathLike):
            paths.append(os.fspath(item))
            images[row] = os.path.expanduser(item)  # noqa: PTH111 - faster
        elif isinstance(item, Image.Image | bytes):
            paths.append(os.fsdecode(getattr(item, "filename", "")) or str(first_row + row))
            images[row] = item
        else:
            raise InputError(f"row {row} of the table holds {item!r:.80}, which is no path or PIL image")
    is_lone_file = len(items) == 1 and isinstance(images[0], str)
    return Samples.of(paths, images=images, name=paths[0] if is_lone_file else "the images")


def _files(columns: Columns, rows: np.ndarray) -> tuple[Samples, np.ndarray]:
    """Of these rows, less those of hidden files, which a list made with `find` or `dir` picks up."""
    assert columns.paths is not None
    paths, is_file = columns.texts(columns.paths), columns.where != "the table"
    if (folders := columns.folders()) is not None:
        paths = list(map("/".join, zip(columns.texts(folders), paths, strict=True)))
    if is_file:
        paths = [path.replace("\\", "/").removeprefix("./") for path in paths]
        hidden = [
            row
            for row, path in enumerate(paths)
            if path[:1] == "." or "/." in path or ".db" in path or ".ini" in path
        ]
        hidden = [row for row in hidden if is_clutter(paths[row].rpartition("/")[2])]
        if not len(rows := rows[~np.isin(rows, hidden)]):
            raise InputError(f"{columns.where} names only hidden files")
    if len(rows) < len(paths):
        paths = [paths[row] for row in rows.tolist()]
    shown, files, lost = columns.finder.locate(paths)
    have_suffixes = any(map(has_image_suffix, sample_of(paths)))
    for row in lost:
        if not paths[row] or (have_suffixes and not has_image_suffix(paths[row])):
            place = columns.place(np.arange(len(columns.table)) == rows[row])
            raise InputError(f"{place}: expected the path of an image, not {paths[row][:80]!r}")
    if len(lost) == len(paths):
        raise columns.finder.none_found(paths[0])
    return Samples.of(shown if is_file else paths, images=np.array(files, object)), rows
