"""Class names as a user gives them, each perhaps with a description: with a source, or in place of one."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

from protoadapt.data.class_names import Names, class_called, clean_name, loose_name
from protoadapt.errors import InputError
from protoadapt.messages import hint
from protoadapt.storage import read_text

# A file, "cat, dog: a puppy", a list of names, or names and their descriptions.
type GivenClasses = str | os.PathLike | Iterable | Mapping
Descriptions = dict[str, str]  # by class; an empty one leaves the name to speak for itself

COLON = re.compile(r"(?<!\d):|:(?!\d)")  # not that of 4:3


def _names_a_file(given: Any) -> bool:
    """Even a missing one: a lone name with no description would mean nothing."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    looks_like_one = re.fullmatch(r"[^,:]*[./][^,:]*", given)
    return bool(looks_like_one) or os.path.isfile(given)  # noqa: PTH113 - a Path fails on a long list


def read_classes(given: GivenClasses) -> tuple[str, Descriptions]:
    """Where they came from, for an error; and the names, in their order."""
    where = os.fspath(given) if isinstance(given, str | os.PathLike) and _names_a_file(given) else "classes"
    described = {}
    spelling: dict[str, str] = {}
    for entry in _names_and_descriptions(given):
        if any(type(each) is bool or not isinstance(each, str | Real | None) for each in entry):
            raise InputError(f"{where} has {entry[0]!r}, but a name and its description must be quoted text")
        name, description = (clean_name("" if each is None else str(each)) for each in entry)
        if not name:
            raise InputError(f"{where} has a class with no name" + f": {description!r}" * bool(description))
        if (loose := loose_name(name)) in spelling:
            raise InputError(f"{where} has a class twice: {spelling[loose]!r} and {name!r}")
        spelling[loose], described[name] = name, description
    return where, described


def require_distinct_words(where: str, described: Descriptions) -> None:
    """With no source, the words are all that tells the classes apart."""
    if len(described) < 2:
        raise InputError(
            f"{where} has {'only ' + repr(min(described)) if described else 'no name'}; with no source, give "
            "at least two names, separated by commas, or a line each in a file"
        )
    for name, description in described.items():
        if not any(map(str.isalpha, description or name)):
            raise InputError(
                f"{where}: {name!r} does not say what its images show; describe it, as in "
                f"'{name}: a red apple', or give a source"
            )
    ((text, count),) = Counter(loose_name(text or name) for name, text in described.items()).most_common(1)
    if count > 1:
        same = [repr(name) for name, each in described.items() if loose_name(each or name) == text]
        raise InputError(f"{where}: {' and '.join(same)} are described alike, so nothing tells them apart")


def of_source_classes(where: str, described: Descriptions, classes: Names) -> Descriptions:
    """By the source's labels. A numbered class may also go by its folder's name."""
    by_label = {}
    for name, description in described.items():
        if not (label := class_called(name, classes, where)):
            raise InputError(f"{where} has {name!r}, which is no source class{hint(name, classes.values())}")
        by_label[label] = description
    return by_label


def _names_and_descriptions(given: GivenClasses) -> list[tuple[Any, Any]]:
    if isinstance(given, Mapping):
        return list(given.items())
    if not isinstance(given, str | os.PathLike):
        items = given if isinstance(given, Iterable) else [given]
        return [pair for item in items for pair in (item.items() if type(item) is dict else [(item, None)])]
    if not _names_a_file(given):
        lines = str(given).split(",")
    elif (file := Path(given).expanduser()).is_file():
        lines = read_text(file).splitlines()
    else:
        raise InputError(f"cannot read the classes from {file}, which is no file")
    parts = ([*COLON.split(line, 1), ""] for line in lines if clean_name(line))
    return [(name, description) for name, description, *_ in parts]
