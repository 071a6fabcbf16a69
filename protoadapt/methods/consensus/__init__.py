"""Adaptation that is not told which classes are shared. docs/consensus.md explains it on one page."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array

from protoadapt.errors import InputError
from protoadapt.methods.base import Answers
from protoadapt.methods.consensus.anchors import distinct_rows, shuffled_by_content, source_anchors
from protoadapt.methods.consensus.discovery import absent_classes, grouping_directions
from protoadapt.methods.consensus.evidence import Signs, familiarity, row_signs
from protoadapt.methods.consensus.follower import BINDINGS
from protoadapt.methods.consensus.gate import Gate, Verdict, judge
from protoadapt.methods.consensus.learner import Learner
from protoadapt.methods.consensus.names import Naming, best_nouns, weigh_names
from protoadapt.methods.consensus.places import COSINE_NOISE
from protoadapt.methods.consensus.self_training import Labels, Matches, self_train
from protoadapt.methods.consensus.space import Domains, Graph, group_means, leading_axes, root_normalised
from protoadapt.methods.consensus.spreading import KEPT_SIGNS
from protoadapt.methods.consensus.weights import GATES
from protoadapt.methods.prototypes import group_sums, unit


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
class Consensus(Learner):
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

    uses_names = True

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

    def check_params(self) -> None:
        if not isinstance(self.allow_unknown, bool | np.bool_):
            raise InputError(f"allow_unknown must be True or False, not {self.allow_unknown!r}")
        self._require_whole(1, "clusterings", "dimensions", "max_anchors")
        self._require_whole(0, "rounds", "neighbours", "reach")
        self._require_between(0, 1, "copy_distance", "own_weight", "inertia", "evenness", "stray_match")
        self._require_between(0, 100, "sharpness", "size_weight", "name_weight")
        self._require_between(0.001, inf, "temperature")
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
            self.__dict__.update(vars(self.answer(answers)))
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
        for name in BINDINGS:  # of an earlier fit
            self.__dict__.pop(name, None)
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
        self.plain_axes_ = np.linalg.solve(labels.metric, findings.metric).astype(np.float32)
        self.plain_prototypes_ = unit(findings.domains.class_means @ findings.metric).astype(np.float32)
        self.plain_closest_, self.plain_cosines_ = findings.graph.search
        matches = findings.matches.target
        self.anchor_names_ = (matches - matches.mean(axis=0)).astype(np.float16)
        self.anchor_signs_ = np.stack([findings.signs[name] for name in KEPT_SIGNS], dtype=np.float32)
        self.case_chances_, self.anchor_new_if_ = verdict.chances, verdict.new_if.astype(np.float32)
        self.anchor_features_ = self.noun_axes_ = np.empty((0, 0), np.float16)
        if naming := findings.naming:
            self.anchor_features_ = naming.target.astype(np.float16)
            self.noun_axes_ = (naming.noun_axes / np.abs(naming.noun_axes).max()).astype(np.float16)
