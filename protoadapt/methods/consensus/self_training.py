"""Easy-to-hard labelling, which estimates the shift, the class sizes and the metric in turn."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from protoadapt.methods.consensus.space import (
    Domains,
    Graph,
    Settings,
    group_means,
    scatter,
    top_two,
    whitening,
)
from protoadapt.methods.prototypes import lengths, surest_of_each_class, unit


class Matches(NamedTuple):
    """To each class's name, already weighted."""

    class_means: np.ndarray  # (K, K) of the source
    target: np.ndarray  # (n, K)


class Labels(NamedTuple):
    shift: np.ndarray  # (d,)
    metric: np.ndarray  # (d, d)
    prototypes: np.ndarray  # (K, d) unit
    bias: np.ndarray  # (K,) added to the scores, for the class sizes and the shift of the names' matches
    rows: np.ndarray  # (n, d) unit, under that shift and metric
    graph: Graph
    scores: np.ndarray  # (n, K), on the scale of cosines
    likeness: np.ndarray  # (n, K) those, before the class sizes count
    evenness: float


def self_train(
    domains: Domains, metric: np.ndarray, matches: Matches, teachers: np.ndarray, settings: Settings
) -> Labels:
    """Only the rows that `teachers` marks are learnt from."""
    source, codes, class_means, target, _ = domains
    classes, centres = len(class_means), class_means
    shares = crowding(target.mean(axis=0) @ metric, class_means @ metric)
    shift = first_shift = target.mean(axis=0) - shares @ class_means
    name_shift = first_name_shift = matches.target.mean(axis=0) - shares @ matches.class_means
    for done in range(1, settings.rounds + 2):
        rows, prototypes = unit((target - shift) @ metric), unit(centres @ metric)
        graph = Graph(rows, settings)
        likeness = graph.smoothed_directions(rows) @ prototypes.T + graph.smoothed(
            matches.target - name_shift
        )
        prior, evenness = size_prior(likeness[teachers], settings)
        scores = likeness + prior
        if done > settings.rounds:
            break
        taught, labels = np.flatnonzero(teachers), scores[teachers].argmax(axis=1)
        matched = matched_shift(target[taught], labels, class_means)
        name_matched = matched_shift(matches.target[taught], labels, matches.class_means)
        # Wrong labels would drag the shift along, so it is held towards the first, which needs none.
        shift = matched + settings.inertia * (first_shift - matched)
        name_shift = name_matched + settings.inertia * (first_name_shift - name_matched)

        quotas = np.full(classes, done / (settings.rounds + 1))
        sure = surest_of_each_class(labels, np.subtract(*top_two(scores[teachers])), quotas)
        both, of_both = np.vstack([source, target[taught[sure]] - shift]), np.append(codes, labels[sure])
        pooled = group_means(both, of_both, classes)
        # With the target's rows in their classes, the scatter within a class holds the rest of the shift.
        metric = whitening(scatter(both - pooled[of_both]), shrinkage=both.shape[1] / len(both))
        centres = (class_means + pooled) / 2
    return Labels(shift, metric, prototypes, prior - name_shift, rows, graph, scores, likeness, evenness)


def crowding(mean: np.ndarray, class_means: np.ndarray) -> np.ndarray:
    """(K,): how much of each class's mean is in the target's through the class sizes, and is no shift.

    It is the mixture of classes nearest to the target's mean, believed as far as it accounts for that mean.
    """
    gaps = class_means - mean
    # Scaled to a sum of 1, this solution is the best of those that have that sum.
    system = np.column_stack([gaps / lengths(gaps).max(), np.ones(len(class_means))]).T
    shares = nnls(system, np.append(np.zeros_like(mean), 1))[0]
    shares = (shares / shares.sum()).astype(np.float32)
    explained, rest = lengths(shares @ class_means), lengths(mean - shares @ class_means)
    return shares * explained / np.hypot(explained, rest)


def matched_shift(rows: np.ndarray, labels: np.ndarray, class_means: np.ndarray) -> np.ndarray:
    """From each source class to its target rows; a crowded class counts little more than a small one."""
    sizes = np.bincount(labels, minlength=len(class_means))
    offsets = group_means(rows, labels, len(sizes)) - class_means
    return np.average(offsets, axis=0, weights=sizes / (sizes + 1)).astype(np.float32)


def size_prior(likeness: np.ndarray, settings: Settings) -> tuple[np.ndarray, float]:
    """What to add to each class's score, and the classes' evenness: 1 if all are alike, 1/K if one has all.

    Clearly uneven sizes are believed. Nearly even ones are put down to classes that draw others' rows.
    """
    sizes = softmax(likeness / settings.temperature, axis=1).sum(axis=0)
    evenness = float(sizes.sum() ** 2 / (sizes @ sizes) / len(sizes))
    return settings.size_weight * (settings.evenness - evenness) * np.log1p(sizes), evenness
