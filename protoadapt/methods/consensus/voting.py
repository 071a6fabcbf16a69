"""Which target rows belong to no source class: many clusterings vote, and the votes are cut."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.space import View, closeness_to_others, ramp
from protoadapt.methods.prototypes import TINY, best, group_sums, unit

# Even with two classes, the target may hold several new ones.
SPARE_CLASSES = 3
MAX_STEPS = 8  # of k-means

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


class Votes(NamedTuple):
    """A cluster's class is its nearest, and a class's champion is the cluster nearest to that class."""

    cosines: np.ndarray  # (n, K) from the row's cluster to each class
    match: np.ndarray  # (n,) the cosine from the row's cluster to its class
    rivalry: np.ndarray  # (n,) how far that cluster trails its class's champion, and lies from it
    champion_match: np.ndarray  # (K,) the cosine from each class to its champion
    presence: np.ndarray  # (K,) the share of clusterings in which the class's champion chose it back


def vote(view: View, clusterings: int, free_per_class: float, random: np.random.Generator) -> Votes:
    """The number of free centres rises evenly from none to about `free_per_class` for each class."""
    most = min(free_per_class * (len(view.prototypes) + SPARE_CLASSES), len(view.rows))
    frees = (most * (np.arange(clusterings) + random.random(clusterings)) / clusterings).astype(int)
    ballots = [_ballot(view, cluster(view.smooth, view.prototypes, free, random)) for free in frees]
    return Votes._make(np.mean(field, axis=0, dtype=np.float32) for field in zip(*ballots, strict=True))


def _ballot(view: View, members: np.ndarray) -> Votes:
    clusters = centres(view.smooth, members)
    cosines = clusters @ view.prototypes.T
    chosen, match = best(cosines)
    champions, champion_match = best(cosines.T)
    apart = 1 - np.einsum("cd,cd->c", clusters, clusters[champions[chosen]])
    rivalry = champion_match[chosen] - match + champion_match[chosen] * apart
    chosen_back = chosen[champions] == np.arange(len(champions))
    return Votes(cosines[members], match[members], rivalry[members], champion_match, chosen_back)


def cluster(rows: np.ndarray, fixed_starts: np.ndarray, free: int, random: np.random.Generator) -> np.ndarray:
    """Spherical k-means, from `fixed_starts` and `free` centres far from those. The numbers have no gaps."""
    distance = 1 - (rows @ fixed_starts.T).max(axis=1)
    starts = list(fixed_starts)
    for _ in range(free):
        odds = np.cumsum(np.square(distance, dtype=np.float64) + TINY)
        starts.append(rows[np.searchsorted(odds, random.random() * odds[-1])])
        distance = np.minimum(distance, 1 - rows @ starts[-1])
    members = (rows @ np.array(starts).T).argmax(axis=1)
    for _ in range(MAX_STEPS):
        previous, members = members, (rows @ centres(rows, members).T).argmax(axis=1)
        if np.array_equal(members, previous):
            break
    return np.unique(members, return_inverse=True)[1]


def centres(rows: np.ndarray, members: np.ndarray) -> np.ndarray:
    """The unit mean of each cluster."""
    return unit(group_sums(rows, members, members.max() + 1))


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
