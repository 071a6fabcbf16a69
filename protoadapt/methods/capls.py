"""Confidence-aware pseudo-label selection (Wang, Bu and Breckon, 2019)."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import softmax
from threadpoolctl import threadpool_limits

from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.prototypes import (
    MAX_RANK,
    best,
    chord,
    class_prototypes,
    group_sums,
    principal_axes,
    surest_of_each_class,
    unit,
)


@dataclass(eq=False, repr=False)
class CAPLS(Adapter):
    """Alternates a supervised locality-preserving projection with ever more pseudo-labels.

    Args:
        dimensions: size of the learnt subspace. It has at most K directions that tell classes apart.
        rounds: projections learnt; the last one uses every pseudo-label.
    """

    max_rows = 400_000  # it holds several copies of them

    dimensions: int = 128
    rounds: int = 10

    def check_params(self) -> None:
        self._require_whole(1, "dimensions", "rounds")

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        rows = unit(np.concatenate([source, target]))
        self._fit_reduction(rows)
        rows = self._reduce(rows)
        split, mean = len(source), rows.mean(axis=0)
        labels = np.append(codes, np.zeros(len(target), int))
        training = np.arange(len(rows)) < split
        for done in range(1, self.rounds + 1):
            self.projection_ = locality_projection(rows[training], labels[training], self.dimensions)
            self.offset_ = mean @ self.projection_
            embedded = self._embed(rows)
            self._fit_prototypes(embedded[:split], codes, embedded[split:])
            labels[split:], confidence = best(self._probabilities(embedded[split:]))
            shares = np.full(len(self.classes_), done / max(self.rounds - 1, 1))
            training[split:] = surest_of_each_class(labels[split:], confidence, shares)
        return labels[split:], confidence

    def _classify(self, rows: np.ndarray) -> Labelling:
        return best(self._class_scores(rows))

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return self._probabilities(self._embed(self._reduce(unit(rows))))

    def _fit_reduction(self, unit_rows: np.ndarray) -> None:
        self.axes_ = principal_axes(unit_rows, MAX_RANK)

    def _reduce(self, unit_rows: np.ndarray) -> np.ndarray:
        return unit_rows @ self.axes_

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        return unit(rows @ self.projection_ - self.offset_)

    def _fit_prototypes(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> None:
        self.prototypes_ = class_prototypes(source, codes, len(self.classes_))

    def _probabilities(self, embedded: np.ndarray) -> np.ndarray:
        return softmax(-chord(embedded @ self.prototypes_.T), axis=1)


def locality_projection(rows: np.ndarray, codes: np.ndarray, dimensions: int) -> np.ndarray:
    """The leading generalised eigenvectors of (X'DX, X'LX + I) for the graph that joins equal labels.

    A row's degree is the size of its class and X'WX is the scatter of the class sums, so no n x n
    array is needed.
    """
    sizes = np.bincount(codes)
    weighted = rows * np.sqrt(sizes, dtype=np.float32)[codes, None]
    sums = group_sums(rows, codes, len(sizes))
    width = rows.shape[1]
    degree_scatter = weighted.T @ weighted
    laplacian_scatter = degree_scatter - sums.T @ sums + np.eye(width, dtype=np.float32)
    with threadpool_limits(1):  # or SciPy's threads fight NumPy's, which still spin after the products
        _, vectors = linalg.eigh(degree_scatter, laplacian_scatter)
    return np.ascontiguousarray(vectors[:, ::-1][:, :dimensions])
