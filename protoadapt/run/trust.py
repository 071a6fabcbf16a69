"""How accurate a run is, judged by the answers to questions that were drawn at random.

The target has one random order. The sample is its start, as far as every image there has been answered or
skipped. So it needs no record of why a question was asked, and the user's choice of images cannot sway it.
"""

from itertools import islice, takewhile

import numpy as np
from scipy.special import betaincinv

from protoadapt.data.answers import BY_IMAGE, AnswerSheet, labels_by_row
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.base import Adapter

LEVEL = 0.9
FEWEST_ANSWERS = 5
FOLDS = 5


def random_rows(paths: list[str], answers: AnswerSheet, count: int) -> list[int]:
    """The next ones to ask about. An image that was labelled with its group has yet to be looked at."""
    return list(islice((row for row in _random_order(paths) if not _was_seen(answers, paths[row])), count))


def sampled_rows(paths: list[str], answers: AnswerSheet) -> list[int]:
    start = takewhile(lambda row: _was_seen(answers, paths[row]), _random_order(paths) if answers else ())
    return [row for row in start if answers[paths[row]].label]


def estimate_accuracy(estimator: Adapter, paths: list[str], answers: AnswerSheet) -> dict[str, float] | None:
    """Of the other images' labels, in percent. Each answer is held against a model that has not had it."""
    sample, given = sampled_rows(paths, answers), labels_by_row(answers, paths)
    if len(sample) < FEWEST_ANSWERS or len(given) == len(paths):
        return None
    # An image that was called unknown may be of a class that got its name only later.
    right, place = 0, {path: number for number, path in enumerate(answers)}
    named_at = {each.label: place[path] for path, each in reversed(answers.items())}
    named_at |= dict.fromkeys(estimator.source_classes_.tolist(), -1)
    for fold in (sample[start::FOLDS] for start in range(FOLDS)):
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


def _random_order(paths: list[str]) -> list[int]:
    """A path that a list repeats has one place."""
    order = np.random.default_rng(0).permutation(len(paths)).tolist()
    return list({paths[row]: row for row in order}.values())


def _was_seen(answers: AnswerSheet, path: str) -> bool:
    return path in answers and answers[path].way == BY_IMAGE
