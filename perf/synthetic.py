"""Made-up features at any size, in `.npy` files that are read memory-mapped."""

from pathlib import Path

import numpy as np

from protoadapt.methods.prototypes import blocks

WIDTH = 2048
NOISE_VALUES = 1 << 24


def write_task(folder: Path, source_rows: int, target_rows: int, classes: int, width: int = WIDTH) -> None:
    """Non-negative like ResNet50's. Classes overlap, each has several modes, and the target is shifted."""
    random = np.random.default_rng(0)
    basis = random.standard_normal((64, width), np.float32) / 8
    modes = random.standard_normal((classes, 1, 64)) * 0.8 + random.standard_normal((classes, 8, 64)) * 0.4
    # Windows on one long draw: drawing each row afresh would take minutes.
    noise = np.lib.stride_tricks.sliding_window_view(random.standard_normal(NOISE_VALUES, np.float32), width)
    for name, count in (("source", source_rows), ("target", target_rows)):
        labels, shift = random.integers(classes, size=count), random.standard_normal((classes, 64)) * 0.4
        write_labels(folder, name, labels)
        with (folder / f"{name}.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": "<f4", "fortran_order": False, "shape": (count, width)}
            )
            for block in blocks(count, 1024):
                chosen = labels[block]
                latent = modes[chosen, random.integers(8, size=len(chosen))] + shift[chosen]
                latent += random.standard_normal(latent.shape)
                rows = (
                    latent.astype(np.float32) @ basis + noise[random.integers(len(noise), size=len(chosen))]
                )
                file.write(np.maximum(rows, 0, out=rows).data)


def write_labels(folder: Path, name: str, labels: np.ndarray) -> None:
    np.save(folder / f"{name}.labels.npy", labels)
