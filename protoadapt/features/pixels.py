"""Images decoded once into one uint8 file, for training that reads each of them many times."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from joblib import cpu_count
from tqdm import tqdm

from protoadapt.errors import InputError
from protoadapt.features.augment import to_device
from protoadapt.features.extract import DECODING_VERSION
from protoadapt.features.images import load_square
from protoadapt.parallel import in_order
from protoadapt.storage import atomic_path, file_hash, fingerprint, store_folder

MAX_SHARE_OF_DEVICE = 0.4  # of its free memory; the rest is for activations


def decode_once(files: Sequence[str], side: int) -> Path:
    """A `.npy` file in the store, (n, side, side, 3), whose name is a hash of the images and the size."""
    path = (
        store_folder("pixels")
        / f"{fingerprint([file_hash(file) for file in files], side, DECODING_VERSION)}.npy"
    )
    shape = (len(files), side, side, 3)
    if path.is_file() and path.stat().st_size > np.prod(shape):
        return path
    # Written as a stream: through a memory map, a full disk would kill the process.
    with atomic_path(path) as fresh, fresh.open("wb") as file, ThreadPoolExecutor(cpu_count()) as pool:
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        decoded = in_order(pool, partial(_decode, side), files, ahead=4 * cpu_count())
        for image in tqdm(decoded, "decoding", len(files), unit=" images", delay=2, mininterval=1):
            file.write(image.tobytes())
    return path


def _decode(side: int, file: str) -> np.ndarray:
    try:
        return load_square(file, side)
    except InputError as error:
        raise InputError(f"cannot read {file}: {error}") from error


class Pixels:
    """Some rows of decoded images: on the GPU if they fit, and otherwise left memory-mapped."""

    def __init__(self, images: np.ndarray, rows: np.ndarray, device: torch.device) -> None:
        self.images, self.rows, self.device = images, rows, device
        self.resident: torch.Tensor | None = None
        size = len(rows) * images[0].nbytes
        if device.type == "cuda" and size < MAX_SHARE_OF_DEVICE * torch.cuda.mem_get_info(device)[0]:
            self.make_resident()

    def make_resident(self) -> None:
        self.resident = torch.empty(
            (len(self), *self.images.shape[1:]), dtype=torch.uint8, device=self.device
        )
        for start in range(0, len(self), 256):
            self.resident[start : start + 256] = torch.from_numpy(self.images[self.rows[start : start + 256]])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, numbers: np.ndarray) -> torch.Tensor:
        """(n, 3, side, side) on the device."""
        if self.resident is None:
            return to_device(self.images[self.rows[numbers]], self.device).permute(0, 3, 1, 2)
        return self.resident[to_device(numbers, self.device)].permute(0, 3, 1, 2)
