"""Consensus on synthetic domains whose classes are known by construction."""

from collections.abc import Iterable

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from protoadapt.errors import InputError
from protoadapt.methods.consensus import Consensus
from protoadapt.methods.consensus.space import leading_axes, trust_in_neighbours
from protoadapt.methods.prototypes import unit
from protoadapt.scores import score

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


@pytest.mark.parametrize("new_rows", [15, 60, 240, 2160], ids=["6%", "20%", "50%", "90%"])
def test_finds_any_share_of_unknowns(new_rows: int) -> None:
    parts = domain(range(8), shift=1), domain(range(10, 25), size=new_rows // 15, shift=1)
    target, truth = map(np.concatenate, zip(*parts, strict=True))
    found = Consensus().fit(SOURCE, LABELS, X_target=target).transduction_
    assert score(truth, found, range(8))["score"] > 85


@pytest.mark.parametrize(
    ("classes", "source_size", "present", "target_size"),
    [(2, 30, 2, 30), (100, 10, 100, 10), (8, 1, 8, 30), (8, 30, 1, 30), (8, 30, 5, 4)],
    ids=["2 classes", "100 classes", "one source image a class", "target of one class", "target of 20"],
)
def test_awkward_sizes(classes: int, source_size: int, present: int, target_size: int) -> None:
    target, truth = domain(range(present), target_size, shift=0.5)
    model = Consensus().fit(*domain(range(classes), source_size), X_target=target)
    assert np.mean(model.transduction_ == truth) >= 0.95


def test_a_few_anchors_label_all_rows() -> None:
    model = Consensus(max_anchors=100).fit(SOURCE, LABELS, X_target=TARGET)
    assert len(model.anchors_) == 100
    assert score(TRUTH, model.transduction_, range(8))["score"] > 95


def test_groups_are_the_new_classes(universal: Consensus) -> None:
    assert adjusted_rand_score(TRUTH[TRUTH >= 10], universal.unknown_groups_[TRUTH >= 10]) > 0.9


def test_rejects_kinds_that_it_meets_only_later() -> None:
    model = Consensus().fit(SOURCE, LABELS, X_target=domain(range(8), shift=1)[0])
    assert np.mean(model.predict(domain(range(30, 40), shift=1)[0]) == -1) > 0.9


@pytest.mark.parametrize(("noise", "trust"), [(0.5, 1), (3, 0)])
def test_neighbours_are_trusted_only_where_they_share_a_class(noise: float, trust: float) -> None:
    labels = np.repeat(range(20), 30)
    rows = CLASS_MEANS[labels] + noise * np.random.default_rng(2).standard_normal((600, WIDTH))
    assert trust_in_neighbours(unit(rows), labels) == trust


def test_leading_axes_are_orthonormal_and_span_rows_of_low_rank() -> None:
    random = np.random.default_rng(3)
    rows = unit(random.standard_normal((300, 12)) @ CLASS_MEANS[:12]).astype(np.float32)
    axes = leading_axes(rows, 16, random)
    np.testing.assert_allclose(axes.T @ axes, np.eye(12), atol=1e-3)
    np.testing.assert_allclose(rows @ axes @ axes.T, rows, atol=1e-3)
