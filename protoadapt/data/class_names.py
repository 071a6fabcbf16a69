"""Matching classes across inputs by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.errors import InputError

# Each label, with the name that it is known by: itself, or the folder that a list's number stands for.
Names = dict[str, str]

MAX_NAME_LETTERS = 500
WHOLE_FLOAT = re.compile(
    r"-?\d{1,15}(\.0+|,00?)|-?\d\.\d+e\+(0\d|1[0-4])"
)  # as pandas and NumPy write labels
INVISIBLE = re.compile(r"[\0\u200b\ufeff]")
# As `loose_name` spells them.
NO_LABEL = {
    *(
        "-1",
        "-100",
        "-999",
        "-",
        "?",
        "??",
        "???",
        "na",
        "n/a",
        "n.a.",
        "<na>",
        "nan",
        "null",
        "nil",
        "\\n",
        "undefined",
    ),
    *("#n/a", "#na", "#nv", "#value!", "#ref!", "#name?", "#null!", "#div/0!", "<undefined>", "(blank)"),
    *(
        "unlabeled",
        "unlabelled",
        "unlabel",
        "nolabel",
        "nolabels",
        "notlabeled",
        "notlabelled",
        "unannotated",
    ),
    *("unlabeledimages", "unlabelledimages", "unlabeleddata", "unlabelleddata", "tolabel", "todo", "tbd"),
    *("unsorted", "unassigned", "unclassified", "uncategorized", "uncategorised"),
}


def clean_name(label: str) -> str:
    """Without differences that nobody can see, and without bytes that are not text."""
    visible = " ".join(INVISIBLE.sub("", label).split())
    return unicodedata.normalize("NFC", visible).encode("utf-8", "backslashreplace").decode()


def clean_labels(labels: Iterable[str]) -> dict[str, str]:
    """The clean name of each. If all are floats, whole ones lose their point."""
    names = {label: clean_name(label) for label in labels}
    if all(WHOLE_FLOAT.fullmatch(name) or is_no_label(name) for name in names.values() if name):
        names |= {
            label: f"{float(name.replace(',', '.')):.17g}"
            for label, name in names.items()
            if WHOLE_FLOAT.fullmatch(name)
        }
    return names


def label_text(cell: Any) -> str:
    """Of a label in a DataFrame, where one missing value turns whole numbers into floats."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell[: 4 * MAX_NAME_LETTERS].decode(errors="backslashreplace")
    if isinstance(cell, list | np.ndarray):  # from a tool that allows several labels
        texts = list(map(label_text, cell[:5]))
        return str(texts) if len(texts) > 1 else "".join(texts)
    return "" if pd.isna(cell) is True else str(cell).removesuffix(".0" * isinstance(cell, float))


def loose_name(name: str) -> str:
    """Equal for `Back Pack`, `back_pack` and `backpack`, and for `07` and `7.0`; not for `1-2` and `12`."""
    name = unicodedata.normalize("NFKC", name).casefold()
    if number := re.fullmatch(r"(-?\d{1,30})(\.0+)?", name):
        return str(int(number[1]))
    spaced = re.sub(r"[\s_-]+", " ", name)
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced) + "-" * name.endswith("-")  # grade A- is not grade A


def is_no_label(label: str) -> bool:
    """Whether it is a mark for an image that has none. `none` may be a class, but not Python's `None`."""
    return label in ("None", "NaT") or loose_name(label) in NO_LABEL


def marks_among(labels: Collection[str]) -> list[str]:
    """Of "no label". One that is like the others is a class: -1 beside 1 or -2, - beside +, Na beside K."""
    others = [label for label in labels if label and not is_no_label(label)]

    def is_like_the_others(mark: str) -> bool:
        if mark == "-1":
            return others in (["1"], ["+1"]) or "-2" in others
        if len(mark) == 1:
            return any(len(label) == 1 and not label.isalnum() for label in others)
        return mark in ("Na", "na") and 2 * sum(len(each) < 3 and each.isalpha() for each in others) > len(
            others
        )

    return [label for label in labels if is_no_label(label) and not is_like_the_others(label)]


def class_called(name: str, classes: Names, where: str) -> str | None:
    """By its name, which for a number is its folder's; or else by its label."""
    for class_of in ({each: label for label, each in classes.items()}, {label: label for label in classes}):
        if found := match_names([name], class_of, where):
            return class_of[found[name]]
    return None


def spelt_as(classes: Collection[str], labels: Iterable[str]) -> dict[str, str]:
    """Each label as the class that it loosely is, if any: an answer may name one in another spelling."""
    spelling = {loose_name(name): name for name in classes}
    return {label: label if label in classes else spelling.get(loose_name(label), label) for label in labels}


def lookalikes(names: Iterable[str]) -> dict[str, list[str]]:
    """The names, grouped by their loose form."""
    groups = defaultdict(list)
    for name in names:
        groups[loose_name(name)].append(name)
    return groups


def match_names(offered: Iterable[str], known: Collection[str], where: str) -> dict[str, str]:
    """The known name of each offered one. The same spelling wins, or else the only loose match."""
    similar = lookalikes(known)
    matches: dict[str, str] = {}
    for loose, names in lookalikes(offered).items():
        candidates = similar.get(loose, [])
        matches |= {name: name for name in names if name in candidates}
        if candidates and (inexact := [name for name in names if name not in candidates]):
            if len(names) > 1 or len(candidates) > 1:
                raise InputError(
                    f"{where}: cannot tell which of {names} is which of the source's {candidates}; "
                    "spell a class the same way everywhere, and different classes differently"
                )
            matches[inexact[0]] = candidates[0]
    return matches
