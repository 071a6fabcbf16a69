"""Writing a command's output whole or not at all, and never over something unasked."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from protoadapt.errors import InputError
from protoadapt.storage import atomic_path
from protoadapt.workflow import MODEL_FILE, MODEL_FOLDER


def check_output_file(out: Path, suffix: str, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.suffix.lower() != suffix or out.is_dir():
        raise InputError(f"--out must name a {suffix} file, not {out}")
    if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
        raise InputError(f"{out} is also an input; choose another --out")
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; pass --overwrite to replace it")
    _require_writable(out.absolute().parent)


def check_output_folder(out: Path, overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must name a folder, but {out} is a file")
    if out.exists() and any(out.iterdir()) and not overwrite:
        raise InputError(f"{out} exists and is not empty; pass --overwrite to replace the results in it")
    if (model := out / MODEL_FOLDER).exists() and not (model / MODEL_FILE).is_file():
        raise InputError(f"{model} is not a protoadapt model, so it is not replaced; choose another --out")
    _require_writable(out.absolute())


@contextmanager
def output_folder(out: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch folder, whose entries go into `out` if the block ends well. Other files there are kept."""
    check_output_folder(out, overwrite)  # again: another run may have finished meanwhile
    try:
        if not out.exists():
            with atomic_path(out) as fresh:
                fresh.mkdir()
                yield fresh
            return
        with tempfile.TemporaryDirectory(".partial", ".", out) as scratch:
            fresh, replaced = Path(scratch, "new"), Path(scratch, "old")
            fresh.mkdir()
            replaced.mkdir()
            yield fresh
            _swap_in(fresh, out, replaced)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error


def _swap_in(fresh: Path, out: Path, replaced: Path) -> None:
    """All the entries, or after an interruption none."""
    names = [entry.name for entry in fresh.iterdir()]
    moves = [(out / name, replaced / name) for name in names if os.path.lexists(out / name)]
    moves += [(fresh / name, out / name) for name in names]
    with ExitStack() as undo:
        for origin, destination in moves:
            undo.callback(_move_back, destination, origin)
            origin.rename(destination)
        undo.pop_all()


def _move_back(moved: Path, origin: Path) -> None:
    if os.path.lexists(moved):
        moved.rename(origin)


def _require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write into {nearest}")
