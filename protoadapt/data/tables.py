"""From a list, a CSV file or a file of records to a DataFrame. What its columns mean is not decided here."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from protoadapt.data.folders import MAX_FILES, has_image_suffix
from protoadapt.data.headings import is_known_heading
from protoadapt.data.label_studio import flat_records
from protoadapt.data.separators import HEAD_LINES, SEPARATORS, is_number, number_in, separated
from protoadapt.errors import InputError
from protoadapt.messages import note, some
from protoadapt.storage import read_text

LIST_SUFFIXES = (".txt", ".lst", ".list")
TEXT_SUFFIXES = (*LIST_SUFFIXES, ".csv", ".tsv")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".jsonl", ".ndjson", ".json", ".parquet")
MAX_CELLS = 250_000_000
MANY_COLUMNS = 16  # of numbers, which may then be features
TOO_MANY_CELLS = "has too many cells; quote a name that holds the separator"


class Line(NamedTuple):
    number: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> int:
        return sum(map(bool, self.cells))

    def names_an_image(self) -> bool:
        return any(map(has_image_suffix, self.cells))

    def is_heading(self) -> bool:
        return any(map(is_known_heading, self.cells))


def read_table(path: Path, is_file: Callable[[str], bool], most_rows: int | None = None) -> pd.DataFrame:
    """Its index is the number of each line, and a heading may be empty. For `is_file`, see `separated`."""
    if path.suffix.lower() not in TEXT_SUFFIXES:
        table = _parquet(path) if path.suffix.lower() == ".parquet" else _records(path)
    else:
        text, separator = separated(read_text(path), path.suffix.lower() in LIST_SUFFIXES, is_file)
        head = list(islice(_lines(path, text, separator), HEAD_LINES))
        headings, body = _headings_and_body(path, [line for line in head if not _is_comment(line)])
        table = _parsed(path, text, separator, headings, body, most_rows) if body else pd.DataFrame()
    _require_few_lines(path, len(table))
    return table


def read_lines(path: Path) -> list[Line]:
    """Every line of a text file that is not blank, headings and all."""
    text, separator = separated(read_text(path), path.suffix.lower() in LIST_SUFFIXES, lambda _: False)
    lines = list(islice(_lines(path, text, separator), MAX_FILES + 2))
    _require_few_lines(path, len(lines) - 1)
    return lines


def _require_few_lines(path: Path, count: int) -> None:
    if count > MAX_FILES:
        raise InputError(f"{path} has more than the limit of {MAX_FILES:,} lines")


def _lines(path: Path, text: str, separator: str) -> Iterator[Line]:
    lines = (found[0] for found in re.finditer(".*\n?", text))  # with no copy of a long text
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield Line(start, cells)
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: {error}; is a quote left open?") from error


def _is_comment(line: Line) -> bool:
    """But a file may be called `#1.jpg`, and NumPy puts a # before the headings."""
    if line.names_an_image():
        return line.cell(0).startswith("# ")
    return line.cell(0).startswith("#") and line.filled() < 2


def _headings_and_body(path: Path, lines: list[Line]) -> tuple[list[str], list[Line]]:
    """The headings are the last line above the data that has a known one, or else the last that is wide."""
    first = _first_of_data(lines)
    above, body = lines[:first], lines[first:]
    if body and body[0].filled() > 1:  # a list's headings are not yet set apart, and a title is no heading
        words = (Line(line.number, re.split(rf"[\s{SEPARATORS}]+", line.cell(0))) for line in above)
        above = [
            split if line.filled() == 1 and all(map(is_known_heading, split.cells)) else line
            for line, split in zip(above, words, strict=True)
        ]
    wide = [line for line in above if any(line.cells[1:]) or not body or body[0].filled() < 2]
    header = next(filter(Line.is_heading, reversed(wide)), wide[-1] if wide else None)
    if skipped := [line for line in above if line is not header or not (line.is_heading() or _is_wide(line))]:
        shown = [f"line {line.number} ({' '.join(line.cells).strip()[:40]!r})" for line in skipped]
        note(f"{path}: taken for a title or a heading, as it names no image: {some(shown)}")
    return header.cells if header else [], body


def _is_wide(line: Line) -> bool:
    return len(line.cells) >= MANY_COLUMNS


def _first_of_data(lines: list[Line]) -> int:
    """The first line that names an image; with none, the first with digits where later lines have them."""
    if any(naming := [line.names_an_image() for line in lines]):
        return naming.index(True)
    later = lines[len(lines) // 2 :]
    kinds = [set(map(_kind, cells)) for cells in zip(*(line.cells for line in later), strict=False)]
    telling = {column: min(kind) for column, kind in enumerate(kinds) if len(kind) == 1 and min(kind)}

    def is_data(line: Line) -> bool:
        if line.filled() < min(2, *(each.filled() for each in later)) or _counts_columns(line):
            return False
        if not telling:
            return not line.is_heading()
        return any(_kind(line.cell(column)) == kind for column, kind in telling.items())

    return next((row for row, line in enumerate(lines) if is_data(line)), len(lines))


def _kind(cell: str) -> str:
    return "number" if is_number(cell) else "id" if re.search(r"\d", cell) else ""


def _counts_columns(line: Line) -> bool:
    """As pandas heads the columns of an array."""
    numbers = [int(cell) for cell in line.cells if re.fullmatch(r"\d{1,9}", cell)]
    is_whole = not any(_kind(cell) == "number" and not cell.isdecimal() for cell in line.cells)
    return is_whole and len(numbers) > 2 and all(a + 1 == b for a, b in pairwise(numbers))


def _parsed(
    path: Path, text: str, separator: str, headings: list[str], body: list[Line], most_rows: int | None
) -> pd.DataFrame:
    """As text, but for many columns of fractions, which would take ten times the memory."""
    width, lines = len(headings) if len(headings) > 1 else max(len(body[0].cells), 2), text.count("\n")
    columns = range(max(width, *(len(line.cells) for line in body)) + 1)
    _require_few_lines(path, lines // 3)  # quickly, and with room for blank ones
    if lines * len(columns) > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells")
    decimal = "," if separator != "," and re.search(r"\d,\d", " ".join(body[0].cells)) else "."
    fractions = [each for each in columns if _are_fractions([line.cell(each) for line in body[:20]])]
    fractions *= len(fractions) >= MANY_COLUMNS
    try:
        table = pd.read_csv(
            io.BytesIO(text.split("\n", body[0].number - 1)[-1].encode()),
            sep=separator,
            decimal=decimal,
            names=columns,
            dtype=dict.fromkeys(columns, "str") | dict.fromkeys(fractions, "float32"),
            na_values={each: ["", "nan", "NaN", "NA"] for each in fractions},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            nrows=most_rows,
        )
    except ValueError as error:
        if found := re.search(r"fields in line (\d+)", str(error)):
            raise InputError(f"{path}, line {int(found[1]) + body[0].number - 1} {TOO_MANY_CELLS}") from error
        cause = "a quote left open" if "EOF inside string" in str(error) else str(error).strip()
        raise InputError(f"{path} cannot be read as a table: {cause}") from error
    table.index += body[0].number
    headings = [*headings, *[""] * width][:width]
    return _rows_of_data(path, table, headings).set_axis(headings, axis=1)


def _are_fractions(cells: list[str]) -> bool:
    return all(map(is_number, cells)) and any(number_in(cell) % 1 for cell in cells)


def _rows_of_data(path: Path, table: pd.DataFrame, headings: list[str]) -> pd.DataFrame:
    """Without blank rows, comments, and the headings that joined files repeat."""
    texts, numbers = table.select_dtypes("str"), table.select_dtypes("float32")
    texts = pd.DataFrame({column: cells.fillna("").str.strip() for column, cells in texts.items()})
    is_filled, first = texts != "", texts.iloc[:, 0]
    is_data = is_filled.any(axis=1) | numbers.notna().any(axis=1)
    if any(headings):
        is_data &= (texts != [(headings[each : each + 1] or [""])[0] for each in texts.columns]).any(axis=1)
    for number, *cells in texts[first.str.startswith("#")].itertuples():
        is_data[number] &= not _is_comment(Line(number, cells))
    if (is_long := is_data & is_filled.loc[:, len(headings) :].any(axis=1)).any():
        raise InputError(f"{path}, line {is_long.idxmax()} {TOO_MANY_CELLS}")
    return pd.concat([texts, numbers], axis=1).loc[is_data, range(len(headings))]


def _records(path: Path) -> pd.DataFrame:
    """JSON Lines; or JSON that holds a list of records, a label for each path, or columns."""
    text, number = read_text(path), 1
    rows: Any = []
    try:
        if path.suffix.lower() == ".json" and not re.match(r"\s*\{.*\}\s*\n\s*\{", text):
            rows = json.loads(text)
        else:
            _require_few_lines(path, text.count("\n") // 3)
            for number, line in enumerate(text.split("\n"), 1):  # noqa: B007 - the error names it
                rows += [json.loads(line)] if line.strip() else []
        if isinstance(rows, dict) and not any(isinstance(each, dict | list) for each in rows.values()):
            rows = [{"path": name, "label": label} for name, label in rows.items()]
        table = pd.DataFrame(rows if isinstance(rows, dict) else flat_records(rows), dtype=object)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {number + error.lineno - 1} is not JSON: {error.msg}") from error
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is no table: give a record for each image, with its path") from error
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _parquet(path: Path) -> pd.DataFrame:
    """With the names that Hugging Face's `datasets` keeps for numbered labels."""
    import pyarrow.parquet

    try:
        with path.open("rb") as file:
            _require_few_lines(path, (opened := pyarrow.parquet.ParquetFile(file)).metadata.num_rows)
            table = opened.read().to_pandas(ignore_metadata=True)
        described = json.loads((opened.schema_arrow.metadata or {}).get(b"huggingface", "{}"))
        for column, kind in described.get("info", {}).get("features", {}).items():
            if "names" in kind:
                table[column] = table[column].map(dict(enumerate(kind["names"])))
    except (pyarrow.ArrowException, json.JSONDecodeError, LookupError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as Parquet: {error}") from error
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))
