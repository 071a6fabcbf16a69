"""The fits that `perf.choosing` chooses among, and what its scorers need of each."""

from collections.abc import Sequence
from itertools import batched
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import ParameterGrid

from perf.cases import Case
from perf.families import Draw, case_of
from protoadapt.fit import Outcome
from protoadapt.hashing import fingerprint
from protoadapt.methods import estimator_class
from protoadapt.methods.base import Adapter, Problem
from protoadapt.storage import atomic_path

COMPARED = ("consensus", "nn", "ncp", "mncp", "jda", "capls", "spl", "threshold", "ovanet", "cpr")
# The first value of each is its default.
GRIDS: dict[str, dict[str, list[Any]]] = {
    "mncp": {"k": [5, 1, 2, 10], "iterations": [5, 1, 20]},
    "jda": {"dimensions": [30, 10, 100], "regularisation": [1.0, 0.01]},
    "spl": {"pca_dimensions": [512, 16, 64], "rounds": [11, 2]},
    "consensus": {"neighbours": [12, 0, 24], "rounds": [4, 0]},
}
LARGER_PART = 0.55  # of a mixture


class Candidate(NamedTuple):
    method: str
    backbone: str
    params: dict[str, Any]

    def estimator(self) -> Adapter:
        return estimator_class(self.method)(**self.params)


def methods_on(backbones: Sequence[str], methods: Sequence[str] = COMPARED) -> list[Candidate]:
    return [Candidate(method, backbone, {}) for backbone in backbones for method in methods]


def grid_on(method: str, backbone: str) -> list[Candidate]:
    return [Candidate(method, backbone, params) for params in ParameterGrid(GRIDS[method])]


def mixing(model: Adapter, target: np.ndarray) -> float:
    """MixVal: how often a mixture of two rows gets its larger part's label, within and across labels."""
    labels, random = model.transduction_, np.random.default_rng(0)
    across, within = random.permutation(len(target)), np.arange(len(target))
    for label in np.unique(labels):
        within[labels == label] = random.permutation(within[labels == label])
    shares = []
    for partners, counts in ((within, labels == labels[within]), (across, labels != labels[across])):
        kept = model.predict(LARGER_PART * target + (1 - LARGER_PART) * target[partners]) == labels
        shares.append(kept[counts].mean() if counts.any() else 0)
    return float(np.mean(shares))


def outcomes_of(candidate: Candidate, tasks: Sequence[Draw], folder: Path, kept: Path) -> list[Outcome]:
    """One for each task. Those that `kept` holds are not fitted again."""
    blank = candidate.estimator()
    files = {task: kept / f"{fingerprint(repr((task, candidate.backbone, blank)))}.npz" for task in tasks}
    for group in batched([task for task in tasks if not files[task].exists()], blank.fits_at_once):
        cases = [case_of(task, folder, candidate.backbone, "names") for task in group]
        fits = [(candidate.estimator(), _problem(case)) for case in cases]
        type(blank).fit_many(fits)
        for task, case, (model, _) in zip(group, cases, fits, strict=True):
            with atomic_path(files[task]) as partial:
                np.savez(
                    partial,
                    labels=model.transduction_,
                    confidence=model.confidence_,
                    class_scores=model.decision_function(case.target),
                    mixing=mixing(model, case.target),
                )
    return [dict(np.load(files[task])) for task in tasks]


def _problem(case: Case) -> Problem:
    return Problem(case.source, case.labels, case.target, **case.texts())
