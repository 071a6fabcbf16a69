"""Consensus on synthetic domains whose classes are known by construction."""

from collections.abc import Iterable

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import adjusted_rand_score, roc_auc_score, silhouette_score

from perf.cases import Case
from perf.held_out import examined
from protoadapt.errors import InputError
from protoadapt.methods.consensus import Consensus
from protoadapt.methods.consensus.discovery import _silhouette
from protoadapt.methods.consensus.gate import at_likeliest_share, best_rejections
from protoadapt.methods.consensus.space import leading_axes, nearest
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


@pytest.mark.parametrize(
    "params",
    [{"rounds": -1}, {"neighbours": -1}, {"allow_unknown": "no"}, {"temperature": 0}, {"inertia": 2}],
)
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


@pytest.mark.parametrize("allow_unknown", [True, False])
def test_openness_says_whether_anything_is_new(allow_unknown: bool) -> None:
    closed, opened = (
        Consensus(allow_unknown=allow_unknown).fit(SOURCE, LABELS, X_target=target).openness_
        for target in (domain(range(8), shift=1)[0], TARGET)
    )
    assert 0 <= closed < 0.1 and 0.9 < opened <= 1


def test_one_crowded_class_does_not_hide_the_others_nor_make_them_absent() -> None:
    target, truth = map(np.concatenate, zip(domain([0], 200, 1), domain(range(1, 8), 3, 1, 1), strict=True))
    model = Consensus().fit(SOURCE, LABELS, X_target=target)
    assert np.mean(model.transduction_[truth > 0] == truth[truth > 0]) > 0.9
    assert np.mean(model.transduction_ == truth) > 0.98 and not len(model.absent_classes_)


def blurred(rows: np.ndarray, noise: float, seed: int = 5) -> np.ndarray:
    return rows + noise * np.random.default_rng(seed).standard_normal(rows.shape, np.float32)


HARD_TARGET = blurred(TARGET, 2)


@pytest.mark.parametrize("max_anchors", [100, 5000])
def test_the_order_of_the_rows_changes_nothing(max_anchors: int) -> None:
    first, second = (np.random.default_rng(0).permutation(len(each)) for each in (LABELS, TRUTH))
    plain = Consensus(max_anchors=max_anchors).fit(SOURCE, LABELS, X_target=HARD_TARGET)
    mixed = Consensus(max_anchors=max_anchors).fit(SOURCE[first], LABELS[first], X_target=HARD_TARGET[second])
    assert np.array_equal(mixed.transduction_, plain.transduction_[second])
    np.testing.assert_allclose(mixed.confidence_, plain.confidence_[second], atol=1e-3)


def test_the_seed_changes_nothing_if_all_rows_are_anchors() -> None:
    first, second = (Consensus(random_state=seed).fit(SOURCE, LABELS, HARD_TARGET) for seed in (1, 2))
    assert np.array_equal(first.transduction_, second.transduction_)


@pytest.mark.parametrize("noise", [0, 0.03], ids=["copies", "near copies"])
def test_copies_count_once(noise: float) -> None:
    rows = np.repeat(range(len(TRUTH)), np.random.default_rng(0).integers(1, 10, len(TRUTH)))
    copies = blurred(HARD_TARGET[rows], noise)
    often = Consensus().fit(np.tile(SOURCE, (3, 1)), np.tile(LABELS, 3), copies)
    kept = np.sort(examined(Case(SOURCE, LABELS, copies, TRUTH[rows]))[1].anchors)
    assert rows[kept].tolist() == list(range(len(TRUTH))) and len(often.anchors_) == len(kept)
    # On the very copies that it kept: on so hard a target, the noise alone would change some labels.
    once = Consensus().fit(SOURCE, LABELS, X_target=copies[kept])
    assert np.array_equal(often.transduction_[kept], once.transduction_)
    assert np.mean(often.transduction_ == once.transduction_[rows]) >= (0.99 if noise else 1)


def test_confidence_ranks_right_above_wrong_for_unknown_too() -> None:
    target, truth = domain([0, 1, 2, 3, 4, 10, 11, 12], size=300, shift=1)
    model = Consensus().fit(SOURCE, LABELS, X_target=blurred(target, 1.6))
    right = model.transduction_ == np.where(truth < 8, truth, -1)
    for rows in (model.transduction_ == -1, model.transduction_ >= 0):
        assert (~right[rows]).sum() >= 10  # or the figure is noise
        assert roc_auc_score(right[rows], model.confidence_[rows]) > 0.8


# As in a text-image model, texts lie apart from the images, and near each other.
NOUNS = CLASS_MEANS + 1.5 * np.random.default_rng(4).standard_normal(WIDTH)


def test_names_tell_apart_classes_whose_source_images_mislead() -> None:
    source, labels = domain(range(8), size=2)
    problem = blurred(source, 3), labels, blurred(domain(range(8), shift=1)[0], 2, seed=6)
    plain, named = (
        np.mean(Consensus(allow_unknown=False).fit(*problem, *texts).transduction_ == LABELS)
        for texts in ((), (NOUNS[:8], NOUNS))
    )
    assert named > plain + 0.02


@pytest.mark.parametrize(
    "names", [NOUNS[40:48], np.roll(NOUNS[:8], 1, axis=0)], ids=["meaningless", "mixed up"]
)
def test_names_that_do_not_fit_the_source_do_no_harm(names: np.ndarray, universal: Consensus) -> None:
    model = Consensus().fit(SOURCE, LABELS, TARGET, names, NOUNS)
    assert model.name_trust_ < 0.2
    assert np.mean(model.transduction_ == universal.transduction_) > 0.99


def test_each_group_gets_its_noun_and_its_nearest_class() -> None:
    model = Consensus().fit(SOURCE, LABELS, TARGET, NOUNS[:8], NOUNS)
    assert model.name_trust_ == 1 and sorted(model.group_nouns_) == [10, 11, 12]
    kin = 0.4 * CLASS_MEANS[6] + domain([10], shift=1)[0]
    model.fit(SOURCE, LABELS, np.vstack([kin, TARGET[TRUTH != 10]]))
    assert model.group_classes_[model.unknown_groups_[0]] == 6 and set(model.group_nouns_) == {-1}


@pytest.mark.parametrize("present", [range(8), [0, 1, 2, 3, 4, 10, 11, 12]], ids=["closed", "universal"])
def test_names_alone_label_a_target(present: Iterable[int]) -> None:
    target, truth = domain(present, shift=1)
    found = Consensus().fit(NOUNS[:8], np.arange(8), target, NOUNS[:8], NOUNS).transduction_
    assert score(truth, found, range(8))["score"] > 95


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ((NOUNS[:8], None), "together"),
        ((NOUNS[:7], NOUNS), "7 rows"),
        ((NOUNS[:8], NOUNS[:, :9]), "9 features"),
    ],
)
def test_refuses_texts_that_do_not_fit(texts: tuple, message: str) -> None:
    with pytest.raises(InputError, match=message):
        Consensus().fit(SOURCE, LABELS, TARGET, *texts)


def test_rejects_nothing_if_surely_nothing_is_new_and_the_suspects_if_something_is() -> None:
    new_if, right = np.tile([0.01, 0.99, 0.02, 0.9], (2, 1)), np.full(4, 0.8)
    assert not best_rejections(np.array([1, 0, 0]), new_if, right).any()
    assert best_rejections(np.array([0, 0, 1]), new_if, right).tolist() == [False, True, False, True]


@pytest.mark.parametrize("share", [0.02, 0.15, 0.5, 0.9])
def test_the_share_of_new_rows_comes_from_the_data(share: float) -> None:
    is_new = np.arange(5000) < 5000 * share
    sign = np.random.default_rng(0).normal(np.where(is_new, 1, -1))  # so the log odds are twice the sign
    assert at_likeliest_share(expit(2 * sign)).mean() == pytest.approx(share, abs=0.015)


def test_the_silhouette_is_scikit_learns() -> None:
    rows = unit(HARD_TARGET)
    ours = _silhouette(rows, np.unique(TRUTH, return_inverse=True)[1], np.full(len(rows), np.inf))
    assert ours == pytest.approx(silhouette_score(rows, TRUTH, metric="cosine"), abs=1e-5)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (5, 5), (14, 13), (27, 13), (1001, 1), (1001, 13)])
def test_nearest_agrees_with_a_full_sort(size: int, count: int) -> None:
    queries, points = np.split(np.random.default_rng(size).standard_normal((600 + size, 8)), [600])
    found, products = nearest(queries, points, count)
    assert np.array_equal(found, np.argsort(-queries @ points.T)[:, :count])
    np.testing.assert_allclose(products, -np.sort(-queries @ points.T)[:, :count], atol=1e-5)


def test_leading_axes_are_orthonormal_and_span_rows_of_low_rank() -> None:
    random = np.random.default_rng(3)
    rows = unit(random.standard_normal((300, 12)) @ CLASS_MEANS[:12]).astype(np.float32)
    axes = leading_axes(rows, 16)
    np.testing.assert_allclose(axes.T @ axes, np.eye(12), atol=1e-3)
    np.testing.assert_allclose(rows @ axes @ axes.T, rows, atol=1e-3)
