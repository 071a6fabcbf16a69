"""Getting a verified copy of a file: from the store, then the mirror, then each source in turn."""

import hashlib
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

import requests
from filelock import FileLock
from tqdm import tqdm

from protoadapt.datasets.archives import archive_images, images_digest
from protoadapt.datasets.catalogue import Dataset, Part, Source
from protoadapt.errors import InputError
from protoadapt.storage import atomic_path, file_hash, project_path, store_folder

TIMEOUT_SECONDS = (10, 60)  # to connect, and between bytes


class UnobtainableError(InputError):
    """No source gave a good copy."""


def fetch(dataset: Dataset, part: Part) -> Path:
    """The path of a copy that has passed its check."""
    downloads = store_folder("downloads")
    failures = []
    with FileLock(downloads / f".{part.sources[0].file}.lock"):
        for place, file in _candidates(part, downloads):
            verify = partial(
                _verify, dataset, part, [source for source in part.sources if source.file == file]
            )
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


def part_images(dataset: Dataset, part: Part, archive: Path) -> Iterator[tuple[str, bytes]]:
    other_names = {folder: domain for folder, domain in dataset.folders.items() if domain in part.domains}
    return archive_images(archive, {domain: domain for domain in part.domains} | other_names)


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
        with atomic_path(destination) as unverified:
            with (
                unverified.open("wb") as file,
                tqdm(total=size, desc=destination.name, unit="B", unit_scale=True, mininterval=1) as progress,
            ):
                for chunk in response.iter_content(1 << 20):
                    progress.update(file.write(chunk))
            verify(unverified)
    return destination


def _verify(dataset: Dataset, part: Part, sources: list[Source], path: Path) -> None:
    """Pass if `path` is any of the copies that go by its name."""
    for source in sources:
        kind, expected = source.check.split(":")
        if _measure(dataset, part, path, kind) == expected:
            return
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
