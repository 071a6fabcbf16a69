"""Every label-free measure that `perf.choosing` tries, those that the package does not offer included."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from scipy.special import entr, softmax

from perf.cases import Case
from protoadapt.choosing import Probe, beyond_chance, class_codes, ensemble_agreement
from protoadapt.fit import Outcome
from protoadapt.methods.consensus.space import nearest
from protoadapt.methods.prototypes import unit

NEIGHBOURS = 5
SND_TEMPERATURE = 0.05
SCORE_SPREAD = 3  # the deviation that class scores are scaled to, since no method gives probabilities


def probabilities(outcome: Outcome) -> np.ndarray:
    scores = outcome["class_scores"]
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    scores = scores - scores.mean(axis=1, keepdims=True)
    return softmax(SCORE_SPREAD * scores / scores.std(), axis=1)


def neighbourhood_density(outcome: Outcome) -> float:
    """SND: the entropy of each row's likeness to the others, by their predictions."""
    rows = unit(probabilities(outcome))
    likeness = np.exp((rows @ rows.T - 1) / SND_TEMPERATURE)
    np.fill_diagonal(likeness, 0)
    return entr(likeness / likeness.sum(axis=1, keepdims=True)).sum(axis=1).mean()


def information(outcome: Outcome) -> float:
    chances = probabilities(outcome)
    return entr(chances.mean(axis=0)).sum() - entr(chances).sum(axis=1).mean()


def vote_agreement(codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """EnsV: agreement with the vote of all candidates."""
    votes = np.tensordot(weights, codes[:, :, None] == np.arange(codes.max() + 1), axes=1)
    return (codes == votes.argmax(axis=1)).mean(axis=1)


def neighbour_agreement(codes: np.ndarray, target: np.ndarray) -> list[float]:
    neighbours = nearest(target, target, 1 + NEIGHBOURS)[0][:, 1:]
    return [beyond_chance(each.repeat(NEIGHBOURS), each[neighbours].ravel()) for each in codes]


def reverse_accuracy(codes: np.ndarray, case: Case) -> list[float]:
    """The accuracy on the source of a ridge regression on a candidate's labels of the target."""
    source, target = (unit(rows - rows.mean(axis=0)) for rows in (case.source, case.target))
    classes, truth = np.unique(case.labels, return_inverse=True)
    carried = np.linalg.solve(target @ target.T + np.eye(len(target), dtype=np.float32), target @ source.T).T
    found = (carried @ (each[:, None] == np.arange(len(classes))) for each in codes)
    return [np.mean(scores.argmax(axis=1) == truth) for scores in found]


def probes_of(cases: Mapping[str, Case]) -> Callable[..., Probe]:
    """A task's probe on some of its backbones, which its pools share."""

    @cache
    def probe(backbones: tuple[str, ...], penalty: float = 1.0) -> Probe:
        spaces = [(cases[name].source, cases[name].target) for name in backbones]
        return Probe(cases[backbones[0]].labels, spaces, penalty)

    return probe


def all_measures(
    outcomes: Sequence[Outcome], backbones: Sequence[str], cases: Mapping[str, Case], probe: Callable
) -> dict[str, Sequence[float] | np.ndarray]:
    """By name, a value for each candidate, whose backbones these are. No target label is read."""
    labels, used = [outcome["labels"] for outcome in outcomes], tuple(dict.fromkeys(backbones))
    joint = probe(used)
    codes = np.array([class_codes(each, joint.classes) for each in labels])
    probed, ensemble = np.array([*map(joint.agreement, labels)]), ensemble_agreement(labels)
    unmatched = np.where(codes < 0, len(joint.classes), codes)
    reverse = [reverse_accuracy(codes, cases[name]) for name in used]
    return {
        "probe": probed,
        **{f"probe, penalty {each}": [*map(probe(used, each).agreement, labels)] for each in (0.3, 3)},
        "probe, own backbone": [
            probe((name,)).agreement(each) for name, each in zip(backbones, labels, strict=True)
        ],
        "probe, rejections wrong": [
            beyond_chance(each, joint.left_out_scores(each)[:, 1:].argmax(axis=1)) for each in codes
        ],
        "ensemble": ensemble,
        "ensemble, rejections wrong": [
            np.mean([beyond_chance(each, vote) for vote in unmatched]) for each in codes
        ],
        "probe and ensemble": probed + ensemble,
        "vote (EnsV)": vote_agreement(codes, np.ones(len(codes))),
        "weighted vote": vote_agreement(codes, softmax(ensemble / 10)),
        "neighbours": neighbour_agreement(codes, joint.target),
        "reverse validation": np.mean(reverse, axis=0),
        "mixing (MixVal)": [float(outcome["mixing"]) for outcome in outcomes],
        "density (SND)": [*map(neighbourhood_density, outcomes)],
        "information": [*map(information, outcomes)],
        "confidence": [outcome["confidence"].mean() for outcome in outcomes],
    }
