"""GLC: "Upcycling Models under Domain and Category Shift" (Qu et al., 2023), on cached features."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from protoadapt.methods.heads import (
    BOTTLENECK,
    MAX_ROWS,
    RESNET_WIDTH,
    HeadsAdapter,
    acceptance,
    affine,
    certainty,
    kmeans,
)
from protoadapt.methods.prototypes import best, unit

if TYPE_CHECKING:
    from torch import Tensor

    from protoadapt.methods.layers import NormedDense

WEIGHT_DECAY = 1e-3
LABEL_SMOOTHING = 0.1
CLASS_MULTIPLES = (0.25, 0.5, 1, 2, 3)  # of the source's count, that the target's may be
LEAST_PRIOR = 0.75
XAVIER_FAN_IN = (RESNET_WIDTH + BOTTLENECK) / 6  # gives the variance that the authors start with


@dataclass(eq=False, repr=False)
class GLC(HeadsAdapter):
    """Trains on the source, then adapts on the target alone, to one-vs-all clusters and to neighbours.

    Args:
        source_epochs, source_rate: of SGD on the source.
        epochs, learning_rate: of SGD on the target, with the head frozen.
        batch_size: of both.
        label_weight: eta, of the loss on the clusters' pseudo-labels.
        neighbours: whose mean prediction a row is drawn to.
        threshold: a row is unknown above this share of the largest entropy.
        interval: epochs between renewals of the pseudo-labels.
        map_rows: the most target rows that t-SNE maps, to count the target's classes.
        dimensions: train in this many leading axes of the features; 0 keeps them all.
    """

    max_rows = MAX_ROWS

    source_epochs: int = 50
    source_rate: float = 0.01
    epochs: int = 50
    learning_rate: float = 0.001
    batch_size: int = 64
    label_weight: float = 0.3
    neighbours: int = 4
    threshold: float = 0.55
    interval: int = 5
    map_rows: int = 1000
    dimensions: int = 512
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "source_epochs", "epochs", "neighbours", "interval", "map_rows")
        self._require_whole(2, "batch_size")
        self._require_whole(0, "dimensions")
        self._require_between(0, 100, "source_rate", "learning_rate", "label_weight")
        self._require_between(0.01, 0.99, "threshold")

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        from protoadapt.methods.layers import NormedDense

        bottleneck = NormedDense((source.shape[1], BOTTLENECK), random, XAVIER_FAN_IN)
        self.head_ = self._source_head(bottleneck, source, codes, random)
        self._adapt_bottleneck(bottleneck, target, random)
        self.bottleneck_ = bottleneck.array()

    def _source_head(
        self, bottleneck: NormedDense, source: np.ndarray, codes: np.ndarray, random: np.random.Generator
    ) -> np.ndarray:
        import torch

        from protoadapt.methods.layers import WeightNormedDense, parameters_of
        from protoadapt.methods.sgd import AnnealedSGD, epoch_draws

        head = WeightNormedDense((BOTTLENECK, len(self.classes_)), random)

        def loss(rows: np.ndarray) -> Tensor:
            logits, labels = head(bottleneck(torch.from_numpy(source[rows]))), torch.from_numpy(codes[rows])
            return torch.nn.functional.cross_entropy(logits, labels, label_smoothing=LABEL_SMOOTHING)

        draws = epoch_draws(len(source), self.source_epochs, self.batch_size, random)
        rates = [(parameters_of(bottleneck, head), self.source_rate)]
        AnnealedSGD(rates, len(draws), WEIGHT_DECAY).minimise(map(loss, draws))
        return head.array()

    def _adapt_bottleneck(
        self, bottleneck: NormedDense, target: np.ndarray, random: np.random.Generator
    ) -> None:
        import torch

        from protoadapt.methods.sgd import AnnealedSGD, epoch_draws

        head = torch.from_numpy(self.head_)

        def loss(labels: np.ndarray, bank: np.ndarray, chances: np.ndarray, rows: np.ndarray) -> Tensor:
            points = bottleneck(torch.from_numpy(target[rows]))
            logits = torch.addmm(head[-1], points, head[:-1])
            directions = unit(points.detach().numpy())
            nearest = torch.from_numpy(directions @ bank.T).topk(min(1 + self.neighbours, len(bank))).indices
            local = chances[nearest.numpy()[:, -self.neighbours :]].mean(axis=1)
            bank[rows], chances[rows] = directions, logits.detach().softmax(1).numpy()
            wanted = torch.from_numpy(self.label_weight * labels[rows] + local)
            return torch.nn.functional.cross_entropy(logits, wanted)

        draws = epoch_draws(len(target), self.epochs, self.batch_size, random)
        optimiser = AnnealedSGD([(bottleneck.parameters, self.learning_rate)], len(draws), WEIGHT_DECAY)
        for epoch, batches in enumerate(np.split(draws, self.epochs)):
            points = affine(target, bottleneck.array())
            bank, chances = unit(points), softmax(affine(points, self.head_), axis=1)
            if not epoch:
                mapped = bank[random.permutation(len(bank))[: self.map_rows]]
                self.target_class_count_ = count_classes(mapped, len(self.classes_), random)
            if not epoch % self.interval:
                labels = one_vs_all_labels(bank, chances, self.target_class_count_, random)
            optimiser.minimise(map(partial(loss, labels, bank, chances), batches))

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits = affine(affine(inputs, self.bottleneck_), self.head_)
        return logits, acceptance(certainty(logits), 0, 1 - self.threshold, 1)


def count_classes(rows: np.ndarray, source_classes: int, random: np.random.Generator) -> int:
    """The number of clusters, of a few, with the best silhouette on a t-SNE map."""
    from sklearn.manifold import TSNE
    from sklearn.metrics import silhouette_score

    rows = np.unique(rows, axis=0)
    counts = {max(2, int(multiple * source_classes)) for multiple in CLASS_MULTIPLES}
    if len(possible := sorted(count for count in counts if count < len(rows))) < 2:
        return min(counts)
    points = TSNE(perplexity=min(30, (len(rows) - 1) / 3), random_state=0).fit_transform(rows)
    return max(possible, key=lambda count: silhouette_score(points, kmeans(points, count, random)[1]))


def one_vs_all_labels(
    rows: np.ndarray, chances: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """(n, K) for unit rows: the nearest class if it beats each cluster of the rest, or else uniform."""
    class_count = chances.shape[1]
    own, others = np.split(np.argsort(-chances.T, kind="stable"), [max(1, len(rows) // count)], axis=1)
    priors = LEAST_PRIOR + (1 - LEAST_PRIOR) * np.take_along_axis(chances.T, own, axis=1).mean(axis=1)
    nearest, similarity = best(rows @ unit(rows[own].mean(axis=1)).T)
    labels = np.eye(class_count, dtype=np.float32)[nearest]
    for code in np.unique(nearest) if others.size else ():
        negatives = unit(kmeans(rows[others[code]], count, random, "random")[0])
        candidates = np.flatnonzero(nearest == code)
        rivals = (rows[candidates] @ negatives.T).max(axis=1)
        labels[candidates[priors[code] * similarity[candidates] < rivals]] = 1 / class_count
    return labels
