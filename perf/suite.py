"""`consensus` on real shifts: any folder of FAMILY/DOMAIN/CLASS/IMAGE, with two or more domains a family.

python -m perf.suite FOLDER [--measure scores|extras|ablations]

A family that the gate was fitted on is scored with the gate that `perf.fit_gate` fitted without it.
"""

import argparse
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from perf.cases import Case
from perf.families import MIXED, NOTHING_NEW, SCORED, Wording, case_of, draws
from perf.held_out import fitted_with, gates_without, score_of
from protoadapt.features import DEFAULT_BACKBONE
from protoadapt.methods import UNKNOWN_NAME, estimator_class
from protoadapt.methods.base import Adapter
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.weights import GATES

Measure = Callable[[Mapping[str, Gate], Case], dict[str, float]]
FEWEST_TO_RANK = 5  # right labels, and wrong ones
# For each hand-set number, a value that switches its part off or else a much smaller one, and a larger one.
ABLATIONS: dict[str, tuple[float, ...]] = {
    "dimensions": (64,),
    "max_anchors": (150,),
    "copy_distance": (0, 0.2),
    "neighbours": (0, 24),
    "sharpness": (0, 6),
    "own_weight": (0, 1),
    "rounds": (0, 10),
    "inertia": (0, 1),
    "size_weight": (0, 0.7),
    "evenness": (0.5, 1),
    "name_weight": (0, 0.25),
    "temperature": (0.04, 0.16),
    "reach": (0, 60),
    "stray_match": (0, 0.8),
    "clusterings": (1,),
    "random_state": (1,),
}


def figures(case: Case, model: Adapter) -> dict[str, float]:
    """`ranking` is the AUROC of the confidence for being right."""
    right = model.transduction_ == np.where(case.is_new, UNKNOWN_NAME, case.truth)
    can_rank = min(right.sum(), (~right).sum()) >= FEWEST_TO_RANK
    ranking = 100 * roc_auc_score(right, model.confidence_) if can_rank else np.nan
    return {"score": score_of(case, model.transduction_), "ranking": ranking}


def by_consensus(gates: Mapping[str, Gate], case: Case, **params: Any) -> dict[str, float]:
    model = fitted_with(gates, case, **params)
    found = figures(case, model)
    if (grouped := case.is_new & (model.unknown_groups_ >= 0)).any():
        found["groups ARI"] = 100 * adjusted_rand_score(case.truth[grouped], model.unknown_groups_[grouped])
    return found


def by_baseline(method: str, _: Mapping[str, Gate], case: Case) -> dict[str, float]:
    return figures(case, estimator_class(method)().fit(case.source, case.labels, case.target))


def on_halves(gates: Mapping[str, Gate], case: Case, **params: Any) -> dict[str, float]:
    """Fitted on half of the target, it predicts the rest, and new kinds that it meets only then."""
    rows = np.random.default_rng(0).permutation(len(case.truth))
    seen, later = case.only(target=rows[::2]), case.only(target=rows[1::2])
    model = fitted_with(gates, seen, **params)
    found = {
        "seen half": score_of(seen, model.transduction_),
        "later half": score_of(later, model.predict(later.target)),
    }
    if case.is_new.any():
        model = fitted_with(gates, case.only(target=~case.is_new), **params)
        found["late kinds rejected"] = 100 * np.mean(model.predict(case.target[case.is_new]) == UNKNOWN_NAME)
    return found


def extras(gates: Mapping[str, Gate], case: Case) -> dict[str, float]:
    model = fitted_with(gates, case)
    absent, named = set(case.labels) - set(case.truth), set(model.absent_classes_)
    counts: dict[str, Any] = {
        "absent": len(absent),
        "called absent": len(named),
        "rightly": len(absent & named),
    }
    if case.words:
        for group, noun in enumerate(model.group_nouns_):
            names, sizes = np.unique(case.truth[model.unknown_groups_ == group], return_counts=True)
            name = names[sizes.argmax()].replace("_", " ")
            if name in case.words.nouns and names[sizes.argmax()] not in case.labels:
                counts["nameable"] = counts.get("nameable", 0) + sizes.sum()
                counts["named"] = counts.get("named", 0) + sizes.sum() * (case.words.nouns[noun] == name)
    counts |= {"openness": model.openness_, "is open": case.is_new.any()}
    return counts | on_halves(gates, case)


def table_of_tasks(
    options: argparse.Namespace,
    measure: Measure,
    settings: Mapping = SCORED,
    wording: Wording = "names",
    backbone: str = "",
) -> pd.DataFrame:
    """A row for each task."""
    tasks = list(draws(options.folder, settings, range(options.draws)))
    gates = {
        name: GATES if options.shipped else gates_without(name) for name in {task.family for task in tasks}
    }
    cases = (case_of(task, options.folder, backbone or options.backbone, wording) for task in tasks)
    found = Parallel(-1)(
        delayed(measure)(gates[task.family], case) for task, case in zip(tasks, cases, strict=True)
    )
    return pd.DataFrame(tasks).join(pd.DataFrame(found))


def summary_row(tasks: pd.DataFrame) -> pd.Series:
    means = [tasks.groupby(key, sort=False)["score"].mean() for key in ("setting", "family")]
    return pd.concat([tasks[["score"]].mean(), *means, tasks.filter(["ranking", "groups ARI"]).mean()])


def suite_scores(options: argparse.Namespace) -> None:
    run = partial(table_of_tasks, options)
    default = run(by_consensus)
    rows = {
        "consensus": default,
        "where nothing is new": default[default["setting"].isin(NOTHING_NEW)],
        "told so": run(partial(by_consensus, allow_unknown=False), NOTHING_NEW),
        **{name: run(partial(by_baseline, name), NOTHING_NEW, "no names") for name in ("ncp", "spl")},
        "threshold": run(partial(by_baseline, "threshold"), wording="no names"),
        "numbers for names": run(by_consensus, wording="numbers"),
        "names alone": run(by_consensus, wording="names alone"),
        "other mixes": run(by_consensus, MIXED),
        **{name: run(by_consensus, wording="no names", backbone=name) for name in options.others},
    }
    print_figures(pd.concat({title: summary_row(tasks) for title, tasks in rows.items()}, axis=1).T)


def show_extras(options: argparse.Namespace) -> None:
    tasks = table_of_tasks(options, extras)
    sums = tasks.sum(numeric_only=True)
    shares = {
        "absent classes: precision": sums["rightly"] / sums["called absent"],
        "absent classes: recall": sums["rightly"] / sums["absent"],
        "suggested name is the class's": sums.get("named", np.nan) / sums.get("nameable", np.nan),
        "openness: AUROC": roc_auc_score(tasks["is open"], tasks["openness"]),
    }
    print_figures(
        pd.concat([100 * pd.Series(shares), tasks[["seen half", "later half", "late kinds rejected"]].mean()])
    )
    bands = pd.cut(tasks["openness"], [0, 0.1, 0.5, 0.9, 1], include_lowest=True)
    print_figures((100 * tasks["is open"]).groupby(bands, observed=False).agg(["size", "mean"]))


def show_ablations(options: argparse.Namespace) -> None:
    """The gate stays as it was fitted."""
    changes: list[dict[str, Any]] = [
        {},
        *({name: value} for name, values in ABLATIONS.items() for value in values),
    ]
    rows = {}
    for change in changes:
        rows[str(change)] = summary_row(table_of_tasks(options, partial(by_consensus, **change)))
        if "stray_match" in change or not change:
            later = table_of_tasks(options, partial(on_halves, **change))[
                ["later half", "late kinds rejected"]
            ]
            rows[str(change)] = pd.concat([rows[str(change)], later.mean()])
    print_figures(pd.concat(rows, axis=1).T)


def print_figures(table: pd.DataFrame | pd.Series) -> None:
    print(table.to_string(na_rep="", float_format="{:.1f}".format), end="\n\n", flush=True)


def main() -> None:
    measures = {"scores": suite_scores, "extras": show_extras, "ablations": show_ablations}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--measure", choices=[*measures], default="scores")
    parser.add_argument("--backbone", default=DEFAULT_BACKBONE, help="one with a text tower")
    parser.add_argument("--others", nargs="*", default=["dinov2-small"], help="more backbones to score")
    parser.add_argument("--draws", type=int, default=6, help="tasks for each family and setting")
    parser.add_argument("--shipped", action="store_true", help="use the shipped gate on every family")
    options = parser.parse_args()
    measures[options.measure](options)


if __name__ == "__main__":
    main()
