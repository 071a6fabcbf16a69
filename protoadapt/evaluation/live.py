"""Showing a fine-tuning's curves in MLflow while it trains. `track` later completes the same run."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from protoadapt.errors import InputError
from protoadapt.evaluation.fits import Fit
from protoadapt.finetuning.job import REPORT_SECONDS, checkpoint_of, curves_so_far


@contextmanager
def live_curves(key: str, name: str, fits: list[Fit]) -> Iterator[None]:
    """Workers leave their curves in the store, so that only this process needs to reach MLflow."""
    finished = threading.Event()
    logged: dict[str, float] = {}  # the last step, by fit

    def watch() -> None:
        while not finished.wait(REPORT_SECONDS / 2):
            try:
                _log_news(key, name, fits, logged)
            except (InputError, OSError) as error:  # never worth losing a training for
                print(f"live curves are off: {error}", file=sys.stderr)
                return

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _log_news(key: str, name: str, fits: list[Fit], logged: dict[str, float]) -> None:
    values = []
    for fit in fits:
        if curves := curves_so_far(checkpoint_of(fit.key)):
            steps = curves.pop("step")
            values += [
                (f"{quantity}/{fit.task.name}/seed_{fit.seed}", value, int(step))
                for quantity, curve in curves.items()
                for step, value in zip(steps, curve, strict=True)
                if step > logged.get(fit.key, 0)
            ]
            logged[fit.key] = max(steps, default=0)
    if values:
        from protoadapt.evaluation.tracking import tracker  # slow to import

        with tracker() as mlflow:
            mlflow.log_values(mlflow.open_run(key, name), values)
