"""Signs of life, on standard error."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

QUIET_SECONDS = 3


def announce(message: str) -> None:
    print(message, file=sys.stderr)


@contextmanager
def elapsed_time(title: str) -> Iterator[None]:
    """A clock, for work that cannot say how far it has got."""
    done = threading.Event()
    with tqdm(desc=title, bar_format="{desc}: {elapsed}", delay=QUIET_SECONDS, miniters=0) as clock:

        def tick() -> None:
            while not done.wait(1):
                clock.update(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
