"""Reading a `path label` list or a CSV table of images, perhaps written elsewhere or on another system."""

import csv
import io
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse, islice
from pathlib import Path
from typing import NamedTuple

from protoadapt.data import Samples
from protoadapt.data.class_names import loose_name
from protoadapt.data.folders import IMAGE_SUFFIXES, MAX_FILES, is_clutter
from protoadapt.errors import InputError
from protoadapt.messages import counted, note, some
from protoadapt.storage import read_text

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


class Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    def image_columns(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.lower().endswith(IMAGE_SUFFIXES)]


def read_list(list_file: Path, root: Path | None) -> Samples:
    entries = [(path.replace("\\", "/").removeprefix("./"), label) for path, label in _entries(list_file)]
    # A list made with `find` or `dir` picks up the clutter too.
    entries = [(path, label) for path, label in entries if not is_clutter(path.rpartition("/")[2])]
    if not entries:
        raise InputError(f"{list_file} names only hidden files")
    labels_of = defaultdict(set)
    for path, label in entries:
        labels_of[path].add(label)
    if torn := [path for path, labels in labels_of.items() if len(labels) > 1]:
        note(
            f"{list_file} gives {counted(len(torn), 'image')} several labels; each line counts: {some(torn)}"
        )
    root, paths = _locate(list_file, [path for path, _ in entries], root)
    return Samples.of_files(root, paths, [label for _, label in entries], str(list_file))


def read_lines(path: Path) -> list[Line]:
    """The cells of each line of a list or a table that is not blank."""
    text = read_text(path)
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    found = _table_rows(path, text, _delimiter(path, text)) if is_table else _list_rows(text)
    rows = list(islice((row for row in found if any(row.cells)), MAX_FILES + 1))
    if len(rows) > MAX_FILES:
        raise InputError(f"{path} has more than the limit of {MAX_FILES:,} lines")
    return rows


def _entries(path: Path) -> list[tuple[str, str]]:
    """The path and label of each line that names an image, repeats included."""
    rows, is_table = list(filterfalse(_is_comment, read_lines(path))), path.suffix.lower() in TABLE_SUFFIXES
    first = next((number for number, row in enumerate(rows) if row.image_columns()), None)
    if first is None:
        raise InputError(f"{path} names no image: no path in it ends in {', '.join(IMAGE_SUFFIXES)}")
    above, body = rows[:first], rows[first:]
    header = next((row for row in reversed(above) if _is_header(row)), above[-1] if above else None)
    if ignored := [row for row in above if not _is_header(row)]:
        lines = some([f"line {row.number} ({' '.join(row.cells).strip()[:40]!r})" for row in ignored])
        note(f"{path}: taken for a heading, as it names no image: {lines}")
    body = [row for row in body if header is None or row.cells != header.cells]
    path_column, label_column = _columns(path, header, body) if is_table else (0, 1)
    width = len(header.cells) if header and len(header.cells) > 1 else max(len(body[0].cells), 2)
    entries = [_entry(path, row, path_column, label_column, width) for row in body]
    if all(re.fullmatch(r"(-?\d+\.0)?", label) for _, label in entries):  # as pandas writes whole numbers
        return [(image, label.removesuffix(".0")) for image, label in entries]
    return entries


def _is_comment(row: Line) -> bool:
    """But a file may be called `#1.jpg`."""
    first = row.cell(0)
    return first.startswith("# ") or (
        first.startswith("#") and not row.image_columns() and not _is_header(row)
    )


def _is_header(row: Line) -> bool:
    words = row.cells if len(row.cells) > 1 else re.split(rf"[\s{DELIMITERS}]+", row.cell(0))
    return any(loose_name(word) in PATH_HEADINGS + LABEL_HEADINGS for word in words)


def _list_rows(text: str) -> Iterator[Line]:
    for number, line in enumerate(io.StringIO(text), 1):
        line = line.strip()
        if end := max((match.end() for match in PATH_END.finditer(line)), default=0):
            quote = line[0] if line[0] in "\"'" and line[end : end + 1] == line[0] else ""
            label = line[end + len(quote) :].strip().strip(DELIMITERS).strip().strip('"')
            yield Line(number, [line[len(quote) : end], label])
        else:
            yield Line(number, [line])


def _table_rows(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield Line(reader.line_num, [cell.strip() for cell in cells])
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}; is a quote left open?") from error


def _delimiter(path: Path, text: str) -> str:
    """The one that sets image names apart most often. `csv.Sniffer` is misled by commas in names."""
    sample = "".join(islice(io.StringIO(text), SAMPLE_LINES))

    def merit(delimiter: str) -> tuple[int, int]:
        rows = list(_table_rows(path, sample, delimiter))
        return sum(bool(row.image_columns()) for row in rows), sum(len(row.cells) > 1 for row in rows)

    return max(DELIMITERS, key=merit)


def _columns(path: Path, header: Line | None, body: list[Line]) -> tuple[int, int | None]:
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


def _entry(path: Path, row: Line, path_column: int, label_column: int | None, width: int) -> tuple[str, str]:
    image, label = row.cell(path_column), row.cell(label_column)
    if not image.lower().endswith(IMAGE_SUFFIXES):
        raise InputError(f"{path}, line {row.number}: expected the path of an image, not {image[:80]!r}")
    if any(row.cells[width:]):
        raise InputError(
            f"{path}, line {row.number} has too many cells; quote a name that holds the separator"
        )
    if "\n" in label:
        raise InputError(f"{path}, line {row.number}: a label runs over several lines; is a quote left open?")
    return image, FORMULA_GUARD.sub("", label)


def _locate(list_file: Path, paths: Sequence[str], root: Path | None) -> tuple[Path, list[str]]:
    """The folder that the paths start from, and each as the disk spells it. A missing one stays as it is."""
    finder, beside = _Finder(), list_file.absolute().parent
    usual = [list_file.parent, beside.resolve().parent, beside / list_file.stem, beside / "images", Path()]
    roots = [root] if root else usual
    sample = paths[:: len(paths) // SAMPLE_LINES + 1]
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
            names = self._listing(root / found).get(folded(part), [])
            found /= names[0] if len(names) == 1 else part
        return found.as_posix() if os.path.isfile(root / found) else None  # noqa: PTH113 - never raises

    def _listing(self, folder: Path) -> dict[str, list[str]]:
        if folder not in self._listings:
            self._listings[folder] = defaultdict(list)
            with suppress(OSError, ValueError):
                for entry in folder.iterdir():
                    self._listings[folder][folded(entry.name)].append(entry.name)
        return self._listings[folder]


def folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
