"""What every estimator shares: input checks, and the mapping between labels and class codes."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence, Sized
from copy import copy
from math import inf
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN, UNKNOWN_NAME
from protoadapt.methods.prototypes import blocks
from protoadapt.methods.searches import check_calling_search

# These fitted attributes describe the target or the training, and have no part in labelling later rows.
ABOUT_THE_TRAINING = ("round_codes_", "log_probabilities_", "curves_", "curve_steps_")
ABOUT_THE_FIT = (
    *("transduction_", "confidence_", "unknown_groups_", "group_classes_", "group_nouns_"),
    "group_typicality_",
    *ABOUT_THE_TRAINING,
)
# Nor have these, which only `answer` and `questions` need.
FOR_ANSWERS = (
    *("source_classes_", "first_labels_", "first_confidence_", "answered_rows_", "answered_labels_"),
    # Consensus: where the target's rows lie, what it knew of its anchors, and what answers replace.
    *("target_points_", "target_closest_", "target_cosines_", "target_keys_", "anchor_rows_", "may_reject_"),
    *("plain_axes_", "plain_prototypes_", "plain_closest_", "plain_cosines_", "anchor_names_", "noun_axes_"),
    *("anchor_signs_", "case_chances_", "anchor_new_if_", "anchor_features_"),
    *("first_anchor_scores_", "first_anchor_verdicts_", "first_prototypes_", "first_bias_"),
    *("first_name_axes_", "first_openness_", "first_absent_classes_", "first_unknown_groups_"),
    *("first_group_typicality_", "first_group_classes_", "first_group_nouns_"),
)

# For some rows of the target: a source class, a new class's name, or the label of the unknown.
Answers = Mapping[int, Any]

# A class code (or UNKNOWN) and a confidence between 0 and 1 for each row.
Labelling = tuple[np.ndarray, np.ndarray]


class Problem(NamedTuple):
    """The arguments of `fit`."""

    X: np.ndarray
    y: np.ndarray
    X_target: np.ndarray
    target_views: np.ndarray | None = None
    name_vectors: np.ndarray | None = None
    noun_vectors: np.ndarray | None = None
    source_rotations: np.ndarray | None = None
    target_rotations: np.ndarray | None = None


class Adapter(ClassifierMixin, BaseEstimator):
    """Base of all methods. A subclass works on float32 rows and class codes 0..K-1.

    It must not write to its inputs, and keeps what `_classify` needs in public arrays or numbers whose
    names end in an underscore, so that a model can be saved without pickle.

    Attributes:
        classes_: (K,) the source classes, sorted.
        transduction_: (n_target,) the labels of `X_target`.
        confidence_: (n_target,) from 0 to 1; ranks those labels, and is not a calibrated probability.
        answered_rows_, answered_labels_, source_classes_: after `answer`, which may add to `classes_`.
    """

    rejects: ClassVar[bool] = False  # can answer "unknown"
    uses_views: ClassVar[bool] = False  # `fit` takes `target_views`
    uses_rotations: ClassVar[bool] = False  # `fit` needs `source_rotations` and `target_rotations`
    uses_names: ClassVar[bool] = False  # `fit` takes `name_vectors` and `noun_vectors`
    learns_from_answers: ClassVar[bool] = False  # or else an answer binds only its own row
    can_be_saved: ClassVar[bool] = True
    max_rows: ClassVar[float] = inf  # of source and target together
    max_pairs: ClassVar[float] = inf  # of a source row and a target row
    fits_at_once: ClassVar[int] = 1  # how many fits `fit_many` likes to be given together
    # Lets `Pipeline(..., transform_input=["X_target"])` route the target with no further set-up.
    __metadata_request__fit: ClassVar = {"X_target": True}

    def __sklearn_clone__(self) -> Self:
        check_calling_search(self)
        return super().__sklearn_clone__()

    def fit(self, X: ArrayLike, y: ArrayLike, X_target: ArrayLike | None = None) -> Self:
        """Learn from `X` (n_source, d) and `y` (n_source,), and label `X_target` (n_target, d).

        Without `X_target` the source stands in as its own target, as if an equal array were given.
        """
        source, codes, target = self.checked_inputs(X, y, X_target)
        self._record(self._checked_labelling(self._adapt(source, codes, target), len(target)))
        return self

    @classmethod
    def fit_many(cls, fits: Sequence[tuple[Self, Problem]]) -> None:
        """Fit each estimator to its problem, with the results of `fit`. Some methods do that faster."""
        extras = ["target_views"] * cls.uses_views + ["name_vectors", "noun_vectors"] * cls.uses_names
        extras += ["source_rotations", "target_rotations"] * cls.uses_rotations
        for estimator, problem in fits:
            estimator.fit(*problem[:3], **{name: getattr(problem, name) for name in extras})

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Label later rows (n, d) of the target domain, each on its own."""
        return self.predict_with_confidence(X)[0]

    def predict_with_confidence(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Labels (n,) and confidences (n,) of later rows."""
        codes, confidence = self._classify(self._later_rows(X))
        return self.labels_of(codes), confidence

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """(n, K) scores of later rows, highest for the class that a row gets unless it is unknown.

        With two classes it is (n,), the second's score less the first's.
        """
        rows = self._later_rows(X)
        scores = np.concatenate([self._class_scores(rows[block]) for block in blocks(len(rows))])
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def answer(self, answers: Answers) -> Self:
        """A copy that has these answers, in place of any earlier ones. This estimator stays as it is."""
        check_is_fitted(self, "transduction_")
        taught = copy(self)
        if not hasattr(self, "source_classes_"):
            taught.source_classes_ = self.classes_
            taught.first_labels_, taught.first_confidence_ = self.transduction_, self.confidence_
        taught.transduction_, taught.confidence_ = taught.first_labels_, taught.first_confidence_
        rows, labels = taught.answered_rows_, taught.answered_labels_ = self._checked_answers(answers)
        if self.learns_from_answers:
            taught._learn(rows, taught._add_named_classes(labels))
        taught.transduction_ = taught.transduction_.astype(np.result_type(taught.transduction_, labels))
        taught.confidence_ = taught.confidence_.copy()
        taught.transduction_[rows], taught.confidence_[rows] = labels, 1
        return taught

    def questions(self, count: int, skip: Collection[int] = ()) -> np.ndarray:
        """The unanswered rows of the target that are most worth answering next: here, the least sure."""
        order = np.argsort(self.confidence_, kind="stable")
        return order[~np.isin(order, [*getattr(self, "answered_rows_", ()), *skip])][:count]

    def labels_given(self, answers: Answers, rows: np.ndarray) -> np.ndarray:
        """The labels that these rows of the target would have, with those answers."""
        return self.answer(answers).transduction_[rows]

    def look_alikes(self, row: int, count: int) -> np.ndarray:
        """Other rows of the target, the most like this one first; none if the method keeps no features."""
        return np.empty(0, int)

    def likely_labels(self, row: int, count: int) -> np.ndarray:
        """Classes for a row of the target, the likeliest first: here, its own and then the largest."""
        sizes = Counter(self.transduction_.tolist())
        classes = np.setdiff1d(np.union1d(self.classes_, self.transduction_), [self._unknown_label()])
        order = np.lexsort(([-sizes[name] for name in classes.tolist()], classes != self.transduction_[row]))
        return classes[order[:count]]

    def fitted_state(self) -> dict[str, np.ndarray]:
        names = (name for name in vars(self) if name.endswith("_") and not name.startswith("_"))
        return {name: np.asarray(getattr(self, name)) for name in names}

    def restore(self, state: Mapping[str, np.ndarray]) -> Self:
        """The reverse of `fitted_state`. Other entries are ignored."""
        for name, value in state.items():
            if name.endswith("_") and not name.startswith("_"):
                setattr(self, name, value if value.ndim else value.item())
        return self

    def labels_of(self, codes: np.ndarray) -> np.ndarray:
        """The labels that class codes stand for, in a dtype wide enough to say "unknown"."""
        if not self.rejects:
            return self.classes_[codes]
        # UNKNOWN is -1, so it indexes the appended label.
        if self.classes_.dtype.kind in "biu":
            return np.append(self.classes_.astype(np.int64), UNKNOWN)[codes]
        return np.append(self.classes_, self._unknown_label())[codes]

    @classmethod
    def check_size(cls, source_rows: int, target_rows: int) -> None:
        """Refuse at once what would take hours, or more memory than a workstation has."""
        if source_rows + target_rows > cls.max_rows:
            limit = f"{cls.max_rows:,.0f} rows in all"
        elif source_rows * target_rows > cls.max_pairs:
            limit = f"{cls.max_pairs:,.0f} pairs of a source and a target row"
        else:
            return
        raise InputError(
            f"{cls.__name__} takes at most {limit}, and here are {source_rows:,} and {target_rows:,} rows; "
            "consensus, mncp and cpr handle any size"
        )

    def check_params(self) -> None:
        """Raise `InputError` for a parameter out of range."""

    def _adapt(self, source: np.ndarray, codes: np.ndarray, target: np.ndarray) -> Labelling:
        raise NotImplementedError

    def _classify(self, rows: np.ndarray) -> Labelling:
        raise NotImplementedError

    def _learn(self, rows: np.ndarray, codes: np.ndarray) -> None:
        """Label the target anew, from the fit and these answers alone. Arrays are replaced, never changed."""
        raise NotImplementedError

    def _add_named_classes(self, labels: np.ndarray) -> np.ndarray:
        """The classes become the source's and those that these answers name. It gives the answers' codes."""
        is_known = labels != self._unknown_label()
        self.classes_ = np.union1d(self.source_classes_, labels[is_known])
        return np.where(is_known, np.searchsorted(self.classes_, labels), UNKNOWN)

    def _checked_answers(self, answers: Answers) -> tuple[np.ndarray, np.ndarray]:
        """The rows in order, and their labels."""
        is_text, size = self.classes_.dtype.kind == "U", len(self.transduction_)
        for row, label in answers.items():
            if not isinstance(row, Integral) or not 0 <= int(row) < size:
                raise InputError(f"an answer is for row {row!r}, but the target's are 0 to {size - 1}")
            if not isinstance(label, str if is_text else Real | np.bool_) or label == "" or label != label:
                raise InputError(
                    f"the answer for row {row} is {label!r}; give {'a name' if is_text else 'a number'}, "
                    f"as the classes are, or {self._unknown_label()!r}"
                )
        rows = sorted(answers)
        labels = np.array([answers[row] for row in rows]) if rows else self.classes_[:0]
        return np.array(rows, int), labels

    def _class_scores(self, rows: np.ndarray) -> np.ndarray:
        """(n, K). For a method that gives only labels: more than 0 for the label, and 0 for the rest."""
        codes, confidence = self._classify(rows)
        return (codes[:, None] == np.arange(len(self.classes_))) * (1 + confidence[:, None]) / 2

    def _later_rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self, "transduction_")
        return validate_data(self, X, reset=False, dtype=np.float32)

    def checked_inputs(
        self, X: ArrayLike, y: ArrayLike, X_target: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The source, its class codes and the target, which is the source itself if they are equal."""
        self.check_params()
        for name in FOR_ANSWERS:  # of an earlier fit
            self.__dict__.pop(name, None)
        if isinstance(X, Sized) and isinstance(X_target, Sized):
            self.check_size(len(X), len(X_target))
        source, labels = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(labels)
        if labels.dtype.kind in "OS":
            labels = labels.astype(str)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError(f"the source has one class, {self.classes_[0].item()!r}; two are needed")
        if self.rejects and self._unknown_label() in self.classes_:
            raise InputError(
                f"a source class is called {self._unknown_label()!r}, which {type(self).__name__} "
                "reserves for samples of no source class; rename it"
            )
        if X_target is None:
            return source, codes, source
        target = check_array(X_target, dtype=np.float32, input_name="X_target")
        if target.shape[1] != source.shape[1]:
            raise InputError(f"X_target has {target.shape[1]} features, but X has {source.shape[1]}")
        validate_data(self, X_target, reset=False, skip_check_array=True)  # the names of its columns
        equal = (np.array_equal(source[block], target[block]) for block in blocks(len(source)))
        is_source = len(source) == len(target) and all(equal)
        return source, codes, source if is_source else target

    def _checked_labelling(self, found: Labelling, count: int) -> Labelling:
        """A user's method may give anything, and a stray code would pass for some class."""
        if isinstance(found, tuple) and [np.shape(each) for each in found] == [(count,)] * 2:
            codes, allowed = np.asarray(found[0]), range(UNKNOWN * self.rejects, len(self.classes_))
            if codes.dtype.kind in "iuf" and np.isin(codes, allowed).all():
                return codes.astype(int, copy=False), np.asarray(found[1])
        raise InputError(
            f"{type(self).__name__} must give {count} class codes from 0 to {len(self.classes_) - 1}, or -1 "
            "if it sets rejects = True; _adapt returns them with as many confidences"
        )

    def _record(self, labelling: Labelling) -> None:
        self.transduction_ = self.labels_of(labelling[0])
        self.confidence_ = labelling[1]

    def _unknown_label(self) -> Any:
        return UNKNOWN_NAME if self.classes_.dtype.kind == "U" else UNKNOWN

    def _require_whole(self, minimum: int, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < minimum:
                raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}")

    def _require_between(self, low: float, high: float, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Real) or not low <= float(value) <= high:
                raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
