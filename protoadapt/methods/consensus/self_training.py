"""Easy-to-hard labelling: the surest known rows teach a metric that labels the rest."""

from typing import NamedTuple

import numpy as np

from protoadapt.methods.consensus.space import Domains, View, ramp
from protoadapt.methods.consensus.voting import Votes, vote
from protoadapt.methods.prototypes import surest_of_each_class

CLUSTERINGS_A_ROUND = 3
FREE_A_ROUND = 1.0
ROW_WEIGHT = 0.35  # of the row itself; its neighbourhood and its clusters share the rest
# Of classes without a champion: from what mere confusion causes, to what only absent classes explain.
UNCHOSEN_SHARE = (0.15, 0.45)
ABSENCE_PENALTY = 0.1


class Labels(NamedTuple):
    view: View
    scores: np.ndarray  # (n, K), on the scale of cosines
    presence: np.ndarray  # (K,) averaged over the rounds


def self_train(
    domains: Domains, view: View, votes: Votes, known: np.ndarray, rounds: int, random: np.random.Generator
) -> Labels:
    """Only `known` rows teach. That verdict stays fixed, since a learnt metric confirms its own mistakes."""
    presences = [votes.presence]
    scores, absence = _scores(view, votes, votes.presence)
    for done in range(1, rounds + 1):
        labels, top_two = scores.argmax(axis=1), np.partition(scores, -2)[:, -2:]
        margin = top_two[:, 1] - top_two[:, 0]
        shares = (1 - absence) * done / rounds
        chosen = np.flatnonzero(known)[surest_of_each_class(labels[known], margin[known], shares)]
        view = domains.adapted_view(chosen, labels)
        votes = vote(view, CLUSTERINGS_A_ROUND, FREE_A_ROUND, random)
        presences.append(votes.presence)
        scores, absence = _scores(view, votes, np.mean(presences, axis=0))
    return Labels(view, scores, np.mean(presences, axis=0))


def _scores(view: View, votes: Votes, presence: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Class scores (n, K), and how surely each class is absent (K,)."""
    absence = (1 - presence) * ramp(1 - presence.mean(), UNCHOSEN_SHARE)
    others = (view.smooth @ view.prototypes.T + votes.cosines) / 2
    scores = ROW_WEIGHT * (view.rows @ view.prototypes.T) + (1 - ROW_WEIGHT) * others
    return scores - ABSENCE_PENALTY * absence, absence
