"""Choosing with no target label: the measures, and scikit-learn's searches."""

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import accuracy_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    HalvingGridSearchCV,
    LeaveOneOut,
    RandomizedSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    validation_curve,
)
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer, normalize

from protoadapt import MNCP, NCP, EnsembleScorer, InputError, ProbeScorer, WholeSource, choosing
from protoadapt.choosing import COLLAPSED, Probe, ensemble_agreement, probe_agreement

GRID = {"k": [1, 2]}
SEARCHES = {
    "grid": lambda model, data, given, **how: GridSearchCV(model, GRID, **how).fit(*data, **given),
    "random": lambda model, data, given, **how: RandomizedSearchCV(model, GRID, n_iter=2, **how).fit(
        *data, **given
    ),
    "halving": lambda model, data, given, **how: HalvingGridSearchCV(model, GRID, **how).fit(*data, **given),
    "cross_validate": lambda model, data, given, **how: cross_validate(model, *data, params=given, **how),
    "curve": lambda model, data, given, **how: validation_curve(
        model, *data, param_name="k", param_range=[1], params=given, **how
    ),
}


@pytest.fixture(params=[False, True], ids=["plain", "routed"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


def test_the_probe_is_a_ridge_regression_that_leaves_each_row_out():
    random = np.random.default_rng(0)
    source, target = random.normal(size=(9, 5)), random.normal(size=(12, 5))
    labels, codes = np.arange(9) % 3, random.integers(-1, 3, 12)
    rows = np.vstack([normalize(each - each.mean(axis=0)) for each in (source, target)])
    goals = np.append(labels, codes)[:, None] == np.arange(-1, 3)
    expected = cross_val_predict(Ridge(fit_intercept=False), rows, goals.astype(float), cv=LeaveOneOut())[9:]
    np.testing.assert_allclose(Probe(labels, [(source, target)]).left_out_scores(codes), expected, atol=1e-5)


def test_agreement_by_hand():
    first, second = ["a", "a", "b", "b"], ["a", "b", "b", "unknown"]
    # With itself 1 - 1/2, and 1 - 3/8; with the other 1/2 - 3/8.
    assert ensemble_agreement([first, second]).tolist() == [(50 + 12.5) / 2, (12.5 + 62.5) / 2]
    assert ensemble_agreement([first], [second]).tolist() == [12.5]
    assert ensemble_agreement([[-1, 1]]).tolist() == [50]  # where -1 is a class


@pytest.mark.parametrize("names", [np.array([0, 1, 2, -1]), np.array(["a", "b", "c", "unknown"], object)])
@pytest.mark.parametrize("seed", range(3))
def test_worse_labels_measure_less_and_collapsed_ones_least(names, seed, shifted_blobs, monkeypatch):
    monkeypatch.setattr(choosing, "MAX_PROBED_ROWS", 80)
    source, labels, target, truth = shifted_blobs(seed)
    noise, other_noise = np.random.default_rng(seed).integers(3, size=(2, len(truth)))
    some = np.arange(len(truth)) % 3 == 0
    worse = [np.where(some, noise, truth), np.where(some, -1, truth), np.minimum(truth, 1), other_noise]
    collapsed = [0 * truth, 0 * truth, 0 * truth - 1]
    candidates = [names[each] for each in (truth, *worse, *collapsed)]
    spaces = [(source, target), (source[:, :8], target[:, :8])]
    for values in (probe_agreement(candidates, names[labels], spaces), ensemble_agreement(candidates)):
        assert values[0] > values[1:].max()
        assert values[:5].min() > COLLAPSED and (values[5:] == COLLAPSED).all()


def test_bad_input_names_its_cause(shifted_blobs):
    source, labels, target, truth = shifted_blobs()
    for cause, candidates, spaces in [
        ("has 89 labels, but the target 90", [truth[1:]], [(source, target)]),
        ("both be names, or both numbers", [truth.astype(str)], [(source, target)]),
        ("differ in width", [truth], [(source, target[:, 1:])]),
        ("90 target rows", [truth], [(source, target), (source, target[1:])]),
        ("at least one backbone", [truth], []),
    ]:
        with pytest.raises(InputError, match=cause):
            probe_agreement(candidates, labels, spaces)
    for cause, candidates, voters in [
        (r"have \[89, 90\] labels", [truth, truth[1:]], None),
        ("all be names, or all numbers", [truth], [truth.astype(str)]),
        ("no voter", [truth], []),
    ]:
        with pytest.raises(InputError, match=cause):
            ensemble_agreement(candidates, voters)


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("search", SEARCHES.values(), ids=SEARCHES)
def test_a_search_that_would_mislead_is_refused(search, shifted_blobs):
    *data, target, _ = shifted_blobs()
    scorer, shorter = ProbeScorer(*data, target), {"X_target": target[1:]}
    for cause, given, scoring in [
        ("score held-out rows of the source.*ProbeScorer", shorter, None),
        ("score held-out rows of the source", shorter, "accuracy"),
        ("score held-out rows of the source", shorter, make_scorer(accuracy_score)),
        ("no X_target.*ProbeScorer", {}, scorer),
        ("split it along with the source.*WholeSource", {"X_target": target}, scorer),
        ("split it along with the source", {"X_target": data[0]}, scorer),
        ("has 90 rows, but the search's has 89", shorter, scorer),
        ("is not the search's", shorter, ProbeScorer(*data, target[:0:-1])),
        ("all be names", shorter, EnsembleScorer([["a"] * 89], target[1:])),
    ]:
        with pytest.raises(InputError, match=cause):
            search(MNCP(), data, given, scoring=scoring)


@pytest.mark.parametrize("name", ["grid", "cross_validate"])
def test_the_refusal_comes_before_any_worker_could_hide_it(name, shifted_blobs):
    *data, target, _ = shifted_blobs()
    with joblib.parallel_config("threading"), pytest.raises(InputError, match="held-out rows"):
        SEARCHES[name](MNCP(), data, {"X_target": target}, n_jobs=2, error_score=0)


def test_less_direct_searches_are_refused_too(shifted_blobs):
    source, labels, target, _ = shifted_blobs()
    scorer = ProbeScorer(source, labels, target)
    both = {"scoring": {"source": "accuracy", "target": scorer}, "cv": WholeSource()}
    for cause, search in [
        ("held-out rows", GridSearchCV(MNCP(), GRID, refit="source", **both)),
        ("another resource", HalvingGridSearchCV(MNCP(), GRID, scoring=scorer, cv=WholeSource())),
    ]:
        with pytest.raises(InputError, match=cause):
            search.fit(source, labels, X_target=target)
    assert GridSearchCV(MNCP(), GRID, refit="target", **both).fit(source, labels, X_target=target).best_score_
    with pytest.raises(InputError, match="held-out rows"):
        search = GridSearchCV(Pipeline([("adapt", RidgeClassifier())]), {"adapt": [NCP()]})
        search.fit(source, labels, adapt__X_target=target)
    with pytest.raises(InputError, match="split it along"):
        cross_val_predict(NCP(), source, labels, params={"X_target": target})


@pytest.mark.usefixtures("routing")
@pytest.mark.parametrize("name", ["grid", "random", "halving", "cross_validate"])
def test_the_recipe_scores_the_whole_target(name, shifted_blobs):
    source, labels, target, truth = shifted_blobs()
    how = {"resource": "iterations", "max_resources": 3} if name == "halving" else {}
    for scorer in (ProbeScorer(source, labels, target), EnsembleScorer([truth], target)):
        how |= {"scoring": scorer, "cv": WholeSource()}
        found = SEARCHES[name](MNCP(), (source, labels), {"X_target": target}, **how)
        best = found["test_score"][0] if name == "cross_validate" else found.best_score_
        assert best == pytest.approx(100 * (1 - 1 / 3))  # all agree, and a third would by chance


def test_a_search_over_a_pipeline_finds_the_better_features(shifted_blobs):
    source, labels, target, truth = shifted_blobs()
    source, target = pd.DataFrame(source), pd.DataFrame(target)
    steps = [("columns", FunctionTransformer(np.take)), ("adapt", NCP())]
    noise, signal = ({"indices": columns, "axis": 1} for columns in ([8, 9, 10], [0, 1, 2]))
    search = GridSearchCV(
        Pipeline(steps, transform_input=["X_target"]),
        {"columns__kw_args": [noise, signal]},
        scoring=ProbeScorer(source, labels, target),
        cv=WholeSource(),
        n_jobs=2,
    )
    with sklearn.config_context(enable_metadata_routing=True), joblib.parallel_config("threading"):
        search.fit(source, labels, X_target=target)
    assert search.best_index_ == 1
    np.testing.assert_array_equal(search.best_estimator_[-1].transduction_, truth)


def test_what_is_meant_is_not_refused(shifted_blobs):
    source, labels, target, truth = shifted_blobs()
    assert clone(NCP()).fit(source, labels, X_target=target).score(target, truth) == 1
    on_purpose = {"scoring": lambda model, X, y: model.score(X, y), "params": {"X_target": source}}
    assert cross_val_score(NCP(), source, labels, **on_purpose).min() == 1
    scorer = ProbeScorer(source, labels, target)
    assert cross_val_score(RidgeClassifier(), source, labels, scoring=scorer).min() > 60
    nested = GridSearchCV(MNCP(), GRID, scoring=scorer, cv=WholeSource())
    assert cross_val_score(nested, source, labels, cv=WholeSource(), params={"X_target": target}).min() > 60
    with sklearn.config_context(enable_metadata_routing=True):
        model, how = NCP().set_fit_request(X_target="shop"), {"scoring": scorer, "cv": WholeSource()}
        assert cross_val_score(model, source, labels, params={"shop": target}, **how).min() > 60
