"""What the deep baselines share, on cached features: their inputs, and the way from scores to labels."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from math import log
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import FEATURE_LENGTH, TINY, blocks, project, shared_axes

if TYPE_CHECKING:
    from torch import Tensor

BOTTLENECK = 256
RESNET_WIDTH = 2048  # a first layer starts as it would on ResNet50, whatever the features' own width
MAX_ROWS = 250_000  # for the methods that go over all rows, or all pairs of them, again and again


class HeadsAdapter(Adapter):
    """A subclass trains layers in PyTorch, keeps them as arrays for `affine`, and judges rows in NumPy.

    Both see `_inputs`: rows of one length, along `dimensions` leading axes unless that is 0.
    """

    rejects = True

    dimensions: int = 0
    random_state: int | None

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        raise NotImplementedError

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, K) logits, and (n,) from 0 to 1, where less than a half means unknown."""
        raise NotImplementedError

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        with self._training(source, target) as random:
            self._train(self._inputs(source), codes, self._inputs(target), random)
        return self._classify(target)

    @contextmanager
    def _training(self, *parts: np.ndarray) -> Iterator[np.random.Generator]:
        """On one thread, where k-means too gives the same bits each time."""
        from protoadapt.hardware import one_thread  # only training needs PyTorch

        with one_thread(), threadpool_limits(1):
            self.axes_ = shared_axes(parts, self.dimensions)
            yield np.random.default_rng(self.random_state)

    def _inputs(self, rows: np.ndarray) -> np.ndarray:
        return FEATURE_LENGTH * project(rows, self.axes_)

    def _classify(self, rows: np.ndarray) -> Labelling:
        judged = [self._judge(self._inputs(rows[block])) for block in blocks(len(rows))]
        logits, accept = map(np.concatenate, zip(*judged, strict=True))
        return np.where(accept < 0.5, UNKNOWN, logits.argmax(axis=1)), np.maximum(accept, 1 - accept)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return self._judge(self._inputs(rows))[0]


def affine(rows: np.ndarray, layer: np.ndarray) -> np.ndarray:
    """The last row of `layer` is its bias. It may be a stack of layers."""
    return rows @ layer[..., :-1, :] + layer[..., -1:, :]


def acceptance(scores: np.ndarray, lowest: float, threshold: float, highest: float) -> np.ndarray:
    """From 0 to 1, with the threshold at a half."""
    return np.interp(scores, [lowest, threshold, highest], [0, 0.5, 1])


def certainty(logits: np.ndarray) -> np.ndarray:
    """One less the softmax's entropy as a share of the largest possible."""
    shifted = logits - logits.max(axis=-1, keepdims=True)
    odds = np.exp(shifted)
    total = odds.sum(axis=-1)
    return 1 - (np.log(total) - np.vecdot(odds, shifted) / total) / log(logits.shape[-1])


def minmax(values: np.ndarray, bounds: np.ndarray | None = None) -> np.ndarray:
    """Each column from 0 to 1, by its own range or that of `bounds`. With no range, all are at the top."""
    bounds = values if bounds is None else bounds
    low, high = bounds.min(axis=0), bounds.max(axis=0)
    return (1 - (high - values) / np.maximum(high - low, TINY)).clip(0, 1)


def kmeans(
    rows: np.ndarray,
    start: int | np.ndarray,
    random: np.random.Generator,
    seeding: str = "k-means++",
    restarts: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """The centres and each row's cluster, from a number of clusters or their first centres."""
    from sklearn.cluster import KMeans

    if isinstance(start, np.ndarray):
        model = KMeans(len(start), init=start)
    else:
        model = KMeans(min(start, len(rows)), init=seeding, n_init=restarts)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Number of distinct clusters")
        found = model.set_params(random_state=random.integers(2**32)).fit(rows)
    return found.cluster_centers_, found.labels_.astype(np.int64)


def softmax_entropy(logits: Tensor) -> Tensor:
    logs = logits.log_softmax(-1)
    return -(logs.exp() * logs).sum(-1)
