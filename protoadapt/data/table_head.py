"""The first lines of a table: which are titles or comments, which has the headings, and where data start."""

import re
from pathlib import Path
from typing import NamedTuple

from protoadapt.data.folders import has_image_suffix
from protoadapt.data.headings import is_known_heading
from protoadapt.data.separators import SEPARATORS, is_number
from protoadapt.messages import note, some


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

    def is_comment(self) -> bool:
        """But a file may be called `#1.jpg`, and NumPy puts a # before the headings."""
        if self.filled() < 2 and not self.names_an_image():
            return self.cell(0).startswith("#")
        return self.cell(0).startswith("# ") and not self.is_heading()


def headings_and_body(path: Path, lines: list[Line]) -> tuple[list[str], list[Line]]:
    """The headings are the last line above the data that has a known one, or else just the last."""
    first = _first_of_data(lines := [line for line in lines if not line.is_comment()])
    above, body = lines[:first], lines[first:]
    fitting = above
    if body and body[0].filled() > 1:  # then one cell is a title, or a list's headings that are not yet cut
        above = list(map(_cut_if_headings, above))
        fitting = [line for line in above if any(line.cells[1:])]
    header = next(filter(Line.is_heading, reversed(fitting)), fitting[-1] if fitting else None)
    if skipped := [
        line for line in above if line is not header or (line.filled() < 3 and not line.is_heading())
    ]:
        shown = [f"line {line.number} ({' '.join(line.cells).strip()[:40]!r})" for line in skipped]
        note(f"{path}: taken for a title or a heading, as it names no image: {some(shown)}")
    headings = header.cells if header else []
    # R writes no heading above its row names.
    is_counted = [line.cell(0) for line in body[:2]] in (["0", "1"], ["1", "2"])
    return [""] * (is_counted and len(headings) == body[0].filled() - 1) + headings, body


def _cut_if_headings(line: Line) -> Line:
    words = re.split(rf"[\s{SEPARATORS}]+", line.cell(0))
    return Line(line.number, words) if line.filled() == 1 and all(map(is_known_heading, words)) else line


def _first_of_data(lines: list[Line]) -> int:
    """The first line that names an image; with none, the first with digits where later lines have them."""
    if any(naming := [line.names_an_image() for line in lines]):
        return naming.index(True)
    later = lines[len(lines) // 2 :]
    kinds = [set(map(_kind, cells)) for cells in zip(*(line.cells for line in later), strict=False)]
    telling = {column: min(kind) for column, kind in enumerate(kinds) if len(kind) == 1 and min(kind)}

    def is_data(line: Line) -> bool:
        if line.filled() < min(2, *(each.filled() for each in later)) or _counts_columns(line, later[-1]):
            return False
        if not telling:
            return not line.is_heading()
        return any(_kind(line.cell(column)) == kind for column, kind in telling.items())

    return next((row for row, line in enumerate(lines) if is_data(line)), len(lines))


def _kind(cell: str) -> str:
    return "number" if is_number(cell) else "id" if re.search(r"\d", cell) else ""


def _counts_columns(line: Line, later: Line) -> bool:
    """As pandas heads the columns of an array. Two numbers alone could as well be data."""
    numbers = [cell for cell in line.cells if is_number(cell)]
    is_counting = any(numbers == [str(first + each) for each in range(len(numbers))] for first in (0, 1))
    is_unlike_data = line.is_heading() or all("." in cell for cell in later.cells)
    return is_counting and len(numbers) > 2 - is_unlike_data
