"""Both domains as one metric shows them."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.graph import neighbour_graph, smoothed, trust_in_neighbours
from protoadapt.methods.consensus.space import group_means, residuals, scatter, whitening
from protoadapt.methods.prototypes import unit

ROWS_A_NEIGHBOUR = 16


class Recipe(NamedTuple):
    local_weight: float  # of the scatter among target neighbours, beside the scatter within classes
    shrinkage: float
    hops: int


# Without target labels, the target's neighbourhoods are the only guide to what varies within its classes.
UNLABELLED = Recipe(local_weight=1.0, shrinkage=1.0, hops=3)
PSEUDO_LABELLED = Recipe(local_weight=0.1, shrinkage=0.1, hops=2)


class View(NamedTuple):
    metric: np.ndarray  # (d, d)
    prototypes: np.ndarray  # (K, d) unit source class means
    rows: np.ndarray  # (n, d) unit target rows
    smooth: np.ndarray  # (n, d) those, averaged over their neighbourhoods


class Domains:
    """Centred source and target rows, and the metrics that can be learnt from them."""

    def __init__(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, neighbours: int) -> None:
        self.source, self.codes, self.target = source, codes, target
        self.class_means = group_means(source, codes)
        # In a tiny target, further neighbours would be of other classes.
        rows_a_class = (len(target) - 1) // len(self.class_means)
        self.neighbours = min(neighbours, rows_a_class, len(target) // ROWS_A_NEIGHBOUR)
        self.trust = trust_in_neighbours(source, codes)
        self.local_scatter = scatter(target - neighbour_graph(target, self.neighbours) @ target)

    def first_view(self) -> View:
        """Plays down what varies within a source class, and between neighbours in the target."""
        return self._view(residuals(self.source, self.codes), UNLABELLED)

    def adapted_view(self, chosen: np.ndarray, labels: np.ndarray) -> View:
        """With the `chosen` target rows in their classes, the scatter within a class holds the shift too."""
        rows = np.concatenate([self.source, self.target[chosen]])
        return self._view(residuals(rows, np.append(self.codes, labels[chosen])), PSEUDO_LABELLED)

    def _view(self, within_classes: np.ndarray, recipe: Recipe) -> View:
        nuisance = scatter(within_classes) + recipe.local_weight * self.local_scatter
        metric = whitening(nuisance, recipe.shrinkage)
        rows = unit(self.target @ metric)
        smooth = smoothed(rows, neighbour_graph(rows, self.neighbours), recipe.hops, self.trust)
        return View(metric, unit(self.class_means @ metric), rows, smooth)
