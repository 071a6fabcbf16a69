"""What class names say about the target, as far as the source shows that they can be trusted."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.space import group_means
from protoadapt.methods.prototypes import TINY, unit


class Naming(NamedTuple):
    """A match is a cosine to a text, in units of its spread over the nouns, so that backbones compare."""

    trust: float
    axes: np.ndarray  # (d, K) from a unit row to its match with each class's name
    noun_axes: np.ndarray  # (d, V) and with each common noun
    target: np.ndarray  # (n, d) unit rows
    class_means: np.ndarray  # (K, d) of the source's unit rows; zeros if the names are the source

    def lead(self, rows: np.ndarray) -> np.ndarray:
        """How far each row's best class name is ahead of its best noun."""
        return (rows @ self.axes).max(axis=1) - (rows @ self.noun_axes).max(axis=1)


def best_nouns(rows: np.ndarray, target: np.ndarray, noun_axes: np.ndarray) -> np.ndarray:
    """Half of what the whole target matches is taken off, or its style would win: "sketch"."""
    return ((unit(rows) - target.mean(axis=0, dtype=np.float32) / 2) @ noun_axes).argmax(axis=1)


def weigh_names(
    names: np.ndarray, nouns: np.ndarray, source: np.ndarray | None, codes: np.ndarray, target: np.ndarray
) -> Naming:
    """Trust is the share of the way from chance to perfect that the names go in labelling the source."""
    target, names, nouns = unit(target), unit(names), unit(nouns)
    spread = np.std(nouns @ target.mean(axis=0)) + TINY**0.5
    axes, noun_axes = names.T / spread, nouns.T / spread
    if source is None:
        return Naming(1.0, axes, noun_axes, target, np.zeros_like(names))
    source = unit(source)
    means = group_means(source, codes, len(names))
    right = ((source - means.mean(axis=0)) @ axes).argmax(axis=1) == codes
    accuracy = np.mean(np.bincount(codes, right) / np.bincount(codes))
    trust = max(0.0, float(accuracy * len(names) - 1) / (len(names) - 1))
    return Naming(trust, axes, noun_axes, target, means)
