"""Feature vectors by image hash, in write-once shards that any number of runs can share."""

import time
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from protoadapt.storage import atomic_path, fingerprint, store_folder

FORMAT_VERSION = 1
SHARD_ROWS = 1024
MAX_UNSAVED_SECONDS = 5


class FeatureCache:
    """The vectors of one view under one recipe. `key` must cover all that decides them but the image."""

    def __init__(self, key: str) -> None:
        self._folder_name = f"features/v{FORMAT_VERSION}-{key}"
        self._unsaved: dict[str, np.ndarray] = {}
        self._saved_at = time.monotonic()

    def find(self, hashes: Collection[str]) -> Iterator[tuple[str, np.ndarray]]:
        """Those of `hashes` that are stored, with their vectors. A damaged shard is dropped."""
        for shard in sorted(store_folder(self._folder_name).glob("[!.]*.npz")):
            try:
                with np.load(shard) as arrays:
                    stored = arrays["hashes"].astype(str).tolist()
                    rows = [row for row, image in enumerate(stored) if image in hashes]
                    vectors = arrays["vectors"] if rows else np.empty(0)
            except (OSError, ValueError, EOFError, KeyError, NotImplementedError, zipfile.BadZipFile):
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
            with atomic_path(
                store_folder(self._folder_name) / f"{fingerprint(list(unsaved))}.npz"
            ) as partial:
                np.savez(
                    partial, hashes=np.array(list(unsaved), "S"), vectors=np.stack(list(unsaved.values()))
                )
