"""Results as MLflow runs: a fine-tuning's curves while it trains, and later the whole result."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from protoadapt.benchmark import Curve, Result
from protoadapt.errors import InputError
from protoadapt.messages import note, repeating
from protoadapt.storage import read_or_empty

if TYPE_CHECKING:
    from protoadapt.fit import Fit
    from protoadapt.tracking import Point, Tracker

LOOK_SECONDS = 1
GENERAL_PARAMS = ("dataset", "setting", "method", "seeds", "split", "training")


def log_result(mlflow: Tracker, result: Result) -> None:
    general = {name: getattr(result, name) for name in GENERAL_PARAMS}
    params = general | {"measure": result.score_name} | result.origin
    tags = {"data_hash": result.data_hash, "device": params.pop("device", "cpu"), "study": result.study}
    # A user's method may call a param anything.
    params |= {"method." * (name in params) + name: value for name, value in result.params.items()}
    tags |= {f"failure/{task}": cause for task, cause in result.failures.items()}
    mlflow.log(result.key, _run_name(result), params, _metrics(result), tags)


def live_curves(key: str, name: str, fits: list[Fit]) -> AbstractContextManager:
    """Workers leave their curves in the store, so that only this process needs to reach MLflow."""
    last_step: dict[str, float] = {}
    waiting = list(fits)

    def log_news() -> None:
        points = []
        for fit in waiting:
            if curve := read_or_empty(fit.checkpoint.with_suffix(".json")):
                suffix = f"{fit.task.name}/seed_{fit.method.estimator.random_state}"
                points += [point for point in _points(curve, suffix) if point[2] > last_step.get(fit.key, 0)]
                last_step[fit.key] = max(curve["step"], default=0)
        if points:
            from protoadapt.tracking import tracker  # slow to import

            try:
                with tracker() as mlflow:
                    mlflow.log_progress(key, name, points)
            except (InputError, OSError) as error:  # never worth losing a training for
                note(f"live curves are off: {error}")
                waiting.clear()

    return repeating(LOOK_SECONDS, log_news)


def _run_name(result: Result) -> str:
    """Names the params that tell it from its neighbours in the run list."""
    shown = (result.params if result.method == "mncp" else {}) | result.changes
    shown |= {result.study: result.variant} if result.study else {}
    training = [result.training] * (result.training != "frozen")
    changes = (f"{name}={value}" for name, value in shown.items())
    return " ".join([result.candidate, *training, *changes, result.dataset, result.setting])


def _metrics(result: Result) -> Iterator[Point]:
    for measure in result.measures():
        yield measure, result.mean(measure), 0
        yield f"{measure}_std", result.deviation(measure), 0
    for task, measures in result.scores.items():
        yield from ((f"{measure}_by_task/{task}", result.mean(measure, task), 0) for measure in measures)
    for task, curve in result.curves.items():
        yield from _points(curve, task)
    if seconds := result.seconds():
        yield "seconds_a_task", sum(seconds.values()) / len(seconds), 0


def _points(curve: Curve, suffix: str) -> Iterator[Point]:
    for name in curve.keys() - {"step"}:
        scale = 100 if name == "unknown_share" else 1  # a percentage, like the measure of that name
        for step, value in zip(curve["step"], curve[name], strict=True):
            yield f"{name}/{suffix}", scale * value, int(step)
