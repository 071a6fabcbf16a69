"""The contract that every method keeps."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, Normalizer

from protoadapt.methods import METHODS, estimator_class

QUICK = {"cpr": {"steps": 120, "warmup": 60}, "ovanet": {"steps": 120}}
REJECTING = [name for name, method in METHODS.items() if method.rejects]


def quick(name):
    return estimator_class(name)(**QUICK.get(name, {}))


@pytest.fixture(params=METHODS)
def estimator(request):
    made = quick(request.param)
    assert made.rejects == METHODS[request.param].rejects
    return made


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
        ("torch dvc mlflow pydantic", "from protoadapt import *; MNCP().fit([[1, 0], [0, 1]], [0, 1])"),
        ("dvc mlflow pydantic pooch pillow_heif", "import perf.gpu, protoadapt.methods.cpr.finetuned"),
    ],
)
def test_heavy_libraries_load_only_where_needed(absent, code, pytestconfig):
    check = f"{code}; import sys; assert not set({absent.split()}) & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True, cwd=pytestconfig.rootpath)


@pytest.mark.parametrize("name", ["nn", "jda", "capls", "spl"])
def test_too_large_a_job_is_refused_before_any_row_is_read(name):
    rows = np.broadcast_to(np.float32(np.nan), (1_500_000, 2048))
    with pytest.raises(ValueError, match=r"takes at most .* consensus, mncp and cpr handle any size"):
        quick(name).fit(rows, np.arange(len(rows)) % 2, X_target=rows)
