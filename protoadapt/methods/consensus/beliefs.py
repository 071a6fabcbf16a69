"""From what the answers say to probabilities, by three small logistic models; and from those, labels."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.places import looked_up
from protoadapt.methods.consensus.spreading import Replies, Spread, among_rivals, one_hot
from protoadapt.methods.prototypes import TINY

ANSWER_LEAD = 7.0  # in log odds, of an anchor's answer over any other class
FEWEST_NEW = 0.01  # a smaller share of new rows than this counts for less than half of the score


class Beliefs(NamedTuple):
    """Of each anchor. The columns are the source's classes, and then the named ones."""

    scores: np.ndarray  # (n, classes) log odds, highest for the label
    rejected: np.ndarray  # (n,)
    chances: np.ndarray  # (n, classes + 1) the last is that of being unknown

    def bound(self, keys: np.ndarray, replies: Replies) -> Beliefs:
        """With no doubt left about the anchors that were answered."""
        scores, rejected, chances = (each.copy() for each in self)
        answered, which = looked_up(keys, replies.places.keys)
        chances[answered] = told = one_hot(replies.labels[which], chances.shape[1])
        rejected[answered] = told[:, -1] > 0
        scores[answered] = (1 - told[:, :-1]) * (scores[answered] - ANSWER_LEAD)
        return Beliefs(scores, rejected, chances)


def weighted(signs: Signs, weights: Mapping[str, float]) -> np.ndarray:
    return np.asarray(sum(np.float32(weight) * signs[name] for name, weight in weights.items()))


def class_odds(spread: Spread, weights: Gate) -> np.ndarray:
    """(n, K): the log probability of each source class, for a row that is not new."""
    return among_rivals(weighted(spread.by_class, weights["which class"])[:, :-1])


def newness_signs(spread: Spread, odds: np.ndarray) -> Signs:
    """Those of the row, and of the class that it would else have."""
    shares = np.exp(odds)
    own = {"belief": spread.by_class["belief"][:, -1], "base": np.ones(len(odds), np.float32)}
    of_class = {
        f"class's {name}": np.einsum("nk,nk->n", shares, values[:, :-1])
        for name, values in spread.by_class.items()
    }
    return spread.by_row | own | of_class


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
    chances = np.exp(np.hstack([log_known + odds, log_new + kinds]))

    # Whether a row is new is settled first, so that doubt between two new kinds does not make it known.
    worth = worth_of_unknown(new, spread.wary_openness)
    has_no_name = kinds.argmax(axis=1) == kinds.shape[1] - 1
    rejected = has_no_name & (worth * new > (1 - new) * np.exp(odds.max(axis=1)))
    named = log_new + np.log(min(worth, 1)) + (kinds - kinds.max(axis=1, keepdims=True))[:, :-1]
    return Beliefs(np.hstack([log_known + odds, named]).astype(np.float32), rejected, chances)
