"""Reading a user's text file."""

from pathlib import Path

from protoadapt.errors import InputError

MAX_TEXT_BYTES = 500_000_000


def read_text(path: Path) -> str:
    """UTF-8, with or without a BOM; every line ends in a plain newline."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES:,} bytes")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as UTF-8 (in Excel, "CSV UTF-8")') from error
