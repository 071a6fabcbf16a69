"""Equations 1 to 15 of the CPR paper.

`logits` is (runs, 2K, batch): f·p for the K prototypes, then f·r for the K reciprocal points, so each is
minus the distance of Eq. 2. Independent runs go side by side, and every loss has one value a run.
Sets of samples are masks, never indices, so that no shape depends on the data and a GPU is never awaited.
"""

from typing import NamedTuple

import torch
from torch import Tensor

CLASSES, BATCH = 1, 2  # axes of `logits`


class Opinion(NamedTuple):
    """What the two classifiers say of each sample; all (runs, batch)."""

    nearest: Tensor  # argmax(p_c)
    confidence: Tensor  # max(p_c)
    known: Tensor  # Eq. 1: in B_c, not B_o
    agree: Tensor  # argmax(p_p) == argmax(p_r)


def distances(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Eq. 2: d(f, p) and d(f, r)."""
    to_prototypes, to_reciprocals = (-logits).chunk(2, CLASSES)
    return to_prototypes, to_reciprocals


def collaborative(logits: Tensor) -> Tensor:
    """log p_c. The nearest point wins, so reciprocal points enter with the opposite sign to Eq. 3."""
    return logits.log_softmax(CLASSES)


def reciprocal_cross_entropy(to_reciprocals: Tensor, labels: Tensor) -> Tensor:
    """Eqs. 3 and 4: a class is farthest from its own reciprocal point."""
    return -_of_class(to_reciprocals.log_softmax(CLASSES), labels).mean(-1)


def open_space(to_reciprocals: Tensor, labels: Tensor, margin: Tensor) -> Tensor:
    """Eq. 5, for each sample."""
    return (_of_class(to_reciprocals, labels) - margin[:, None]).relu()


def prototype_cross_entropy(to_prototypes: Tensor, labels: Tensor) -> Tensor:
    """Eqs. 6 and 7."""
    return -_of_class((-to_prototypes).log_softmax(CLASSES), labels).mean(-1)


def split(to_prototypes: Tensor, to_reciprocals: Tensor, labels: Tensor) -> Tensor:
    """Eq. 8: a sample is nearer to its prototype than to any reciprocal point."""
    return (_of_class(to_prototypes, labels) - to_reciprocals.min(CLASSES).values).relu().mean(-1)


def source_loss(logits: Tensor, labels: Tensor, margin: Tensor, lam: float, use_split: bool) -> Tensor:
    """Eq. 9."""
    to_prototypes, to_reciprocals = distances(logits)
    bounds = open_space(to_reciprocals, labels, margin).mean(-1)
    if use_split:
        bounds = bounds + split(to_prototypes, to_reciprocals, labels)
    return (
        prototype_cross_entropy(to_prototypes, labels)
        + reciprocal_cross_entropy(to_reciprocals, labels)
        + lam * bounds
    )


def consistency(strong: Tensor, weak: Tensor, exchange: bool) -> Tensor:
    """Eq. 10, KL(strong || weak), from log p_c. The weak view is a fixed teacher, or training collapses."""
    first, second = (weak.detach(), strong) if exchange else (strong, weak.detach())
    return (first.exp() * (first - second)).sum(CLASSES).mean(-1)


@torch.no_grad()
def opinion(log_pc: Tensor) -> Opinion:
    log_confidence, nearest = log_pc.max(CLASSES)
    prototypes, reciprocals = log_pc.chunk(2, CLASSES)
    agree = prototypes.max(CLASSES).indices == reciprocals.min(CLASSES).indices
    return Opinion(nearest, log_confidence.exp(), nearest < prototypes.shape[CLASSES], agree)


def moving_threshold(threshold: Tensor, confidence: Tensor, members: Tensor, alpha: float) -> Tensor:
    """Eqs. 11 and 12. An empty set leaves its threshold alone."""
    return torch.where(
        members.any(-1), alpha * threshold + (1 - alpha) * mean_over(confidence, members), threshold
    )


def select(
    weak: Opinion, rho_c: Tensor, rho_o: Tensor, use_threshold: bool, use_consistency: bool
) -> tuple[Tensor, Tensor]:
    """Section 3.3.2: the reliable known and unknown samples."""
    known, unknown = weak.known, ~weak.known
    if use_threshold:
        known, unknown = (
            known & (weak.confidence >= rho_c[:, None]),
            unknown & (weak.confidence >= rho_o[:, None]),
        )
    if use_consistency:
        known, unknown = known & weak.agree, unknown & ~weak.agree
    return known, unknown


def with_strong_views(selected: Tensor, weak_nearest: Tensor, strong_nearest: Tensor) -> Tensor:
    """(runs, 2 batch), weak then strong. A strong view joins its weak one on the same nearest point."""
    return torch.cat([selected, selected & (weak_nearest == strong_nearest)], dim=-1)


def weighted_entropy(log_pc: Tensor, known: Tensor, unknown: Tensor) -> Tensor:
    """Eq. 13. With either set empty its weights make it 0."""
    entropy = -(log_pc.exp() * log_pc).sum(CLASSES)
    w = unknown.sum(-1) / (known.sum(-1) + unknown.sum(-1)).clamp(min=1)
    return w * mean_over(entropy, known) + (1 - w) * mean_over(entropy, unknown)


def mean_over(values: Tensor, members: Tensor) -> Tensor:
    """0 over an empty set."""
    return (values * members).sum(-1) / members.sum(-1).clamp(min=1)


def _of_class(values: Tensor, labels: Tensor) -> Tensor:
    return values.gather(CLASSES, labels[:, None]).squeeze(CLASSES)
