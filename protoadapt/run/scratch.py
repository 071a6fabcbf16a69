"""Hidden folders in which results are made whole. One that a kill left behind is known by its free lock."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

type CleanUp = Callable[[Path], None]  # undoes what was cut short, and removes the folder


@contextmanager
def scratch_folder(parent: Path, prefix: str, clean_up: CleanUp) -> Iterator[Path]:
    """It holds an empty folder `new`."""
    scratch = Path(tempfile.mkdtemp(".partial", prefix, parent))
    try:
        with FileLock(scratch / "lock"):
            (scratch / "new").mkdir()
            yield scratch
    finally:
        clean_up(scratch)


def clean_up_after_kills(parent: Path, prefix: str, clean_up: CleanUp) -> None:
    for scratch in parent.glob(f"{prefix}*.partial"):
        with suppress(Timeout, OSError):
            with FileLock(scratch / "lock", timeout=0):
                pass
            clean_up(scratch)
