"""Many clusterings of the target, each matched to the source classes, and averaged row by row."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.clustering import centres, cluster
from protoadapt.methods.consensus.view import View
from protoadapt.methods.prototypes import best

# Even with two classes, the target may hold several new ones.
SPARE_CLASSES = 3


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
