"""Writing results whole or not at all, and over nothing but what an earlier run wrote."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count, product
from pathlib import Path

from filelock import FileLock, Timeout

from protoadapt.errors import InputError
from protoadapt.hashing import file_hash
from protoadapt.messages import note
from protoadapt.run import (
    ANSWERS_FILE,
    MODEL_FILES,
    MODEL_FOLDER,
    PREDICTIONS_FILE,
    REPORT_FILE,
    RUN_FILES,
    STATE_FOLDER,
    SUMMARY_FILE,
)
from protoadapt.run.scratch import clean_up_after_kills, scratch_folder
from protoadapt.storage import read_json, read_or_empty, write_json

OVERWRITE = "pass --overwrite (in Python, overwrite=True)"
SCRATCH_PREFIX = ".protoadapt-"  # so that a folder of the user's is never taken for a killed run's
REVIEW_LOCK = f"{STATE_FOLDER}/.review.lock"
CHECKED_FILES = (PREDICTIONS_FILE, REPORT_FILE, *MODEL_FILES, ANSWERS_FILE)
JOURNAL = "incoming.json"  # in a scratch folder, while its files are being moved into place


def check_output_file(out: Path, suffix: str, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.suffix.lower() != suffix or out.is_dir():
        raise InputError(f"--out must name a {suffix} file, not {out}")
    _spare_inputs([out], inputs)
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists; {OVERWRITE} to replace it")
    _require_writable(out.absolute().parent)


def check_output_folder(out: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"--out must name a folder, but {out} is a file")
    _require_writable(out.absolute())
    settle(out)
    if (out / REVIEW_LOCK).exists():
        with reviewing(out):
            pass
    _spare_inputs([out / name for name in RUN_FILES], inputs)
    if any(out.glob("[!.]*")) and not overwrite:
        raise InputError(f"{out} exists and is not empty; {OVERWRITE} to replace the results in it")
    taken = [out / top for name in RUN_FILES if os.path.lexists(out / (top := name.split("/")[0]))]
    if taken and not _summary_in(out):
        raise InputError(f"{taken[0]} is not part of a run, so it is not replaced; choose another folder")


def settle(out: Path) -> None:
    """Put back what was there before a replacement that a kill cut short."""
    clean_up_after_kills(out, SCRATCH_PREFIX, _abandon)


@contextmanager
def reviewing(out: Path) -> Iterator[None]:
    """While this lasts, no other process may write the run, as one would undo the other's work."""
    try:
        lock = FileLock(
            out.resolve() / REVIEW_LOCK, timeout=0, thread_local=False, is_singleton=True
        ).acquire()
    except Timeout:
        raise InputError(f"{out} is open in `protoadapt review`; end that first") from None
    with lock:
        yield


def saved_checksums(out: Path) -> dict[str, str]:
    return _summary_in(out).get("checksums", {})


@contextmanager
def output_folder(
    out: Path, overwrite: bool, inputs: Iterable[Path], but_answers: bool = False
) -> Iterator[Path]:
    """A folder for a run's files, which take the place of those in `out` if the block ends well.

    A review writes its answers itself, and may be ahead of the run; it asks for all `but_answers`.
    """
    replaced = [name for name in RUN_FILES if name != ANSWERS_FILE or not but_answers]
    check_output_folder(out, overwrite, inputs)
    try:
        with ExitStack() as finally_:
            if not out.exists():
                out.mkdir(parents=True)
                finally_.callback(_remove_if_empty, out)
            scratch = finally_.enter_context(scratch_folder(out, SCRATCH_PREFIX, _abandon))
            yield (fresh := scratch / "new")
            names = [name for name in replaced if (fresh / name).exists()]
            checksums = {name: file_hash(fresh / name) for name in CHECKED_FILES if (fresh / name).exists()}
            write_json(fresh / SUMMARY_FILE, read_json(fresh / SUMMARY_FILE) | {"checksums": checksums})
            check_output_folder(out, overwrite, inputs)  # another run may have finished meanwhile
            _keep_edits(out, fresh, replaced)
            write_json(scratch / JOURNAL, names)
            _move(replaced, out, scratch / "old")
            _move(names, fresh, out)
            (scratch / JOURNAL).unlink()
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error


def _abandon(scratch: Path) -> None:
    """Undo a replacement that was cut short, by an error or a kill, and remove its scratch folder."""
    if (scratch / JOURNAL).exists():
        incoming = [name for name in RUN_FILES if name in read_json(scratch / JOURNAL)]
        _move(incoming, scratch.parent, scratch / "new")
        _move(RUN_FILES, scratch / "old", scratch.parent)
        for folder in (MODEL_FOLDER, STATE_FOLDER):
            _remove_if_empty(scratch.parent / folder)
    shutil.rmtree(scratch)


def _move(names: Iterable[str], origin: Path, destination: Path) -> None:
    """Those that are there, and whose place is free."""
    for name in names:
        if os.path.lexists(origin / name) and not os.path.lexists(destination / name):
            (destination / name).parent.mkdir(parents=True, exist_ok=True)
            (origin / name).rename(destination / name)


def _keep_edits(out: Path, fresh: Path, replaced: list[str]) -> None:
    """Copy aside each file that is not as its run wrote it, and answers that the new run lacks.

    With no checksums, the labels may have been changed.
    """
    checksums = saved_checksums(out)
    for name in (name for name in CHECKED_FILES if name in replaced and (out / name).exists()):
        file, fault = out / name, "may hold changes of yours"
        if name == ANSWERS_FILE:
            fault = "holds answers that the new run lacks (--answers passes them on)"
            is_safe = (fresh / name).exists() and _lines_in(file) <= _lines_in(fresh / name)
        else:
            is_safe = file_hash(file) == checksums.get(name) if checksums else name != PREDICTIONS_FILE
        if not is_safe:
            keep_a_copy(file, fault)


def keep_a_copy(file: Path, reason: str) -> None:
    copies = (file.with_stem(f"{file.stem}.kept-{number}") for number in count(1))
    shutil.copy2(file, kept := next(copy for copy in copies if not os.path.lexists(copy)))
    note(f"{file} {reason}, so it is kept as {kept.name}")


def _lines_in(file: Path) -> set[bytes]:
    return set(file.read_bytes().splitlines())


def _summary_in(out: Path) -> dict:
    """Empty unless the folder holds a run."""
    summary = read_or_empty(out / SUMMARY_FILE)
    return summary if summary.keys() >= {"format_version", "target_counts"} else {}


def _spare_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    for output, given in product(filter(Path.exists, outputs), filter(Path.exists, inputs)):
        if output.samefile(given):
            raise InputError(f"{output} is also an input, so it is not replaced; write somewhere else")


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"cannot write into {nearest}")
