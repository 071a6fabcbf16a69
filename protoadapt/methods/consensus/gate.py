"""Which target rows belong to no source class."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.space import ramp
from protoadapt.methods.consensus.view import View
from protoadapt.methods.consensus.voting import Votes

OWN_WEIGHT = 0.25  # of a row's own neighbourhood, beside its clusters
RIVALRY_WEIGHT = 0.3
# The evidence at these quantiles stands for a poor, a middling and a good match in this pair of domains.
QUANTILES = (0.15, 0.5, 0.85)
# Either cut is a blend of the three. The open one lies between the poor and the good; the median keeps it
# from taking nearly all rows or none when a large shift blurs the two.
OPEN_CUT = (0.34, 0.25, 0.41)
CLOSED_CUT = (0.0, 0.0, 0.14)
WEAK_MATCH = 0.3
WEAK_SHARE = (0.13, 0.28)  # of weak rows: from what a closed target has, to what only new classes explain
CONVINCING = (0.45, 0.55)  # a good match must be this good to show that a target is closed
MIN_SCALE = 0.05
NO_CUT = -3.0  # below any evidence


class Gate(NamedTuple):
    evidence: np.ndarray  # (n,) that a row is of a source class
    cut: float  # a row with less evidence is unknown
    scale: float  # the evidence of a good match
    openness: float  # from 0, if nothing looks new, to 1


def judge(view: View, votes: Votes, allow_unknown: bool) -> Gate:
    """Cut low if nearly every cluster matches a class well, and high otherwise."""
    own = (view.smooth @ view.prototypes.T).max(axis=1)
    evidence = (1 - OWN_WEIGHT) * votes.match + OWN_WEIGHT * own - RIVALRY_WEIGHT * votes.rivalry
    levels = np.quantile(evidence, QUANTILES)
    scale = max(float(levels[-1]), MIN_SCALE)
    if not allow_unknown:
        return Gate(evidence, NO_CUT, scale, 0.0)
    # Rivalry counts half here, as the sub-classes of a closed target are rivals too.
    weak = votes.match - RIVALRY_WEIGHT / 2 * votes.rivalry < WEAK_MATCH
    openness = max(ramp(weak.mean(), WEAK_SHARE), 1 - ramp(scale, CONVINCING))
    cut = (1 - openness) * (levels @ CLOSED_CUT) + openness * (levels @ OPEN_CUT)
    return Gate(evidence, float(cut), scale, openness)
