"""The predictions file: a row for every image, safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from protoadapt.evaluation.metrics_files import write_csv

FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
PLAIN_NUMBER = re.compile(r"[+-]\d+(\.\d+)?")


def write_predictions(file: Path, paths: Sequence[str], columns: Mapping[str, Sequence[str]]) -> None:
    # "./" defuses a path and leaves it a path.
    cells = [[_as_text(path, "./") for path in paths]]
    cells += [[_as_text(value, "'") for value in column] for column in columns.values()]
    write_csv(file, ["path", *columns], zip(*cells, strict=True))


def _as_text(value: str, guard: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    is_formula = FORMULA_START.match(value) and not PLAIN_NUMBER.fullmatch(value)
    # A file name need not be valid text, and the csv module does not quote a lone carriage return.
    text = value.encode("utf-8", "backslashreplace").decode().replace("\r", "\\r")
    return guard + text if is_formula else text
