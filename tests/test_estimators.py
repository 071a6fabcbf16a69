"""The contract that every method keeps."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from protoadapt.methods import METHODS, estimator_class
from protoadapt.methods.ros import ROS
from tests import support
from tests.support import python, rotations_of

QUICK = {
    "cpr": {"steps": 120, "warmup": 60},
    "ovanet": {"steps": 120},
    "uan": {"steps": 30, "learning_rate": 0.01, "width": 8, "threshold": 0.4},
    "cmu": {"warmup": 10, "rounds": 1, "ensemble_steps": 10, "steps": 10, "width": 8},
    "dcc": {"steps": 10, "interval": 5, "learning_rate": 0.01},
    "ros": {"epochs": 20, "learning_rate": 0.01, "width": 16},
    "dance": {"steps": 60, "temperature": 0.1},
    "glc": {"source_epochs": 15, "epochs": 10, "learning_rate": 0.01, "map_rows": 2},
}
BRIEF = support.BRIEF | {
    "cpr": {"steps": 10, "warmup": 5},
    "ovanet": {"steps": 30},
    "consensus": {"clusterings": 2, "rounds": 1},
}
REJECTING = [name for name in METHODS if estimator_class(name).rejects]


class RotatingROS(ROS):
    """Makes its own rotations, since the contract gives a method only rows."""

    def fit(self, X, y, X_target=None):
        source, _, target = self.checked_inputs(X, y, X_target)
        return super().fit(X, y, X_target, rotations_of(source), rotations_of(target))


def made(name, schedules):
    return (RotatingROS if name == "ros" else estimator_class(name))(**schedules.get(name, {}))


def quick(name):
    return made(name, QUICK)


@pytest.fixture(params=METHODS)
def estimator(request):
    return quick(request.param)


def exceptions(estimator):
    named = {}
    if estimator.rejects:
        named["check_classifiers_classes"] = "-1 means unknown, so a class of that name is refused"
    if type(estimator).__name__ in ("CPR", "OVANet", "UAN", "CMU", "DCC", "DANCE", "GLC"):
        named["check_classifiers_train"] = "it rejects some of the rows that it was trained on"
    return named


@parametrize_with_checks(
    [made(name, BRIEF) for name in METHODS],
    expected_failed_checks=exceptions,
    xfail_strict=True,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_highest_score_is_the_label_of_a_known_row(estimator, shifted_blobs):
    source, labels, target, _ = shifted_blobs(new=True)
    found, scores = (
        estimator.fit(source, labels, X_target=target).predict(target),
        estimator.decision_function(target),
    )
    assert scores.shape == (len(target), 3) and (found >= 0).mean() > 0.5
    np.testing.assert_array_equal(scores.argmax(axis=1)[found >= 0], found[found >= 0])


def test_columns_in_another_order_are_refused_by_fit_as_by_predict(estimator, shifted_blobs):
    source, labels, target, _ = shifted_blobs()
    source, target = (pd.DataFrame(rows).add_prefix("x") for rows in (source, target))
    with pytest.raises(ValueError, match="must be in the same order") as by_predict:
        estimator.fit(source, labels, X_target=target).predict(target.iloc[:, ::-1])
    with pytest.raises(ValueError, match="must be in the same order") as by_fit:
        estimator.fit(source, labels, X_target=target.iloc[:, ::-1])
    assert str(by_fit.value) == str(by_predict.value)


def test_a_target_that_equals_the_source_counts_as_the_source(estimator, shifted_blobs):
    source, labels, *_ = shifted_blobs()
    alone = clone(estimator).fit(source, labels)
    for target in (source, source.copy(), source.tolist()):
        estimator.fit(source, labels, X_target=target)
        np.testing.assert_array_equal(estimator.transduction_, alone.transduction_)
        np.testing.assert_array_equal(estimator.confidence_, alone.confidence_)


def test_labels_an_easy_target_and_leaves_its_inputs_alone(estimator, shifted_blobs):
    source, labels, target, truth = shifted_blobs(new=estimator.rejects)
    source.flags.writeable = target.flags.writeable = False
    estimator.fit(source, labels, X_target=target)
    known = truth >= 0
    assert np.mean(estimator.transduction_[known] == truth[known]) > 0.8
    assert np.mean(estimator.predict(target) == estimator.transduction_) > 0.95
    assert estimator.confidence_.shape == truth.shape
    assert 0 <= estimator.confidence_.min() <= estimator.confidence_.max() <= 1


def test_clones_and_pickles_give_the_same_answers(estimator, shifted_blobs):
    source, labels, target, _ = shifted_blobs(new=True)
    twin = clone(estimator).fit(source, labels, X_target=target)
    restored = pickle.loads(pickle.dumps(estimator.fit(source, labels, X_target=target)))
    np.testing.assert_array_equal(twin.confidence_, estimator.confidence_)
    np.testing.assert_array_equal(restored.predict(target), twin.predict(target))


def test_works_in_a_pipeline(estimator, shifted_blobs):
    source, labels, target, truth = shifted_blobs(new=estimator.rejects)
    assert make_pipeline(Normalizer(), clone(estimator)).fit(source, labels).score(source, labels) > 0.4
    steps = [("reverse", FunctionTransformer(np.fliplr)), ("adapt", estimator)]
    with sklearn.config_context(enable_metadata_routing=True):
        Pipeline(steps, transform_input=["X_target"]).fit(source, labels, X_target=target)
    assert np.mean(estimator.transduction_[truth >= 0] == truth[truth >= 0]) > 0.8


@pytest.mark.parametrize("name", REJECTING)
@pytest.mark.parametrize(
    ("classes", "unknown"),
    [(np.array([0, 7, 255], np.uint8), -1), (np.array(["ant", "bee", "cat"]), "unknown")],
)
def test_unknown_fits_in_the_labels_dtype(name, classes, unknown, shifted_blobs):
    source, labels, target, truth = shifted_blobs(new=True)
    found = quick(name).fit(source, classes[labels], X_target=target).transduction_
    assert set(found.tolist()) == {*classes.tolist(), unknown}
    assert np.mean(found[truth < 0] == unknown) > 0.5


@pytest.mark.parametrize("name", REJECTING)
@pytest.mark.parametrize("classes", [[-1, 0, 1], ["a", "b", "unknown"]])
def test_a_class_named_like_the_rejection_is_refused(name, classes, shifted_blobs):
    source, labels, target, _ = shifted_blobs()
    with pytest.raises(ValueError, match="rename"):
        quick(name).fit(source, np.array(classes)[labels], X_target=target)


@pytest.mark.parametrize("target_size", [1, 3])
def test_single_and_repeated_samples_and_tiny_targets_work(estimator, target_size):
    source, labels = np.array([[1, 0, 0], [0, 1, 0], [0, 1, 0], [0, 1, 0]]), ["one", "same", "same", "same"]
    estimator.fit(source, labels, X_target=np.array([[0, 2, 0], [0, 0, 0], [1, 0.1, 0]])[:target_size])
    assert estimator.transduction_[0] in ("same", "unknown")
    assert np.isfinite(estimator.confidence_).all()


def test_bad_input_names_its_cause(estimator, shifted_blobs):
    source, labels, target, _ = shifted_blobs()
    with pytest.raises(NotFittedError):
        estimator.predict(target)
    with pytest.raises(ValueError, match="X_target has 5 features, but X has 24"):
        estimator.fit(source, labels, X_target=target[:, :5])
    with pytest.raises(ValueError, match="X_target contains NaN"):
        estimator.fit(source, labels, X_target=target * np.nan)
    with pytest.raises(ValueError, match="one class"):
        estimator.fit(source, labels * 0, X_target=target)


@pytest.mark.parametrize(
    ("absent", "code"),
    [
        (
            "torch dvc mlflow pydantic",
            "from protoadapt import *; from protoadapt import ProbeScorer; "
            "MNCP().fit([[1, 0], [0, 1]], [0, 1])",
        ),
        pytest.param(
            "dvc mlflow pydantic pillow_heif",
            "import perf.gpu, protoadapt.methods.cpr.finetuned, protoadapt.features.forward",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_heavy_libraries_load_only_where_needed(absent, code):
    check = f"{code}; import sys; assert not set({absent.split()}) & set(sys.modules)"
    assert python(check).stderr == ""


@pytest.mark.parametrize("name", ["nn", "jda", "capls", "spl", "dcc", "ros", "dance", "glc"])
def test_too_large_a_job_is_refused_before_any_row_is_read(name):
    rows = np.broadcast_to(np.float32(np.nan), (1_500_000, 2048))
    with pytest.raises(ValueError, match=r"takes at most .* consensus, mncp and cpr handle any size"):
        quick(name).fit(rows, np.arange(len(rows)) % 2, X_target=rows)
