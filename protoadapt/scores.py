"""How good a set of labels is, in percent: against the truth, and what can be measured without it."""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.special import entr

from protoadapt.methods import UNKNOWN, UNKNOWN_NAME


def score(
    truth: np.ndarray, predicted: np.ndarray, source_classes: Collection, closed: bool = False
) -> dict[str, float]:
    """`score` is the H-score if the target has shared and new classes and is not `closed`; else accuracy.

    `known` is the mean of the shared classes' accuracies, and `unknown` the share of target-only samples
    that were rejected. Each is left out if the target has no such sample. Samples with an empty label
    are not scored, and with no others there are no scores.
    """
    if truth.dtype.kind == "U":
        truth, predicted = truth[truth != ""], predicted[truth != ""]
    if not len(truth):
        return {}
    is_shared = np.isin(truth, list(source_classes))
    rejected = predicted == (UNKNOWN_NAME if predicted.dtype.kind in "UO" else UNKNOWN)
    right = np.where(is_shared, predicted == truth, rejected)
    parts = {}
    if is_shared.any():
        by_class = [right[truth == name].mean() for name in np.unique(truth[is_shared])]
        parts["known"] = 100 * float(np.mean(by_class))
    if not is_shared.all():
        parts["unknown"] = 100 * float(right[~is_shared].mean())
    is_h = score_name(parts, closed) == "H-score"
    return {"score": h_score(**parts) if is_h else 100 * float(right.mean()), **parts}


def h_score(known: float, unknown: float) -> float:
    """Eq. 16 of the CPR paper."""
    return 2 * known * unknown / (known + unknown) if known + unknown else 0.0


def score_name(measures: Collection[str], closed: bool = False) -> str:
    """What `score` is, beside these other measures."""
    return "H-score" if "known" in measures and "unknown" in measures and not closed else "accuracy"


def score_titles(scores: dict[str, float]) -> dict[str, float]:
    """The scores under names that say what they are."""
    known = "accuracy on source classes" if "unknown" in scores else "mean accuracy by class"
    titles = {"score": score_name(scores), "known": known, "unknown": "new classes rejected"}
    return {titles[name]: value for name, value in scores.items()}


def label_free_measures(by_seed: Sequence[np.ndarray], seed: int, class_count: int) -> dict[str, float]:
    """Of one seed, given each seed's labels of the same target. None of them shows that a label is right."""
    rejected = by_seed[seed] == UNKNOWN_NAME
    counts = np.unique(by_seed[seed][~rejected], return_counts=True)[1]
    # The entropy of the known labels: 1 if every source class is as frequent, and 0 if there is only one.
    balance = entr(counts / counts.sum()).sum() / np.log(class_count)
    shares = {"unknown_share": rejected.mean(), "class_balance": balance}
    if len(by_seed) > 1:
        shares["seed_agreement"] = agreement(by_seed, seed).mean()
    return {name: 100 * float(share) for name, share in shares.items()}


def agreement(by_seed: Sequence[np.ndarray], seed: int) -> np.ndarray:
    """For each sample, the share of the other seeds that give it the same label as this one."""
    return np.mean([labels == by_seed[seed] for other, labels in enumerate(by_seed) if other != seed], axis=0)
