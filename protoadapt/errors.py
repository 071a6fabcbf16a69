"""The errors that are the user's to fix, and how a command or a stage ends on them."""

import atexit
import gc
import io
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

URL_CREDENTIALS = re.compile(r"(?<=://)([^/\s]+|[^/\s:]*:\S*)@")
# PyTorch and CUDA's libraries raise several kinds of RuntimeError for these.
FULL_GPU = re.compile(r"(CUDA|HIP)( error:)? out of memory|CU\w+_ALLOC(ATION)?_FAILED")
FULL_MEMORY = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory")
NEED_LESS = "use a smaller image size or backbone; in fine-tuning, a smaller batch_size or fewer last_blocks."


class InputError(ValueError):
    """Bad input. The fronts print its message as it is, so a URL in it loses its user and password."""

    def __init__(self, message: str) -> None:
        super().__init__(URL_CREDENTIALS.sub("", message))


class TrainingError(InputError):
    """A training diverged or collapsed. A grid reports that task, and goes on with the others."""


@contextmanager
def memory_errors() -> Iterator[None]:
    """PyTorch's lack of memory becomes a MemoryError that says what to do."""
    try:
        yield
    except RuntimeError as error:
        if FULL_GPU.search(str(error)):
            remedy = f"End other programs that use it, or choose the CPU, or {NEED_LESS}"
            raise MemoryError(f"The GPU is full. {remedy}") from error
        if FULL_MEMORY.search(str(error)):
            raise MemoryError(f"End other programs, or lower compute.workers, or {NEED_LESS}") from error
        raise


@contextmanager
def as_program() -> Iterator[None]:
    """A user's mistake gets one message and no traceback, and a polite kill cleans up as Ctrl-C does."""
    # Searching the libraries' many objects for garbage, at import and again at exit, takes over a second.
    gc.set_threshold(200_000)
    atexit.register(_skip_last_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names in scripts that the console lacks
    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
            signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with memory_errors():
            yield
    except InputError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it comes with a backbone, and would print a page about leaks
        gc.freeze()
