"""The part of `Consensus` that takes answers and asks questions, from the fitted state alone."""

from collections.abc import Collection
from copy import copy
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import softmax

from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Answers
from protoadapt.methods.consensus.answer_weights import ANSWER_WEIGHTS
from protoadapt.methods.consensus.asking import by_worth_of_asking
from protoadapt.methods.consensus.beliefs import believe
from protoadapt.methods.consensus.discovery import (
    NO_GROUP,
    absent_classes,
)
from protoadapt.methods.consensus.follower import BINDINGS, Follower, joined
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.names import best_nouns
from protoadapt.methods.consensus.places import looked_up
from protoadapt.methods.consensus.space import (
    Graph,
)
from protoadapt.methods.consensus.spreading import (
    KEPT_SIGNS,
    Groundwork,
    Replies,
    Spread,
    among_rivals,
    spread,
)
from protoadapt.methods.prototypes import TINY, blocks, unit

WIDEST_NAME_GAP = 0.5  # however well a name fits, answers can overrule it
MOST_GROUPED = 2000  # rejected anchors in the tree of groups, which is quadratic in them
# What answers replace. The fit's own are kept, as `first_...`.
RENEWED = (
    *("anchor_scores_", "anchor_verdicts_", "prototypes_", "bias_", "name_axes_", "openness_"),
    *("absent_classes_", "unknown_groups_", "group_typicality_", "group_classes_", "group_nouns_"),
)


class Learner(Follower):
    learns_from_answers = True
    answer_weights: Gate = (
        ANSWER_WEIGHTS  # the benchmarks put in others, fitted without the data that they score
    )

    # What the fit keeps for answers; `Groundwork` says what each is.
    may_reject_: bool
    plain_axes_: np.ndarray
    plain_prototypes_: np.ndarray
    plain_closest_: np.ndarray
    plain_cosines_: np.ndarray
    anchor_names_: np.ndarray
    anchor_signs_: np.ndarray
    anchor_new_if_: np.ndarray
    case_chances_: np.ndarray
    # And to name the groups by; empty without text.
    anchor_features_: np.ndarray
    noun_axes_: np.ndarray

    openness_: float
    _ground: Groundwork | None = None

    def questions(self, count: int, skip: Collection[int] = ()) -> np.ndarray:
        """The unanswered rows of the target that are most worth answering next, and no copy of another."""
        places, done = self._places(), np.array([*getattr(self, "answered_rows_", ()), *skip], int)
        is_free = ~np.isin(places.keys, places.keys[done])
        ground, new = self._groundwork(), self.anchor_verdicts_[:, 1:2]
        chances = np.hstack(
            [(1 - new) * softmax(self.anchor_scores_ / self.temperature, axis=1), new], dtype=np.float32
        )
        rows, free = ground.graph.smoothed_directions(ground.points), is_free[self.anchor_rows_]
        asked = self.anchor_rows_[by_worth_of_asking(rows, chances, free, self.openness_, count)]
        others = np.argsort(self.confidence_, kind="stable")
        return places.without_copies(np.append(asked, others[is_free[others]]))[:count]

    def labels_given(self, answers: Answers, rows: np.ndarray) -> np.ndarray:
        """As `Adapter.labels_given`, but it labels no other row, and groups nothing."""
        places = self._places()
        if not len(answers):
            return getattr(self, "first_labels_", self.transduction_)[rows]
        pupil, answered, codes = self._pupil(answers)
        pupil._teach(answered, codes)
        rows = np.arange(len(places.keys))[rows]
        found = pupil._follow(places.of(rows))[1][0]
        own, which = looked_up(rows, answered)
        found[own] = codes[which]  # copies may have been answered differently
        return pupil.labels_of(found)

    def signs_of(self, answers: Answers) -> Spread:
        """What these answers say of the anchors, which `perf.fit_answers` learns from."""
        pupil, rows, codes = self._pupil(answers)
        return spread(pupil._groundwork(), pupil._replies(rows, codes), self)

    def look_alikes(self, row: int, count: int) -> np.ndarray:
        return self._places().most_like(row, count)

    def likely_labels(self, row: int, count: int) -> np.ndarray:
        scores = self._follow(self._places().of(np.array([row])))[0][0]
        return self.classes_[np.lexsort((-scores, self.classes_ != self.transduction_[row]))[:count]]

    def _learn(self, rows: np.ndarray, codes: np.ndarray) -> None:
        places = self._places()
        self._forget()
        if not len(rows):
            return
        self._teach(rows, codes)
        found, confidence = joined(self._follow(places.of(block))[1] for block in blocks(len(places.keys)))
        found[rows] = codes
        self._record((found, confidence))
        absent = absent_classes(found, self.anchor_scores_, self.anchor_verdicts_[:, 1], self.temperature)
        self.absent_classes_ = self.classes_[absent]
        self._group_unknowns(found, lambda: self._groundwork().smooth, MOST_GROUPED)
        if self.noun_axes_.size and len(self.group_nouns_):
            # Each row's nearest anchor stands in for its features, which are not kept.
            unknown, features = self.unknown_groups_ != NO_GROUP, self.anchor_features_.astype(np.float32)
            pairs = self.unknown_groups_[unknown], places.closest[unknown, 0]
            members = sparse.coo_array(
                (np.ones(unknown.sum()), pairs), (len(self.group_nouns_), len(features))
            )
            self.group_nouns_ = best_nouns(members @ features, features, self.noun_axes_)

    def _forget(self) -> None:
        """Back to what the fit found, which is set aside the first time."""
        state = self.__dict__
        for name in RENEWED:
            state[name] = state.setdefault(f"first_{name}", state[name])
        for name in BINDINGS:
            state.pop(name, None)

    def _pupil(self, answers: Answers) -> tuple[Self, np.ndarray, np.ndarray]:
        """A copy with no answers but with their classes, and the arguments of `_learn`."""
        self._groundwork()  # here, so that the next copy has it too
        pupil, (rows, labels) = copy(self), self._checked_answers(answers)
        pupil.source_classes_ = getattr(self, "source_classes_", self.classes_)
        pupil._forget()
        return pupil, rows, pupil._add_named_classes(labels)

    def _columns(self) -> np.ndarray:
        """For each code, and last for UNKNOWN. Beliefs have the source's classes first, then named ones."""
        order = np.argsort(~np.isin(self.classes_, self.source_classes_), kind="stable")
        return np.append(np.argsort(order), len(order))

    def _replies(self, rows: np.ndarray, codes: np.ndarray) -> Replies:
        places, sources = self._places(), len(self.source_classes_)
        firsts = np.unique(places.keys[rows], return_index=True)[1]
        labels = self._columns()[codes[firsts]]
        return Replies(places.of(rows[firsts]), labels, sources, len(self.classes_) - sources)

    def _groundwork(self) -> Groundwork:
        """No answer changes it, so it is made once for a fit, and copies share it."""
        if self._ground and self._ground.plain_prototypes is self.plain_prototypes_:
            return self._ground
        scores, verdicts = (
            getattr(self, f"first_{name}", getattr(self, name))
            for name in ("anchor_scores_", "anchor_verdicts_")
        )
        anchors, points = self._places().of(self.anchor_rows_), self.anchors_.astype(np.float32)
        plain = unit(points @ self.plain_axes_)
        graph = Graph(points, self, (anchors.closest, anchors.cosines))
        plain_graph = Graph(plain, self, (self.plain_closest_, self.plain_cosines_))
        smooth, names = plain_graph.smoothed_directions(plain), self.anchor_names_.astype(np.float32)
        self._ground = Groundwork(
            keys=anchors.keys,
            points=points,
            graph=graph,
            plain=plain,
            plain_graph=plain_graph,
            plain_prototypes=self.plain_prototypes_,
            smooth=smooth,
            clusters=unit(plain_graph.far_around(plain)),
            fitted=np.exp(among_rivals(scores.astype(np.float32) / (0.75 * self.temperature))),
            source_matches=smooth @ self.plain_prototypes_.T,
            name_gaps=np.tanh((names - names.max(axis=1, keepdims=True)) / WIDEST_NAME_GAP),
            signs=dict(zip(KEPT_SIGNS, self.anchor_signs_, strict=True)) | {"right": verdicts[:, 2]},
            chances=self.case_chances_,
            new_if=np.pad(self.anchor_new_if_.T, ((0, 0), (1, 0))),
            may_reject=self.may_reject_,
        )
        return self._ground

    def _teach(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Renews all that labels a row."""
        ground, replies, columns = self._groundwork(), self._replies(rows, codes), self._columns()[:-1]
        signs = spread(ground, replies, self)
        beliefs = believe(signs, self.answer_weights, self.may_reject_)
        scores, rejected, chances = beliefs.bound(ground.keys, replies)
        self.bound_keys_ = replies.places.keys
        self.bound_codes_ = np.append(np.argsort(columns), UNKNOWN)[replies.labels]
        self.openness_ = signs.openness

        new, chances = chances[:, -1], chances[:, :-1]
        right = chances[np.arange(len(new)), scores.argmax(axis=1)] / np.maximum(1 - new, TINY)
        self.anchor_scores_ = self.temperature * scores[:, columns]
        self.anchor_verdicts_ = np.stack([rejected, new, right], 1, dtype=np.float32).clip(0, 1)

        sums = chances.T**2 @ ground.points
        sums[: replies.sources] += 3 * self.prototypes_
        self.prototypes_, self.bias_ = unit(sums)[columns], np.zeros(len(columns), np.float32)
        self.name_axes_ = np.zeros((self.n_features_in_, len(columns)), np.float32)
