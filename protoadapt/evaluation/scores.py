"""Accuracy and the H-score, in percent."""

from collections.abc import Collection

import numpy as np

from protoadapt.methods.base import UNKNOWN, UNKNOWN_NAME


def score(truth: np.ndarray, predicted: np.ndarray, source_classes: Collection) -> dict[str, float]:
    """`score` is the H-score if the target has both shared and new classes, and otherwise accuracy.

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
        parts["known"] = 100 * float(
            np.mean([right[truth == name].mean() for name in np.unique(truth[is_shared])])
        )
    if not is_shared.all():
        parts["unknown"] = 100 * float(right[~is_shared].mean())
    return {"score": h_score(**parts) if len(parts) == 2 else 100 * float(right.mean()), **parts}


def h_score(known: float, unknown: float) -> float:
    """Eq. 16 of the CPR paper."""
    return 2 * known * unknown / (known + unknown) if known + unknown else 0.0
