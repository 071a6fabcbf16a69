"""Fits the weights by which `consensus` learns from answers, and rewrites answer_weights.py.

python -m perf.fit_answers FOLDER

The folder is one of FAMILY/DOMAIN/CLASS/IMAGE. It also fits them without each family in turn. Those stay in
the store, for `perf.answers` to score with.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed

from perf.cases import Case
from perf.families import MIXED, SCORED, Wording, case_of, draws
from perf.fit_gate import as_source_code, odd_lessons
from perf.held_out import answer_folds_file, fitted_with
from perf.respondent import Respondent
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.base import Answers
from protoadapt.methods.consensus import Consensus, answer_weights
from protoadapt.methods.consensus.beliefs import class_odds, newness_signs
from protoadapt.methods.consensus.evidence import Signs
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.spreading import Spread
from protoadapt.methods.consensus.weights import GATES
from protoadapt.storage import write_file, write_json

RIDGE = 3e-4
FIRST_SEED = 700  # the benchmarks and the gate draw other tasks
ROWS_A_TRIAL = 30
OVERRULED = 0.3  # the share of tasks in which the user also overrules a whole class
MOST_STEPS = 50
# What it learns from, and how many draws of each family and setting.
LESSONS: dict[tuple[str, Wording], int] = {
    ("siglip-base", "names"): 12,
    ("siglip-base", "no names"): 2,
    ("siglip-base", "names alone"): 4,
    ("dinov2-small", "no names"): 4,
}
MODELS = {
    "which class": ["source match", "name match", "target match", "neighbours", "answers", "dissent"],
    "is new": [
        *(
            "belief",
            "prior",
            "new neighbours",
            "new cluster",
            "surprise",
            "named surprise",
            "new here",
            "new elsewhere",
        ),
        *(
            "core",
            "name lead",
            "right",
            "class's belief",
            "class's share",
            "class's answers",
            "class's cluster match",
            "base",
        ),
    ],
    "which name": ["no name", "unknown answers", "answers", "cluster answers", "match", "looseness"],
}


class Task(NamedTuple):
    family: str
    model: Consensus
    truth: np.ndarray


def lessons(folder: Path) -> Iterator[tuple[str, Case]]:
    for number, ((backbone, wording), count) in enumerate(LESSONS.items()):
        seeds = range(FIRST_SEED + 20 * number, FIRST_SEED + 20 * (number + 1))
        plans = [(SCORED, seeds[:count], 40)]
        if not number:
            plans += [(MIXED, seeds[:2], 40), (SCORED, seeds[12:14], 10), (SCORED, seeds[14:15], 100)]
            yield from ((draw.family, case) for draw, case in odd_lessons(folder, backbone, wording, seeds))
        for settings, some, most in plans:
            for draw in draws(folder, settings, some, most):
                yield draw.family, case_of(draw, folder, backbone, wording)


def task_of(family: str, case: Case) -> Task:
    model = fitted_with(GATES, case)
    model.anchor_features_ = model.noun_axes_ = np.empty((0, 0))  # large, and only for naming groups
    return Task(family, model, case.truth)


class Choices(NamedTuple):
    """Cases in which one of several options was right."""

    signs: np.ndarray  # (options of all cases, signs)
    is_right: np.ndarray  # (options of all cases,)
    options: np.ndarray  # (cases,) how many each has
    counts: np.ndarray  # (cases,) how much each counts


class Trial(NamedTuple):
    """Some anchors of a task that has been given answers."""

    family: str
    spread: Spread
    columns: np.ndarray  # the true ones; the source's number of classes if new
    names: np.ndarray  # the true columns among the named classes
    counts: np.ndarray


def sets_of_answers(
    task: Task, weights: Gate | None, random: np.random.Generator
) -> Iterator[tuple[Task, Answers]]:
    """A first round of questions, a second if there are weights to choose it by, and random rows."""
    model, size = copy(task.model), len(task.truth)
    new = np.setdiff1d(task.truth, model.classes_)
    named = new[random.random(len(new)) < random.choice([0, 0.5, 1])]
    user = Respondent(task.truth, model.classes_, random, random.choice([0, 0, 0.1]), named)
    first = user.replies(model.questions(min(10, size // 4 + 1)))
    yield task, first
    if weights:
        model.answer_weights = weights
        yield task, first | user.replies(model.answer(first).questions(min(10, size // 4)))
    rows = random.permutation(size)[: min(random.choice([1, 3, 8, 20, 40, 150]), size // 2)]
    yield task, user.replies(rows)
    if random.random() < OVERRULED:
        # The user sees one class otherwise than its images suggest, and corrects a few of them.
        members = np.flatnonzero(task.truth == random.choice(task.truth))
        label = random.choice(
            [random.choice(model.classes_), random.choice(["named by the user", UNKNOWN_NAME])]
        )
        is_member: np.ndarray = task.truth == task.truth[members[0]]
        truth = np.where(is_member, str(label), task.truth)
        count = random.integers(1 if label == "named by the user" else 2, 6)
        rows = np.union1d(
            rows[: min(10, size // 4)], random.permutation(members)[: min(count, size // 4 + 1)]
        )
        yield task._replace(truth=truth), user._replace(truth=truth, named=[*named, label]).replies(rows)


def trial_of(task: Task, answers: Answers, random: np.random.Generator) -> Trial:
    """Rows that were in doubt or wrong are drawn more often, and count less."""
    model, sources = task.model, task.model.classes_
    spread, truth = model.signs_of(answers), task.truth[model.anchor_rows_]
    named = np.setdiff1d([*answers.values()], [*sources, UNKNOWN_NAME])
    columns, names = (
        np.where(np.isin(truth, each), np.searchsorted(each, truth), len(each)) for each in (sources, named)
    )
    odds = (
        1.15 - np.exp(spread.by_class["belief"][np.arange(len(truth)), columns]) + 0.2 * (names < len(named))
    )
    odds *= ~np.isin(model.anchor_rows_, [*answers])
    chances = np.minimum(1, odds * ROWS_A_TRIAL / odds.sum())
    rows = np.flatnonzero(random.random(len(truth)) < chances)
    by_class, by_row, by_name = (
        {name: values[rows] for name, values in signs.items()}
        for signs in (spread.by_class, spread.by_row, spread.by_name)
    )
    drawn = spread._replace(by_class=by_class, by_row=by_row, by_name=by_name, near_new=spread.near_new[rows])
    return Trial(task.family, drawn, columns[rows], names[rows], 1 / chances[rows] / len(truth))


def trials_of(task: Task, weights: Gate | None, seed: int) -> list[Trial]:
    random = np.random.default_rng(seed)
    return [trial_of(*each, random) for each in sets_of_answers(task, weights, random)]


def choices_of(trial: Trial, model: str, names: Sequence[str], weights: Gate) -> Choices:
    spread, sources = trial.spread, trial.spread.by_class["belief"].shape[1] - 1
    is_new, signs = trial.columns == sources, Signs()
    if model == "which class":
        signs, right, kept = {name: spread.by_class[name][:, :-1] for name in names}, trial.columns, ~is_new
    elif model == "is new":
        of_rows = newness_signs(spread, class_odds(spread, weights))
        signs = {name: np.outer(of_rows[name], [0, 1]) for name in names}
        right, kept = is_new.astype(int), np.ones_like(is_new)
    else:
        signs, right, kept = spread.by_name, trial.names, is_new
    table = np.stack([signs[name][kept] for name in names], axis=-1, dtype=np.float32)
    cases, options = table.shape[:2]
    is_right = right[kept, None] == np.arange(options)
    return Choices(
        table.reshape(-1, len(names)), is_right.ravel(), np.full(cases, options), trial.counts[kept]
    )


def all_choices(trials: Sequence[Trial], model: str, names: Sequence[str], weights: Gate) -> Choices:
    useful = (each for each in trials if each.spread.by_name or model != "which name")
    parts = (choices_of(each, model, names, weights) for each in useful)
    return Choices(*map(np.concatenate, zip(*parts, strict=True)))


def slopes(choices: Choices, odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The gradient and the curvature of the summed log loss, at these log odds of the options."""
    starts = np.cumsum(choices.options) - choices.options
    chances = np.exp(odds - np.maximum.reduceat(odds, starts).repeat(choices.options))
    chances /= np.add.reduceat(chances, starts).repeat(choices.options)
    counts = choices.counts.repeat(choices.options)
    means = np.add.reduceat(chances[:, None] * choices.signs, starts)
    curvature = (choices.signs.T * (counts * chances)) @ choices.signs - (means.T * choices.counts) @ means
    return (counts * (chances - choices.is_right)) @ choices.signs, curvature


def conditional_logit(choices: Choices) -> np.ndarray:
    """By Newton's method, in short steps: with many options a full one overshoots."""
    ridge = RIDGE * choices.counts.sum() * (choices.signs.var(axis=0, dtype=float) + 1e-6)
    weights = np.zeros(len(ridge))
    for _ in range(MOST_STEPS):
        gradient, curvature = slopes(choices, choices.signs @ weights)
        step = np.linalg.solve(curvature + np.diag(ridge), gradient + ridge * weights)
        gain = step @ (gradient + ridge * weights) / choices.counts.sum()
        weights -= step / (1 + gain)
        if gain < 1e-6:
            return weights
    raise SystemExit("the weights did not settle")


def fit_weights(trials: Sequence[Trial]) -> Gate:
    weights: dict[str, dict[str, float]] = {}
    for model, names in MODELS.items():
        fitted = conditional_logit(all_choices(trials, model, names, weights))
        weights[model] = {name: float(f"{weight:.4g}") for name, weight in zip(names, fitted, strict=True)}
    return weights


def write_weights(tasks: Sequence[Task]) -> None:
    """Twice, since a second round of questions depends on the weights."""
    weights, trials = None, list[Trial]()
    for _ in range(2):
        found = Parallel(-1)(delayed(trials_of)(task, weights, seed) for seed, task in enumerate(tasks))
        weights = fit_weights(trials := [each for some in found for each in some])
    families = sorted({task.family for task in tasks})
    folds = {name: fit_weights([each for each in trials if each.family != name]) for name in families}
    write_json(answer_folds_file(), folds)
    heading = (
        '"""The weights that turn answers into labels. `python -m perf.fit_answers` writes this file."""'
    )
    code = f"TAUGHT_ON = {json.dumps(families)}\nANSWER_WEIGHTS = {as_source_code(weights or {})}"
    write_file(Path(answer_weights.__file__), f"{heading}\n\n{code}\n")
    print(
        f"Fitted to {len(trials):,} sets of answers to {len(tasks):,} tasks. Wrote {answer_weights.__file__}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    write_weights(Parallel(-1)(delayed(task_of)(*each) for each in lessons(parser.parse_args().folder)))


if __name__ == "__main__":
    main()
