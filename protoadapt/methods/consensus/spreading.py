"""What answers say of the anchors: signs for each class, for being new, and for each named class.

The columns are the source's classes, and then one for all that is new, named or not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logit, softmax

from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.consensus.places import Places, interpolated, looked_up
from protoadapt.methods.consensus.space import Graph, Settings
from protoadapt.methods.prototypes import TINY, unit

KEPT_SIGNS = ("strangeness", "core", "name lead", "match")  # of the gate's
MOST_TEACHERS = 512  # a regression is cubic in them
SLIPS = 0.02  # the share of answers that are taken to be wrong about being new
FAR_STEPS = 8


class Groundwork(NamedTuple):
    """What the fit knew of the anchors. *Plain* is under the first metric, which no label has shaped."""

    places: Places
    to_plain: np.ndarray  # (d, d) from the learnt space
    plain: np.ndarray  # (n, d) unit
    smooth: np.ndarray  # (n, d) those, averaged with their neighbours
    plain_prototypes: np.ndarray  # (K, d) unit
    plain_graph: Graph
    graph: Graph  # in the learnt space
    scores: np.ndarray  # (n, K)
    name_matches: np.ndarray  # (n, K)
    signs: Signs  # (n,) each
    chances: np.ndarray  # (3,) that nothing is new, a few rows are, and many are
    new_if: np.ndarray  # (n, 3) the probability of being new, in each of those cases
    may_reject: bool


class Replies(NamedTuple):
    """One answer for each image, in the order of their keys."""

    places: Places
    columns: np.ndarray  # (m,) K for all that is new
    names: np.ndarray  # (m,) which named class, from 1; 0 for the others
    named: int  # how many classes


def replies_of(places: Places, rows: np.ndarray, labels: np.ndarray, sources: int, classes: int) -> Replies:
    """`labels` count the source's classes first, then the named ones, and `classes` is the unknown."""
    names = np.where(labels < classes, labels - sources + 1, 0).clip(0)
    return Replies(
        Places(*(each[rows] for each in places)), labels.clip(max=sources), names, classes - sources
    )


class Regression:
    """A Gaussian process, from a few answered rows to the anchors."""

    def __init__(self, across: np.ndarray, among: np.ndarray, noise: float) -> None:
        self.weights = across @ np.linalg.inv(among + noise * np.eye(len(among), dtype=np.float32))
        self.cover = (self.weights * across).sum(axis=1)  # from 0, far from any answer, to 1

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ values


class Spread(NamedTuple):
    openness: float  # allowing for a wrong answer
    by_class: Signs  # (n, K + 1) each
    by_row: Signs  # (n,) each
    by_name: Signs  # (n, 1 + named classes) each, the first column being for no name
    near_new: np.ndarray  # (n,) marks the anchors around an answer that says "new"


def closeness(cosines: np.ndarray, reach: float) -> np.ndarray:
    return np.exp((cosines - 1) / np.float32(reach))


def one_hot(columns: np.ndarray, width: int) -> np.ndarray:
    return (columns[:, None] == np.arange(width)).astype(np.float32)


def spread(ground: Groundwork, replies: Replies, settings: Settings) -> Spread:
    classes = ground.scores.shape[1]
    teachers = _teachers(ground, replies)
    at, told = replies.places.of(teachers), one_hot(replies.columns[teachers], classes + 1)
    near = at.closest, at.weights(settings.sharpness)

    chances = _chances_of_cases(ground.chances, interpolated(ground.new_if, *near), told[:, -1] > 0)
    new = (ground.new_if @ chances * (ground.may_reject or told[:, -1].any())).astype(np.float32)[:, None]
    prior = np.hstack([(1 - new) * softmax(ground.scores / (0.75 * settings.temperature), axis=1), new])

    plain, smooth = unit(at.points @ ground.to_plain), unit(interpolated(ground.smooth, *near))
    reach, noise = settings.answer_reach, settings.answer_noise
    of_images = [closeness(rows @ plain.T, reach) for rows in (ground.plain, plain)]
    of_clusters = [closeness(rows @ smooth.T, 0.6 * reach) for rows in (ground.smooth, smooth)]
    by_image = Regression(*of_images, noise / 2)
    by_cluster = Regression(*of_clusters, noise / 2)
    by_both = Regression(
        *((one + other) / 2 for one, other in zip(of_images, of_clusters, strict=True)), noise
    )

    # The fit's probabilities, corrected by how wrong they were at the answers nearby.
    surprise = by_both(told - interpolated(prior, *near))
    mended = (prior + surprise).clip(0, 1) + 1e-3 / classes
    mended /= mended.sum(axis=1, keepdims=True)
    answered, which = looked_up(ground.places.keys, replies.places.keys)
    belief = mended.copy()
    belief[answered] = one_hot(replies.columns[which], classes + 1)

    far = belief
    for _ in range(FAR_STEPS):
        far = ground.plain_graph.averaging @ far
    weights = belief**2
    weights[answered] *= 4
    to_means = _cosines_to_means(ground.plain, weights, 3 * _with_new(ground.plain_prototypes.T).T)
    around = ground.graph.of_others(ground.graph.of_others(belief)).clip(0)
    counts = told.sum(axis=0)
    by_class = {
        "score": _with_new(ground.scores - ground.scores.max(axis=1, keepdims=True)),
        "source match": _with_new(ground.smooth @ ground.plain_prototypes.T),
        "name match": _with_new(ground.name_matches),
        "target match": to_means,
        "cluster match": ground.plain_graph.averaging @ to_means,
        "surprise": surprise,
        "answers": by_image(told),
        "cluster answers": by_cluster(told),
        "both answers": by_both(told),
        "neighbours": np.log(around + 0.03),
        "near": ground.plain_graph.of_others(belief),
        "cluster": far,
        "prior": np.log(prior + 0.003),
        "mended": np.log(mended + 0.003),
        "mended share": mended,
        "asked": counts / (counts + 1) + 0 * far,
        "elsewhere": counts / (counts + 1) * (1 - by_cluster(told)).clip(0, 1),
        "share": np.log(belief.mean(axis=0) + 1 / len(belief)) + 0 * far,
    }
    cover = by_both.cover
    by_row = ground.signs | {
        "strangeness": np.log1p(ground.signs["strangeness"]),
        "name lead": ground.signs["name lead"].clip(-5, 5),
        "mean right": np.full(len(cover), ground.signs["right"].mean()),
        "few": logit(ground.new_if[:, 1].clip(1e-4, 1 - 1e-4)),
        "many": logit(ground.new_if[:, 2].clip(1e-4, 1 - 1e-4)),
        "openness": np.full(len(cover), 1 - chances[0]),
        "cover": cover,
    }

    names = one_hot(replies.names[teachers], replies.named + 1) * told[:, -1:]
    by_name = _name_signs(ground, smooth, names, by_cluster, by_image) if replies.named else {}
    near_new = by_class["cluster answers"][:, -1] > 0.15
    return Spread(float(1 - chances[0]), by_class, by_row, by_name, near_new)


def _teachers(ground: Groundwork, replies: Replies) -> np.ndarray:
    """Each kind of answer takes its turn, so that a whole group does not crowd out a lone correction."""
    guesses = ground.scores.argmax(axis=1)[replies.places.closest[:, 0]]
    kinds = (replies.columns + replies.names) * ground.scores.shape[1] + guesses
    order = np.argsort(kinds, kind="stable")
    turns = np.arange(len(order)) - np.searchsorted(kinds[order], kinds[order])
    # Every named class needs a teacher, however many they are.
    _, firsts = np.unique(replies.columns + replies.names, return_index=True)
    return np.union1d(order[np.argsort(turns, kind="stable")[:MOST_TEACHERS]], firsts)


def _chances_of_cases(chances: np.ndarray, new_if: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """Bayes's rule, for nothing, a few rows or many being new."""
    likelihoods = SLIPS + (1 - 2 * SLIPS) * np.where(is_new[:, None], new_if, 1 - new_if)
    return softmax(np.log(chances + 1e-3) + np.log(likelihoods).sum(axis=0))


def _with_new(values: np.ndarray) -> np.ndarray:
    return np.pad(values, ((0, 0), (0, 1)))


def _cosines_to_means(rows: np.ndarray, weights: np.ndarray, start: np.ndarray) -> np.ndarray:
    """From each unit row to each class's weighted sum of the other rows, which begins at `start`."""
    sums = start + weights.T @ rows
    products = rows @ sums.T
    squares = (sums**2).sum(axis=1) - 2 * weights * products + weights**2
    return (products - weights) / np.sqrt(np.maximum(squares, TINY**0.25))


def _name_signs(
    ground: Groundwork, smooth: np.ndarray, names: np.ndarray, by_cluster: Regression, by_image: Regression
) -> Signs:
    is_named = np.arange(names.shape[1]) > 0
    cosines = ground.smooth @ unit(names.T @ smooth).T
    shares = by_cluster(names)
    far = shares
    for _ in range(FAR_STEPS):
        far = ground.plain_graph.averaging @ far
    wide = ground.smooth @ unit(shares.clip(0).T ** 2 @ ground.smooth).T
    return {
        "no name": ~is_named + 0 * cosines,
        "match": is_named * cosines,
        "wide match": is_named * wide,
        "answers": by_image(names),
        "cluster answers": shares,
        "log answers": is_named * np.log(shares.clip(0) + 0.03),
        "cluster": far,
        "log cluster": is_named * np.log(far.clip(0) + 0.03),
        "usual": is_named * (1 - ground.plain_graph.closest)[:, None],
        "no name answers": ~is_named * shares,
    }
