"""Reading a data set's images out of a tar or zip archive."""

import hashlib
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PureWindowsPath

from protoadapt.datasets.folders import is_clutter, is_image_name
from protoadapt.errors import InputError

MAX_IMAGE_BYTES = 1 << 28


def archive_images(archive: Path, domain_of_folder: dict[str, str]) -> Iterator[tuple[str, bytes]]:
    """(`domain/class/file`, content) of each member at `.../<domain folder>/[images/]<class>/<file>`.

    Links are never followed or made, and a name is rebuilt from its last parts, so writing these
    below a folder cannot leave it.
    """
    try:
        for name, content in _image_members(archive):
            *folders, label, file = ("", "", *PureWindowsPath(name).parts)
            folder = folders[-2] if folders[-1] == "images" else folders[-1]
            if folder in domain_of_folder and not any(map(is_clutter, [*folders, label])):
                yield f"{domain_of_folder[folder]}/{label}/{file}", content
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, lzma.LZMAError, OSError) as error:
        raise InputError(f"not a whole archive ({str(error).splitlines()[0]})") from error


def images_digest(hashes: Iterable[tuple[str, str]]) -> str:
    """One hash over (`domain/class/file`, sha256) pairs, whatever their order and their packing."""
    return hashlib.sha256(
        "\n".join(sorted(f"{digest} {name}" for name, digest in hashes)).encode()
    ).hexdigest()


def _image_members(archive: Path) -> Iterator[tuple[str, bytes]]:
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if _is_wanted(entry.filename, entry.file_size):
                    yield entry.filename, zipped.read(entry)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            if _is_wanted(member.name, member.size) and member.isfile() and (file := tar.extractfile(member)):
                yield member.name, file.read()


def _is_wanted(name: str, size: int) -> bool:
    path = PureWindowsPath(name)  # splits at both kinds of slash, and knows drives
    if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
        raise InputError(f"its member {name!r} points outside the archive")
    if is_image_name(path.name) and size > MAX_IMAGE_BYTES:
        raise InputError(f"its member {name!r} is over the limit of {MAX_IMAGE_BYTES >> 20} MB an image")
    return is_image_name(path.name)
