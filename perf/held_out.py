"""Scoring `consensus` on a family of data with a gate that was not fitted on that family."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from perf.cases import Case
from protoadapt.methods.consensus import Consensus, Findings
from protoadapt.methods.consensus.answer_weights import ANSWER_WEIGHTS, TAUGHT_ON
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.weights import FITTED_ON, GATES
from protoadapt.scores import score
from protoadapt.storage import read_or_empty, store_folder


def folds_file() -> Path:
    return store_folder("perf") / "gates.json"


def answer_folds_file() -> Path:
    return store_folder("perf") / "answer_weights.json"


def answer_weights_without(family: str) -> Gate:
    if family not in TAUGHT_ON:
        return ANSWER_WEIGHTS
    if not (weights := read_or_empty(answer_folds_file()).get(family)):
        raise SystemExit(
            f"the weights were fitted on {family}: run perf.fit_answers first, or pass --shipped"
        )
    return weights


def gates_without(family: str) -> Mapping[str, Gate]:
    if family not in FITTED_ON:
        return GATES
    if not (gates := read_or_empty(folds_file()).get(family)):
        raise SystemExit(f"the gate was fitted on {family}: run perf.fit_gate first, or pass --shipped")
    return gates


def examined(case: Case, **params: Any) -> tuple[Consensus, Findings]:
    warnings.filterwarnings("ignore", "The number of unique classes")  # as with names alone
    model = Consensus(**params)
    source, codes, target = model.checked_inputs(case.source, case.labels, case.target)
    return model, model.examine(source, codes, target, **case.texts())


def fitted_with(gates: Mapping[str, Gate], case: Case, **params: Any) -> Consensus:
    model, findings = examined(case, **params)
    model.conclude(findings, gates)
    return model


def score_of(case: Case, found: np.ndarray) -> float:
    return score(case.truth, found, np.unique(case.labels))["score"]
