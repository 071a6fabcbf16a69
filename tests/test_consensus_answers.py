"""What Consensus learns from answers, and what it asks, on the synthetic domains of test_consensus.py."""

import numpy as np
import pytest
from sklearn.base import clone

from protoadapt.errors import InputError
from protoadapt.methods.base import ABOUT_THE_FIT, FOR_ANSWERS
from protoadapt.methods.consensus import Consensus
from protoadapt.methods.consensus.anchors import content_keys
from tests.test_consensus import HARD_TARGET, LABELS, NOUNS, SOURCE, TARGET, TRUTH, blurred, domain

KNOWN_OR_NOT = np.where(TRUTH < 8, TRUTH, -1)


def truly(rows, truth=KNOWN_OR_NOT) -> dict[int, int]:
    return {int(row): int(truth[row]) for row in rows}


def first_of(label: int) -> int:
    return int(np.flatnonzero(label == TRUTH)[0])


def assert_same_state(first: Consensus, second: Consensus) -> None:
    theirs = second.fitted_state()
    for name, value in first.fitted_state().items():
        assert np.array_equal(value, theirs[name]), name


@pytest.fixture(scope="module")
def easy() -> Consensus:
    return Consensus().fit(SOURCE, LABELS, TARGET, NOUNS[:8], NOUNS)


@pytest.fixture(scope="module", params=[5000, 100], ids=["all rows are anchors", "some are"])
def hard(request) -> Consensus:
    return Consensus(max_anchors=request.param).fit(SOURCE, LABELS, HARD_TARGET)


SOME = truly(range(0, len(TRUTH), 11)) | {first_of(10): 10}


def test_two_rounds_of_questions_mend_labels_that_were_not_asked_about(hard: Consensus) -> None:
    answers = truly(hard.questions(10))
    answers |= truly(hard.answer(answers).questions(10))
    assert len(answers) == 20
    before, after = (
        np.delete(model.transduction_ != KNOWN_OR_NOT, [*answers]).sum()
        for model in (hard, hard.answer(answers))
    )
    assert after < 0.8 * before


def test_only_the_set_of_answers_counts(hard: Consensus) -> None:
    before = clone(hard).restore({name: value.copy() for name, value in hard.fitted_state().items()})
    at_once = hard.answer(SOME)
    assert_same_state(at_once, hard.answer({3: 50, 4: -1}).answer(dict(reversed(SOME.items()))))
    assert_same_state(hard, at_once.answer({}))
    assert_same_state(hard, before)
    assert np.array_equal(at_once.answer({}).predict(TARGET), hard.predict(TARGET))
    assert np.array_equal(at_once.answer({}).questions(5), hard.questions(5))


def test_fit_takes_answers_and_a_later_fit_forgets_them(hard: Consensus) -> None:
    model = clone(hard).fit(SOURCE, LABELS, HARD_TARGET, answers=SOME)
    assert_same_state(model, hard.answer(SOME))
    assert_same_state(model.fit(SOURCE, LABELS, HARD_TARGET), hard)


def test_a_restored_estimator_learns_alike_and_a_bare_model_predicts(hard: Consensus) -> None:
    taught = hard.answer(SOME)
    restored = clone(hard).restore(hard.answer({5: 77}).fitted_state()).answer(SOME)
    assert_same_state(taught, restored)
    assert np.array_equal(restored.questions(5), taught.questions(5))

    state = {
        name: each for name, each in taught.fitted_state().items() if name not in FOR_ANSWERS + ABOUT_THE_FIT
    }
    bare = clone(hard).restore(state | {"transduction_": np.array([])})
    assert np.array_equal(bare.predict(HARD_TARGET), taught.transduction_)
    assert not [name for name in state if name.startswith(("first_", "target_"))]
    with pytest.raises(InputError, match="without its target"):
        bare.questions(1)


@pytest.mark.parametrize("answers", [{}, SOME], ids=["none", "some"])
def test_labels_given_are_those_of_answer(hard: Consensus, answers: dict) -> None:
    rows = np.random.default_rng(0).permutation(len(TRUTH))[:150]
    for model in (hard, hard.answer({0: 99})):
        assert np.array_equal(model.labels_given(answers, rows), hard.answer(answers).transduction_[rows])


def test_predict_gives_any_answered_row_its_answer(hard: Consensus) -> None:
    rows = np.arange(0, len(TRUTH), 7)
    odd = np.resize([7, -1, 40, 6], len(rows))
    taught = hard.answer(dict(zip(rows, odd, strict=True)))
    labels, confidence = taught.predict_with_confidence(HARD_TARGET[rows])
    assert np.array_equal(labels, odd) and (confidence == 1).all()
    best = taught.classes_[taught.decision_function(HARD_TARGET[rows]).argmax(axis=1)]
    assert np.array_equal(best[odd >= 0], odd[odd >= 0])


@pytest.mark.parametrize("params", [{}, {"copy_distance": 0}, {"max_anchors": 20}])
def test_copies_are_asked_about_once_and_share_their_answer(params: dict) -> None:
    rows = HARD_TARGET[::5]
    model = Consensus(**params).fit(SOURCE, LABELS, np.tile(rows, (3, 1)))
    assert sorted(model.questions(1000) % len(rows)) == list(range(len(rows)))
    taught = model.answer({1: 7})
    assert (taught.transduction_[1 :: len(rows)] == 7).all()
    assert sorted(taught.questions(1000, skip=[2, len(rows)]) % len(rows)) == list(range(3, len(rows)))
    assert np.array_equal(taught.questions(3), taught.questions(8)[:3])


def test_a_named_class_takes_its_cluster_and_no_other(easy: Consensus) -> None:
    taught = easy.answer({first_of(11): -5})  # it sorts before the source's classes
    assert taught.classes_.tolist() == [-5, *range(8)]
    assert np.array_equal(taught.transduction_, np.where(TRUTH == 11, -5, KNOWN_OR_NOT))
    later, truth = domain([0, 10, 11], shift=1, seed=1)
    assert np.mean(taught.predict(later) == np.repeat([0, -1, -5], 30)) > 0.97
    assert (taught.decision_function(later[truth == 11]).argmax(axis=1) == 0).all()

    assert np.array_equal(taught.unknown_groups_ >= 0, np.isin(TRUTH, [10, 12]))
    assert sorted(taught.group_nouns_) == [10, 12] and set(taught.group_classes_) <= set(range(8))
    assert taught.absent_classes_.tolist() == [5, 6, 7] and taught.openness_ == 1


def test_answers_move_a_cluster_that_passed_for_a_look_alike() -> None:
    target, truth = domain(range(5), shift=1)
    model = Consensus().fit(SOURCE, LABELS, target)
    rows = np.flatnonzero(truth == 2)
    for label in (6, 50, -1):
        taught = model.answer(dict.fromkeys(rows[:3], label))
        assert np.mean(taught.transduction_ == np.where(truth == 2, label, truth)) > 0.97
        assert label not in taught.absent_classes_
        assert 2 in model.answer(dict.fromkeys(rows, label)).absent_classes_


def test_a_group_put_in_a_class_leaves_the_other_groups_unknown(easy: Consensus) -> None:
    taught = easy.answer(dict.fromkeys(np.flatnonzero(TRUTH == 10), 6))
    assert np.array_equal(taught.transduction_, np.where(TRUTH == 10, 6, KNOWN_OR_NOT))


def test_one_wrong_answer_is_outvoted(easy: Consensus) -> None:
    rows = np.flatnonzero(TRUTH == 1)
    taught = easy.answer(truly(rows[:3]) | {rows[3]: 4})
    assert np.flatnonzero(taught.transduction_ != KNOWN_OR_NOT).tolist() == [rows[3]]


def test_an_unknown_overrules_being_told_only_around_that_image() -> None:
    model = Consensus(allow_unknown=False).fit(SOURCE, LABELS, TARGET)
    assert model.answer(truly([0, 40])).transduction_.min() >= 0
    assert np.array_equal(model.answer({first_of(10): -1}).transduction_ == -1, TRUTH == 10)


def test_openness_falls_as_doubtful_rows_turn_out_known() -> None:
    target, truth = domain(range(8), shift=1)
    model = Consensus().fit(SOURCE, LABELS, blurred(target, 2.5))
    few, more = (model.answer(truly(model.questions(count), truth)).openness_ for count in (3, 20))
    assert more < few < model.openness_
    assert model.answer({0: -1}).openness_ == 1


def test_typical_rows_of_a_group_rank_above_blurred_ones() -> None:
    is_blurred = np.arange(len(TRUTH)) % 5 == 0
    model = Consensus().fit(SOURCE, LABELS, np.where(is_blurred[:, None], blurred(TARGET, 1), TARGET))
    for each in (model, model.answer({0: 0})):
        typicality, unknown = each.group_typicality_, each.transduction_ == -1
        assert typicality[unknown & is_blurred].mean() < typicality[unknown & ~is_blurred].min()
        assert not typicality[~unknown].any()


def test_look_alikes_and_likely_labels(easy: Consensus) -> None:
    row = first_of(10)
    assert set(TRUTH[easy.look_alikes(row, 8)]) == {10}
    assert sorted([row, *easy.look_alikes(row, 1000)]) == list(range(len(TRUTH)))
    assert easy.likely_labels(first_of(3), 3)[0] == 3
    likely = easy.answer({row: 10}).likely_labels(row + 1, 100)
    assert likely[0] == 10 and sorted(likely) == [*range(8), 10]


def test_every_row_may_be_answered() -> None:
    target, truth = domain([0, 1, 2, 10, 11], size=250, shift=1)
    truth[truth == 11] = -1
    taught = Consensus(max_anchors=200).fit(SOURCE, LABELS, target).answer(truly(range(len(truth)), truth))
    assert np.array_equal(taught.transduction_, truth) and not len(taught.questions(5))
    later, truth = domain([0, 1, 2, 10, 11], shift=1, seed=1)
    assert np.mean(taught.predict(later) == np.where(truth == 11, -1, truth)) > 0.97


def test_names_alone_and_text_labels() -> None:
    model = Consensus().fit(NOUNS[:8], list("bcdefghi"), TARGET, NOUNS[:8], NOUNS)
    taught = model.answer({first_of(10): "a long new name", first_of(11): "unknown"})
    assert set(taught.transduction_[TRUTH == 10]) == {"a long new name"}
    assert set(taught.transduction_[TRUTH == 11]) == {"unknown"}


@pytest.mark.parametrize("size", [1, 2, 5])
@pytest.mark.parametrize("label", [3, -1, 50])
def test_tiny_targets(size: int, label: int) -> None:
    model = Consensus().fit(SOURCE[::10], LABELS[::10], TARGET[::40][:size])
    taught = model.answer({model.questions(1)[0]: label})
    assert len(taught.questions(9)) == size - 1 == len(taught.look_alikes(0, 9))
    assert label in taught.transduction_ and np.isfinite(taught.decision_function(TARGET)).all()
    assert ((taught.confidence_ >= 0) & (taught.confidence_ <= 1)).all()


def test_the_keys_that_saved_models_hold_stay_as_they_are() -> None:
    assert content_keys(np.array([[1, 2, 3], [3, 2, 1]], np.float32)).tolist() == [
        6506824333898759232,
        4053673303411098688,
    ]
