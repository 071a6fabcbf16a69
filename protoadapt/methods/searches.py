"""Refuses a search of scikit-learn's that would choose by the source, or adapt to the wrong rows.

An estimator cannot tell a fold of the source from later rows of the target, and a search turns an error in
`score` into NaN and goes on. But it first clones the estimator, in its own process and outside that handler.
So `clone` is where the search's public arguments are read, from the call stack.
"""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from protoadapt.errors import InputError

CLONING_MODULES = ("sklearn.", "joblib.", "protoadapt.methods.")
RECIPE = (
    "To choose by the target: GridSearchCV(estimator, grid, scoring=protoadapt.ProbeScorer(X, y, X_target), "
    "cv=protoadapt.WholeSource()).fit(X, y, X_target=X_target). See docs/choosing.md."
)


class WholeSource:
    """The `cv` of a search that scores the target: one fit a candidate, on all of the source."""

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        rows = np.arange(_row_count(X))
        yield rows, rows

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        return 1

    def __repr__(self) -> str:
        return "WholeSource()"


def check_calling_search(estimator: BaseEstimator) -> None:
    """Raise `InputError` if a search is cloning this estimator, and its result would mislead."""
    if not (search := _calling_search()):
        return
    given = {name.rpartition("__")[2]: value for name, value in (search["params"] or {}).items()}
    alias = estimator.get_metadata_routing().fit.requests.get("X_target")
    target = given.get(alias, given.get("X_target"))
    if fault := _scoring_fault(search, target) or _splitting_fault(search, target):
        raise InputError(f"{fault}. {RECIPE}")
    for scorer in _scorers_of(search).values():
        if hasattr(scorer, "check_fit") and "scoring" in search:
            scorer.check_fit(search["y"], target)


def _calling_search() -> dict[str, Any]:
    """Its params and the arguments of its `fit`. A clone that other code makes is that code's business."""
    frame, search = inspect.currentframe(), dict[str, Any]()
    while frame and (module := frame.f_globals.get("__name__", "")).startswith(CLONING_MODULES):
        if module.startswith("sklearn.model_selection"):
            found = getattr(frame.f_locals.get("self"), "__dict__", {}) | dict(frame.f_locals)
            if {"estimator", "X", "y", "cv", "params"} <= found.keys():
                search = found  # and on, in case it is a wrapper's call, as in cross_val_score
        elif search and module.startswith("joblib."):  # beyond is an outer search
            break
        frame = frame.f_back
    return search


def _scoring_fault(search: Mapping[str, Any], target: Any) -> str:
    if "scoring" not in search:  # cross_val_predict
        return ""
    scoring, scorers = search["scoring"], _scorers_of(search)
    deciding = [scorers[search["refit"]]] if search.get("refit") in scorers else scorers.values()
    if all(map(_scores_the_folds, deciding)):
        return f"with scoring={scoring!r} this search would score held-out rows of the source, not the target"
    if target is None:
        return "this search is given no X_target, so each candidate would adapt to the source itself"
    return ""


def _scorers_of(search: Mapping[str, Any]) -> Mapping[str, Any]:
    scoring = search.get("scoring") or getattr(search["estimator"], "scoring", None)  # of a nested search
    return scoring if isinstance(scoring, Mapping) else {"score": scoring}


def _scores_the_folds(scorer: Any) -> bool:
    """All of scikit-learn's scorers do. A user's own function is taken to mean what it does."""
    return not callable(scorer) or type(scorer).__module__.startswith("sklearn.")


def _splitting_fault(search: Mapping[str, Any], target: Any) -> str:
    source = search["X"]
    if target is None or _row_count(target) != _row_count(source):
        return ""
    if target is source and not any(hasattr(each, "check_fit") for each in _scorers_of(search).values()):
        return ""  # the user wants each fold as its own target
    cause = "X_target has as many rows as X, so scikit-learn would split it along with the source"
    if search.get("resource") == "n_samples":
        return f"{cause}; halve another resource than n_samples, or leave out a row of the source"
    return "" if isinstance(search["cv"], WholeSource) else cause


def _row_count(rows: Any) -> int:
    return rows.shape[0] if hasattr(rows, "shape") else len(rows)  # a sparse array has no length
