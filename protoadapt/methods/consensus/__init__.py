"""Adaptation that is not told which classes are shared. docs/consensus.md explains it on one page."""

from collections.abc import Callable, Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.validation import check_array, check_is_fitted

from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import FOR_ANSWERS, Adapter, Answers, Labelling
from protoadapt.methods.consensus import format_1
from protoadapt.methods.consensus.anchors import (
    content_keys,
    distinct_rows,
    shuffled_by_content,
    source_anchors,
)
from protoadapt.methods.consensus.answer_weights import ANSWER_WEIGHTS
from protoadapt.methods.consensus.asking import by_worth_of_asking
from protoadapt.methods.consensus.beliefs import believe
from protoadapt.methods.consensus.discovery import (
    NO_GROUP,
    absent_classes,
    candidate_classes,
    grouping_directions,
    unknown_row_groups,
)
from protoadapt.methods.consensus.evidence import Signs, familiarity, row_signs
from protoadapt.methods.consensus.gate import Gate, Verdict, judge
from protoadapt.methods.consensus.names import Naming, best_nouns, weigh_names
from protoadapt.methods.consensus.places import COSINE_NOISE, Places, interpolated, looked_up
from protoadapt.methods.consensus.self_training import Labels, Matches, self_train
from protoadapt.methods.consensus.space import (
    Domains,
    Graph,
    group_means,
    leading_axes,
    nearest,
    root_normalised,
)
from protoadapt.methods.consensus.spreading import KEPT_SIGNS, Groundwork, one_hot, replies_of, spread
from protoadapt.methods.consensus.weights import GATES
from protoadapt.methods.prototypes import TINY, blocks, group_sums, unit

ANSWER_LEAD = 7.0  # in log odds, of an anchor's answer over any other class
# What answers replace. The fit's own are kept, as `first_...`.
RENEWED = (
    *("anchor_scores_", "anchor_verdicts_", "prototypes_", "bias_", "name_axes_", "openness_"),
    *("absent_classes_", "unknown_groups_", "group_typicality_", "group_classes_", "group_nouns_"),
)
BINDINGS = ("bound_keys_", "bound_codes_")  # by which `predict` knows an answered image


class Findings(NamedTuple):
    """All that is known of the anchors before the fitted weights are applied."""

    target: np.ndarray  # all of it
    anchors: np.ndarray  # their row numbers
    may_reject: bool
    domains: Domains
    metric: np.ndarray
    naming: Naming | None
    matches: Matches
    labels: Labels
    signs: Signs
    graph: Graph  # under `metric`
    kind: str  # of source, which has its own gate: "images" or "names"


@dataclass(eq=False, repr=False)
class Consensus(Adapter):
    """Labels a target that may lack source classes and hold new ones.

    It adapts on a bounded sample of anchors, and labels every row from those.

    Args:
        allow_unknown: set it to False if every target row is of a source class.
        clusterings: how many groupings of the unknown rows are tried.
        rounds: rounds of easy-to-hard self-training; 0 skips it.
        neighbours: target neighbours that each row is averaged with; 0 skips that.
        dimensions: size of the joint PCA.
        max_anchors: rows of each domain to adapt on. The other target rows follow their nearest anchors.
        random_state: seeds the choice of anchors.
        copy_distance: rows closer than this share of the squared distance within a class count once.
        sharpness: how fast a link weakens as a neighbour falls behind the closest.
        own_weight: of a row itself, beside its neighbours.
        temperature: the difference of cosines that makes one class e times as likely as another.
        inertia: how far the shift is held to its first estimate, which uses no labels.
        size_weight: of the class sizes in a score.
        evenness: class sizes that are more even than this are evened out; others are believed.
        name_weight: of a fully trusted class name in a score.
        reach: how many links the evidence for a class travels.
        stray_match: a later row is unknown if all it matches is under this share of the usual match.
        answer_reach: the fall in cosine over which what an answer teaches fades by a factor of e.
        answer_noise: how little one answer is believed, beside the fit and the other answers.
        question_reach: as `answer_reach`, for how far a question is expected to settle doubt.

    Attributes:
        openness_: the probability that the target holds anything new.
        absent_classes_: the source classes that are surely absent from the target.
        unknown_groups_: (n_target,) the candidate new class of each unknown row, the largest being 0,
            and -1 for a known row.
        group_typicality_: (n_target,) up to 1 for an unknown row at its group's centre; 0 for a known row.
        group_classes_: (groups,) the nearest source class of each.
        group_nouns_: (groups,) the row of `noun_vectors` that names each best, or -1 without them.
        name_trust_: from 0, if the class names label the source no better than chance, to 1.

    Example:
        >>> source, labels = [[9, 1, 1], [8, 1, 2], [1, 9, 1], [2, 8, 1]], ["a", "a", "b", "b"]
        >>> Consensus().fit(source, labels, X_target=[[7, 1, 3], [1, 7, 3]]).transduction_.tolist()
        ['a', 'b']
    """

    rejects = True
    uses_names = True
    learns_from_answers = True
    answer_weights = ANSWER_WEIGHTS  # the benchmarks put in others, fitted without the data that they score

    allow_unknown: bool = True
    clusterings: int = 16
    rounds: int = 4
    neighbours: int = 12
    dimensions: int = 256
    max_anchors: int = 5000
    random_state: int | None = 0
    copy_distance: float = 0.05
    sharpness: float = 4.0
    own_weight: float = 0.4
    temperature: float = 0.08
    inertia: float = 0.3
    size_weight: float = 0.35
    evenness: float = 0.75
    name_weight: float = 0.09
    reach: int = 20
    stray_match: float = 0.55
    answer_reach: float = 0.5
    answer_noise: float = 0.4
    question_reach: float = 0.3

    def check_params(self) -> None:
        if not isinstance(self.allow_unknown, bool | np.bool_):
            raise InputError(f"allow_unknown must be True or False, not {self.allow_unknown!r}")
        self._require_whole(1, "clusterings", "dimensions", "max_anchors")
        self._require_whole(0, "rounds", "neighbours", "reach")
        self._require_between(0, 1, "copy_distance", "own_weight", "inertia", "evenness", "stray_match")
        self._require_between(0, 100, "sharpness", "size_weight", "name_weight")
        self._require_between(0.001, inf, "temperature")
        self._require_between(0.01, 100, "answer_reach", "answer_noise", "question_reach")
        if self.random_state is not None:
            self._require_whole(0, "random_state")

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        X_target: ArrayLike | None = None,
        name_vectors: ArrayLike | None = None,
        noun_vectors: ArrayLike | None = None,
        answers: Answers | None = None,
    ) -> Self:
        """As `Adapter.fit`, with a text-image backbone's vectors of some text, if there are any.

        `name_vectors` (K, d) are those of the class names, sorted, and `noun_vectors` (V, d) those of many
        common nouns. With no labelled image, give `name_vectors` as `X` too. `answers` are as for `answer`.
        """
        source, codes, target = self.checked_inputs(X, y, X_target)
        self.conclude(self.examine(source, codes, target, name_vectors, noun_vectors), GATES)
        if answers:
            vars(self).update(vars(self.answer(answers)))
        return self

    def examine(
        self,
        source: np.ndarray,
        codes: np.ndarray,
        target: np.ndarray,
        name_vectors: ArrayLike | None,
        noun_vectors: ArrayLike | None,
    ) -> Findings:
        """The first half of `fit`, which `perf.fit_gate` learns from. It takes `checked_inputs`."""
        texts, classes = self._checked_texts(name_vectors, noun_vectors), len(self.classes_)
        names_alone = texts and len(source) == classes and np.array_equal(source, texts[0][codes])
        random, whole = np.random.default_rng(self.random_state), target
        may_reject = self.allow_unknown and target is not source
        sampled = source_anchors(source, codes, self.max_anchors, self.copy_distance, random)
        order = shuffled_by_content(target, random)
        anchors = distinct_rows(target, order, self.max_anchors, classes, self.copy_distance)
        source, codes, target = source[sampled], codes[sampled], target[anchors]

        naming, self.name_trust_ = None, 0.0
        self.name_axes_ = np.zeros((self.n_features_in_, classes), np.float32)
        matches = Matches(
            np.zeros((classes, classes), np.float32), np.zeros((len(target), classes), np.float32)
        )
        if texts:
            naming = weigh_names(texts[0], texts[1], None if names_alone else source, codes, target)
            self.name_trust_, self.name_axes_ = naming.trust, self.name_weight * naming.trust * naming.axes
            centred = naming.class_means - naming.class_means.mean(axis=0)
            matches = Matches(centred @ self.name_axes_, naming.target @ self.name_axes_)

        domains = self._fit_space(source, codes, target)
        metric = domains.first_metric(self)
        labels = self_train(domains, metric, matches, np.ones(len(target), bool), self)
        signs, graph = row_signs(domains, metric, labels, naming, self)
        kind = "names" if names_alone else "images"
        return Findings(
            whole, anchors, may_reject, domains, metric, naming, matches, labels, signs, graph, kind
        )

    def conclude(self, findings: Findings, gates: Mapping[str, Gate]) -> None:
        """The second half of `fit`."""
        for name in (*FOR_ANSWERS, *BINDINGS):  # of an earlier fit
            vars(self).pop(name, None)
        verdict = judge(findings.signs, gates[findings.kind], findings.may_reject)
        labels, known = findings.labels, ~verdict.rejected
        if verdict.many_are_new and known.any():
            labels = self_train(findings.domains, findings.metric, findings.matches, known, self)

        self.openness_ = verdict.openness
        self.centre_, self.metric_ = findings.domains.centre + labels.shift, labels.metric
        self.prototypes_, self.bias_ = labels.prototypes, labels.bias
        self.anchors_, self.anchor_scores_ = labels.rows, labels.scores
        self.anchor_verdicts_ = np.stack([verdict.rejected, verdict.new, verdict.right], 1, dtype=np.float32)
        self.usual_distance_ = max(1 - float(np.median(labels.graph.closest)), COSINE_NOISE)
        self.stray_cut_ = (
            self.stray_match * float(np.median(familiarity(labels))) if findings.may_reject else -1.0
        )

        self._keep_for_answers(findings, labels, verdict)
        found = self._label_target(findings.target)
        self.absent_classes_ = self.classes_[
            absent_classes(found, labels.likeness, verdict.new, self.temperature)
        ]
        self._group_unknowns(
            found, lambda: grouping_directions(findings.domains.target, findings.metric, self)
        )
        if (naming := findings.naming) and (count := len(self.group_nouns_)):
            sums = group_sums(findings.target, self.unknown_groups_ + 1, count + 1)[1:]
            self.group_nouns_ = best_nouns(sums, naming.target, naming.noun_axes)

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
        self._record(labelling := _joined(labellings))
        return labelling[0]

    def _checked_texts(self, names: ArrayLike | None, nouns: ArrayLike | None) -> list[np.ndarray]:
        if (names is None) != (nouns is None):
            raise InputError("give name_vectors and noun_vectors together, or neither")
        given = {} if names is None else {"name_vectors": names, "noun_vectors": nouns}
        texts = [check_array(each, dtype=np.float32, input_name=name) for name, each in given.items()]
        for name, each in zip(given, texts, strict=True):
            if each.shape[1] != self.n_features_in_:
                raise InputError(f"{name} has {each.shape[1]} features, but X has {self.n_features_in_}")
        if texts and len(texts[0]) != len(self.classes_):
            raise InputError(f"name_vectors has {len(texts[0])} rows, for {len(self.classes_)} classes")
        return texts

    def _fit_space(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Domains:
        rows = root_normalised(np.concatenate([source, target]))
        self.mean_ = rows.mean(axis=0)
        rows -= self.mean_
        self.axes_ = leading_axes(rows, self.dimensions)
        source, target = np.split(unit(rows @ self.axes_), [len(source)])
        class_means = group_means(source, codes, len(self.classes_))
        centre = class_means.mean(axis=0)
        return Domains(source - centre, codes, class_means - centre, target - centre, centre)

    def _keep_for_answers(self, findings: Findings, labels: Labels, verdict: Verdict) -> None:
        """Half precision is enough for all that is large."""
        self.anchor_rows_, self.may_reject_ = findings.anchors, findings.may_reject
        self.plain_axes_ = np.linalg.solve(labels.metric, findings.metric)
        self.plain_prototypes_ = unit(findings.domains.class_means @ findings.metric)
        self.plain_closest_, self.plain_cosines_ = findings.graph.search
        matches = findings.matches.target
        self.anchor_names_ = (matches - matches.mean(axis=0)).astype(np.float16)
        self.anchor_signs_ = np.stack([findings.signs[name] for name in KEPT_SIGNS], dtype=np.float32)
        self.case_chances_, self.anchor_new_if_ = verdict.chances, verdict.new_if.astype(np.float32)
        self.anchor_features_ = self.noun_axes_ = np.empty((0, 0), np.float16)
        if naming := findings.naming:
            self.anchor_features_ = naming.target.astype(np.float16)
            self.noun_axes_ = (naming.noun_axes / np.abs(naming.noun_axes).max()).astype(np.float16)

    def _classify(self, rows: np.ndarray) -> Labelling:
        return _joined(self._consult(rows[block])[1] for block in blocks(len(rows)))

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

    def _places(self) -> Places:
        check_is_fitted(self, "transduction_")
        if not hasattr(self, "target_points_"):
            raise InputError(
                "this model was saved without its target, so it can take no answers; fit it again"
            )
        return Places(self.target_points_, self.target_closest_, self.target_cosines_, self.target_keys_)

    def _group_unknowns(self, found: np.ndarray, directions: Callable[[], np.ndarray]) -> None:
        """`directions` are the anchors', and are made only if some are rejected."""
        places, unknown = self._places(), np.flatnonzero(found == UNKNOWN)
        codes = found[self.anchor_rows_]
        rejected = codes == UNKNOWN
        of_rejected = candidate_classes(directions(), codes, self) if rejected.any() else codes[:0]
        groups = unknown_row_groups(places, unknown, self.anchors_, rejected, of_rejected)
        self.unknown_groups_ = np.full(len(found), NO_GROUP)
        self.unknown_groups_[unknown] = groups

        points = places.of(unknown).points
        means = unit(group_sums(points, groups, groups.max(initial=NO_GROUP) + 1))
        self.group_typicality_ = np.zeros(len(found), np.float32)
        self.group_typicality_[unknown] = (1 + np.einsum("nd,nd->n", points, means[groups])) / 2
        sources = getattr(self, "source_classes_", self.classes_)
        prototypes = getattr(self, "first_prototypes_", self.prototypes_)
        self.group_classes_ = sources[(means @ prototypes.T).argmax(axis=1)]
        self.group_nouns_ = np.full(len(means), -1)

    def questions(self, count: int, skip: Collection[int] = ()) -> np.ndarray:
        """The unanswered rows of the target that are most worth answering next, and no copy of another."""
        places, done = self._places(), np.array([*getattr(self, "answered_rows_", ()), *skip], int)
        is_free = ~np.isin(places.keys, places.keys[done])
        anchors = places.of(self.anchor_rows_)
        graph = Graph(self.anchors_, self, (anchors.closest, anchors.cosines))
        new = self.anchor_verdicts_[:, 1:2]
        chances = np.hstack([(1 - new) * softmax(self.anchor_scores_ / self.temperature, axis=1), new])
        rows, free = graph.smoothed_directions(self.anchors_), is_free[self.anchor_rows_]
        asked = self.anchor_rows_[by_worth_of_asking(rows, chances, free, self.openness_, count, self)]
        others = np.argsort(self.confidence_, kind="stable")
        return places.without_copies(np.append(asked, others[is_free[others]]))[:count]

    def labels_given(self, answers: Answers, rows: np.ndarray) -> np.ndarray:
        """As `Adapter.labels_given`, but it labels no other row, and groups nothing."""
        places, (answered, labels) = self._places(), self._checked_answers(answers)
        if not len(answered):
            return getattr(self, "first_labels_", self.transduction_)[rows]
        taught, is_known = copy(self), labels != self._unknown_label()
        taught.source_classes_ = getattr(self, "source_classes_", self.classes_)
        taught.classes_ = np.union1d(taught.source_classes_, labels[is_known])
        codes = np.where(is_known, np.searchsorted(taught.classes_, labels), UNKNOWN)
        taught._forget()
        taught._teach(answered, codes)
        rows = np.arange(len(places.keys))[rows]
        found = taught._follow(places.of(rows))[1][0]
        own, which = looked_up(rows, answered)
        found[own] = codes[which]  # copies may have been answered differently
        return taught.labels_of(found)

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
        ground = self._teach(rows, codes)
        found, confidence = _joined(self._follow(places.of(block))[1] for block in blocks(len(places.keys)))
        found[rows] = codes
        self._record((found, confidence))
        absent = absent_classes(found, self.anchor_scores_, self.anchor_verdicts_[:, 1], self.temperature)
        self.absent_classes_ = self.classes_[absent]
        self._group_unknowns(found, lambda: ground.smooth)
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
        state = vars(self)
        for name in RENEWED:
            state[name] = state.setdefault(f"first_{name}", state[name])
        for name in BINDINGS:
            state.pop(name, None)

    def groundwork(self) -> Groundwork:
        """What answers are added to."""
        anchors = self._places().of(self.anchor_rows_)
        scores, verdicts = (
            getattr(self, f"first_{name}", getattr(self, name))
            for name in ("anchor_scores_", "anchor_verdicts_")
        )
        plain = unit(self.anchors_ @ self.plain_axes_)
        plain_graph = Graph(plain, self, (self.plain_closest_, self.plain_cosines_))
        return Groundwork(
            places=anchors,
            to_plain=self.plain_axes_,
            plain=plain,
            smooth=plain_graph.smoothed_directions(plain),
            plain_prototypes=self.plain_prototypes_,
            plain_graph=plain_graph,
            graph=Graph(self.anchors_, self, (anchors.closest, anchors.cosines)),
            scores=scores,
            name_matches=self.anchor_names_.astype(np.float32),
            signs=dict(zip(KEPT_SIGNS, self.anchor_signs_, strict=True)) | {"right": verdicts[:, 2]},
            chances=self.case_chances_,
            new_if=np.pad(self.anchor_new_if_.T, ((0, 0), (1, 0))),
            may_reject=self.may_reject_,
        )

    def _teach(self, rows: np.ndarray, codes: np.ndarray) -> Groundwork:
        """Renews all that labels a row."""
        places, ground = self._places(), self.groundwork()
        self.bound_keys_, firsts = np.unique(places.keys[rows], return_index=True)
        self.bound_codes_ = codes[firsts]
        # Beliefs have the source's classes first, then the named ones, and the unknown last.
        order = np.argsort(~np.isin(self.classes_, self.source_classes_), kind="stable")
        columns = np.append(np.argsort(order), len(order))
        replies = replies_of(
            places, rows[firsts], columns[self.bound_codes_], len(self.source_classes_), len(order)
        )
        signs = spread(ground, replies, self)
        scores, rejected, chances = believe(signs, self.answer_weights, self.may_reject_)

        answered, which = looked_up(ground.places.keys, self.bound_keys_)
        chances[answered] = one_hot(columns[self.bound_codes_[which]], len(columns))
        rejected[answered] = chances[answered, -1] > 0
        scores[answered] -= ANSWER_LEAD * (1 - chances[answered, :-1])
        scores[answered] *= 1 - chances[answered, :-1]
        new, chances, scores = chances[:, -1], chances[:, columns[:-1]], scores[:, columns[:-1]]
        right = chances[np.arange(len(new)), scores.argmax(axis=1)] / np.maximum(1 - new, TINY)
        self.anchor_scores_ = self.temperature * scores
        self.anchor_verdicts_ = np.stack([rejected, new, right], 1, dtype=np.float32).clip(0, 1)

        sums = chances.T**2 @ self.anchors_
        sums[order[: len(self.prototypes_)]] += 3 * self.prototypes_
        self.prototypes_, self.bias_ = unit(sums), np.zeros(len(order), np.float32)
        self.name_axes_ = np.zeros((self.n_features_in_, len(order)), np.float32)
        is_new = (replies.columns == len(self.source_classes_)).any()
        self.openness_ = 1.0 if is_new else min(self.openness_, signs.openness)
        return ground


def _joined(parts: Iterable[Labelling]) -> Labelling:
    codes, confidence = zip(*parts, strict=True)
    return np.concatenate(codes), np.concatenate(confidence)
