"""The accuracy of `consensus` beside the simple baselines, on the papers' data and on awkward tasks.

python -m perf.consensus standard random --backbone siglip-base

The gate is the one that `perf.fit_gate` fitted without Office-31, and for digits the one without digits.
"""

import argparse
from collections.abc import Mapping

import pandas as pd
from joblib import Parallel, delayed

from perf.cases import SUITES, Case
from perf.held_out import fitted_with, gates_without, score_of
from perf.suite import by_baseline, print_figures
from protoadapt.methods.consensus.gate import Gate
from protoadapt.methods.consensus.weights import GATES


def beside_baselines(gates: Mapping[str, Gate], case: Case) -> dict[str, float]:
    found = {"consensus": score_of(case, fitted_with(gates, case).transduction_)}
    if not case.is_new.any():
        found["told"] = score_of(case, fitted_with(gates, case, allow_unknown=False).transduction_)
    baselines = ["threshold"] if case.is_new.any() else ["threshold", "ncp"]
    return found | {method: by_baseline(method, gates, case)["score"] for method in baselines}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="*", default=[*SUITES], help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--backbone", default="resnet50")
    parser.add_argument("--seeds", type=int, default=1, help="of the random splits")
    parser.add_argument("--shipped", action="store_true", help="use the shipped gate")
    options = parser.parse_args()
    for suite in options.suites:
        rows = {}
        for title, cases in SUITES[suite].items():
            gates = GATES if options.shipped else gates_without("digits" if "digits" in title else "office31")
            drawn = (case for seed in range(options.seeds) for case in cases(options.backbone, seed))
            rows[title] = pd.DataFrame(
                Parallel(-1)(delayed(beside_baselines)(gates, case) for case in drawn)
            ).mean()
        print_figures(pd.concat(rows, axis=1).T)


if __name__ == "__main__":
    main()
