"""What answers are worth to `consensus`, on any folder of FAMILY/DOMAIN/CLASS/IMAGE; and how long they take.

python -m perf.answers FOLDER [--measure scores|naming|times]

Answered images are never scored. A family that the weights were fitted on is scored with those that
`perf.fit_gate` and `perf.fit_answers` fitted without it.
"""

import argparse
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone

from perf.cases import Case
from perf.common import print_heading, seconds
from perf.families import SCORED, case_of, draws
from perf.held_out import answer_weights_without, fitted_with, gates_without, score_of
from perf.respondent import Respondent
from perf.suite import print_figures, summary_row
from perf.synthetic import write_task
from protoadapt.features import DEFAULT_BACKBONE
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.base import FOR_ANSWERS
from protoadapt.methods.consensus import Consensus
from protoadapt.methods.consensus.answer_weights import ANSWER_WEIGHTS
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.weights import GATES


class Plan(NamedTuple):
    rounds: tuple[int, ...]  # the number of answers in each
    chosen: bool = True  # or else the rows are drawn at random
    wrong: float = 0
    repeats: int = 1  # if chance has a part


PLANS = {
    "no answers": Plan(()),
    "10 chosen": Plan((10,)),
    "20 chosen": Plan((10, 10)),
    "20 chosen, 2 wrong": Plan((10, 10), wrong=0.1, repeats=3),
    "20 random": Plan((20,), chosen=False, repeats=5),
    "50 chosen": Plan((10,) * 5),
}


def taught_by(plan: Plan, model: Consensus, user: Respondent) -> tuple[Consensus, np.ndarray]:
    """After the rounds, and which rows were not asked about. At most a quarter of them are."""
    answers: dict[int, str] = {}
    is_left = np.ones(len(user.truth), bool)
    for count in plan.rounds:
        count = min(count, len(is_left) // 4 - len(answers))
        rows = (
            model.questions(count)
            if plan.chosen
            else user.random.permutation(np.flatnonzero(is_left))[:count]
        )
        answers |= user.replies(rows)
        model, is_left[rows] = model.answer(answers), False
    return model, is_left


def plan_scores(model: Consensus, case: Case, random: np.random.Generator) -> dict[str, float]:
    def once(plan: Plan) -> float:
        taught, is_left = taught_by(plan, model, Respondent(case.truth, model.classes_, random, plan.wrong))
        return score_of(case.only(target=is_left), taught.transduction_[is_left])

    return {title: float(np.mean([once(plan) for _ in range(plan.repeats)])) for title, plan in PLANS.items()}


def naming_scores(model: Consensus, case: Case, random: np.random.Generator) -> dict[str, float]:
    """One typical image of the largest unknown group is named; and, apart, all new classes in 20 answers."""
    if not case.is_new.any():
        return {}
    user = Respondent(case.truth, model.classes_, random, named=np.unique(case.truth[case.is_new]).tolist())
    taught, is_left = taught_by(PLANS["20 chosen"], model, user)
    found = {"20 chosen, all named: accuracy": np.mean((taught.transduction_ == case.truth)[is_left])}
    row = int(np.argmax(model.group_typicality_ * (model.unknown_groups_ == 0)))
    if case.is_new[row] and model.transduction_[row] == UNKNOWN_NAME:
        is_kin = np.delete(case.truth == case.truth[row], row)
        is_named = np.delete(model.answer({row: case.truth[row]}).transduction_ == case.truth[row], row)
        for title, rows in {
            "its class": is_kin,
            "other new classes": np.delete(case.is_new, row) & ~is_kin,
        }.items():
            found[f"one named: takes of {title}"] = is_named[rows].mean() if rows.any() else np.nan
    return {title: 100 * share for title, share in found.items()}


# Each gives some figures of a task, from its fit.
MEASURES: dict[str, Callable[[Consensus, Case, np.random.Generator], dict[str, float]]] = {
    "scores": plan_scores,
    "naming": naming_scores,
}


def measured(
    measure: str, gates: Mapping[str, Gate], weights: Gate, case: Case, seed: int
) -> dict[str, float]:
    model = fitted_with(gates, case)
    model.answer_weights = weights
    return MEASURES[measure](model, case, np.random.default_rng(seed))


def show_tasks(options: argparse.Namespace) -> None:
    tasks = list(draws(options.folder, SCORED, range(options.draws)))
    families = {task.family for task in tasks}
    gates = {name: GATES if "gate" in options.shipped else gates_without(name) for name in families}
    weights = {
        name: ANSWER_WEIGHTS if "answers" in options.shipped else answer_weights_without(name)
        for name in families
    }
    cases = (case_of(task, options.folder, options.backbone, options.wording) for task in tasks)
    found = pd.DataFrame(
        Parallel(-1)(
            delayed(measured)(options.measure, gates[task.family], weights[task.family], case, seed)
            for seed, (task, case) in enumerate(zip(tasks, cases, strict=True))
        )
    )
    rows = {title: summary_row(pd.DataFrame(tasks).assign(score=found[title])) for title in found}
    print_figures(pd.concat(rows, axis=1).T)


def one_round(model: Consensus, answers: dict[int, int]) -> None:
    """From the saved state, so that nothing is left over from an earlier round."""
    clone(model).restore(model.fitted_state()).answer(answers).questions(10)


def round_times(size: int, classes: int, width: int) -> dict[str, float]:
    """On made-up features. A quarter as many classes again are new."""
    with tempfile.TemporaryDirectory() as scratch:
        write_task(Path(scratch), 40 * classes, size, classes + classes // 4, width)
        names = ("source", "source.labels", "target", "target.labels")
        source, labels, target, truth = (np.load(f"{scratch}/{name}.npy") for name in names)
    model = Consensus().fit(source[labels < classes], labels[labels < classes], target)
    truth[truth >= classes] = -1
    few, many, every = (
        {int(row): int(truth[row]) for row in rows}
        for rows in (model.questions(20), range(size // 10), range(size))
    )
    rounds = {"20 answers": few, "a tenth answered": many, "all answered": every}
    times = {title: seconds(partial(one_round, model, answers), 3) for title, answers in rounds.items()}
    taught, state = model.answer(few), model.fitted_state()
    times["labels_given"] = seconds(partial(taught.labels_given, few, np.arange(30)), 3)
    times["look_alikes"] = seconds(partial(taught.look_alikes, 0, 8), 3)
    times["likely_labels"] = seconds(partial(taught.likely_labels, 0, 5), 3)
    kept = sum(state[name].nbytes for name in FOR_ANSWERS if name in state)
    return {title: 1000 * time for title, time in times.items()} | {"MB kept": kept / 1e6}


def show_times() -> None:
    print_heading("Milliseconds for `answer` and `questions`, by target rows, classes and width")
    sizes = product((1000, 55_000), (12, 345), (768, 2048))
    print_figures(pd.DataFrame({size: round_times(*size) for size in sizes}).T)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, nargs="?", help="not needed for the times")
    parser.add_argument("--measure", choices=[*MEASURES, "times"], default="scores")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--wording", choices=["names", "no names", "names alone"], default="names")
    parser.add_argument("--draws", type=int, default=6, help="tasks for each family and setting")
    parser.add_argument(
        "--shipped",
        nargs="+",
        choices=["gate", "answers"],
        default=[],
        help="use these shipped weights on every family",
    )
    options = parser.parse_args()
    if options.measure == "times":
        show_times()
    elif options.folder:
        show_tasks(options)
    else:
        parser.error(f"--measure {options.measure} needs a folder")


if __name__ == "__main__":
    main()
