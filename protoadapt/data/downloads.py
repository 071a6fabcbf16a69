"""The files of the catalogue: fetched from the store, the mirror or a source, checked, and opened."""

import hashlib
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from urllib.parse import quote

from protoadapt.data.catalogue import Dataset, Part, Source
from protoadapt.data.folders import is_clutter, is_image_name
from protoadapt.data.transfer import TRANSFER_ERRORS, download
from protoadapt.errors import InputError
from protoadapt.hashing import file_hash
from protoadapt.storage import locked, project_path, store_folder

MAX_IMAGE_BYTES = 1 << 28


class UnobtainableError(InputError):
    """No source gave a good copy."""


def fetch(dataset: Dataset, part: Part) -> list[Path]:
    """The files of a copy that has passed its check: one of the part's sources, or else all its shards."""
    failures: list[str] = []
    if whole := _fetch_any(dataset, part, part.sources, failures):
        return [whole]
    shards = []
    for shard in part.shards:
        if not (found := _fetch_any(dataset, part, [shard], failures)):
            break
        shards.append(found)
    if shards and len(shards) == len(part.shards):
        return shards

    def wanted(sources: list[Source], word: str) -> str:
        return word.join(f"{at} as {each.file}" for each in sources if (at := each.url or each.page))

    copies = " or ".join(filter(None, [wanted(part.sources, " or "), wanted(part.shards, " and ")]))
    tried = f" Tried {'; '.join(failures)}." if failures else ""
    raise UnobtainableError(
        f"cannot get {dataset.name} ({', '.join(part.domains)}). Save {copies} "
        f"in {store_folder('downloads')}, or in a folder that PROTOADAPT_MIRROR names.{tried}"
    )


def _fetch_any(dataset: Dataset, part: Part, sources: list[Source], failures: list[str]) -> Path | None:
    """The first good copy of one file. `failures` gains a line for each place that gave none."""
    downloads = store_folder("downloads")
    with locked(downloads / sources[0].file):
        for place, file in _candidates(sources, downloads):
            verify = partial(_verify, dataset, part, [each.check for each in sources if each.file == file])
            try:
                if isinstance(place, Path):
                    verify(place)
                    return place
                download(place, downloads / file, verify)
                return downloads / file
            except InputError as error:
                failures.append(f"{place}: {error}")
            except TRANSFER_ERRORS as error:
                status = getattr(getattr(error, "response", None), "status_code", type(error).__name__)
                failures.append(f"{place}: {status}")
    return None


def _candidates(sources: list[Source], downloads: Path) -> Iterator[tuple[Path | str, str]]:
    """(a local file or a URL, its file name), in the order to try them."""
    files = list(dict.fromkeys(source.file for source in sources))
    mirror = os.environ.get("PROTOADAPT_MIRROR", "").removeprefix("file://")
    mirror_is_url = mirror.startswith(("http://", "https://"))
    for folder in [downloads, project_path(mirror)] if mirror and not mirror_is_url else [downloads]:
        yield from ((folder / file, file) for file in files if (folder / file).is_file())
    if mirror_is_url:
        yield from ((f"{mirror.rstrip('/')}/{quote(file)}", file) for file in files)
    if os.environ.get("PROTOADAPT_MIRROR_ONLY") != "1":
        yield from ((source.url, source.file) for source in sources if source.url)


def _verify(dataset: Dataset, part: Part, checks: list[str], path: Path) -> None:
    """Pass if `path` is any of the copies that go by its name."""
    pairs = (check.split(":") for check in checks)
    if not any(_measure(dataset, part, path, kind) == expected for kind, expected in pairs):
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
    if archive.suffix == ".parquet":
        yield from _parquet_members(archive)
        return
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


def _parquet_members(shard: Path) -> Iterator[tuple[str, bytes]]:
    """From the columns `image`, `domain` and `label`, as Hugging Face's `datasets` writes them."""
    from pyarrow import ArrowException, parquet  # slow to import

    from protoadapt.data.records import label_names

    try:
        with parquet.ParquetFile(shard, pre_buffer=False) as table:
            names = label_names(table)["label"]
            rows = (row for batch in table.iter_batches(64) for row in batch.to_pylist())
            for number, row in enumerate(rows):
                # A row's own name keeps the original order, but it may be missing, and need not be unique.
                own, content = PureWindowsPath(row["image"]["path"] or "image").stem, row["image"]["bytes"]
                name = f"{row['domain']}/{names[row['label']]}/{own}-{shard.stem}-{number}.jpg"
                if _is_wanted(name, len(content)):
                    yield name, content
    except (ArrowException, LookupError, TypeError) as error:
        raise InputError(f"{shard} is no table of images, domains and named labels ({error!r})") from error


def _is_wanted(name: str, size: int) -> bool:
    path = PureWindowsPath(name)  # splits at both kinds of slash, and knows drives
    if path.anchor or ".." in path.parts or any(PureWindowsPath(part).drive for part in path.parts):
        raise InputError(f"its member {name!r} points outside the archive")
    if is_image_name(path.name) and size > MAX_IMAGE_BYTES:
        raise InputError(f"its member {name!r} is over the limit of {MAX_IMAGE_BYTES >> 20} MB an image")
    return is_image_name(path.name)
