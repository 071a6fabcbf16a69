"""The folder of an export: it appears whole or not at all, and replaces only an untouched earlier export."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from protoadapt.data import Samples
from protoadapt.errors import InputError
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.messages import counted, some
from protoadapt.run.outputs import OVERWRITE
from protoadapt.run.scene import Scene
from protoadapt.run.scratch import clean_up_after_kills, scratch_folder
from protoadapt.storage import read_or_empty, require_readable_version, write_json

FORMAT_VERSION = 1
RECORD_FILE = "export.json"
NAMES_FROM_MEMORY = ("the table", "the images", "the array")
FILE_BROWSERS_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")  # which a mere look leaves behind


@contextmanager
def export_folder(out: Path, overwrite: bool, scene: Scene) -> Iterator[Path]:
    """An empty folder, which becomes `out` if the block ends well."""
    try:
        place = out.resolve()
        _keep_clear_of_inputs(out, scene)
        prefix = f".export-{fingerprint(place.name)[:8]}-"
        clean_up_after_kills(place.parent, prefix, clean_up := partial(_clear_away, place=place))
        _require_replaceable(out, overwrite)
        place.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(place.parent, prefix, clean_up) as scratch:
            yield (fresh := scratch / "new")
            _require_replaceable(out, overwrite)  # a file may have been put there meanwhile
            if place.exists():
                place.rename(scratch / "old")
            fresh.rename(place)
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror or error}") from error


def write_record(folder: Path, checksums: dict[str, str], **facts: Any) -> None:
    """`checksums` are those of the files in subfolders, which need not be read again."""
    checksums = {
        file.name: file_hash(file) for file in sorted(folder.iterdir()) if file.is_file()
    } | checksums
    write_json(folder / RECORD_FILE, {"format_version": FORMAT_VERSION, **facts, "checksums": checksums})


def _clear_away(scratch: Path, place: Path) -> None:
    """An earlier export goes back to its place, unless the new one got there."""
    if (scratch / "old").exists() and (scratch / "new").exists() and not place.exists():
        (scratch / "old").rename(place)
    shutil.rmtree(scratch)


def _require_replaceable(out: Path, overwrite: bool) -> None:
    if not out.exists():
        return
    if not out.is_dir():
        raise InputError(f"--out must name a folder, but {out} is a file")
    if Path.cwd().is_relative_to(out.resolve()) or out.resolve().is_mount():
        raise InputError(f"{out} is in use as the current folder or a drive; export to a new folder in it")
    files = [
        (folder / name).relative_to(out).as_posix()
        for folder, _, names in out.walk(on_error=_raise)
        for name in names
        if name not in FILE_BROWSERS_FILES
    ]
    if not files:
        return
    record = read_or_empty(out / RECORD_FILE)
    if not record.keys() >= {"format_version", "to", "checksums"}:
        raise InputError(
            f"{out} holds files and is not an export, so it is not replaced; choose another folder"
        )
    if not overwrite:
        raise InputError(f"{out} holds an export; {OVERWRITE} to replace it")
    require_readable_version(out / RECORD_FILE, record["format_version"], FORMAT_VERSION)

    def is_as_written(name: str) -> bool:
        return name in record["checksums"] and file_hash(out / name) == record["checksums"][name]

    if own := sorted(name for name in files if name != RECORD_FILE and not is_as_written(name)):
        raise InputError(
            f"{out} is not replaced, as it holds {counted(len(own), 'file')} that you added or changed: "
            f"{some(own)}; choose another folder"
        )


def _raise(error: OSError) -> None:
    raise error


def _keep_clear_of_inputs(out: Path, scene: Scene) -> None:
    """An earlier export may be this run's source or target. And copies inside one would join it."""
    place, premises = out.resolve(), scene.premises
    sides = (premises.sources, scene.examples), (premises.target.split(" + "), scene.target)
    inputs = {each.resolve() for side in sides for each in _inputs_now(*side) if each.exists()}
    if around := [each for each in inputs if place.is_relative_to(each)]:
        raise InputError(f"{out} is within the run's input {min(around)}; export to somewhere else")
    if (place / RECORD_FILE).exists():
        files = (image for _, samples in sides for image in samples.images if isinstance(image, str))
        inputs.update(Path(file).resolve() for file in files)
    if inside := [each for each in inputs if each.is_relative_to(place)]:
        raise InputError(f"{out} holds the run's input {min(inside)}; export to somewhere else")


def _inputs_now(names: list[str], side: Samples) -> Iterator[Path]:
    """A run knows its inputs by the names that were typed, in another folder perhaps. Its files say where."""
    pairs = zip(side.paths, side.images, strict=True)
    starts = {
        file.removesuffix(path) for path, file in pairs if isinstance(file, str) and file.endswith(path)
    }
    typed = Path(" + ".join(names))
    # The paths of a list or a DataFrame start from a folder that is no input, and may be the whole project.
    is_folder = len(names) == 1 and not typed.suffix and names[0] not in NAMES_FROM_MEMORY
    for start in map(Path, starts):
        if len(names) > 1:  # then a path begins with its input's name
            yield from (start / name for name in names)
        if is_folder or typed.name == start.name:
            yield start
