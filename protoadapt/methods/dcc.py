"""DCC: "Domain Consensus Clustering for Universal Domain Adaptation" (Li, Kang, Zhu, Wei and Yang, 2021)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from math import exp
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from protoadapt.methods.heads import BOTTLENECK, MAX_ROWS, RESNET_WIDTH, HeadsAdapter, affine, kmeans
from protoadapt.methods.prototypes import class_prototypes, unit

if TYPE_CHECKING:
    from torch import Tensor

ANNEALING_STEPS = 10_000
RAMP_STEPS = 5000  # of the prototype loss's weight
GROUPS, MEMBERS = 10, 3  # of a batch that is drawn by class or by cluster
TEMPERATURE = 0.1
PATIENCE = 3  # cluster counts that may fail to raise the consensus
BANDWIDTHS = (0.25, 0.5, 1, 2, 4)


class Clustering(NamedTuple):
    """Of the target, and which of its clusters match a class."""

    prototypes: np.ndarray  # (clusters, d) at unit length
    members: np.ndarray  # (n,) each row's cluster
    matches: np.ndarray  # (m, 2) a class and a cluster
    consensus: float


@dataclass(eq=False, repr=False)
class DCC(HeadsAdapter):
    """Clusters the target, and aligns each cluster with the class that it is mutually nearest to.

    A row whose nearest cluster matches no class is unknown.

    Args:
        steps, batch_size, learning_rate: of SGD. The batch is that of random source rows.
        interval: steps between clusterings.
        discrepancy_weight: of the contrastive domain discrepancy.
        restarts: of each k-means.
        dimensions: train in this many leading axes of the features; 0 keeps them all.
    """

    max_rows = MAX_ROWS

    steps: int = 3000
    interval: int = 200
    batch_size: int = 36
    learning_rate: float = 0.001
    discrepancy_weight: float = 0.1
    restarts: int = 1
    dimensions: int = 512
    random_state: int | None = 0

    def check_params(self) -> None:
        self._require_whole(1, "steps", "interval", "restarts")
        self._require_whole(2, "batch_size")
        self._require_whole(0, "dimensions")
        self._require_between(0, 100, "learning_rate", "discrepancy_weight")

    def _train(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> None:
        import torch
        from torch.nn.functional import cross_entropy, normalize

        from protoadapt.methods.layers import Dense, NormedDense, parameters_of
        from protoadapt.methods.sgd import AnnealedSGD, members_of, shuffled_draws

        class_count = len(self.classes_)
        bottleneck = NormedDense((source.shape[1], BOTTLENECK), random, RESNET_WIDTH)
        head = Dense((BOTTLENECK, class_count), random)
        rates = [(parameters_of(bottleneck, head), self.learning_rate)]
        optimiser = AnnealedSGD(rates, ANNEALING_STEPS, level_from=ANNEALING_STEPS)

        def loss(found: Clustering, *batches: np.ndarray) -> Tensor:
            labelled, matched_source, _, clustered = batches
            rows = [
                side[batch] for side, batch in zip((source, source, target, target), batches, strict=True)
            ]
            points = bottleneck.apart(torch.from_numpy(np.concatenate(rows)), list(map(len, rows)))
            total = cross_entropy(head(points[0]), torch.from_numpy(codes[labelled]))
            if len(matched_source):
                total = total + cross_entropy(head(points[1]), torch.from_numpy(codes[matched_source]))
                of_source, of_target = (each.view(-1, MEMBERS, BOTTLENECK) for each in points[1:3])
                total = total + self.discrepancy_weight * contrastive_discrepancy(
                    of_source, of_target, len(found.matches)
                )
            directions, clusters = normalize(points[3]), found.members[clustered]
            logits = directions @ torch.tensor(found.prototypes).T / TEMPERATURE
            follow(found.prototypes, clusters[::MEMBERS], directions.detach().numpy())
            ramp = exp(-3 * max(0, 1 - optimiser.steps_done / RAMP_STEPS))
            return total + ramp * cross_entropy(logits, torch.from_numpy(clusters))

        def some(groups: np.ndarray, steps: int) -> np.ndarray:
            """For each step, a few distinct ones, each as often as it is to have members."""
            order = random.permuted(np.tile(np.arange(len(groups)), (steps, 1)), axis=1)
            return groups[order[:, :GROUPS].repeat(MEMBERS, axis=1)]

        counts: list[int] = []  # of each round's clusters

        def recluster() -> Clustering:
            layer = bottleneck.array()
            source_points, target_points = (unit(affine(side, layer)) for side in (source, target))
            cluster = partial(matched_clustering, source_points, codes, target_points, random, self.restarts)
            if len(counts) > 1 and counts[-1] == counts[-2]:
                found = cluster(self.prototypes_)
            else:
                found = best_clustering(cluster, range(2 if counts else class_count, 3 * class_count + 1, 2))
            counts.append(len(found.prototypes))
            self.prototypes_: np.ndarray = found.prototypes
            return found

        found = recluster()
        for start in range(0, self.steps, self.interval):
            steps = min(self.interval, self.steps - start)
            matches = some(found.matches, steps)
            draws = (
                shuffled_draws(len(source), (steps, self.batch_size), random),
                members_of(codes, matches[..., 0], random),
                members_of(found.members, matches[..., 1], random),
                members_of(found.members, some(np.unique(found.members), steps), random),
            )
            optimiser.minimise(map(partial(loss, found), *draws, strict=True))
            found = recluster()
        self.bottleneck_, self.head_ = bottleneck.array(), head.array()
        self.is_matched_ = np.isin(np.arange(len(self.prototypes_)), found.matches[:, 1])

    def _judge(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points = affine(inputs, self.bottleneck_)
        similarities = unit(points) @ self.prototypes_.T
        matched, other = (
            similarities.max(axis=1, where=kind, initial=-1) for kind in (self.is_matched_, ~self.is_matched_)
        )
        return affine(points, self.head_), (0.5 + (matched - other) / 4).clip(0, 1)


def matched_clustering(
    source: np.ndarray,
    codes: np.ndarray,
    target: np.ndarray,
    random: np.random.Generator,
    restarts: int,
    start: int | np.ndarray,
) -> Clustering:
    """Of unit rows, from a number of clusters or their first centres. A tiny cluster keeps no match."""
    centres, members = kmeans(target, start, random, restarts=restarts)
    prototypes, class_centres = unit(centres), class_prototypes(source, codes, codes.max() + 1)
    similarities = class_centres @ prototypes.T
    partners = similarities.argmax(axis=1)
    classes = np.flatnonzero(similarities.argmax(axis=0)[partners] == np.arange(len(partners)))
    source_votes, target_votes = (
        (source @ prototypes.T).argmax(axis=1),
        (target @ class_centres.T).argmax(axis=1),
    )
    shares = []
    for code, cluster in zip(classes, partners[classes], strict=True):
        for votes, wanted in (
            (source_votes[codes == code], cluster),
            (target_votes[members == cluster], code),
        ):
            shares.append(np.count_nonzero(votes == wanted) / max(1, len(votes)))
    kept = classes[np.bincount(members, minlength=len(prototypes))[partners[classes]] > MEMBERS]
    return Clustering(prototypes, members, np.stack([kept, partners[kept]], axis=1), float(np.mean(shares)))


def best_clustering(cluster: Callable[[int], Clustering], counts: Iterable[int]) -> Clustering:
    """The last before the consensus fails to rise three times in a row, or else the best."""
    tried: list[Clustering] = []
    for count in counts:
        tried.append(cluster(count))
        recent = [each.consensus for each in tried[-1 - PATIENCE :]]
        if len(recent) > PATIENCE and recent == sorted(recent, reverse=True):
            return tried[-1 - PATIENCE]
    return max(tried, key=lambda each: each.consensus)


def follow(prototypes: np.ndarray, clusters: np.ndarray, rows: np.ndarray) -> None:
    """Move these clusters' prototypes to their rows' mean: the further away that is, the more."""
    means = unit(rows.reshape(len(clusters), -1, rows.shape[1]).mean(axis=1))
    inertia = np.vecdot(prototypes[clusters], means)[:, None]
    prototypes[clusters] = unit(inertia * prototypes[clusters] + (1 - inertia) * means)


def contrastive_discrepancy(source: Tensor, target: Tensor, matched: int) -> Tensor:
    """The mean squared MMD within classes less that between them. Both are (classes, members, d).

    As in the authors' code, the means are over all `matched` classes, even those that the batch lacks.
    """
    import torch

    count, members, _ = source.shape
    points = torch.cat([source, target]).flatten(0, 1)
    products = points @ points.T
    squares = products.diagonal()
    distances = (squares[:, None] + squares - 2 * products).clamp(min=0)
    # (2, 2, count, count, members^2): between the rows of any group of either domain and those of any other.
    tiles = distances.view(2, count, members, 2, count, members).permute(0, 3, 1, 4, 2, 5).flatten(4)
    in_source, across, _, in_target = tiles.flatten(0, 1)
    parts = in_source.diagonal().T[:, None], in_target.diagonal().T, across, across
    among = torch.stack(torch.broadcast_tensors(*parts))
    scale = among.detach().sum((0, 3), keepdim=True) / (2 * members * (2 * members - 1)) + 1e-6
    kernels = (among * (-1 / (scale * torch.tensor(BANDWIDTHS).view(-1, 1, 1, 1, 1)))).exp().sum(0).mean(3)
    discrepancies = kernels.permute(1, 2, 0) @ torch.tensor([1.0, 1, -1, -1])
    within = discrepancies.trace()
    return within / matched - (discrepancies.sum() - within) / max(1, matched * (matched - 1))
