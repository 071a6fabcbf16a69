"""Vectors by the hash of an image or a text, in write-once shards that any number of runs can share."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from protoadapt.features.decode import DECODING_VERSION, AnyImage, size_if_ordinary
from protoadapt.features.elongated import is_elongated
from protoadapt.hashing import fingerprint
from protoadapt.storage import ARRAY_FILE_ERRORS, atomic_path, if_store_is_writable, store_folder

FORMAT_VERSION = 1
AUGMENTATION_VERSION = 1  # raise it when a change to `augment` changes pixels, or stale views will be served
SHARD_ROWS = 1024
MAX_UNSAVED_SECONDS = 5


class ImageView(NamedTuple):
    kind: str  # plain, weak, strong or rotated; or text
    number: int = 0
    flip: bool = False


PLAIN, TEXT = ImageView("plain"), ImageView("text")
ROTATIONS = [ImageView("rotated", quarters) for quarters in (1, 2, 3)]


class Missing(NamedTuple):
    """A distinct image, and the views of it that the cache lacks."""

    hash: str
    image: Any
    views: list[ImageView]


class FeatureCache:
    """The vectors of one view, of one origin."""

    def __init__(self, origin: dict[str, Any], view: ImageView) -> None:
        self._version_1_folder = _folder_of(origin, view, 1)
        self._folder = self._version_1_folder if view == TEXT else _folder_of(origin, view, DECODING_VERSION)
        self._unsaved: dict[str, np.ndarray] = {}
        self._saved_at = time.monotonic()

    def find(self, hashes: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Those of `hashes` that are stored, with their vectors."""
        return _stored_in(self._folder, hashes)

    def find_images(self, images: Mapping[str, AnyImage]) -> Iterator[tuple[str, np.ndarray]]:
        """As `find`, given each hash's image. It also takes over what still holds of decoding version 1."""
        lacking = set(images)
        for image, vector in self.find(images):
            lacking.discard(image)
            yield image, vector
        for shard in batched(_stored_in(self._version_1_folder, lacking) if lacking else (), SHARD_ROWS):
            kept = {image: vector for image, vector in shard if _is_as_in_version_1(images[image])}
            self._write(kept)
            yield from kept.items()

    def add(self, image: str, vector: np.ndarray) -> None:
        self._unsaved[image] = vector
        if len(self._unsaved) >= SHARD_ROWS or time.monotonic() - self._saved_at > MAX_UNSAVED_SECONDS:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        self._write(unsaved)

    def _write(self, shard: dict[str, np.ndarray]) -> None:
        if shard:
            hashes, vectors = np.array(list(shard), "S"), np.stack(list(shard.values()))
            with (
                if_store_is_writable(),
                atomic_path(self._folder / f"{fingerprint(list(shard))}.npz") as partial,
            ):
                np.savez(partial, hashes=hashes, vectors=vectors)


class NoCache(FeatureCache):
    """For a user's module: no hash covers all that its code may depend on."""

    def find_images(self, images: Mapping[str, AnyImage]) -> Iterator[tuple[str, np.ndarray]]:
        return iter(())

    def save(self) -> None:
        self._unsaved = {}


def _folder_of(origin: dict[str, Any], view: ImageView, decoding_version: int) -> Path:
    key = fingerprint(origin, view, decoding_version, view not in (PLAIN, TEXT) and AUGMENTATION_VERSION)
    return store_folder(f"features/v{FORMAT_VERSION}-{key}")


def _stored_in(folder: Path, hashes: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
    """A damaged shard is dropped."""
    for shard in sorted(folder.glob("[!.]*.npz")):
        try:
            with np.load(shard) as arrays:
                stored = arrays["hashes"].astype(str).tolist()
                rows = [row for row, image in enumerate(stored) if image in hashes]
                vectors: np.ndarray = arrays["vectors"] if rows else np.empty(0)
        except ARRAY_FILE_ERRORS:
            with suppress(OSError):
                shard.unlink()
            continue
        yield from ((stored[row], vectors[row]) for row in rows)


def _is_as_in_version_1(image: AnyImage) -> bool:
    """Version 2 changed the pixels of deep, wholly clear and elongated images, and of no others."""
    size = size_if_ordinary(image)
    return size is not None and not is_elongated(size)
