"""Adaptation that is not told which classes are shared. docs/consensus.md explains it on one page."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.consensus.discovery import absent_classes, candidate_classes
from protoadapt.methods.consensus.self_training import self_train
from protoadapt.methods.consensus.space import (
    Domains,
    closeness_to_others,
    domain_centres,
    leading_axes,
    nearest,
    root_normalised,
)
from protoadapt.methods.consensus.voting import judge, vote
from protoadapt.methods.prototypes import best, blocks, unit

NO_GROUP = -1
FREE_PER_CLASS = 2.5
CONSULTED_ANCHORS = 3
BELOW_ANY_MARGIN = -10.0
REACH_QUANTILE, MIN_REACH = 0.1, 0.3  # of the cosines between neighbouring anchors
TRUSTED_REACH = (0.6, 1.0)  # as shares of that
ANCHOR_WEIGHT = 0.7  # beside a row's own cosines; it rises to 1 as the row becomes the anchor
SAME_ROW = (0.98, 0.9999)
LONE_CUT = 0.5  # as a share of the usual cosine from a known anchor to its class
COSINE_NOISE = 1e-5  # of float32
LABEL_SOFTNESS, GATE_SOFTNESS = 0.08, 0.2  # of the confidence, as shares of a good match


@dataclass(eq=False, repr=False)
class Consensus(Adapter):
    """Labels a target that may lack source classes and hold new ones, by judging its clusters.

    It adapts on a bounded sample of anchors, and labels every row from those.

    Args:
        allow_unknown: set it to False if every target row is of a source class.
        clusterings: how many clusterings of the target vote on what is unknown.
        rounds: rounds of easy-to-hard self-training; 0 skips it.
        neighbours: target neighbours that each row is averaged with; 0 skips that.
        dimensions: size of the joint PCA.
        max_anchors: rows of each domain to adapt on. The other target rows follow their nearest anchors.
        random_state: seeds the sampling and the clusterings.

    Attributes:
        absent_classes_: the source classes that seem absent from the target.
        unknown_groups_: (n_target,) the candidate new class of each unknown row, the largest being 0,
            and -1 for a known row.
        openness_: from 0, if nothing in the target looks new, to 1.

    Example:
        >>> source, labels = [[9, 1, 1], [8, 1, 2], [1, 9, 1], [2, 8, 1]], ["a", "a", "b", "b"]
        >>> Consensus().fit(source, labels, X_target=[[7, 1, 3], [1, 7, 3]]).transduction_.tolist()
        ['a', 'b']
    """

    rejects = True

    allow_unknown: bool = True
    clusterings: int = 16
    rounds: int = 10
    neighbours: int = 8
    dimensions: int = 256
    max_anchors: int = 5000
    random_state: int | None = 0

    def check_params(self) -> None:
        if not isinstance(self.allow_unknown, bool | np.bool_):
            raise InputError(f"allow_unknown must be True or False, not {self.allow_unknown!r}")
        self._require_whole(1, "clusterings", "dimensions", "max_anchors")
        self._require_whole(0, "rounds", "neighbours")
        if self.random_state is not None:
            self._require_whole(0, "random_state")

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        random = np.random.default_rng(self.random_state)
        domains = self._fit_space(source, codes, target, random)
        view = domains.first_view()
        votes = vote(view, self.clusterings, FREE_PER_CLASS, random)
        self.anchor_margins_, self.scale_, self.openness_ = judge(view, votes)
        self.least_margin_ = 0.0 if self.allow_unknown and target is not source else BELOW_ANY_MARGIN
        known = self.anchor_margins_ >= min(self.least_margin_, self.anchor_margins_.max())
        labels = self_train(domains, view, votes, known, self.rounds, random)

        self.metric_, self.prototypes_, self.anchors_, _ = labels.view
        self.anchor_scores_ = labels.scores.astype(np.float32)
        self.reach_ = max(float(np.quantile(closeness_to_others(self.anchors_), REACH_QUANTILE)), MIN_REACH)
        self.lone_cut_ = LONE_CUT * float(np.median((self.anchors_[known] @ self.prototypes_.T).max(axis=1)))
        found, confidence = self._classify(target)

        self.absent_classes_ = self.classes_[absent_classes(found[found != UNKNOWN], labels.presence)]
        self.unknown_groups_ = self._groups(target, found, ~known, view.smooth, random)
        return found, confidence

    def _classify(self, rows: np.ndarray) -> Labelling:
        parts = [self._verdicts(self._embed(rows[block])) for block in blocks(len(rows))]
        codes, confidence = zip(*parts, strict=True)
        return np.concatenate(codes), np.concatenate(confidence)

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return self._consult_anchors(self._embed(rows))[0]

    def _fit_space(
        self, source: np.ndarray, codes: np.ndarray, target: np.ndarray, random: np.random.Generator
    ) -> Domains:
        sampled = _sample_of_each_class(codes, self.max_anchors, random)
        anchors = np.sort(random.permutation(len(target))[: self.max_anchors])
        rows = root_normalised(np.concatenate([source[sampled], target[anchors]]))
        self.mean_ = rows.mean(axis=0)
        rows -= self.mean_
        self.axes_ = leading_axes(rows, self.dimensions, random)
        source, target = np.split(unit(rows @ self.axes_), [len(sampled)])
        source_centre, self.centre_ = domain_centres(source, codes[sampled], target)
        return Domains(
            unit(source - source_centre), codes[sampled], unit(target - self.centre_), self.neighbours
        )

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        reduced = unit((root_normalised(rows) - self.mean_) @ self.axes_)
        return unit((reduced - self.centre_) @ self.metric_)

    def _verdicts(self, embedded: np.ndarray) -> Labelling:
        scores, margins = self._consult_anchors(embedded)
        codes, label_confidence = best(softmax(scores / (LABEL_SOFTNESS * self.scale_), axis=1))
        # A small margin foretells a wrong label even where nothing may be rejected.
        known_confidence = expit(margins / (GATE_SOFTNESS * self.scale_))
        known = margins >= self.least_margin_
        confidence = np.where(known, label_confidence * known_confidence, 1 - known_confidence)
        return np.where(known, codes, UNKNOWN), confidence

    def _consult_anchors(self, embedded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Class scores and margins by inverse distance, so that an anchor gets its own back."""
        closest, cosines = nearest(embedded, self.anchors_, min(CONSULTED_ANCHORS, len(self.anchors_)))
        weights = 1 / np.maximum(1 - cosines, COSINE_NOISE)
        # A row far from every anchor, as after a tiny target, falls back on its own cosines.
        trust = np.interp(cosines[:, :1] / self.reach_, TRUSTED_REACH, (0, 1))
        trust *= np.interp(cosines[:, :1], SAME_ROW, (ANCHOR_WEIGHT, 1))
        weights *= trust / weights.sum(axis=1, keepdims=True)
        own = embedded @ self.prototypes_.T
        scores = np.einsum("na,nak->nk", weights, self.anchor_scores_[closest]) + (1 - trust) * own
        alone = (1 - trust[:, 0]) * (own.max(axis=1) - self.lone_cut_)
        return scores, (weights * self.anchor_margins_[closest]).sum(axis=1) + alone

    def _groups(
        self,
        target: np.ndarray,
        found: np.ndarray,
        unknown_anchors: np.ndarray,
        smooth: np.ndarray,
        random: np.random.Generator,
    ) -> np.ndarray:
        """Each unknown row joins the candidate class of its nearest unknown anchor."""
        rejected, groups = np.flatnonzero(found == UNKNOWN), np.full(len(target), NO_GROUP)
        groups[rejected] = 0
        if not unknown_anchors.any():
            return groups
        anchors = self.anchors_[unknown_anchors]
        of_anchor = candidate_classes(smooth[unknown_anchors], random)
        for block in blocks(len(rejected)):
            closest, _ = nearest(self._embed(target[rejected[block]]), anchors, 1)
            groups[rejected[block]] = of_anchor[closest[:, 0]]
        largest_first = np.argsort(-np.bincount(groups[rejected]), kind="stable")
        groups[rejected] = np.argsort(largest_first)[groups[rejected]]
        return groups


def _sample_of_each_class(codes: np.ndarray, total: int, random: np.random.Generator) -> np.ndarray:
    """Sorted row numbers: all of them if they fit in `total`, and otherwise an equal quota a class."""
    if len(codes) <= total:
        return np.arange(len(codes))
    sizes = np.bincount(codes)
    quota = -(-total // len(sizes))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    return np.sort(np.concatenate([random.permutation(rows)[:quota] for rows in members]))
