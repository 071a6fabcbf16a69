"""A very wide or tall image as a square. A crop would lose its ends, and a stretch crush its subject."""

from itertools import pairwise

import numpy as np
from PIL import Image

MAX_ORDINARY_ASPECT = 2.5  # just over a cinema's screen
BLANK_TOLERANCE = 8  # of 255, for a JPEG's ripples
PROBE_HEIGHT = 64  # at which blank ends are looked for, so that noise averages out


def is_elongated(size: tuple[int, int]) -> bool:
    return max(size) > MAX_ORDINARY_ASPECT * min(size)


def folded_square(image: Image.Image, side: int, resample: int) -> np.ndarray:
    """(side, side, 3): less its blank ends, and wrapped like text into the rows that distort least."""
    if image.height > image.width:
        return folded_square(image.transpose(Image.Transpose.TRANSPOSE), side, resample).swapaxes(0, 1)
    start, end = _without_blank_ends(image)
    count = min(side, round(((end - start) / image.height) ** 0.5))
    heights = np.diff(np.arange(count + 1) * side // count).tolist()
    cuts = pairwise(np.linspace(start, end, count + 1).round().astype(int).tolist())
    pieces = (image.crop((left, 0, right, image.height)) for left, right in cuts)
    rows = [piece.resize((side, height), resample) for piece, height in zip(pieces, heights, strict=True)]
    return np.concatenate([np.asarray(row) for row in rows])


def _without_blank_ends(image: Image.Image) -> tuple[int, int]:
    """From the first to the last column that is not all background; at least a square's worth."""
    factor = max(1, image.height // PROBE_HEIGHT)
    probe = np.asarray(image.reduce(factor), np.float32)
    background = np.median(probe, axis=(0, 1))  # not an end's colour, which may be a plain subject's
    (marked,) = np.nonzero(np.abs(probe - background).max(axis=(0, 2)) > BLANK_TOLERANCE)
    if not marked.size:
        return 0, image.width
    start, end = factor * int(marked[0]), min(image.width, factor * int(marked[-1] + 1))
    width = max(end - start, image.height)
    start = min(max(0, (start + end - width) // 2), image.width - width)
    return start, start + width
