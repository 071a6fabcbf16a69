"""The files of the catalogue: fetched from the store, the mirror or a source, checked, and opened."""

import hashlib
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

import requests
from filelock import FileLock

from protoadapt.data.catalogue import Dataset, Part
from protoadapt.data.folders import is_clutter, is_image_name
from protoadapt.errors import InputError
from protoadapt.hashing import file_hash
from protoadapt.messages import progress
from protoadapt.storage import atomic_path, project_path, store_folder

TIMEOUT_SECONDS = (10, 60)  # to connect, and between bytes

MAX_IMAGE_BYTES = 1 << 28


class UnobtainableError(InputError):
    """No source gave a good copy."""


def fetch(dataset: Dataset, part: Part) -> Path:
    """The path of a copy that has passed its check."""
    downloads = store_folder("downloads")
    failures = []
    with FileLock(downloads / f".{part.sources[0].file}.lock"):
        for place, file in _candidates(part, downloads):
            verify = partial(_verify, dataset, part, file)
            try:
                if isinstance(place, str):
                    return _download(place, downloads / file, verify)
                verify(place)
                return place
            except InputError as error:
                failures.append(f"{place}: {error}")
            except requests.RequestException as error:
                status = error.response.status_code if error.response is not None else type(error).__name__
                failures.append(f"{place}: {status}")
    wanted = " or ".join(f"{source.url or source.page} as {source.file}" for source in part.sources)
    tried = f" Tried {'; '.join(failures)}." if failures else ""
    raise UnobtainableError(
        f"cannot get {dataset.name} ({', '.join(part.domains)}). Save {wanted} in {downloads}, "
        f"or in a folder that PROTOADAPT_MIRROR names.{tried}"
    )


def _candidates(part: Part, downloads: Path) -> Iterator[tuple[Path | str, str]]:
    """(a local file or a URL, its file name), in the order to try them."""
    files = list(dict.fromkeys(source.file for source in part.sources))
    mirror = os.environ.get("PROTOADAPT_MIRROR", "").removeprefix("file://")
    mirror_is_url = mirror.startswith(("http://", "https://"))
    for folder in [downloads, project_path(mirror)] if mirror and not mirror_is_url else [downloads]:
        yield from ((folder / file, file) for file in files if (folder / file).is_file())
    if mirror_is_url:
        yield from ((f"{mirror.rstrip('/')}/{quote(file)}", file) for file in files)
    if os.environ.get("PROTOADAPT_MIRROR_ONLY") != "1":
        yield from ((source.url, source.file) for source in part.sources if source.url)


def _download(url: str, destination: Path, verify: Callable[[Path], None]) -> Path:
    with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
        response.raise_for_status()
        size = int(response.headers.get("Content-Length", 0)) or None
        bar = progress(total=size, desc=destination.name, unit="B", unit_scale=True)
        with atomic_path(destination) as unverified:
            with unverified.open("wb") as file, bar:
                for chunk in response.iter_content(1 << 20):
                    bar.update(file.write(chunk))
            verify(unverified)
    return destination


def _verify(dataset: Dataset, part: Part, file: str, path: Path) -> None:
    """Pass if `path` is any of the copies that go by the name `file`."""
    checks = (source.check.split(":") for source in part.sources if source.file == file)
    if not any(_measure(dataset, part, path, kind) == expected for kind, expected in checks):
        raise InputError("incomplete, corrupt or another file (its checksum differs)")


def _measure(dataset: Dataset, part: Part, path: Path, kind: str) -> str:
    if kind == "git":
        content = path.read_bytes()
        return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    if kind == "count":
        return str(sum(1 for _ in part_images(dataset, part, path)))
    if kind == "images":
        images = part_images(dataset, part, path)
        return images_digest((name, hashlib.sha256(content).hexdigest()) for name, content in images)
    return file_hash(path, kind)


def part_images(dataset: Dataset, part: Part, archive: Path) -> Iterator[tuple[str, bytes]]:
    """(`domain/class/file`, content) of each member at `.../<domain folder>/[images/]<class>/<file>`.

    Links are never followed or made, and a name is rebuilt from its last parts, so writing these
    below a folder cannot leave it.
    """
    domain_of_folder = {domain: domain for domain in part.domains}
    domain_of_folder |= {folder: name for folder, name in dataset.folders.items() if name in part.domains}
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
    lines = sorted(f"{digest} {name}" for name, digest in hashes)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()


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
