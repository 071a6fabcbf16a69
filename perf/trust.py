"""How often the 90% interval from random answers holds the true accuracy of the other images' labels.

python -m perf.trust FOLDER

FOLDER is as for `perf.suite`. The weights are the shipped ones.
"""

import argparse
from collections.abc import Mapping
from pathlib import Path
from zlib import crc32

import numpy as np

from perf.cases import Case
from perf.held_out import fitted_with
from perf.suite import print_figures, table_of_tasks
from protoadapt.data.answers import Answer, AnswerSheet, labels_by_row
from protoadapt.features import DEFAULT_BACKBONE
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.consensus.gate import Gate
from protoadapt.run.trust import estimate_accuracy, next_draws, random_order, with_ways

PLANS = {"30 random": (0, 30), "10 random": (0, 10), "20 chosen, then 30 random": (20, 30)}


def held_intervals(gates: Mapping[str, Gate], case: Case) -> dict[str, float]:
    # In a run, the rows are in the order of a hash.
    case = case.only(target=np.random.default_rng(crc32(case.target.tobytes())).permutation(len(case.truth)))
    first, truth = fitted_with(gates, case), np.where(case.is_new, UNKNOWN_NAME, case.truth)
    paths, found = list(map(str, range(len(truth)))), {}
    order = random_order(paths)

    def answered(sheet: AnswerSheet, asked: list[str]) -> AnswerSheet:
        return with_ways(order, sheet | {path: Answer(truth[int(path)]) for path in asked})

    for plan, (chosen, drawn) in PLANS.items():
        sheet = answered({}, [paths[row] for row in first.questions(chosen)])
        sheet = answered(sheet, next_draws(order, sheet, drawn))
        model = first.answer(given := labels_by_row(sheet, paths))
        if accuracy := estimate_accuracy(model, paths, order, sheet):
            true = 100 * np.delete(model.transduction_ == truth, list(given)).mean()
            found[f"{plan}: holds it"] = 100 * float(accuracy["low"] <= true <= accuracy["high"])
            found[f"{plan}: width"] = accuracy["high"] - accuracy["low"]
            found[f"{plan}: bias"] = accuracy["estimate"] - true
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE)
    parser.add_argument("--draws", type=int, default=6, help="tasks for each family and setting")
    parser.set_defaults(shipped=True)
    tasks = table_of_tasks(parser.parse_args(), held_intervals).filter(regex=":|family")
    print_figures(tasks.groupby("family").mean().T.assign(all=tasks.mean(numeric_only=True)))


if __name__ == "__main__":
    main()
