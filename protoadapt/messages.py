"""What the user is told while the work goes on, on standard error."""

import logging
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from difflib import get_close_matches
from functools import cache, partial
from itertools import islice

from tqdm import tqdm

LOGGER = logging.getLogger("protoadapt")
_notes: ContextVar[list[str]] = ContextVar("notes")
_is_quiet = ContextVar("is_quiet", default=False)

progress = partial(tqdm, delay=2, mininterval=1)


def announce(message: str) -> None:
    print(message, file=sys.stderr)


def note(message: str) -> None:
    """Of something that was assumed or left out."""
    _notes.get([]).append(message)
    if not _is_quiet.get():
        LOGGER.warning("note: %s", message)


@cache
def note_once(message: str) -> None:
    """Of the machine, which is no part of a run's result."""
    LOGGER.warning("note: %s", message)


def warn(message: str) -> None:
    """Of a result that may be wrong."""
    LOGGER.warning("warning: %s", message)


@contextmanager
def collected_notes(quiet: bool = False) -> Iterator[list[str]]:
    """A list that gains each note made within the block."""
    tokens = _notes.set([]), _is_quiet.set(quiet)
    try:
        yield _notes.get()
    finally:
        _notes.reset(tokens[0])
        _is_quiet.reset(tokens[1])


def some(names: Collection[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(islice(names, most)) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def option(name: str) -> str:
    """As each front spells it."""
    return f"--{name.replace('_', '-')} (in Python and params.yaml, {name})"


def hint(typo: str, choices: Iterable[str]) -> str:
    """To end a message with: the nearest choice, or else all of them."""
    names = list(choices)
    near = get_close_matches(typo, names, n=1)
    return f" (did you mean {near[0]}?)" if near else f"; choose from {', '.join(names)}" * bool(names)


@contextmanager
def repeating(seconds: float, action: Callable[[], object]) -> Iterator[None]:
    """Do something at intervals, on another thread, until the block ends."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def elapsed_time(title: str) -> Iterator[None]:
    """A clock, for work that cannot say how far it has got."""
    clock = progress(desc=title, bar_format="{desc}: {elapsed}", delay=3, miniters=0)
    with clock, repeating(1, partial(clock.update, 0)):
        yield
