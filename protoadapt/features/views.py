"""The views of an image, and the arrays that collect their vectors."""

import math
import tempfile
from typing import NamedTuple

import numpy as np

from protoadapt.storage import store_folder

MAX_BYTES_IN_MEMORY = 2 << 30


class View(NamedTuple):
    kind: str  # plain, weak or strong
    number: int = 0
    flip: bool = False


PLAIN = View("plain")


class ViewTable:
    """The output arrays, allocated when the first vector shows their width."""

    def __init__(self, rows: int, views: list[View]) -> None:
        self.plain = np.empty((rows, 0), np.float32)
        self.augmented = np.empty((rows, len(views) // 2, 2, 0), np.float32)

    def put(self, rows: list[int], view: View, vector: np.ndarray) -> None:
        if not self.plain.shape[1]:
            self.plain, self.augmented = (
                _unfilled((*array.shape[:-1], len(vector))) for array in (self.plain, self.augmented)
            )
        destination = (
            self.plain if view == PLAIN else self.augmented[:, view.number, int(view.kind == "strong")]
        )
        for row in rows:
            destination[row] = vector


def _unfilled(shape: tuple[int, ...]) -> np.ndarray:
    """NaNs. A large array is backed by a nameless file in the store, so that memory stays flat."""
    size = 4 * math.prod(shape)
    if size <= MAX_BYTES_IN_MEMORY:
        return np.full(shape, np.nan, np.float32)
    with tempfile.TemporaryFile(dir=store_folder("features")) as file:
        # Written out first: through the map, a full disk would kill the process.
        chunk = np.full(1 << 20, np.nan, np.float32).tobytes()
        file.writelines(chunk for _ in range(0, size, len(chunk)))
        file.flush()
        return np.asarray(np.memmap(file, np.float32, shape=shape))
