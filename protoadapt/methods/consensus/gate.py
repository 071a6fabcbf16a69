"""From signs to probabilities, by small logistic models; and from those, which rows to reject.

Three things may be so of a target: nothing in it is new, a few rows are, or many are.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax

from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.prototypes import TINY

SHARES = ("few", "many")
Gate = Mapping[str, Mapping[str, float]]  # each model's weight for each sign


class Verdict(NamedTuple):
    openness: float
    many_are_new: bool
    rejected: np.ndarray  # (n,)
    new: np.ndarray  # (n,) the probability of each row
    right: np.ndarray  # (n,) that of its label, if it is not new
    chances: np.ndarray  # (3,) that nothing is new, a few rows are, and many are
    new_if: np.ndarray  # (2, n) `new`, if a few are, and if many are


def judge(signs: Signs, gate: Gate, may_reject: bool) -> Verdict:
    new_if, right = new_chances(signs, gate), expit(log_odds(signs, gate["label is right"]))
    whole = target_signs(signs, new_if)
    chances = softmax([0, *(log_odds(whole, gate[f"{share} are new"]) for share in SHARES)])
    openness = float(1 - chances[0])
    new_if[1] = at_likeliest_share(new_if[1])
    if not may_reject:
        never = np.zeros(len(right))
        return Verdict(openness, False, never > 0, never, right, chances, new_if)
    rejected = best_rejections(chances, new_if, right)
    return Verdict(openness, chances[2] > 0.5, rejected, chances[1:] @ new_if, right, chances, new_if)


def log_odds(signs: Signs, weights: Mapping[str, float]) -> np.ndarray:
    return np.asarray(sum(weight * (signs | {"base": 1})[name] for name, weight in weights.items()), float)


def new_chances(signs: Signs, gate: Gate) -> np.ndarray:
    """(2, n): the probability that each row is new, if a few are, and if many are."""
    return expit([log_odds(signs, gate[f"new, if {share} are"]) for share in SHARES]).clip(TINY, 1 - TINY)


def at_likeliest_share(new: np.ndarray) -> np.ndarray:
    """Moves probabilities that assume half of the rows new to the share that they bear out."""

    def given(share: float) -> np.ndarray:
        return share * new / (share * new + (1 - share) * (1 - new))

    # With one more row of each kind, so that the share is never 0 or 1.
    return given(brentq(lambda share: (given(share).sum() + 1) / (len(new) + 2) - share, 0, 1))


def target_signs(signs: Signs, new_if: np.ndarray) -> Signs:
    """Means over all rows, and over the suspects. Each comes again times the size, which firms it."""
    (few, many), others = new_if**2, (1 - new_if[1]) ** 2
    found = {
        "log classes": np.log(signs["classes"]),
        "shortfall": signs["mean shortfall"],
        "evenness": signs["evenness"],
        "log evenness": np.log(signs["evenness"]),
        "core": signs["core"].mean(),
        "class fit": signs["class fit"].mean(),
        "name margin": signs["name margin"].mean(),
        "suspicion": np.average(new_if[0], weights=few),
        "log mean odds": np.log(np.exp(logit(new_if[1])).mean()),  # one clearly new cluster is enough
        "suspects' name lead": np.average(signs["name lead"], weights=few),
        "suspects' shortfall": np.average(signs["shortfall"], weights=many),
        "suspects' class fit": np.average(signs["class fit"], weights=many),
        "claim gap": np.average(signs["claim"], weights=many) - np.average(signs["claim"], weights=others),
    }
    size = np.asarray(len(few) ** 0.25)
    return found | {"size": size} | {f"{name} by size": value * size for name, value in found.items()}


def best_rejections(chances: np.ndarray, new_if: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Marks the rows whose rejection gives the best expected score: accuracy, or else the H-score.

    So the surer it is that nothing is new, the fewer are rejected, and those would often have been wrong.
    """
    new_shares = new_if / new_if.sum(axis=1, keepdims=True).clip(1)  # if any row is new, at least one is
    order = np.argsort(-(chances[1:] @ new_shares) / (right + TINY), kind="stable")

    def running(values: np.ndarray) -> np.ndarray:
        return np.insert(np.cumsum(values[..., order], axis=-1), 0, 0, axis=-1)

    found, lost = running(new_shares), running((1 - new_if) * right)
    known = (lost[:, -1:] - lost) / (1 - new_if).sum(axis=1, keepdims=True)
    accuracy = (right.sum() - running(right)) / len(right)
    expected = chances[0] * accuracy + chances[1:] @ (2 * known * found / (known + found + TINY))
    return np.argsort(order) < expected.argmax()
