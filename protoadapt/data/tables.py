"""From a list, a CSV file or a file of records to a DataFrame. What its columns mean is not decided here."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pandas as pd

from protoadapt.data.folders import MAX_FILES, require_few_rows
from protoadapt.data.records import json_table, parquet_table
from protoadapt.data.separators import HEAD_LINES, is_number, number_in, separated
from protoadapt.data.table_head import Line, headings_and_body
from protoadapt.errors import InputError
from protoadapt.storage import read_text

LIST_SUFFIXES = (".txt", ".lst", ".list")
TEXT_SUFFIXES = (*LIST_SUFFIXES, ".csv", ".tsv")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, ".jsonl", ".ndjson", ".json", ".parquet")
MAX_CELLS = 250_000_000
MANY_COLUMNS = 16  # of numbers, which may then be features
TOO_MANY_CELLS = "has too many cells; quote a name that holds the separator"


def read_table(path: Path, is_file: Callable[[str], bool], most_rows: int | None = None) -> pd.DataFrame:
    """Its index is the number of each line, and a heading may be empty. For `is_file`, see `separated`."""
    if path.suffix.lower() not in TEXT_SUFFIXES:
        table = parquet_table(path) if path.suffix.lower() == ".parquet" else json_table(path)
        table.index = pd.RangeIndex(1, len(table) + 1)
    else:
        text, separator = separated(read_text(path), path.suffix.lower() in LIST_SUFFIXES, is_file)
        headings, body = headings_and_body(path, list(islice(_lines(path, text, separator), HEAD_LINES)))
        table = _parsed(path, text, separator, headings, body, most_rows) if body else pd.DataFrame()
    require_few_rows(path, len(table))
    return table


def read_lines(path: Path) -> list[Line]:
    """Every line of a text file that is not blank, headings and all."""
    text, separator = separated(read_text(path), path.suffix.lower() in LIST_SUFFIXES, lambda _: True)
    lines = list(islice(_lines(path, text, separator), MAX_FILES + 2))
    require_few_rows(path, len(lines) - 1)
    return lines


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


def _parsed(
    path: Path, text: str, separator: str, headings: list[str], body: list[Line], most_rows: int | None
) -> pd.DataFrame:
    """As text, but for many columns of fractions, which would take ten times the memory."""
    width, lines = len(headings) if len(headings) > 1 else max(len(body[0].cells), 2), text.count("\n")
    columns = range(max(width, *(len(line.cells) for line in body)) + 1)
    require_few_rows(path, lines // 3)  # quickly, and with room for blank ones
    if lines * len(columns) > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells")
    decimal = "," if separator != "," and re.search(r"\d,\d", " ".join(body[0].cells)) else "."
    fractions = [each for each in columns if _are_fractions([line.cell(each) for line in body[:20]])]
    fractions *= len(fractions) >= MANY_COLUMNS

    def parse(floats: list[int]) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(text.split("\n", body[0].number - 1)[-1].encode()),
            sep=separator,
            decimal=decimal,
            names=columns,
            dtype=dict.fromkeys(columns, "str") | dict.fromkeys(floats, "float32"),
            na_values={each: [""] for each in floats},
            keep_default_na=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            nrows=most_rows,
        )

    try:
        table = None
        with suppress(ValueError):  # perhaps a word among the numbers, which matters only in features
            table = parse(fractions) if fractions else None
        table = parse([]) if table is None else table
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
    is_data = is_filled.any(axis=1)
    if any(headings):
        is_data &= (texts != pd.Series(headings).reindex(texts.columns, fill_value="")).any(axis=1)
    is_data |= numbers.notna().any(axis=1)
    for number, *cells in texts[first.str.startswith("#")].itertuples():
        is_data[number] &= not Line(number, cells).is_comment()
    if (is_long := is_data & is_filled.loc[:, len(headings) :].any(axis=1)).any():
        raise InputError(f"{path}, line {is_long.idxmax()} {TOO_MANY_CELLS}")
    return pd.concat([texts, numbers], axis=1).loc[is_data, range(len(headings))]
