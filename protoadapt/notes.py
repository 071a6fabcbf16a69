"""Telling the user what was assumed or left out, without stopping."""

import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice

LOGGER = logging.getLogger("protoadapt")


def note(message: str) -> None:
    LOGGER.warning("note: %s", message)


def some(names: Collection[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(islice(names, most)) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


@contextmanager
def collected_notes(show: bool = True) -> Iterator[list[str]]:
    """A list that gains each note made within the block."""
    notes: list[str] = []

    def keep(record: logging.LogRecord) -> bool:
        notes.append(record.getMessage().removeprefix("note: "))
        return show

    LOGGER.addFilter(keep)
    try:
        yield notes
    finally:
        LOGGER.removeFilter(keep)
