"""From a data set's features to a scored result."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np

from protoadapt.datasets.catalogue import Dataset
from protoadapt.datasets.feature_files import FeatureSet
from protoadapt.datasets.splits import Split
from protoadapt.evaluation.fits import Fit, Outcome, plan_fits, run_fits
from protoadapt.evaluation.label_free import label_free_measures
from protoadapt.evaluation.live import live_curves
from protoadapt.evaluation.pictures import anomaly_histogram, target_map
from protoadapt.evaluation.results import Curve, Result
from protoadapt.evaluation.scores import score
from protoadapt.evaluation.tasks import Task, tasks_of
from protoadapt.finetuning import Setup
from protoadapt.parallel import Workers
from protoadapt.storage import code_fingerprint, fingerprint


@dataclass(frozen=True)
class Grid:
    """The tasks and seeds of one data set."""

    dataset: Dataset
    table: FeatureSet
    seeds: Sequence[int]
    workers: Workers = Workers()
    tuning: Setup | None = None  # fine-tune the backbone, for CPR

    def run(
        self, method: str, arguments: dict[str, Any], setting: str, split: Split, draw_map: bool = False
    ) -> Result:
        tasks = tasks_of(self.dataset, self.table, split)
        tuning = self._tuning_of(method)
        fits = plan_fits(method, arguments, tasks, self.seeds, tuning)
        key, title = self._key(setting, fits), f"{method} {self.dataset.name} {setting}"
        with live_curves(key, title, fits) if tuning else nullcontext():
            outcomes = run_fits(method, fits, self.workers, title)
        by_task = {
            task.name: (
                task,
                [outcome for fit, outcome in zip(fits, outcomes, strict=True) if fit.task is task],
            )
            for task in tasks
        }
        is_own, classes = self.dataset.kind == "own", self.table.labels.tolist()
        pictures = {}
        if "log_probabilities_" in outcomes[0] and setting in ("open", "universal") and not is_own:
            pictures["anomaly"] = anomaly_histogram(fits, outcomes)
            if draw_map:  # the paper draws D to W
                task, found = by_task.get("D-W", by_task[tasks[0].name])
                pictures["map"] = target_map(task, found[0])
        result = Result(
            dataset=self.dataset.name,
            setting=setting,
            method=method,
            key=key,
            data_hash=self._data_hash,
            params=arguments | (tuning.options() if tuning else {}),
            training="fine-tuned" if tuning else "frozen",
            seeds=list(dict.fromkeys(fit.seed for fit in fits)),
            origin=self.table.origin,
            split=_own_counts(tasks[0]) if is_own else _class_counts(*split.sides(classes)),
            scores={name: _scores(task, found, is_own) for name, (task, found) in by_task.items()},
            curves={name: curve for name, (task, found) in by_task.items() if (curve := _curve(task, found))},
            pictures=pictures,
        )
        result.save_seconds(
            {name: fmean(each["seconds"] for each in found) for name, (_, found) in by_task.items()}
        )
        return result

    def outcomes(self, method: str, arguments: dict[str, Any]) -> tuple[Task, list[Outcome]]:
        """The first task, unsplit, and each seed's outcome on it; from the store if it has been run."""
        task = tasks_of(self.dataset, self.table, Split())[0]
        fits = plan_fits(method, arguments, [task], self.seeds, self._tuning_of(method))
        return task, run_fits(method, fits, self.workers, method)

    def _tuning_of(self, method: str) -> Setup | None:
        return self.tuning if method == "cpr" else None

    @cached_property
    def _data_hash(self) -> str:
        return fingerprint(self.table.features, self.table.labels)

    def _key(self, setting: str, fits: list[Fit]) -> str:
        scoring = code_fingerprint("evaluation/grid.py", "evaluation/scores.py", "evaluation/label_free.py")
        runs = [(fit.task.name, fit.key) for fit in fits]
        return fingerprint(self.dataset.name, setting, runs, self._data_hash, scoring)


def _class_counts(source: list[str], target: list[str]) -> str:
    shared = len(set(source) & set(target))
    return f"{shared}/{len(source) - shared}/{len(target) - shared}"


def _own_counts(task: Task) -> str:
    in_target = [name for name in np.unique(task.truth).tolist() if name]
    return _class_counts(task.source_classes.tolist(), in_target) if in_target else "unlabelled"


def _scores(task: Task, outcomes: list[Outcome], label_free: bool) -> dict[str, list[float]]:
    by_measure = defaultdict(list)
    for outcome in outcomes:
        for measure, value in score(task.truth, outcome["transduction_"], task.source_classes).items():
            by_measure[measure].append(round(value, 4))
    if label_free:
        by_measure.update(
            label_free_measures([each["transduction_"] for each in outcomes], len(task.source_classes))
        )
    return dict(by_measure)


def _curve(task: Task, outcomes: list[Outcome]) -> Curve:
    if "curves_" in outcomes[0]:
        curves = [outcome["curves_"] for outcome in outcomes]
        steps = outcomes[0]["curve_steps_"].tolist()
        return {"step": steps} | {
            name: _mean([curve[name] for curve in curves]) for name in curves[0].dtype.names or ()
        }
    if "round_codes_" in outcomes[0] and (task.truth != "").all():
        classes = task.source_classes
        accuracies = [
            100 * (classes[outcome["round_codes_"]] == task.truth).mean(axis=1) for outcome in outcomes
        ]
        return {"step": list(range(1, len(accuracies[0]) + 1)), "round_accuracy": _mean(accuracies)}
    return {}


def _mean(by_seed: list[np.ndarray]) -> list[float]:
    return np.array(by_seed, np.float64).mean(axis=0).round(4).tolist()
