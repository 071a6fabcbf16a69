"""From what the answers say to probabilities, by three small logistic models; and from those, labels."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.spreading import Spread
from protoadapt.methods.prototypes import TINY

FEWEST_NEW = 0.03  # a smaller share of new rows than this counts for less than half of the score


class Beliefs(NamedTuple):
    """Of each anchor. The columns are the source's classes, and then the named ones."""

    scores: np.ndarray  # (n, classes) log odds, highest for the label
    rejected: np.ndarray  # (n,)
    chances: np.ndarray  # (n, classes + 1) the last is that of being unknown


def weighted(signs: Signs, weights: dict[str, float]) -> np.ndarray:
    return np.sum([np.float32(weight) * signs[name] for name, weight in weights.items()], axis=0)


def class_odds(spread: Spread, weights: Gate) -> np.ndarray:
    """(n, K): the log probability of each source class, for a row that is not new."""
    return log_softmax(weighted(spread.by_class, weights["which class"])[:, :-1], axis=1)


def newness_signs(spread: Spread, odds: np.ndarray) -> Signs:
    """Those of the row, of the column for what is new, and of the class that the row would else have."""
    shares = np.exp(odds)
    signs = spread.by_row | {"base": np.ones(len(odds), np.float32), "sureness": shares.max(axis=1)}
    for name, values in spread.by_class.items():
        signs[f"new: {name}"] = values[:, -1]
        signs[f"class: {name}"] = np.einsum("nk,nk->n", shares, values[:, :-1])
    return signs | {
        f"{name} by cover": signs[name] * signs["cover"]
        for name in ("new: mended", "core", "name lead", "few", "many", "new: prior")
    }


def worth_of_unknown(new: np.ndarray, openness: float) -> float:
    """Of finding a new row, beside labelling a known one: alike in accuracy, but not in the H-score."""
    share = float(np.clip(new.mean(), 1 / len(new), 1 - 0.5 / len(new))) if len(new) > 1 else 0.5
    openness *= min(1, share / FEWEST_NEW) ** 2
    return (1 - openness + openness / (2 * share)) / (1 - openness + openness / (2 - 2 * share))


def believe(spread: Spread, weights: Gate, may_reject: bool) -> Beliefs:
    odds = class_odds(spread, weights)
    new = expit(weighted(newness_signs(spread, odds), weights["is new"])) * (may_reject | spread.near_new)
    kinds = np.zeros((len(new), 1), np.float32)
    if spread.by_name:
        kinds = log_softmax(weighted(spread.by_name, weights["which name"]), axis=1)
    log_new, log_known = (np.log(each + TINY**0.5)[:, None] for each in (new, 1 - new))
    chances = np.exp(np.hstack([log_known + odds, log_new + np.roll(kinds, -1, axis=1)]))

    # Whether a row is new is settled first, so that doubt between two new kinds does not make it known.
    worth = worth_of_unknown(new, spread.openness)
    rejected = (kinds.argmax(axis=1) == 0) & (worth * new > (1 - new) * np.exp(odds.max(axis=1)))
    named = log_new + np.log(min(worth, 1)) + (kinds - kinds.max(axis=1, keepdims=True))[:, 1:]
    return Beliefs(np.hstack([log_known + odds, named]).astype(np.float32), rejected, chances)
