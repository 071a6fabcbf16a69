"""Labels rows with a model of format 1, by the rule and the numbers that it was fitted for."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from protoadapt.methods import UNKNOWN
from protoadapt.methods.base import Labelling
from protoadapt.methods.consensus.space import nearest
from protoadapt.methods.prototypes import best


def consult(model: Any, embedded: np.ndarray) -> tuple[np.ndarray, Labelling]:
    """Class scores, and the verdicts. A row follows its three nearest anchors, or else its own cosines."""
    closest, cosines = nearest(embedded, model.anchors_, min(3, len(model.anchors_)))
    weights = 1 / np.maximum(1 - cosines, 1e-5)
    trust = np.interp(cosines[:, :1] / model.reach_, (0.6, 1.0), (0, 1))
    trust *= np.interp(cosines[:, :1], (0.98, 0.9999), (0.7, 1))
    weights *= trust / weights.sum(axis=1, keepdims=True)
    own = embedded @ model.prototypes_.T
    scores = np.einsum("na,nak->nk", weights, model.anchor_scores_[closest]) + (1 - trust) * own
    alone = (1 - trust[:, 0]) * (own.max(axis=1) - model.lone_cut_)
    margins = (weights * model.anchor_margins_[closest]).sum(axis=1) + alone

    codes, label_confidence = best(softmax(scores / (0.08 * model.scale_), axis=1))
    known_confidence = expit(margins / (0.2 * model.scale_))
    known = margins >= model.least_margin_
    confidence = np.where(known, label_confidence * known_confidence, 1 - known_confidence)
    return scores, (np.where(known, codes, UNKNOWN), confidence)
