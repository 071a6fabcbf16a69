"""Does the report's verdict tell good runs from poor ones, with no target label?

python -m perf.verdict FOLDER [--measure cuts|shipped]

FOLDER is as for `perf.suite`. Accuracy is the share of all labels that are right, `unknown` among them.

cuts: each family is labelled with a gate, and judged by cuts, that were fitted to the other families.
shipped: the gate and the cuts of the package, which saw every family, also on other kinds of run.
"""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from perf.cases import Case
from perf.families import MIXED, NOTHING_NEW, SCORED, Wording, case_of, draws
from perf.fit_gate import FIRST_SEED, example_of, fit_gate
from perf.held_out import fitted_with
from perf.suite import print_figures
from protoadapt.features import DEFAULT_BACKBONE
from protoadapt.methods import UNKNOWN_NAME
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.weights import GATES
from protoadapt.run.verdict import GOOD, POOR, SURE_ENOUGH, Doubt, doubt_at

CONFIDENCE_CUTS = (0.5, 0.6, 0.7, 0.8, 0.9)
SHARE_CUTS = np.arange(1, 60) / 100
LEAST_GOOD, LEAST_POOR = 0.85, 0.75  # of the runs with little doubt, and of those with much
GATE_DRAWS = 2
ANSWERS = 20


class Labelled(NamedTuple):
    family: str
    confidence: np.ndarray
    is_right: np.ndarray


class Cuts(NamedTuple):
    sure_enough: float
    few: float
    many: float


def labelled(family: str, case: Case, gates: Mapping[str, Gate], answers: int = 0, **params: Any) -> Labelled:
    """The answers are to the run's own questions, and only the other rows count."""
    model, truth = fitted_with(gates, case, **params), np.where(case.is_new, UNKNOWN_NAME, case.truth)
    asked = model.questions(min(answers, len(truth) // 4)).tolist() if answers else []
    model = model.answer({row: str(truth[row]) for row in asked}) if asked else model
    return Labelled(
        family, *(np.delete(each, asked) for each in (model.confidence_, model.transduction_ == truth))
    )


def cases(
    options: argparse.Namespace, settings: Mapping = SCORED, wording: Wording = "names"
) -> Iterator[tuple[str, Case]]:
    for draw in draws(options.folder, settings, range(options.draws)):
        yield draw.family, case_of(draw, options.folder, options.backbone, wording)


def signs_of(runs: Iterable[Labelled], sure_enough: float) -> pd.DataFrame:
    rows = ((run.family, np.mean(run.confidence < sure_enough), 100 * run.is_right.mean()) for run in runs)
    return pd.DataFrame(rows, columns=["family", "doubtful", "accuracy"])


def rank_correlation(signs: pd.DataFrame) -> float:
    return signs["doubtful"].corr(signs["accuracy"], method="spearman")


def chosen_cuts(runs: list[Labelled]) -> Cuts:
    """The sign that ranks the runs best; and the widest bands in which enough runs are good, or poor."""
    sure_enough = min(CONFIDENCE_CUTS, key=lambda cut: rank_correlation(signs_of(runs, cut)))
    _, share, accuracy = (column for _, column in signs_of(runs, sure_enough).items())
    few = (cut for cut in SHARE_CUTS if (accuracy[share <= cut] >= GOOD).mean() >= LEAST_GOOD)
    many = (cut for cut in SHARE_CUTS if (accuracy[share > cut] < POOR).mean() >= LEAST_POOR)
    return Cuts(sure_enough, max(few, default=0), min(many, default=1))


def bands(signs: pd.DataFrame) -> pd.DataFrame:
    """The accuracy of the runs that got each verdict."""
    by_doubt = signs.groupby("doubt")["accuracy"]
    columns = {
        "runs": by_doubt.size(),
        "median": by_doubt.median(),
        "worst": by_doubt.min(),
        "best": by_doubt.max(),
        f"% of runs at {GOOD} or more": by_doubt.agg(lambda each: 100 * (each >= GOOD).mean()),
        f"% under {POOR}": by_doubt.agg(lambda each: 100 * (each < POOR).mean()),
    }
    return pd.DataFrame(columns).reindex([Doubt.LITTLE, Doubt.SOME, Doubt.MUCH])


def judged_by_other_families(runs: list[Labelled]) -> pd.DataFrame:
    parts = []
    for family in sorted({run.family for run in runs}):
        cuts = chosen_cuts([run for run in runs if run.family != family])
        print(f"without {family}: {', '.join(f'{name} {cut:g}' for name, cut in cuts._asdict().items())}")
        signs = signs_of((run for run in runs if run.family == family), cuts.sure_enough)
        parts.append(signs.assign(doubt=[doubt_at(share, *cuts[1:]) for share in signs["doubtful"]]))
    return pd.concat(parts, ignore_index=True)


def show_cuts(options: argparse.Namespace) -> None:
    """The gates learn from this one backbone, and from fewer tasks than the shipped one."""
    lessons = draws(options.folder, SCORED | MIXED, range(FIRST_SEED, FIRST_SEED + GATE_DRAWS))
    examples = [
        example_of(each, case_of(each, options.folder, options.backbone, "names"), 1) for each in lessons
    ]
    gates = {
        family: {"images": fit_gate([each for each in examples if each.draw.family != family])}
        for family in {each.draw.family for each in examples}
    }
    runs = [labelled(family, case, gates[family]) for family, case in cases(options)]
    signs = judged_by_other_families(runs)
    print(f"with every family: {', '.join(f'{cut:g}' for cut in chosen_cuts(runs))}")
    print(f"rank correlation of the doubtful share with accuracy: {rank_correlation(signs):.2f}\n")
    print_figures(bands(signs))
    _, confidence, is_right = zip(*runs, strict=True)
    doubtful, wrong = np.concatenate(confidence) < SURE_ENOUGH, ~np.concatenate(is_right)
    shares = {
        "labels that are doubtful": doubtful.mean(),
        "doubtful labels that are wrong": wrong[doubtful].mean(),
        "other labels that are wrong": wrong[~doubtful].mean(),
        "wrong labels that are doubtful": doubtful[wrong].mean(),
    }
    print_figures(100 * pd.Series(shares))


def show_shipped(options: argparse.Namespace) -> None:
    kinds: dict[str, tuple[Iterator[tuple[str, Case]], dict[str, Any]]] = {
        "default": (cases(options), {}),
        "told that nothing is new": (cases(options, NOTHING_NEW), {"allow_unknown": False}),
        "other mixes": (cases(options, MIXED), {}),
        "names alone": (cases(options, wording="names alone"), {}),
        f"after {ANSWERS} answers": (cases(options), {"answers": ANSWERS}),
    }
    for title, (tasks, params) in kinds.items():
        signs = signs_of((labelled(*task, GATES, **params) for task in tasks), SURE_ENOUGH)
        print(f"{title}: rank correlation {rank_correlation(signs):.2f}")
        print_figures(bands(signs.assign(doubt=signs["doubtful"].map(doubt_at))))


def main() -> None:
    measures = {"cuts": show_cuts, "shipped": show_shipped}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--measure", choices=[*measures], default="cuts")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="one with a text tower")
    parser.add_argument("--draws", type=int, default=6, help="tasks for each family and setting")
    options = parser.parse_args()
    measures[options.measure](options)


if __name__ == "__main__":
    main()
