"""The deep baselines on Office-31 with frozen ResNet50, beside their published, fine-tuned H-scores.

python -m perf.baselines
python -m perf.baselines --methods uan --tasks A-W --seeds 1 --set steps=20000 width=1024 dimensions=0
"""

import argparse
import time
from statistics import fmean, pstdev

import yaml

from perf.common import print_heading, real_tasks
from protoadapt.data.tasks import Task
from protoadapt.fit import problem_of
from protoadapt.methods import estimator_class
from protoadapt.methods.base import Adapter
from protoadapt.scores import score

# From the CPR paper's Tables 2 and 4; DANCE and GLC from GLC's repository.
PUBLISHED = {
    "universal": {"uan": 63.5, "cmu": 73.1, "dcc": 80.2, "ros": 82.1, "dance": 80.3, "glc": 87.8},
    "open": {"uan": 55.1, "dcc": 72.6, "ros": 83.3, "dance": 79.8, "glc": 89.0},
}
ALLOWANCE = 5
MAX_SECONDS = 30


def scored_fit(estimator: Adapter, task: Task) -> dict[str, float]:
    problem = problem_of(task, with_views=False, with_rotations=estimator.uses_rotations)
    started = time.process_time()
    estimator.fit_many([(estimator, problem)])
    seconds = time.process_time() - started
    return score(task.truth, estimator.transduction_, task.source_classes) | {"seconds": seconds}


def report(name: str, params: dict, options: argparse.Namespace) -> None:
    make = estimator_class(name)
    tasks = real_tasks("office31", options.setting, rotations=make.uses_rotations)
    by_task = []
    for task in (each for each in tasks if not options.tasks or each.name in options.tasks):
        fits = [scored_fit(make(**params, random_state=seed), task) for seed in range(options.seeds)]
        by_task.append(fits)
        means = {measure: fmean(fit[measure] for fit in fits) for measure in fits[0]}
        line = "H {score:.1f}, known {known:.1f}, unknown {unknown:.1f}, {seconds:.1f} s".format(**means)
        print(f"    {name} {task.name}: {line}", flush=True)
    by_seed = [fmean(fit["score"] for fit in fits) for fits in zip(*by_task, strict=True)]
    seconds = [fmean(fit["seconds"] for fit in fits) for fits in by_task]
    published = PUBLISHED[options.setting].get(name)
    beside = f"published {published}, target {published - ALLOWANCE:.1f}" if published else "none published"
    print(
        f"  {name:6}H {fmean(by_seed):.1f} ± {pstdev(by_seed):.1f} ({beside}); "
        f"{fmean(seconds):.1f} s a task, at most {max(seconds):.1f} (target {MAX_SECONDS})",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--methods", nargs="+", choices=[*PUBLISHED["universal"]])
    parser.add_argument("--setting", choices=[*PUBLISHED], default="universal")
    parser.add_argument("--tasks", nargs="+", help="such as A-W; all six by default")
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help="the methods' params")
    options = parser.parse_args()
    params = {name: yaml.safe_load(value) for name, value in (each.split("=") for each in options.set)}
    print_heading(f"Office-31 {options.setting}, frozen ResNet50; CPU seconds on one thread")
    for name in options.methods or PUBLISHED["universal"]:
        report(name, params, options)


if __name__ == "__main__":
    main()
