"""The accuracy of `consensus` beside the simple baselines, its ablations, and what else it gives.

python -m perf.consensus standard random --backbone dinov2-small --seeds 1
"""

import argparse
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import adjusted_rand_score

from perf.cases import SUITES, Case
from protoadapt.methods import UNKNOWN_NAME, estimator_class
from protoadapt.scores import score

Figures = dict[str, float]
PACKAGE = "protoadapt.methods.consensus"
# What to pass, and which constant to replace, to take each part away.
ABLATIONS: dict[str, tuple[dict[str, int], tuple[str, Any] | None]] = {
    "whole": ({}, None),
    "no neighbours": ({"neighbours": 0}, None),
    "one clustering": ({"clusterings": 1}, None),
    "no self-training": ({"rounds": 0}, None),
    "no free centres": ({}, ("FREE_PER_CLASS", 0)),
    "no rivalry": ({}, ("voting.RIVALRY_WEIGHT", 0)),
}


def fitted(case: Case, method: str = "consensus", /, **arguments: Any) -> Any:
    return estimator_class(method)(**arguments).fit(case.source, case.labels, case.target)


def score_of(case: Case, found: np.ndarray) -> float:
    return score(case.truth, found, np.unique(case.labels))["score"]


def beside_baselines(case: Case, seed: int) -> Figures:
    models = {"consensus": fitted(case, random_state=seed), "threshold": fitted(case, "threshold")}
    if not case.is_new.any():
        models["told none is new"] = fitted(case, allow_unknown=False, random_state=seed)
        models |= {method: fitted(case, method) for method in ("ncp", "spl")}
    return {name: score_of(case, model.transduction_) for name, model in models.items()}


def ablations(case: Case, seed: int) -> Figures:
    """A target with nothing new is declared so, which leaves the labelling alone to be measured."""
    found, common = {}, {"random_state": seed, "allow_unknown": case.is_new.any()}
    for name, (arguments, constant) in ABLATIONS.items():
        with patch(f"{PACKAGE}.{constant[0]}", constant[1]) if constant else nullcontext():
            found[name] = score_of(case, fitted(case, **common, **arguments).transduction_)
    return found


def extras(case: Case, seed: int) -> Figures:
    model = fitted(case, random_state=seed)
    right = model.transduction_ == np.where(case.is_new, UNKNOWN_NAME, case.truth)
    surest_first = right[np.argsort(-model.confidence_)]
    found = {f"surest {share}%": surest_first[: len(right) * share // 100].mean() for share in (50, 80, 100)}
    absent, named = set(case.labels) - set(case.truth), set(model.absent_classes_)
    if absent:
        found["absent F1"] = 2 * len(absent & named) / (len(absent) + len(named))
    if (grouped := case.is_new & (model.unknown_groups_ >= 0)).any():
        found["groups ARI"] = adjusted_rand_score(case.truth[grouped], model.unknown_groups_[grouped])
    seen, later = np.array_split(np.random.default_rng(seed).permutation(len(right)), 2)
    half, held_out = fitted(case.only(target=seen), random_state=seed), case.only(target=later)
    return {name: 100 * value for name, value in found.items()} | {
        "seen half": score_of(case.only(target=seen), half.transduction_),
        "later half": score_of(held_out, half.predict(held_out.target)),
    }


MEASURES = {"baselines": beside_baselines, "ablations": ablations, "extras": extras}


def mean_of(measure: Callable[[Case, int], Figures], cases: Iterable[tuple[Case, int]]) -> pd.Series:
    return pd.DataFrame(Parallel(-1)(delayed(measure)(*each) for each in cases)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", default=[*SUITES], help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--measure", choices=[*MEASURES], default="baselines")
    parser.add_argument("--backbone", default="resnet50")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for suite in options.suites:
        rows = {
            title: mean_of(
                MEASURES[options.measure],
                ((case, seed) for seed in range(options.seeds) for case in cases(options.backbone, seed)),
            )
            for title, cases in SUITES[suite].items()
        }
        table = pd.DataFrame([*rows.values()], index=[*rows])
        print(table.to_string(na_rep="", float_format="{:.1f}".format), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
