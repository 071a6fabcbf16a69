"""An order of rows that owes nothing to file names, class folders or the order of a list."""

import hashlib

import numpy as np

MAX_SORTED_BYTES = 1 << 30


def content_order(features: np.ndarray) -> np.ndarray | None:
    """Row numbers, by a hash of each row. None for a table so large that a sorted copy would hurt."""
    if features.nbytes > MAX_SORTED_BYTES:
        return None
    return np.argsort([hashlib.sha256(row).digest() for row in features], kind="stable")
