"""Parsing `path label` lists and CSV tables of images."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from protoadapt.datasets.class_names import loose_name
from protoadapt.datasets.folders import IMAGE_SUFFIXES, MAX_FILES
from protoadapt.datasets.text import read_text
from protoadapt.errors import InputError
from protoadapt.notes import note, some

LIST_SUFFIXES = (".txt", ".lst", ".list")
TABLE_SUFFIXES = (".csv", ".tsv")
DELIMITERS = ",;\t|"
# In order of preference, as `loose_name` spells them.
PATH_HEADINGS = ("path", "filepath", "imagepath", "file", "filename", "image", "paths", "images")
LABEL_HEADINGS = ("label", "labels", "class", "classname", "labelname", "category", "classid", "target")
SAMPLE_LINES = 200
# Paths and labels may both hold spaces, so the path is told by its suffix.
PATH_END = re.compile(
    rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=[\"']?(?:[\s{DELIMITERS}]|$))", re.IGNORECASE
)
FORMULA_GUARD = re.compile(r"^'(?=[=+\-@])")  # as in predictions.csv, which may come back corrected


class Entry(NamedTuple):
    path: str
    label: str


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def image_columns(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.lower().endswith(IMAGE_SUFFIXES)]


def read_entries(path: Path) -> list[Entry]:
    """An entry for each line that names an image, repeats included."""
    text = read_text(path)
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    found = _table_rows(path, text, _delimiter(path, text)) if is_table else _list_rows(text)
    rows = list(islice(filter(_has_content, found), MAX_FILES + 1))
    if len(rows) > MAX_FILES:
        raise InputError(f"{path} has more than the limit of {MAX_FILES:,} lines")
    first = next((number for number, row in enumerate(rows) if row.image_columns()), None)
    if first is None:
        raise InputError(f"{path} names no image: no path in it ends in {', '.join(IMAGE_SUFFIXES)}")
    above, body = rows[:first], rows[first:]
    header = next((row for row in reversed(above) if _is_header(row)), above[-1] if above else None)
    if ignored := [row for row in above if not _is_header(row)]:
        lines = some([f"line {row.line} ({' '.join(row.cells).strip()[:40]!r})" for row in ignored])
        note(f"{path}: taken for a heading, as it names no image: {lines}")
    body = [row for row in body if header is None or row.cells != header.cells]
    path_column, label_column = _columns(path, header, body) if is_table else (0, 1)
    width = len(header.cells) if header and len(header.cells) > 1 else max(len(body[0].cells), 2)
    return [_entry(path, row, path_column, label_column, width) for row in body]


def _has_content(row: Row) -> bool:
    """Not blank, and not a comment; but a file may be called `#1.jpg`."""
    first = row.cell(0)
    is_comment = first.startswith("# ") or (
        first.startswith("#") and not row.image_columns() and not _is_header(row)
    )
    return any(row.cells) and not is_comment


def _is_header(row: Row) -> bool:
    words = row.cells if len(row.cells) > 1 else re.split(rf"[\s{DELIMITERS}]+", row.cell(0))
    return any(loose_name(word) in PATH_HEADINGS + LABEL_HEADINGS for word in words)


def _list_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text), 1):
        line = line.strip()
        if end := max((match.end() for match in PATH_END.finditer(line)), default=0):
            quote = line[0] if line[0] in "\"'" and line[end : end + 1] == line[0] else ""
            label = line[end + len(quote) :].strip().strip(DELIMITERS).strip().strip('"')
            yield Row(number, [line[len(quote) : end], label])
        else:
            yield Row(number, [line])


def _table_rows(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield Row(reader.line_num, [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; is a quote left open?") from error


def _delimiter(path: Path, text: str) -> str:
    """The one that sets image names apart most often. `csv.Sniffer` is misled by commas in names."""
    sample = "".join(islice(io.StringIO(text), SAMPLE_LINES))

    def merit(delimiter: str) -> tuple[int, int]:
        rows = list(_table_rows(path, sample, delimiter))
        return sum(bool(row.image_columns()) for row in rows), sum(len(row.cells) > 1 for row in rows)

    return max(DELIMITERS, key=merit)


def _columns(path: Path, header: Row | None, body: list[Row]) -> tuple[int, int | None]:
    """Those of the paths and of the labels."""
    headings = [loose_name(cell) for cell in header.cells] if header else []

    def headed(names: tuple[str, ...], columns: list[int]) -> int | None:
        for name in names:
            found = [column for column in columns if headings[column : column + 1] == [name]]
            if len(found) > 1:
                raise InputError(f"{path} has {len(found)} columns called {name}")
            if found:
                return found[0]
        return None

    images = body[0].image_columns()
    path_column = images[0] if len(images) == 1 else headed(PATH_HEADINGS, images)
    if path_column is None:
        raise InputError(f"{path} has several columns of images; head the right one 'path'")
    filled = {column for row in body for column, cell in enumerate(row.cells) if cell}
    others = sorted(filled.union(range(len(headings))) - {path_column})
    if (label_column := headed(LABEL_HEADINGS, others)) is not None:
        return path_column, label_column
    others = [column for column in others if column in filled]
    if len(others) > 1:
        note(f"{path}: no column is headed 'label', so its images count as unlabelled")
    elif others and header and header.cell(others[0]):
        note(f"{path}: the column {header.cell(others[0])!r} is taken for the labels")
    return path_column, others[0] if len(others) == 1 else None


def _entry(path: Path, row: Row, path_column: int, label_column: int | None, width: int) -> Entry:
    image, label = row.cell(path_column), row.cell(label_column)
    if not image.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{path}, line {row.line}: expected the path of an image, not {image[:80]!r}")
    if any(row.cells[width:]):
        raise InputError(f"{path}, line {row.line} has too many cells; quote a name that holds the separator")
    if "\n" in label:
        raise InputError(f"{path}, line {row.line}: a label runs over several lines; is a quote left open?")
    return Entry(image, FORMULA_GUARD.sub("", label))
