"""Accuracy and time on Office-31 closed, beside skada's adapters, untuned."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import skada
from sklearn.linear_model import LogisticRegression

from perf.common import print_heading, real_tasks, seconds
from protoadapt.fit import problem_of
from protoadapt.methods import estimator_class
from protoadapt.methods.base import Problem

ADAPTERS = {
    "CORAL": skada.CORALAdapter,
    "SubspaceAlignment": partial(skada.SubspaceAlignmentAdapter, n_components=128),
    "LinearOTMapping": partial(skada.LinearOTMappingAdapter, reg=1e-3),  # the covariances are singular
    "OTMapping": skada.OTMappingAdapter,
    "DiscriminatorReweight": skada.DiscriminatorReweightAdapter,
}


def with_skada(name: str, problem: Problem) -> np.ndarray:
    """The adapter, then logistic regression."""
    classes, codes = np.unique(problem.y, return_inverse=True)
    domain = np.repeat([1, -1], [len(problem.X), len(problem.X_target)])
    classifier = LogisticRegression().set_fit_request(sample_weight=True)
    pipeline = skada.make_da_pipeline(ADAPTERS[name](), classifier)
    rows = np.concatenate([problem.X, problem.X_target], dtype=float if name == "LinearOTMapping" else None)
    labels = np.append(codes, np.full(len(problem.X_target), -1))
    with warnings.catch_warnings(action="ignore"):
        pipeline.fit(rows, labels, sample_domain=domain)
        return classes[pipeline.predict(rows[len(problem.X) :], sample_domain=domain[len(problem.X) :])]


def with_ours(method: str, problem: Problem, **arguments: bool) -> np.ndarray:
    return estimator_class(method)(**arguments).fit(*problem[:3]).transduction_


def compare(
    name: str, label: Callable[[Problem], np.ndarray], tasks: list[tuple[Problem, np.ndarray]]
) -> None:
    accuracies: list[float] = []
    time = seconds(lambda: accuracies.extend(np.mean(label(problem) == truth) for problem, truth in tasks))
    print(f"  {name:32}{np.mean(accuracies):7.1%}{time:8.1f} s", flush=True)


def main() -> None:
    print_heading("Office-31 closed, all 6 tasks, ResNet50 features")
    tasks = [(problem_of(task, with_views=False), task.truth) for task in real_tasks("office31", "closed")]
    for method in ("mncp", "spl", "consensus", "capls", "jda"):
        compare(method, partial(with_ours, method), tasks)
    compare("consensus, allow_unknown=False", partial(with_ours, "consensus", allow_unknown=False), tasks)
    for name in ADAPTERS:
        compare(f"skada {name}", partial(with_skada, name), tasks)


if __name__ == "__main__":
    main()
