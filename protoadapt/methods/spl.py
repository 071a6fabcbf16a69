"""Selective pseudo-labelling (Wang and Breckon, 2020)."""

import numpy as np
from scipy.special import softmax

from protoadapt.methods.capls import CAPLS
from protoadapt.methods.prototypes import group_sums, principal_axes, unit

MAX_KMEANS_ROUNDS = 100


class SPL(CAPLS):
    """CAPLS after a joint PCA, with the target's own k-means clusters as a second opinion.

    Args:
        pca_dimensions: size of the joint PCA.
        dimensions: size of the learnt subspace.
        rounds: projections learnt; the last one uses every pseudo-label.
    """

    def __init__(self, pca_dimensions: int = 512, dimensions: int = 128, rounds: int = 11) -> None:
        super().__init__(dimensions, rounds)
        self.pca_dimensions = pca_dimensions

    def check_params(self) -> None:
        super().check_params()
        self._require_whole(1, "pca_dimensions")

    def _fit_reduction(self, unit_rows: np.ndarray) -> None:
        self.axes_ = principal_axes(unit_rows - unit_rows.mean(axis=0), self.pca_dimensions)
        self.mean_ = 0.0  # the authors project the rows uncentred; a model saved by 0.2 has a mean here

    def _reduce(self, unit_rows: np.ndarray) -> np.ndarray:
        return unit((unit_rows - self.mean_) @ self.axes_)

    def _fit_prototypes(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> None:
        super()._fit_prototypes(source, codes, target)
        # Not scikit-learn's KMeans, which would move an absent class's empty cluster into another class.
        centres, previous = self.prototypes_, np.full(len(target), -1)
        for _ in range(MAX_KMEANS_ROUNDS):
            nearest = (2 * target @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1)
            if np.array_equal(nearest, previous):
                break
            sizes = np.bincount(nearest, minlength=len(centres)).astype(np.float32)[:, None]
            means = group_sums(target, nearest, len(centres)) / np.maximum(sizes, 1)
            centres, previous = np.where(sizes > 0, means, centres), nearest
        self.target_centres_ = unit(centres)

    def _probabilities(self, embedded: np.ndarray) -> np.ndarray:
        squared = 1 - 2 * embedded @ self.target_centres_.T + (self.target_centres_**2).sum(axis=1)
        by_cluster = softmax(-np.sqrt(np.maximum(squared, 0)), axis=1)
        return np.maximum(super()._probabilities(embedded), by_cluster)
