"""Vectors by the hash of an image or a text, in write-once shards that any number of runs can share."""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from protoadapt.features.decode import DECODING_VERSION
from protoadapt.hashing import fingerprint
from protoadapt.storage import ARRAY_FILE_ERRORS, atomic_path, store_folder

FORMAT_VERSION = 1
AUGMENTATION_VERSION = 1  # raise it when a change to `augment` changes pixels, or stale views will be served
SHARD_ROWS = 1024
MAX_UNSAVED_SECONDS = 5


class ImageView(NamedTuple):
    kind: str  # plain, weak or strong; or text
    number: int = 0
    flip: bool = False


PLAIN, TEXT = ImageView("plain"), ImageView("text")


class Missing(NamedTuple):
    """A distinct image, and the views of it that the cache lacks."""

    hash: str
    image: Any
    views: list[ImageView]


class FeatureCache:
    """The vectors of one view, of one origin."""

    def __init__(self, origin: dict[str, Any], view: ImageView) -> None:
        key = fingerprint(origin, view, DECODING_VERSION, view not in (PLAIN, TEXT) and AUGMENTATION_VERSION)
        self._folder = store_folder(f"features/v{FORMAT_VERSION}-{key}")
        self._unsaved: dict[str, np.ndarray] = {}
        self._saved_at = time.monotonic()

    def find(self, hashes: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Those of `hashes` that are stored, with their vectors. A damaged shard is dropped."""
        for shard in sorted(self._folder.glob("[!.]*.npz")):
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

    def add(self, image: str, vector: np.ndarray) -> None:
        self._unsaved[image] = vector
        if len(self._unsaved) >= SHARD_ROWS or time.monotonic() - self._saved_at > MAX_UNSAVED_SECONDS:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved, self._saved_at = self._unsaved, {}, time.monotonic()
        if unsaved:
            hashes, vectors = np.array(list(unsaved), "S"), np.stack(list(unsaved.values()))
            with atomic_path(self._folder / f"{fingerprint(list(unsaved))}.npz") as partial:
                np.savez(partial, hashes=hashes, vectors=vectors)


class NoCache(FeatureCache):
    """For a user's module: no hash covers all that its code may depend on."""

    def find(self, hashes: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
        return iter(())

    def save(self) -> None:
        self._unsaved = {}
