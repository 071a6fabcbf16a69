"""The images or the features that a table holds, once its columns are known."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from protoadapt.data import ReadOptions, Samples
from protoadapt.data.class_folders import WRAPPERS
from protoadapt.data.class_names import MAX_NAME_LETTERS
from protoadapt.data.columns import Columns
from protoadapt.data.feature_files import features_in
from protoadapt.data.finder import ImageFinder, sample_of
from protoadapt.data.folders import IMAGE_SUFFIXES, SUBSET_NAMES, has_image_suffix, is_clutter
from protoadapt.data.parts import rows_of_part
from protoadapt.data.tables import read_table
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, option, some

FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")  # as in predictions.csv, which may come back corrected
MAY_BE_CLUTTER = r"(?i)(?:^|[/\\])\.|\.(?:db|ini)$"  # a quick test, which spares most rows the exact one
QUOTED_VALUE = re.compile(r"""(["'])((?:(?!\1).)*)\1(\s*:)?""")  # or a key, if a colon follows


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


def samples_in(columns: Columns, how: ReadOptions) -> Samples:
    if not (columns.paths or columns.pixels or columns.holds_features):
        raise InputError(
            f"{columns.where} names no image: no cell ends in {', '.join(IMAGE_SUFFIXES)}, or is the name of "
            f"such a file nearby. Its columns are {columns}. Give the images' folder with --root, or choose "
            f"a column called path or image with {option('path_column')}"
        )
    labels, domains = _labels(columns), np.full(len(columns.index), "")
    if columns.parts:
        domains = np.array(list(map("/".join, zip(*(each.texts for each in columns.parts), strict=True))))
    rows = rows_of_part(columns.where, domains, how)
    if columns.holds_features:
        found = _features(columns).take(rows)
    elif columns.pixels:
        found = images_in_memory(columns.pixels.cells.iloc[rows].tolist())
        found = replace(found, paths=np.array(columns.paths.texts, object)[rows]) if columns.paths else found
    else:
        found, rows = _files(columns, rows)
    labels = labels[rows]
    if how.is_source and not columns.labels and not how.is_whole:
        labels = _folders_as_labels(columns.where, found.paths.tolist())
    if how.is_source and not labels.any():
        raise InputError(
            f"{columns.where} has no labels, which a source needs. Its columns are {columns}; add one called "
            f"label, or choose one with {option('label_column')}"
        )
    return replace(found, labels=labels, domains=domains[rows], name=columns.where)


def _labels(columns: Columns) -> np.ndarray:
    if not columns.labels:
        return np.full(len(columns.index), "")
    if len(columns.labels) > 1:
        hot = np.column_stack([each.bits() for each in columns.labels])
        if (is_bad := hot.sum(axis=1) > 1).any():
            raise InputError(f"{columns.place(is_bad)}: its columns of labels must hold 0, and at most one 1")
        headings = (re.sub("^(label|class)_", "", each.heading) for each in columns.labels)
        classes = np.array([heading or str(number) for number, heading in enumerate(headings)])
        return np.where(hot.any(axis=1), classes[hot.argmax(axis=1)], "")
    codes, names = columns.labels[0].coded
    labels = []
    for code, name in enumerate(names):
        try:
            labels.append(_label_in(name))
        except InputError as error:
            raise InputError(f"{columns.place(codes == code)} has {error}") from None
    return np.array(labels)[codes]


def _folders_as_labels(where: str, paths: list[str]) -> np.ndarray:
    """None, unless each image's own folder could be a class."""
    folders = ["".join(path.split("/")[-2:-1]) for path in paths]
    if len({*map(str.lower, folders)} - {"", *WRAPPERS, *SUBSET_NAMES}) < 2:
        return np.empty(0, str)
    note(f"{where} has no column of labels, so the folders in its paths are the classes")
    return np.array(folders)


def _label_in(cell: str) -> str:
    """A labelling tool may wrap it, as in `{"choices": ["cat"]}`."""
    if re.match(r"""[\[{]+ ?["'\]}]""", cell) and cell.endswith(("]", "}")):
        values = {value for _, value, colon in QUOTED_VALUE.findall(cell) if not colon}
        if len(values) > 1:
            raise InputError(f"several labels, not one: {cell:.80}")
        cell = "".join(values)
    if "\n" in cell or len(cell) > MAX_NAME_LETTERS:
        raise InputError(
            f"a label of several lines, or over {MAX_NAME_LETTERS} letters; is a quote left open?"
        )
    return FORMULA_GUARD.sub("", cell)


def _features(columns: Columns) -> Samples:
    values = np.empty((len(columns.index), len(columns.features)), np.float32, order="F")
    for place, column in enumerate(columns.features):
        values[:, place] = column.numbers()
        if (is_bad := np.isnan(values[:, place])).any():
            raise InputError(f"{columns.place(is_bad)} has no number in column {column}")
    used = {*columns.features, *columns.labels, *columns.parts, columns.paths}
    said = f"{columns.where} is read as {counted(values.shape[1], 'feature')} a row"
    if unused := [str(each) for each in columns.all if each not in used and each.heading]:
        said += f", without {some(unused)}"
    if columns.paths and columns.paths.has_suffixes:
        said += f", since images such as {columns.paths.sample[0]} were not found (see --root)"
    note(said)
    names = {"paths": np.array(columns.paths.texts)} if columns.paths else {}
    return features_in(columns.where, {"features": values} | names)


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
    assert columns.paths
    paths, is_file = columns.paths.texts, bool(columns.finder.table)
    if columns.folders:
        paths = list(map("/".join, zip(columns.folders.texts, paths, strict=True)))
    if is_file:
        paths = [path.replace("\\", "/").removeprefix("./") for path in paths]
        cells = columns.paths.cells if columns.paths.cells.dtype == "str" else pd.Series(paths, dtype=object)
        suspects = np.flatnonzero(cells.str.contains(MAY_BE_CLUTTER)).tolist()
        hidden = [row for row in suspects if is_clutter(paths[row].rpartition("/")[2])]
        if not len(rows := rows[~np.isin(rows, hidden)]):
            raise InputError(f"{columns.where} names only hidden files")
    if len(rows) < len(paths):
        paths = [paths[row] for row in rows.tolist()]
    found = columns.finder.locate(paths)
    have_suffixes = any(map(has_image_suffix, sample_of(paths)))
    if odd := {path for path in found.lost if not path or (have_suffixes and not has_image_suffix(path))}:
        row = next(row for row, path in enumerate(paths) if path in odd)
        place = columns.place(np.arange(len(columns.index)) == rows[row])
        raise InputError(f"{place}: expected the path of an image, not {paths[row][:80]!r}")
    if all(path in found.lost for path in paths):
        raise columns.finder.none_found(paths[0])
    return Samples.of(found.paths if is_file else paths, images=np.array(found.files, object)), rows
