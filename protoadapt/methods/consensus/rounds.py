"""The adaptation loop: cluster the target, match clusters to classes, learn a better metric, repeat."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.clustering import centres, cluster
from protoadapt.methods.consensus.graph import neighbour_graph, smoothed
from protoadapt.methods.consensus.space import group_means, residuals, scatter, whitening
from protoadapt.methods.prototypes import best, unit


class Verdict(NamedTuple):
    metric: np.ndarray
    scores: np.ndarray
    evidence: np.ndarray
    cut: float
    clusters: np.ndarray


def adapt(
    source: np.ndarray,
    codes: np.ndarray,
    target: np.ndarray,
    allow_unknown: bool,
    rounds: int,
    clusterings: int,
    neighbours: int,
    random: np.random.Generator,
) -> Verdict:
    classes = codes.max() + 1
    class_means = group_means(source, codes, classes)
    local = scatter(target - neighbour_graph(target, neighbours) @ target)
    metric = whitening(scatter(residuals(source, codes)) + local, 1.0)
    plain, plain_classes = unit(target @ metric), unit(class_means @ metric)
    plain = smoothed(plain, neighbour_graph(plain, neighbours))
    votes = []
    for done in range(1, rounds + 1):
        rows, prototypes = unit(target @ metric), unit(class_means @ metric)
        rows = smoothed(rows, neighbour_graph(rows, neighbours))
        scores = rows @ prototypes.T / 2
        for run in range(clusterings):
            free = int((1.5 * classes + 4) * (run + random.random()) / clusterings)
            members = cluster(rows, prototypes, free, random)
            scores += (centres(rows, members) @ prototypes.T)[members] / (2 * clusterings)
            cosine = centres(plain, members) @ plain_classes.T
            match, strength = best(cosine)
            votes.append((strength - 0.5 * (cosine.max(axis=0)[match] - strength))[members])
        evidence = np.mean(votes, axis=0)
        top = np.quantile(evidence, 0.85)
        openness = np.clip((np.mean(evidence < max(0.45 * top, 0.3)) - 0.1) / 0.15, 0, 1)
        cut = float(top * 0.65 * openness) if allow_unknown and openness else -2.0
        if done == rounds:
            break
        labels, margin = scores.argmax(axis=1), np.diff(np.sort(scores)[:, -2:])[:, 0]
        chosen = np.zeros(len(target), bool)
        for code in range(classes):
            own = np.flatnonzero((labels == code) & (evidence >= cut))
            chosen[own[np.argsort(-margin[own])[: int(np.ceil(len(own) * done / (rounds - 1)))]]] = True
        within = residuals(np.concatenate([source, target[chosen]]), np.append(codes, labels[chosen]))
        metric = whitening(scatter(within) + 0.3 * local, 0.1)
    return Verdict(metric, scores, evidence, cut, members)
