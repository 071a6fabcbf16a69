"""From a data set's tasks to a scored result."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.base import clone

from protoadapt.benchmark import Curve, Result
from protoadapt.benchmark.mlflow_runs import live_curves
from protoadapt.choosing import Probe
from protoadapt.data import Samples
from protoadapt.data.class_names import spelt_as
from protoadapt.data.tasks import CLOSED_SETTINGS, Split, Task
from protoadapt.features.words import Words
from protoadapt.fit import Fit, Keep, Outcome, plan_fits, problem_of, run_fits
from protoadapt.hashing import code_fingerprint, fingerprint
from protoadapt.messages import warn
from protoadapt.methods import Method
from protoadapt.parallel import Workers
from protoadapt.scores import label_free_measures, score, score_name

HISTOGRAM_BINS = 40
MAX_MAP_POINTS = 1500


@dataclass(frozen=True)
class Grid:
    """The tasks and seeds of one data set."""

    name: str
    table: Samples
    tasks_of: Callable[[Split], list[Task]]
    seeds: Sequence[int]
    workers: Workers = Workers()
    keep: Keep = "labels"
    changes: dict[str, Any] = field(default_factory=dict)  # settings of the features not at their defaults
    words: Words | None = None  # the names of all its classes
    answers: Mapping[int, str] = field(default_factory=dict)  # a user's, for rows of their one task
    probes: bool = False  # also measure that task's fits by `Probe`, which needs no label

    def plan(self, method: Method, split: Split) -> list[Fit]:
        """By task, then by seed. A method that takes no seed gets one fit a task."""
        seeded = "random_state" in method.estimator.get_params()
        methods = [method.having(random_state=seed) for seed in self.seeds] if seeded else [method]
        return plan_fits(methods, self.tasks_of(split), self.keep, self.words)

    def outcomes(self, fits: list[Fit], title: str) -> list[Outcome]:
        """With the answers, if the models are kept to take them."""
        found = run_fits(fits, self.workers, title)
        for fit, outcome in zip(fits, found, strict=True):
            if self.answers and self.keep == "model" and "failure" not in outcome:
                outcome |= clone(fit.method.estimator).restore(outcome).answer(self.answers).fitted_state()
        return found

    def run(self, method: Method, setting: str, split: Split, draw_map: bool = False) -> Result:
        fits, params = self.plan(method, split), method.estimator.get_params()
        seeds = list(self.seeds) if "random_state" in params else [0]
        params.pop("random_state", None)
        scoring = code_fingerprint(__name__, "protoadapt.scores", "protoadapt.choosing")
        runs = [(fit.task.name, fit.key) for fit in fits]
        key = fingerprint(self.name, setting, runs, self._data_hash, scoring, sorted(self.answers.items()))
        title, closed = f"{method.name} {self.name} {setting}", setting in CLOSED_SETTINGS
        with live_curves(key, title, fits) if method.tuning else nullcontext():
            outcomes = self.outcomes(fits, title)
        by_task: dict[str, tuple[Task, list[Outcome]]] = {}
        failures = {}
        for fit, outcome in zip(fits, outcomes, strict=True):
            by_task.setdefault(fit.task.name, (fit.task, []))[1].append(outcome)
            if "failure" in outcome:
                failures[fit.task.name] = outcome["failure"].item()
        # The whole task goes, since a mean of the seeds that went well would flatter the method.
        for name, cause in failures.items():
            warn(f"{title} has no score for {name}: {cause}")
            del by_task[name]
        scores = {name: _measures(*found, closed, list(self.answers)) for name, found in by_task.items()}
        classes = {
            name: _class_groups(task) for name, task in {fit.task.name: fit.task for fit in fits}.items()
        }
        for name, (_, found) in by_task.items() if self.probes else ():
            scores[name]["probe"] = [round(self._probe.agreement(each["transduction_"]), 4) for each in found]
        pictures, unused = {}, [] if method.uses_views else ["view_pairs"]
        if by_task and not closed and all("log_probabilities_" in found[0] for _, found in by_task.values()):
            pictures["anomaly"] = _anomaly_histogram(list(by_task.values()))
            if draw_map:  # the paper draws D to W
                pictures["map"] = _target_map(*by_task.get("D-W", next(iter(by_task.values()))))
        result = Result(
            dataset=self.name,
            setting=setting,
            method=method.name,
            key=key,
            data_hash=self._data_hash,
            seeds=seeds,
            params=_plain(params | (method.tuning.options if method.tuning else {})),
            origin=self.table.origin,
            split=", ".join(dict.fromkeys(map(_class_counts, classes.values()))),
            classes=classes if split != Split() or len(set(map(repr, classes.values()))) > 1 else {},
            scores=scores,
            score_name=score_name(next(iter(scores.values()), ("known", "unknown")), closed),
            curves={name: curve for name, found in by_task.items() if (curve := _curve(*found))},
            training="fine-tuned" if method.tuning else "frozen",
            changes=_plain(method.changes)
            | {key: self.changes[key] for key in self.changes if key not in unused},
            failures=failures,
            pictures=pictures,
        )
        seconds = {name: fmean(each["seconds"] for each in found) for name, (_, found) in by_task.items()}
        result.save_seconds(seconds)
        return result

    @cached_property
    def _probe(self) -> Probe:
        (task,) = self.tasks_of(Split())
        X, y, X_target, *_ = problem_of(task, with_views=False)
        return Probe(y, [(X, X_target)])

    @cached_property
    def _data_hash(self) -> str:
        return fingerprint(self.table.features, self.table.labels)


def _plain(params: dict[str, Any]) -> dict[str, Any]:
    """A user's method may have defaults that JSON cannot hold."""
    return json.loads(json.dumps(params, default=repr), parse_constant=str)


def _class_groups(task: Task) -> list[list[str]]:
    """Shared, only in the source, and only in the target."""
    source, target = set(task.source_classes.tolist()), set(task.truth.tolist()) - {""}
    return [sorted(group) for group in (source & target, source - target, target - source)]


def _class_counts(groups: list[list[str]]) -> str:
    return "/".join(str(len(group)) for group in groups) if groups[0] or groups[2] else "unlabelled"


def _measures(
    task: Task, outcomes: list[Outcome], closed: bool, answered: list[int]
) -> dict[str, list[float]]:
    labels, classes = [outcome["transduction_"] for outcome in outcomes], task.source_classes
    truth = task.truth
    if answered:  # they may have named more classes
        classes = outcomes[0].get("classes_", classes)
        spelling = spelt_as(classes.tolist(), set(truth.tolist()))
        truth = np.array([spelling[label] for label in truth.tolist()])
        truth[answered] = ""
    by_seed = [
        score(truth, labels[seed], classes, closed) | label_free_measures(labels, seed, len(classes))
        for seed in range(len(labels))
    ]
    return {measure: [round(each[measure], 4) for each in by_seed] for measure in by_seed[0]}


def _curve(task: Task, outcomes: list[Outcome]) -> Curve:
    if "curves_" in outcomes[0]:
        curves = np.stack([outcome["curves_"] for outcome in outcomes])
        means = {name: _mean(curves[name]) for name in curves.dtype.names or ()}
        return {"step": outcomes[0]["curve_steps_"].tolist()} | means
    if "round_codes_" in outcomes[0] and (task.truth != "").all():
        right = np.stack([task.source_classes[outcome["round_codes_"]] == task.truth for outcome in outcomes])
        return {"step": list(range(1, right.shape[1] + 1)), "round_accuracy": _mean(100 * right.mean(axis=2))}
    return {}


def _mean(by_seed: np.ndarray) -> list[float]:
    return by_seed.mean(axis=0, dtype=float).round(4).tolist()


def _anomaly_histogram(tasks: list[tuple[Task, list[Outcome]]]) -> dict[str, list[float]]:
    """CPR's Figure 3d: counts of -log max p_c over the reciprocal points, for shared and for new classes."""
    fits = [(task, outcome["log_probabilities_"]) for task, outcomes in tasks for outcome in outcomes]
    anomaly = np.concatenate([-np.hsplit(log_pc, 2)[1].max(axis=1) for _, log_pc in fits])
    shared = np.concatenate([np.isin(task.truth, task.source_classes) for task, _ in fits])
    edges = np.linspace(0, np.ceil(anomaly.max()), HISTOGRAM_BINS + 1)
    known, unknown = (np.histogram(anomaly[rows], edges)[0].tolist() for rows in (shared, ~shared))
    return {"edges": edges.round(4).tolist(), "known": known, "unknown": unknown}


def _target_map(task: Task, outcomes: list[Outcome]) -> dict[str, Any]:
    """CPR's Figure 4: t-SNE of log p_c. Frozen features would look the same under every ablation."""
    from sklearn.manifold import TSNE

    rows = np.sort(np.random.default_rng(0).permutation(len(task.truth))[:MAX_MAP_POINTS])
    embedder = TSNE(perplexity=min(30, (len(rows) - 1) / 3), metric="cosine", random_state=0)
    values = outcomes[0]["log_probabilities_"][rows]
    points = embedder.fit_transform(values - values.mean(axis=1, keepdims=True))
    truth = task.truth[rows]
    classes = np.where(np.isin(truth, task.source_classes), truth, "").tolist()
    return {"task": task.name, "points": points.astype(float).round(2).tolist(), "classes": classes}
