"""Files: where the store is, how they are written whole or not at all, and how they are read back."""

import csv
import errno
import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from protoadapt.errors import InputError
from protoadapt.messages import note_once

MAX_TEXT_BYTES = 500_000_000
# Where a cell of a spreadsheet would start a formula.
FORMULA_START = r"(?=\s*[=+\-@]|\t)(?![+-]\d+(\.\d+)?$)"  # but not a plain number
# What NumPy raises for a missing or damaged `.npz` file.
ARRAY_FILE_ERRORS = (OSError, ValueError, EOFError, KeyError, NotImplementedError, zipfile.BadZipFile)
UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR)
STORE_REMEDY = "set PROTOADAPT_CACHE to move the store"


def store_folder(name: str) -> Path:
    """A folder of the store, which need not exist yet. DVC does not own it, so it outlives any rerun."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "protoadapt")
    return project_path(os.environ.get("PROTOADAPT_CACHE") or default).absolute() / name


def project_path(path: str | Path) -> Path:
    """Starts from the real checkout, even in the throw-away copy that a queued experiment runs in."""
    root = Path(os.environ.get("DVC_ROOT", ""))
    return Path("" if root.resolve() == Path.cwd() else root, Path(path).expanduser())


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """A temporary path for a file or folder, which becomes `destination` only if the block ends well."""
    partial = destination.with_name(f".{uuid.uuid4().hex[:12]}.partial{destination.suffix}")
    with writing_to(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
            partial.replace(destination)
        finally:
            if partial.is_dir():
                shutil.rmtree(partial)
            elif partial.exists():
                partial.unlink()


@contextmanager
def writing_to(destination: Path) -> Iterator[None]:
    """A failure names `destination`; and, if that is in the store, how to move it."""
    try:
        yield
    except OSError as error:
        if not error.errno:
            raise
        # A full disk names no file, and a temporary name would mean nothing to the user.
        if error.filename is None or Path(str(error.filename)).match(".*.partial*"):
            error.filename = str(destination)
        failed, store = Path(str(error.filename)), store_folder("")
        is_of_store = failed.is_relative_to(store) or store.is_relative_to(failed)
        if is_of_store and destination.is_relative_to(store) and STORE_REMEDY not in str(error.strerror):
            error.strerror = f"{error.strerror}; {STORE_REMEDY}"
        raise


@contextmanager
def if_store_is_writable() -> Iterator[None]:
    """Around the saving of what only spares a later run some time."""
    try:
        yield
    except OSError as error:
        if error.errno not in UNWRITABLE:
            raise
        note_once(f"{store_folder('')} cannot be written, so no features are kept; {STORE_REMEDY}")


def write_memo(destination: Path, content: Any) -> None:
    """JSON in the store, which can be done without."""
    with if_store_is_writable():
        write_json(destination, content)


@contextmanager
def locked(destination: Path) -> Iterator[None]:
    """Waits until no other process is making `destination`."""
    from filelock import FileLock  # slow to import

    with writing_to(destination):
        lock = FileLock(destination.with_name(f".{destination.name}.lock")).acquire()
    with lock:
        yield


def write_file(destination: Path, content: str | bytes) -> None:
    with atomic_path(destination) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(destination: Path, content: Any) -> None:
    write_file(destination, json.dumps(content, indent=1, allow_nan=False) + "\n")


def write_csv(destination: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic_path(destination) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_or_empty(path: Path) -> dict[str, Any]:
    """A JSON object that can be done without, if it is missing or damaged."""
    try:
        return dict(read_json(path))
    except OSError, ValueError, TypeError:
        return {}


def read_text(path: Path) -> str:
    """A user's text: UTF-8, with or without a BOM. Every line ends in a plain newline."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")') from error


def require_readable_version(path: Path | str, found: object, newest: int) -> None:
    """The rule of every versioned format: older is read, and newer is refused."""
    if type(found) is not int or found < 1:
        raise InputError(f"{path} is damaged: its format version is {found!r}")
    if found > newest:
        raise InputError(f"{path} has format version {found}; upgrade protoadapt to read it")
