"""What answers say of the anchors: signs for each class, for being new, and for each named class."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax

from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.consensus.places import Places, interpolated, looked_up
from protoadapt.methods.consensus.space import Graph, Settings
from protoadapt.methods.prototypes import TINY, unit

KEPT_SIGNS = ("core", "name lead")  # of the gate's
MOST_TEACHERS = 512  # a regression is cubic in them
ANSWER_REACH = 0.5  # the fall in cosine over which what an answer teaches fades by a factor of e
ANSWER_NOISE = 0.2  # how little one answer is believed, beside the fit and the other answers
RIVALS = 3
SLIPS = 0.005  # the share of answers that are taken to be wrong about being new


class Groundwork(NamedTuple):
    """What the fit knew of the anchors. *Plain* is under the first metric, which no label has shaped."""

    keys: np.ndarray  # (n,)
    points: np.ndarray  # (n, d) unit, in the learnt space
    graph: Graph  # in that space
    plain: np.ndarray  # (n, d) unit
    plain_graph: Graph
    plain_prototypes: np.ndarray  # (K, d) unit
    smooth: np.ndarray  # (n, d) the plain rows, averaged with their neighbours
    clusters: np.ndarray  # (n, d) and with all that lie far around
    fitted: np.ndarray  # (n, K) the probability of each class, for a row that is not new
    source_matches: np.ndarray  # (n, K) cosines
    name_gaps: np.ndarray  # (n, K) from 0, for the name that fits best, down to -1
    signs: Signs  # (n,) each
    chances: np.ndarray  # (3,) that nothing is new, a few rows are, and many are
    new_if: np.ndarray  # (n, 3) the probability of being new, in each of those cases
    may_reject: bool


class Replies(NamedTuple):
    """One answer for each image, in the order of their keys."""

    places: Places
    labels: np.ndarray  # (m,) the source's classes come first, then the named ones, and the unknown last
    sources: int  # how many classes of each kind
    named: int

    def pooled(self, which: np.ndarray) -> np.ndarray:
        """(len(which), sources + 1) ones and zeros, with one column for all that is new, named or not."""
        return one_hot(self.labels[which].clip(max=self.sources), self.sources + 1)


class Spread(NamedTuple):
    by_class: Signs  # (n, K + 1) each; the last column is for all that is new
    by_row: Signs  # (n,) each
    by_name: Signs  # (n, named classes + 1) each; the last column is for no name
    near_new: np.ndarray  # (n,) marks the anchors around an answer that says "new"
    openness: float  # the gate's, in the light of the answers; 1 if any says "new"
    wary_openness: float  # the same, had the gate been less sure


class Likeness(NamedTuple):
    """A kernel, from the anchors to the answered rows and among those."""

    across: np.ndarray  # (n, m)
    among: np.ndarray  # (m, m)

    @classmethod
    def of(cls, anchors: np.ndarray, answered: np.ndarray, reach: float) -> Likeness:
        return cls(*(closeness(rows @ answered.T, reach) for rows in (anchors, answered)))

    def regressed(self, values: np.ndarray, noise: float) -> np.ndarray:
        """(n, k), from (m, k), by a Gaussian process. It fades to 0 far from the answers."""
        return self.across @ np.linalg.solve(
            self.among + noise * np.eye(len(values), dtype=np.float32), values
        )


def closeness(cosines: np.ndarray, reach: float) -> np.ndarray:
    return np.exp((cosines - 1) / np.float32(reach))


def among_rivals(odds: np.ndarray) -> np.ndarray:
    """Log probabilities, nearly all on each row's best few: hundreds of slight ones would add up to doubt."""
    count = min(RIVALS, odds.shape[1])
    last = np.partition(odds, -count, axis=1)[:, -count, None]
    return log_softmax(odds - np.float32(np.log(odds.shape[1] / count)) * (odds < last), axis=1)


def one_hot(columns: np.ndarray, width: int) -> np.ndarray:
    return (columns[:, None] == np.arange(width)).astype(np.float32)


def spread(ground: Groundwork, replies: Replies, settings: Settings) -> Spread:
    teachers, graph = _teachers(replies.labels), ground.plain_graph
    at, told = replies.places.of(teachers), replies.pooled(teachers)
    near = at.closest, at.weights(settings.sharpness)

    # Rows are alike as images, and by the clusters that they lie in. One answer says less of a whole cluster.
    by_image = Likeness.of(ground.points, at.points, ANSWER_REACH)
    by_cluster = Likeness.of(ground.clusters, unit(interpolated(ground.clusters, *near)), 0.4 * ANSWER_REACH)
    by_both = Likeness(*((one + other) / 2 for one, other in zip(by_image, by_cluster, strict=True)))
    noise, cluster_noise = ANSWER_NOISE, 5 * ANSWER_NOISE

    # Bayes's rule. The gate can be too sure of a strange target, so the labels never take it at its word.
    # Like answers in one cluster count as one, or a whole group would settle the matter for all the others.
    repeats = (by_cluster.among * (told @ told.T)).sum(axis=1).clip(1)
    evidence = (1 / repeats) @ _log_likelihoods(interpolated(ground.new_if, *near), told[:, -1] > 0)
    bare, chances = (softmax(np.log(ground.chances + doubt) + evidence) for doubt in (TINY, 0.01))
    new = (ground.new_if @ chances * (ground.may_reject or told[:, -1].any())).astype(np.float32)[:, None]
    prior = np.hstack([(1 - new) * ground.fitted, new])
    errors = told - interpolated(prior, *near)

    # The fit's probabilities, corrected by how wrong they were at the answers nearby.
    mended = (prior + by_both.regressed(errors, noise)).clip(0, 1) + 1e-3 / replies.sources
    mended /= mended.sum(axis=1, keepdims=True)
    answered, which = looked_up(ground.keys, replies.places.keys)
    belief = mended.copy()
    belief[answered] = replies.pooled(which)
    weights = belief**2
    weights[answered] *= 4

    surprise = by_cluster.regressed(errors, cluster_noise)
    to_means = _cosines_to_means(ground.plain, weights, 3 * _with_new(ground.plain_prototypes.T).T)
    # Large only where several answers agree against the fit. The source and the names then count for less.
    dissent = surprise * surprise * surprise
    faith = 1 - dissent.max(axis=1, keepdims=True).clip(0, 1)
    by_class = {
        "source match": _with_new(faith * ground.source_matches),
        "name match": _with_new(faith * ground.name_gaps),
        "target match": to_means,
        "cluster match": graph.averaging @ to_means,
        "answers": by_image.regressed(told, noise),
        "dissent": dissent,
        "neighbours": np.log(ground.graph.of_others(ground.graph.of_others(belief)).clip(0) + 0.03),
        "belief": np.log(mended + 0.003),
        "share": np.broadcast_to(np.log(belief.mean(axis=0) + 1 / len(belief)), belief.shape),
    }

    names = one_hot(replies.labels[teachers] - replies.sources, replies.named + 1)
    in_cluster = by_cluster.regressed(names, cluster_noise)
    new_nearby, named_nearby = in_cluster.sum(axis=1).clip(0, 1), in_cluster[:, :-1].sum(axis=1).clip(0, 1)
    new_met = told[:, -1].sum() / (told[:, -1].sum() + 1)
    by_row = ground.signs | {
        "name lead": ground.signs["name lead"].clip(-5, 5),
        "prior": np.log(new[:, 0] + 0.003),
        "new neighbours": graph.of_others(belief[:, -1:])[:, 0],
        "new cluster": graph.far_around(belief[:, -1]),
        "surprise": surprise[:, -1],
        "named surprise": named_nearby * surprise[:, -1].clip(0),  # a name is seldom typed by mistake
        "new here": new_met * new_nearby,
        "new elsewhere": new_met * (1 - new_nearby),
    }
    by_name = Signs()
    if replies.named:
        by_name = _name_signs(graph, ground.smooth, by_image.regressed(names, noise), in_cluster)
    openness = (1.0 if told[:, -1].any() else float(each[1:].sum()) for each in (bare, chances))
    return Spread(by_class, by_row, by_name, new_nearby > 0.1, *openness)


def _teachers(labels: np.ndarray) -> np.ndarray:
    """The labels take turns, so that a whole group does not crowd out a lone correction."""
    order = np.argsort(labels, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(turns, kind="stable")[: max(MOST_TEACHERS, (turns == 0).sum())]]


def _log_likelihoods(new_if: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """(m, 3) of each answer, if nothing is new, if a few rows are, and if many are."""
    return np.log(SLIPS + (1 - 2 * SLIPS) * np.where(is_new[:, None], new_if, 1 - new_if))


def _with_new(values: np.ndarray) -> np.ndarray:
    return np.pad(values, ((0, 0), (0, 1)))


def _cosines_to_means(rows: np.ndarray, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """From each unit row to each class's weighted sum of the other rows, which begins at `start`."""
    sums = start + weights.T @ rows
    products = rows @ sums.T
    squares = (sums**2).sum(axis=1) - 2 * weights * products + weights**2
    return (products - weights) / np.sqrt(np.maximum(squares, TINY**0.25))


def _name_signs(graph: Graph, smooth: np.ndarray, by_image: np.ndarray, by_cluster: np.ndarray) -> Signs:
    """`by_image` and `by_cluster` are the regressions of each name. Far from them all, no name wins."""
    is_named = np.arange(by_image.shape[1]) < by_image.shape[1] - 1
    means = unit(by_image.clip(0).T ** 2 @ smooth)
    return {
        "no name": np.broadcast_to(~is_named, by_image.shape),
        "unknown answers": ~is_named * by_image,
        "answers": is_named * np.log(graph.far_around(by_image).clip(0) + 0.03),
        "cluster answers": is_named * np.log(by_cluster.clip(0) + 0.03),
        "match": is_named * (smooth @ means.T),
        "looseness": is_named * (1 - graph.closest)[:, None],
    }
