"""The store for downloads, features and finished tasks; atomic writes; content hashes."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any


def store_folder(name: str) -> Path:
    """A folder of the store, created if need be. DVC does not own it, so it outlives any rerun."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "protoadapt")
    root = Path(os.environ.get("PROTOADAPT_CACHE") or default).expanduser()
    folder = project_path(root) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def project_path(path: str | Path) -> Path:
    """Resolve against the real checkout, even from the throw-away copy that a queued experiment runs in."""
    return Path(os.environ.get("DVC_ROOT", ""), Path(path).expanduser()).absolute()


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """A temporary path for a file or folder, which becomes `destination` only if the block ends well."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{uuid.uuid4().hex[:12]}.partial{destination.suffix}")
    try:
        yield partial
        partial.replace(destination)
    except OSError as error:
        # A full disk names no file, and the temporary name would mean nothing to the user.
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(destination)
        raise
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        partial.unlink(missing_ok=True)


def write_text(destination: Path, text: str) -> None:
    with atomic_path(destination) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(destination: Path, content: Any) -> None:
    write_text(destination, json.dumps(content, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def file_hash(path: str | Path, algorithm: str = "sha256") -> str:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - a Path an image is slow in huge folders
        digest = hashlib.new(algorithm)
        while chunk := file.read(1 << 16):
            digest.update(chunk)
    return digest.hexdigest()


def fingerprint(*parts: Any) -> str:
    """A short hash of JSON values and NumPy arrays."""
    digest = hashlib.sha256()
    for part in parts:
        if hasattr(part, "dtype"):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(part.reshape(-1).view("uint8"))
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:20]


@cache
def code_fingerprint(*patterns: str) -> str:
    """A hash of the matching files of this package, so that a stored result never outlives its code."""
    files = [file for pattern in patterns for file in sorted(Path(__file__).parent.glob(pattern))]
    return fingerprint([file.read_text(encoding="utf-8") for file in files])
