import numpy as np
import pytest

from protoadapt.evaluation.scores import score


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
