"""The part of `Consensus` that labels any row from its nearest anchors, and groups the unknown ones."""

from collections.abc import Callable, Iterable
from math import inf

import numpy as np
from sklearn.utils.validation import check_is_fitted

from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Adapter, Labelling
from protoadapt.methods.consensus import format_1
from protoadapt.methods.consensus.anchors import (
    content_keys,
)
from protoadapt.methods.consensus.discovery import (
    NO_GROUP,
    candidate_classes,
    unknown_row_groups,
)
from protoadapt.methods.consensus.places import Places, interpolated, looked_up
from protoadapt.methods.consensus.space import (
    Settings,
    nearest,
    root_normalised,
)
from protoadapt.methods.prototypes import blocks, group_sums, unit

BINDINGS = ("bound_keys_", "bound_codes_")  # by which it knows an answered image again


class Follower(Adapter, Settings):
    rejects = True

    # From features to the learnt space.
    mean_: np.ndarray
    axes_: np.ndarray
    centre_: np.ndarray
    metric_: np.ndarray
    # A row's own scores.
    prototypes_: np.ndarray
    name_axes_: np.ndarray
    bias_: np.ndarray
    # What it takes from the anchors.
    anchors_: np.ndarray
    anchor_rows_: np.ndarray
    anchor_scores_: np.ndarray
    anchor_verdicts_: np.ndarray  # (n, 3) whether each is rejected; the chances of being new, and else right
    usual_distance_: float
    stray_cut_: float
    bound_keys_: np.ndarray
    bound_codes_: np.ndarray

    def _classify(self, rows: np.ndarray) -> Labelling:
        return joined(self._consult(rows[block])[1] for block in blocks(len(rows)))

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        return self._consult(rows.astype(float))[0]  # in float32, the other rows change the rounding

    def _embed(self, rows: np.ndarray) -> np.ndarray:
        reduced = unit((root_normalised(rows) - self.mean_) @ self.axes_)
        return unit((reduced - self.centre_) @ self.metric_)

    def _place(self, rows: np.ndarray) -> Places:
        points, count = self._embed(rows), min(1 + self.neighbours, len(self.anchors_))
        return Places(points, *nearest(points, self.anchors_, count), content_keys(rows))

    def _name_matches(self, rows: np.ndarray) -> np.ndarray | float:
        return unit(rows) @ self.name_axes_ if self.name_axes_.any() else 0.0

    def _consult(self, rows: np.ndarray) -> tuple[np.ndarray, Labelling]:
        if not hasattr(self, "anchor_verdicts_"):
            return format_1.consult(self, self._embed(rows))
        return self._follow(self._place(rows), self._name_matches(rows))

    def _follow(self, places: Places, name_matches: np.ndarray | float = 0.0) -> tuple[np.ndarray, Labelling]:
        """Class scores and verdicts, from the anchors by inverse distance: an anchor gets its own back."""
        closest, weights = places.closest, places.weights(self.sharpness)
        to_classes = places.points @ self.prototypes_.T
        own = to_classes + name_matches + self.bias_
        own_weight = np.minimum(1, self.own_weight * (places.distances()[:, :1] / self.usual_distance_))
        scores = own_weight * own + (1 - own_weight) * interpolated(self.anchor_scores_, closest, weights)
        codes = scores.argmax(axis=1)

        rejected, new, right = np.einsum("na,nav->vn", weights, self.anchor_verdicts_[closest])
        agreement = (weights * (self.anchor_scores_.argmax(axis=1)[closest] == codes[:, None])).sum(axis=1)
        is_stray = np.maximum(places.cosines[:, 0], to_classes.max(axis=1)) < self.stray_cut_
        unknown = (rejected > 0.5) | is_stray
        confidence = np.where(unknown, new, (1 - new) * right * agreement).clip(0, 1)
        codes = np.where(unknown, UNKNOWN, codes)
        if hasattr(self, "bound_keys_"):
            bound, which = looked_up(places.keys, self.bound_keys_)
            codes[bound], confidence[bound] = self.bound_codes_[which], 1
            bound = bound[codes[bound] != UNKNOWN]
            scores[bound, codes[bound]] = scores[bound].max(axis=1) + self.temperature
        return scores, (codes, confidence)

    def _label_target(self, target: np.ndarray) -> np.ndarray:
        """As `_classify`, but it keeps where each row lies. It gives the codes."""
        kept, labellings = [], []
        for block in blocks(len(target)):
            places = self._place(target[block])
            labellings.append(self._follow(places, self._name_matches(target[block]))[1])
            kept.append(places.compact())
        self.target_points_, self.target_closest_, self.target_cosines_, self.target_keys_ = map(
            np.concatenate, zip(*kept, strict=True)
        )
        self._record(labelling := joined(labellings))
        return labelling[0]

    def _places(self) -> Places:
        check_is_fitted(self, "transduction_")
        if not hasattr(self, "target_points_"):
            raise InputError(
                "this model was saved without its target, so it can take no answers; fit it again"
            )
        return Places(self.target_points_, self.target_closest_, self.target_cosines_, self.target_keys_)

    def _group_unknowns(
        self, found: np.ndarray, directions: Callable[[], np.ndarray], most: float = inf
    ) -> None:
        """`directions` gives the anchors', if any is rejected. At `most` so many shape the groups."""
        places, unknown = self._places(), np.flatnonzero(found == UNKNOWN)
        codes = found[self.anchor_rows_]
        rejected = (codes == UNKNOWN) & (np.cumsum(codes == UNKNOWN) <= most)  # the order is random
        used = rejected | (codes != UNKNOWN)
        of_rejected = (
            candidate_classes(directions()[used], codes[used], self) if rejected.any() else codes[:0]
        )
        groups = unknown_row_groups(places, unknown, self.anchors_, rejected, of_rejected)
        self.unknown_groups_ = np.full(len(found), NO_GROUP)
        self.unknown_groups_[unknown] = groups

        points = places.of(unknown).points
        means = unit(group_sums(points, groups, groups.max(initial=NO_GROUP) + 1))
        self.group_typicality_ = np.zeros(len(found), np.float32)
        self.group_typicality_[unknown] = (1 + np.einsum("nd,nd->n", points, means[groups])) / 2
        sources = np.asarray(getattr(self, "source_classes_", self.classes_))
        prototypes = getattr(self, "first_prototypes_", self.prototypes_)
        self.group_classes_ = sources[(means @ prototypes.T).argmax(axis=1)]
        self.group_nouns_ = np.full(len(means), -1)


def joined(parts: Iterable[Labelling]) -> Labelling:
    codes, confidence = zip(*parts, strict=True)
    return np.concatenate(codes), np.concatenate(confidence)
