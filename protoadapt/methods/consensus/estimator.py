"""The estimator: adapts on a bounded sample of anchors, and labels every other row from them."""

import numpy as np

from protoadapt.errors import InputError
from protoadapt.methods.base import UNKNOWN, Adapter, Labelling
from protoadapt.methods.consensus.graph import nearest
from protoadapt.methods.consensus.rounds import adapt
from protoadapt.methods.consensus.space import leading_axes, root_normalised
from protoadapt.methods.prototypes import blocks, unit

NO_GROUP = -1


class Consensus(Adapter):
    """Labels a target that may lack source classes and hold new ones, by judging its clusters.

    Attributes:
        absent_classes_: the source classes that seem absent from the target.
        unknown_groups_: (n_target,) the candidate new class of each unknown row, and -1 for a known one.
    """

    rejects = True

    def __init__(
        self,
        allow_unknown: bool = True,
        rounds: int = 10,
        clusterings: int = 3,
        neighbours: int = 6,
        dimensions: int = 256,
        max_anchors: int = 3000,
        random_state: int | None = 0,
    ) -> None:
        self.allow_unknown = allow_unknown
        self.rounds = rounds
        self.clusterings = clusterings
        self.neighbours = neighbours
        self.dimensions = dimensions
        self.max_anchors = max_anchors
        self.random_state = random_state

    def check_params(self) -> None:
        if not isinstance(self.allow_unknown, bool | np.bool_):
            raise InputError(f"allow_unknown must be True or False, not {self.allow_unknown!r}")
        self._require_whole(1, "rounds", "clusterings", "dimensions", "max_anchors")
        self._require_whole(0, "neighbours")

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        random = np.random.default_rng(self.random_state)
        sampled = _sample_of_each_class(codes, self.max_anchors, random)
        anchors = np.sort(random.permutation(len(target))[: self.max_anchors])
        rows = root_normalised(np.concatenate([source[sampled], target[anchors]]))
        self.mean_ = rows.mean(axis=0)
        rows -= self.mean_
        self.axes_ = leading_axes(rows, self.dimensions, random)
        labelled, unlabelled = np.split(unit(rows @ self.axes_), [len(sampled)])
        self.centre_ = unlabelled.mean(axis=0)
        labelled, unlabelled = unit(labelled - labelled.mean(axis=0)), unit(unlabelled - self.centre_)
        verdict = adapt(
            labelled,
            codes[sampled],
            unlabelled,
            self.allow_unknown and target is not source,
            self.rounds,
            self.clusterings,
            self.neighbours,
            random,
        )
        self.metric_, self.anchors_ = verdict.metric, unit(unlabelled @ verdict.metric)
        self.anchor_codes_ = np.where(verdict.evidence < verdict.cut, UNKNOWN, verdict.scores.argmax(axis=1))
        margin = np.diff(np.sort(verdict.scores)[:, -2:])[:, 0]
        self.anchor_confidence_ = np.minimum(margin, np.abs(verdict.evidence - verdict.cut)).clip(0, 1)
        closest = self._closest(target)
        found = self.anchor_codes_[closest]
        self.absent_classes_ = np.delete(self.classes_, found[found != UNKNOWN])
        self.unknown_groups_ = np.full(len(target), NO_GROUP)
        groups = verdict.clusters[closest][found == UNKNOWN]
        self.unknown_groups_[found == UNKNOWN] = np.unique(groups, return_inverse=True)[1]
        return found, self.anchor_confidence_[closest]

    def _classify(self, rows: np.ndarray) -> Labelling:
        closest = self._closest(rows)
        return self.anchor_codes_[closest], self.anchor_confidence_[closest]

    def _closest(self, rows: np.ndarray) -> np.ndarray:
        closest = np.empty(len(rows), np.intp)
        for block in blocks(len(rows)):
            reduced = unit((root_normalised(rows[block]) - self.mean_) @ self.axes_) - self.centre_
            closest[block] = nearest(reduced @ self.metric_, self.anchors_, 1)[:, 0]
        return closest


def _sample_of_each_class(codes: np.ndarray, total: int, random: np.random.Generator) -> np.ndarray:
    """Sorted row numbers: all of them if they fit in `total`, and otherwise an equal quota a class."""
    if len(codes) <= total:
        return np.arange(len(codes))
    sizes = np.bincount(codes)
    quota = -(-total // len(sizes))
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(sizes)[:-1])
    return np.sort(np.concatenate([random.permutation(rows)[:quota] for rows in members]))
