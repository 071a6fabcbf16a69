"""How accurate a run is, judged by the answers to questions that were drawn at random.

The target has one random order. An answer is a random one if its image was the next in that order when it was
given. So no front has to say why it asked, and the user's choice of images cannot sway the sample.
"""

import hashlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice, takewhile

import numpy as np
from scipy.special import betaincinv

from protoadapt.data.answers import BY_DRAW, BY_GROUP, BY_IMAGE, AnswerSheet, labels_by_row
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.base import Adapter

LEVEL = 0.9
FEWEST_ANSWERS = 5
FOLDS = 10


def random_order(paths: Iterable[str]) -> list[str]:
    """By a hash, so that it outlives a change of backbone, and new images fall anywhere in it."""
    return sorted(set(paths), key=lambda path: hashlib.sha256(path.encode()).digest())


def next_draws(order: list[str], answers: AnswerSheet, count: int) -> list[str]:
    return list(islice((path for path in order if not _was_seen(answers, path)), count))


def with_ways(order: list[str], answers: AnswerSheet) -> AnswerSheet:
    """Settles, for each new answer, whether it is a random one."""
    start = set(_seen_start(order, answers))
    return {
        path: each if each.way else each._replace(way=BY_DRAW if path in start else BY_IMAGE)
        for path, each in answers.items()
    }


def random_sample(order: list[str], answers: AnswerSheet) -> list[str]:
    """An image that had been chosen before its turn came is no longer among those to be judged."""
    return [
        path for path in _seen_start(order, answers) if answers[path].way == BY_DRAW and answers[path].label
    ]


def estimate_accuracy(
    estimator: Adapter, paths: list[str], order: list[str], answers: AnswerSheet
) -> dict[str, float] | None:
    """Of the other images' labels, in percent. Each answer is held against a model that has not had it."""
    given = labels_by_row(answers, paths)
    row_of = {paths[row]: row for row in given}
    sample = [row_of[path] for path in random_sample(order, answers)]
    if len(sample) < FEWEST_ANSWERS or len(given) == len(paths):
        return None
    # An image that was called unknown may be of a class that got its name only later.
    right, place = 0, {path: number for number, path in enumerate(answers)}
    named_at = {each.label: place[path] for path, each in reversed(answers.items())}
    named_at |= dict.fromkeys(estimator.source_classes_.tolist(), -1)
    for fold in (sample[start::FOLDS] for start in range(min(FOLDS, len(sample)))):
        hidden = {paths[row] for row in fold}
        others = {row: label for row, label in given.items() if paths[row] not in hidden}
        classes = {
            *estimator.source_classes_.tolist(),
            *(others.values() if estimator.learns_from_answers else ()),
        }
        for row, label in zip(fold, estimator.labels_given(others, np.array(fold)).tolist(), strict=True):
            truth = given[row] if given[row] in classes else UNKNOWN_NAME
            right += label == truth or (
                given[row] == UNKNOWN_NAME and named_at.get(label, -1) > place[paths[row]]
            )
    shares = zip(
        ("estimate", "low", "high"), (right / len(sample), *interval(right, len(sample))), strict=True
    )
    return {name: round(100 * share, 1) for name, share in shares} | {"answers": len(sample)}


def interval(right: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's, which holds its level however near to 100% the truth is."""
    tail, wrong = (1 - LEVEL) / 2, count - right
    low = betaincinv(right, wrong + 1, tail) if right else 0
    return float(low), float(betaincinv(right + 1, wrong, 1 - tail) if wrong else 1)


def _seen_start(order: list[str], answers: AnswerSheet) -> Iterator[str]:
    return takewhile(partial(_was_seen, answers), order)


def _was_seen(answers: AnswerSheet, path: str) -> bool:
    """An image that was labelled with its group has yet to be looked at."""
    return path in answers and answers[path].way != BY_GROUP
