"""Which target rows belong to no source class."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.graph import closeness_to_others
from protoadapt.methods.consensus.space import ramp
from protoadapt.methods.consensus.view import View
from protoadapt.methods.consensus.voting import Votes

OWN_WEIGHT = 0.25  # of a row's own neighbourhood, beside its clusters
RIVALRY_WEIGHT = 0.25
GOOD_QUANTILE = 0.8  # of the classes' best matches
OPEN_CUT = (0.47, 0.28, 0.14)  # weights of the mean evidence, a good match and a chance match

WEAK, WEAK_ABOVE_CHANCE = 0.25, 0.02  # evidence below either is weak
WEAK_SHARE = (0.13, 0.23)  # of weak rows: from what a closed target has, to what only new classes explain

COMPANY_WEIGHT = 0.25  # of the cosine to the nearest other target row
STRAY_CUT = 0.6  # as a share of the mean
# Of classes without a champion. A target that lacks most classes is distorted, and its strays are no guide.
MOSTLY_ABSENT = (0.5, 0.6)
MIN_SCALE = 0.05


class Gate(NamedTuple):
    margin: np.ndarray  # (n,) a row below 0 is unknown
    scale: float  # the cosine of a good match
    openness: float  # from 0, if nothing looks new, to 1


def judge(view: View, votes: Votes) -> Gate:
    """Judge clusters if many rows match no class, and otherwise reject only strays."""
    runner_up, own = np.partition(view.smooth @ view.prototypes.T, -2)[:, -2:].T
    # A row's second class is one that it is not of, which is what the best class is to an unknown row.
    chance = runner_up.mean()
    good = np.quantile(votes.champion_match, GOOD_QUANTILE)

    evidence = (1 - OWN_WEIGHT) * votes.match + OWN_WEIGHT * own - RIVALRY_WEIGHT * votes.rivalry
    by_clusters = evidence - np.dot(OPEN_CUT, [evidence.mean(), good, chance])

    belonging = (1 - COMPANY_WEIGHT) * own + COMPANY_WEIGHT * closeness_to_others(view.rows)
    stray_cut = STRAY_CUT * belonging.mean() * (1 - ramp(1 - votes.presence.mean(), MOSTLY_ABSENT))

    openness = ramp(np.mean(evidence < max(WEAK, chance + WEAK_ABOVE_CHANCE)), WEAK_SHARE)
    margin = openness * by_clusters + (1 - openness) * (belonging - stray_cut)
    return Gate(margin.astype(np.float32), max(float(good), MIN_SCALE), openness)
