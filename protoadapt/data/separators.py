"""Where the cells of a line end. In a list, both a path and a label may hold spaces."""

import csv
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

from protoadapt.data.folders import ABSOLUTE, IMAGE_SUFFIXES, SUBSET_NAMES, has_image_suffix
from protoadapt.data.headings import is_known_heading

SEPARATORS = "\t;|,"  # in order of preference: a comma may be a decimal one
INSERTED = "\x1f"  # between the cells of a list
HEAD_LINES = 200
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?")
SUFFIX = rf"\.(?i:{'|'.join(suffix[1:] for suffix in IMAGE_SUFFIXES)})"
PATH_END = re.compile(rf"{SUFFIX}(?=[\"']?(?:[\s{SEPARATORS}]|$))")


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def number_in(cell: str) -> float:
    """NaN if it holds none."""
    return float(cell.replace(",", ".") if is_number(cell) else "nan")


def separated(text: str, is_list: bool, is_file: Callable[[str], bool]) -> tuple[str, str]:
    """The text and its separator, which is put in if it has none. `is_file` tells where a path starts."""
    lines = [found[0].strip() for found in islice(re.finditer(r"\S.*", text), HEAD_LINES)]
    lines = [line for line in lines if not line.startswith("# ")]
    naming = list(filter(PATH_END.search, lines))
    separator = max(SEPARATORS, key=lambda each: _merit(_rows(lines, each)))
    rows = _rows(naming or lines[len(lines) // 2 :], separator)
    if not naming and any(len(row) > 1 for row in rows):
        return text, separator
    with_path = [row for row in rows if len(row) > 1 and any(map(has_image_suffix, row))]
    above = _rows(lines[: lines.index(naming[0])] if naming else [], separator)
    if with_path and any(row[1:] and any(map(is_known_heading, row)) for row in above):
        return text, separator
    if is_list:
        # Its separators may be mixed, as long as a line is just a path and a label.
        with_path = [row for row in with_path if any(row[2:]) or not has_image_suffix(row[0])]
    if with_path and not any(is_file(_up_to_suffix(line)) for line in naming if _is_cut(line, separator)):
        return text, separator
    if _is_table_of_words(lines, naming, is_file):
        return text, " "
    if naming:
        text = _cut_around_paths(text, naming, is_file)
    elif is_list:
        text = re.sub(r"(?m)^( *[^\s#]\S*) +", rf"\1{INSERTED}", text)
    return _cut_after_labels(text), INSERTED


def _rows(lines: list[str], separator: str) -> list[list[str]]:
    with suppress(csv.Error):  # which the reading reports, with its line
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        return [[cell.strip() for cell in row] for row in rows]
    return []


def _merit(rows: list[list[str]]) -> tuple[int, int]:
    """`csv.Sniffer` is misled by commas in names."""
    return sum(any(map(has_image_suffix, row)) for row in rows), sum(len(row) > 1 for row in rows)


def _up_to_suffix(line: str) -> str:
    return line[: max(found.end() for found in PATH_END.finditer(line))]


def _is_cut(line: str, separator: str) -> bool:
    return separator in _up_to_suffix(line)


def _is_table_of_words(lines: list[str], naming: list[str], is_file: Callable[[str], bool]) -> bool:
    """Every line has as many words: as its headings, or several images, or numbers and perhaps a label."""
    rows = _rows(naming or lines[1:], " ")
    if len(counts := set(map(len, rows))) != 1 or counts == {1}:
        return False
    above = _rows(lines[: lines.index(naming[0]) if naming else 1], " ")
    if any({len(row)} == counts and any(map(is_known_heading, row)) for row in above):
        return True
    if naming:
        return all(len(PATH_END.findall(line)) > 1 and not is_file(_up_to_suffix(line)) for line in naming)
    return all(len(row) - sum(map(is_number, row)) <= len(row) // 4 for row in rows)


def _cut_around_paths(text: str, lines: list[str], is_file: Callable[[str], bool]) -> str:
    if lines[0].startswith("'"):
        text = re.sub(rf"(?m)^ *'(.*{SUFFIX})'", r'"\1"', text)
    text = re.sub(rf"({SUFFIX}\"?)[ {SEPARATORS}]+(?!.*{PATH_END.pattern})", rf"\1{INSERTED}", text)
    for _ in range(_fields_before(list(map(_up_to_suffix, lines)), is_file)):
        text = re.sub(rf"(?m)^( *[^ \n]+) +(?=.*{SUFFIX})", rf"\1{INSERTED}", text)
    return re.sub(rf"(?m)[{SEPARATORS}]+$", "", text) if lines[0][-1] in SEPARATORS else text


def _cut_after_labels(text: str) -> str:
    """All lines are asked, if the first leave a doubt: a sorted list starts with a single class."""
    last_cell = re.compile(rf"{INSERTED}([^{INSERTED}\n]+)$", re.MULTILINE)
    if not all(" " in found[1].strip() for found in islice(last_cell.finditer(text), HEAD_LINES)):
        return text
    tails = [tail.split() for tail in set(last_cell.findall(text))]
    if count := _fields_after(tails):
        return last_cell.sub(lambda found: INSERTED + INSERTED.join(found[1].rsplit(maxsplit=count)), text)
    if _counts_names([(words[0], " ".join(words[1:])) for words in tails if words]):
        return last_cell.sub(lambda found: INSERTED + INSERTED.join(found[1].split(maxsplit=1)), text)
    return text


def _fields_before(heads: list[str], is_file: Callable[[str], bool]) -> int:
    """How many words are no part of the path."""
    for count in range(min(len(head.split()) for head in heads)):
        paths = [head.split(maxsplit=count)[-1].lstrip('"') for head in heads]
        if any(ABSOLUTE.match(path) or is_file(path) for path in paths):
            return count
    # The images are elsewhere, so only a number can be told from a folder.
    return int(all(re.match(r"-?\d+ +[^/]*/", head) for head in heads))


def _fields_after(tails: list[list[str]]) -> int:
    """How many last words are no part of the label: those that are a number or a subset in every line."""
    count = 0
    while tails and all(words[count + 1 :] and _is_field(words[-1 - count]) for words in tails):
        count += 1
    if count != 1 or all(is_number(words[0]) and len(words) == 2 for words in tails):
        return count
    # One such word may belong to a name: `Boeing 737`, `size 7.5`, `bullet train`.
    pairs = [(words[-1], " ".join(words[:-1])) for words in tails]
    if min(len({last for last, _ in pairs}), len({name for _, name in pairs})) == 1:
        return 0
    return int(_counts_names(pairs) or not all(last.isdecimal() for last, _ in pairs))


def _is_field(word: str) -> bool:
    return is_number(word) or word.lower() in SUBSET_NAMES


def _counts_names(pairs: list[tuple[str, str]]) -> bool:
    """Whether the first of each is the number of its name, from 0 or 1."""
    numbers, names = {number for number, _ in pairs}, {name for _, name in pairs}
    numberings = [{str(first + number) for number in range(len(names))} for first in (0, 1)]
    return len(pairs) == len(names) > 1 and all(names) and numbers in numberings
