import numpy as np
import pytest

from protoadapt.scores import label_free_measures, score, score_name


def test_h_score_averages_over_shared_classes_only():
    truth = np.array(["a", "a", "a", "a", "b", "x", "x", "y", "y"])
    predicted = np.array(["a", "a", "unknown", "c", "b", "unknown", "a", "a", "b"])
    assert score(truth, predicted, ["a", "b", "c"]) == pytest.approx(
        {"score": 37.5, "known": 75, "unknown": 25}
    )


def test_accuracy_is_over_samples_and_a_rejection_is_wrong():
    found = score(np.array([0, 0, 0, 1]), np.array([0, 0, 0, -1]), [0, 1, 2])
    assert found == {"score": 75, "known": 50}


def test_never_rejecting_scores_zero():
    assert score(np.array([0, 5]), np.array([0, 0]), [0, 1])["score"] == 0


def test_a_closed_setting_scores_accuracy_whatever_the_target_holds():
    found = score(np.array([0, 0, 0, 5]), np.array([0, 0, 0, 0]), [0, 1], closed=True)
    assert found == {"score": 75, "known": 100, "unknown": 0}
    assert (score_name(found, closed=True), score_name(found), score_name(["known"])) == (
        "accuracy",
        "H-score",
        "accuracy",
    )


def test_label_free_measures():
    by_seed = [np.array(["a", "b", "unknown", "unknown"]), np.array(["unknown"] * 4)]
    assert [label_free_measures(by_seed, seed, 2) for seed in (0, 1)] == [
        {"unknown_share": 50, "class_balance": 100, "seed_agreement": 50},
        {"unknown_share": 100, "class_balance": 0, "seed_agreement": 50},
    ]
