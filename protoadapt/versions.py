"""The rule that every versioned file format follows: older is read, newer is refused."""

from pathlib import Path

from protoadapt.errors import InputError


def require_readable_version(path: Path, found: object, newest: int) -> None:
    if type(found) is not int or found < 1:
        raise InputError(f"{path} is damaged: its format version is {found!r}")
    if found > newest:
        raise InputError(f"{path} has format version {found}; upgrade protoadapt to read it")
