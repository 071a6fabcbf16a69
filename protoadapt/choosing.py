"""Choosing among candidates with no target label. docs/choosing.md has the regret of each measure.

A candidate is the labels that a fit gave to the target. A measure is in percent, and higher is better.
"Unknown" counts as one more label.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_array, column_or_1d

from protoadapt.errors import InputError
from protoadapt.methods import UNKNOWN
from protoadapt.methods.prototypes import group_sums, unit

COLLAPSED = -100.0  # the measure of a candidate that gives one label to all; no other falls so low
MAX_PROBED_ROWS = 5000  # of each domain

Space = tuple[ArrayLike, ArrayLike]  # one backbone's features of the source and of the target


def probe_agreement(candidates: Sequence[ArrayLike], y: ArrayLike, spaces: Sequence[Space]) -> np.ndarray:
    """For each candidate, how far a linear probe confirms its labels. `y` is the source's labels.

    To compare backbones, give the features of all of them, with their rows in one order.
    """
    probe = Probe(y, spaces)
    return np.array([probe.agreement(labels) for labels in candidates])


def ensemble_agreement(
    candidates: Sequence[ArrayLike], voters: Sequence[ArrayLike] | None = None
) -> np.ndarray:
    """For each candidate, its mean agreement with the voters, who by default are the candidates."""
    voters = candidates if voters is None else voters
    if not len(voters):
        raise InputError("there is no voter to agree with")
    labels = _label_table([*candidates, *voters])
    codes = np.unique_inverse(labels).inverse_indices
    ours, theirs = codes[: len(candidates)], codes[len(candidates) :]
    return np.array([np.mean([beyond_chance(each, vote) for vote in theirs]) for each in ours])


def beyond_chance(codes: np.ndarray, other: np.ndarray) -> float:
    """The share of rows to which both give one label, less that share if the rows were shuffled.

    Unlike Cohen's kappa it is not scaled up, so labels that are nearly all alike stay near 0.
    """
    width = max(codes.max(), other.max()) + 2
    ours, theirs = (np.bincount(each - UNKNOWN, minlength=width) / len(each) for each in (codes, other))
    if np.count_nonzero(ours) < 2:
        return COLLAPSED
    return 100 * float(np.mean(codes == other) - ours @ theirs)


def class_codes(labels: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Places among the sorted `classes`; UNKNOWN for any other label."""
    return np.where(np.isin(labels, classes), np.searchsorted(classes, labels), UNKNOWN)


class Probe:
    """A ridge regression on the source's labels and a candidate's, which labels each target row unseen.

    Leaving a row out has a closed form, and all candidates share the one inverse.
    """

    def __init__(self, y: ArrayLike, spaces: Sequence[Space], penalty: float = 1.0) -> None:
        labels = _label_table([y])[0]
        sources, targets = _checked_spaces(spaces, len(labels))
        self.classes, codes = np.unique(labels, return_inverse=True)
        self.target_size = len(targets[0])
        source_rows, self.rows = _probed_rows(len(labels)), _probed_rows(self.target_size)
        source, self.target = _joined(sources, source_rows), _joined(targets, self.rows)
        self.source_sums = group_sums(source, codes[source_rows] - UNKNOWN, 1 + len(self.classes))
        gram = source.T @ source + self.target.T @ self.target
        gram[np.diag_indices_from(gram)] += penalty
        self.solved = np.linalg.solve(gram, self.target.T).T
        self.leverage = np.einsum("nd,nd->n", self.solved, self.target)

    def agreement(self, labels: ArrayLike) -> float:
        labels = _label_table([labels])[0]
        if len(labels) != self.target_size:
            raise InputError(f"a candidate has {len(labels)} labels, but the target {self.target_size} rows")
        if (labels.dtype.kind == "U") != (self.classes.dtype.kind == "U"):
            raise InputError("a candidate's labels and the source's must both be names, or both numbers")
        codes = class_codes(labels[self.rows], self.classes)
        return beyond_chance(codes, self.left_out_scores(codes).argmax(axis=1) + UNKNOWN)

    def left_out_scores(self, codes: np.ndarray) -> np.ndarray:
        """(rows, 1 + K), unknown first: what the regression would give each row if fitted without it."""
        columns = codes - UNKNOWN
        scores = self.solved @ (self.source_sums + group_sums(self.target, columns, len(self.source_sums))).T
        scores[np.arange(len(scores)), columns] -= self.leverage
        return scores / (1 - self.leverage[:, None])


def _label_table(labellings: Sequence[ArrayLike]) -> np.ndarray:
    rows = [np.asarray(column_or_1d(each).tolist()) for each in labellings]
    if len(sizes := {len(each) for each in rows}) != 1 or 0 in sizes:
        raise InputError(f"the candidates must label the same rows, but have {sorted(sizes)} labels")
    if len({each.dtype.kind == "U" for each in rows}) > 1:
        raise InputError("the candidates' labels must all be names, or all numbers")
    return np.array(rows)


def _checked_spaces(spaces: Sequence[Space], source_size: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    sources = [check_array(source, input_name="X") for source, _ in spaces]
    targets = [check_array(target, input_name="X_target") for _, target in spaces]
    if not spaces:
        raise InputError("the probe needs the features of at least one backbone")
    for source, target in zip(sources, targets, strict=True):
        if (len(source), *target.shape) != (source_size, len(targets[0]), source.shape[1]):
            raise InputError(
                f"features of shapes {source.shape} and {target.shape} do not fit {source_size} source "
                f"labels and {len(targets[0])} target rows, or differ in width"
            )
    return sources, targets


def _probed_rows(count: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:MAX_PROBED_ROWS])


def _joined(features: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Unit rows about their own domain's mean, in which each backbone weighs the same."""
    chosen = (each[rows].astype(np.float32) for each in features)
    return unit(np.hstack([unit(each - each.mean(axis=0)) for each in chosen]))
