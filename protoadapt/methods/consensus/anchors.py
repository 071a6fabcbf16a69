"""The rows to adapt on: a bounded sample in which copies count once, whatever the order of the rows."""

from functools import lru_cache

import numpy as np

from protoadapt.methods.consensus.space import SEARCH_ROWS
from protoadapt.methods.prototypes import blocks, unit

SKETCH_WIDTH = 128  # copies are sought in a random projection, which keeps distances to within a quarter


def shuffled_by_content(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Row numbers, in the order of a seeded hash of each row."""
    odd = np.asarray(random.integers(2**32, size=rows.shape[1], dtype=np.uint32)) | 1
    return np.argsort(_hashed(rows, odd), kind="stable")


def content_keys(rows: np.ndarray) -> np.ndarray:
    """A number for each row that only its exact copies share. Saved models hold some, so keep the rule."""
    # SplitMix64's mixing, since NumPy does not promise the stream of a generator.
    odd = np.arange(1, rows.shape[1] + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        odd = (odd ^ (odd >> shift)) * factor
    return _hashed(rows, odd | 1).view(np.int64)


def distinct_rows(
    rows: np.ndarray, candidates: np.ndarray, most: int, classes: int, copy_distance: float
) -> np.ndarray:
    """The first `most` of the `candidates` that are no copy of an earlier one.

    A copy's squared distance is under `copy_distance` times that between the rows of a class. With no
    labels to go by, that is the median among the closest one in `classes` of all pairs.
    """
    if not copy_distance:
        return candidates[:most]
    kept, sketches, radius = candidates[:0], np.empty((0, SKETCH_WIDTH), np.float32), None
    for block in blocks(len(candidates), SEARCH_ROWS):
        sketch = unit(unit(rows[candidates[block]]) @ _directions(rows.shape[1]))
        distances = 1 - sketch @ np.concatenate([sketches, sketch]).T
        if radius is None:
            pairs = distances[np.triu_indices(len(sketch), 1)]
            radius = copy_distance * np.quantile(pairs, 0.5 / classes) if pairs.size else 0
            radius = max(radius, 10 * np.finfo(np.float32).eps)
        is_new = ~np.tril(distances <= radius, len(kept) - 1).any(axis=1)
        kept, sketches = np.append(kept, candidates[block][is_new]), np.vstack([sketches, sketch[is_new]])
        if len(kept) >= most:
            break
    return kept[:most]


def source_anchors(
    rows: np.ndarray, codes: np.ndarray, most: int, copy_distance: float, random: np.random.Generator
) -> np.ndarray:
    """All distinct rows if they fit in `most`, and otherwise an equal quota of each class."""
    order, sizes = shuffled_by_content(rows, random), np.bincount(codes)
    quota = most if len(rows) <= most else -(-most // len(sizes))
    members = np.split(order[np.argsort(codes[order], kind="stable")], np.cumsum(sizes)[:-1])
    return np.concatenate([distinct_rows(rows, each, quota, 1, copy_distance) for each in members])


def _hashed(rows: np.ndarray, odd: np.ndarray) -> np.ndarray:
    parts = (np.ascontiguousarray(rows[block], np.float32) for block in blocks(len(rows), SEARCH_ROWS))
    words = (each.view(np.uint32) for each in parts)
    # The low bits of a float are often zeros, so the high ones are folded in.
    return np.concatenate([np.einsum("nd,d->n", each ^ (each >> 16), odd) for each in words])


@lru_cache(1)
def _directions(width: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((width, SKETCH_WIDTH), np.float32)
