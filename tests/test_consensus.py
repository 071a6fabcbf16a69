"""Consensus on synthetic domains whose classes are known by construction."""

from collections.abc import Iterable

import numpy as np
import pytest

from protoadapt.errors import InputError
from protoadapt.evaluation.scores import score
from protoadapt.methods.consensus import Consensus

WIDTH = 64
CLASS_MEANS = np.random.default_rng(0).standard_normal((120, WIDTH))
SHIFT = np.random.default_rng(1).standard_normal(WIDTH)


def domain(
    classes: Iterable[int], size: int = 30, shift: float = 0.0, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    labels = np.repeat(list(classes), size)
    noise = np.random.default_rng([seed, int(10 * shift), 7]).standard_normal((len(labels), WIDTH))
    return (CLASS_MEANS[labels] + shift * SHIFT + 0.7 * noise).astype(np.float32), labels


SOURCE, LABELS = domain(range(8))
TARGET, TRUTH = domain([0, 1, 2, 3, 4, 10, 11, 12], shift=1)


@pytest.fixture(scope="module")
def universal() -> Consensus:
    return Consensus().fit(SOURCE, LABELS, X_target=TARGET)


def test_labels_shared_classes_and_rejects_new_ones(universal: Consensus) -> None:
    assert score(TRUTH, universal.transduction_, range(8))["score"] > 97


def test_names_the_absent_classes(universal: Consensus) -> None:
    assert universal.absent_classes_.tolist() == [5, 6, 7]


def test_only_unknown_rows_have_a_group(universal: Consensus) -> None:
    assert np.array_equal(universal.unknown_groups_ >= 0, universal.transduction_ == -1)


def test_predicts_later_rows(universal: Consensus) -> None:
    later, truth = domain(np.unique(TRUTH), shift=1, seed=1)
    assert score(truth, universal.predict(later), range(8))["score"] > 97


@pytest.mark.parametrize("present", [range(8), range(3)], ids=["closed", "partial"])
def test_rejects_nothing_when_nothing_is_new(present: range) -> None:
    target, truth = domain(present, shift=1)
    assert np.array_equal(Consensus().fit(SOURCE, LABELS, X_target=target).transduction_, truth)


def test_never_says_unknown_when_told_not_to() -> None:
    model = Consensus(allow_unknown=False).fit(SOURCE, LABELS, X_target=TARGET)
    assert model.transduction_.min() >= 0
    assert (model.unknown_groups_ == -1).all()


def test_a_seed_fixes_the_result(universal: Consensus) -> None:
    again = Consensus().fit(SOURCE, LABELS, X_target=TARGET)
    assert np.array_equal(again.confidence_, universal.confidence_)


@pytest.mark.parametrize("params", [{"rounds": -1}, {"neighbours": -1}, {"allow_unknown": "no"}])
def test_refuses_a_bad_param(params: dict) -> None:
    with pytest.raises(InputError, match=next(iter(params))):
        Consensus(**params).fit(SOURCE, LABELS, X_target=TARGET)
