"""Logging each result to MLflow exactly once."""

import logging
import os
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a dead server

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException

from protoadapt.errors import InputError
from protoadapt.evaluation.results import Result
from protoadapt.methods import estimator_class
from protoadapt.storage import atomic_path, project_path

KEY_TAG = "result_key"
EXPERIMENT_TAG = "dvc_experiment"
STORE_FILE = "mlflow.db"

logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)


class Tracker:
    """A run is found again by its key. One that was cut short is completed, never repeated."""

    def __init__(self, client: MlflowClient, experiment: str) -> None:
        self.client = client
        self.experiment = experiment
        self.dvc_experiment = os.environ.get("DVC_EXP_NAME") or "workspace"

    def log_results(self, results: Iterable[Result]) -> int:
        """Returns how many were new."""
        distinct = {result.key: result for result in reversed(list(results))}
        return sum(self._log_result(result) for result in reversed(distinct.values()))

    def log_folders(self, name: str, key: str, folders: list[Path]) -> None:
        run = self.open_run(key, name)
        if run.info.status != "FINISHED":
            for folder in folders:
                self.client.log_artifacts(run.info.run_id, str(folder), folder.name)
            self.client.set_terminated(run.info.run_id)

    def open_run(self, key: str, name: str) -> Run:
        """The run of this key, tagged as used by the present DVC experiment."""
        found = self.client.search_runs([self.experiment], f"tags.{KEY_TAG} = '{key}'", max_results=1)
        if found:
            run = found[0]
        else:
            tags = {KEY_TAG: key, EXPERIMENT_TAG: self.dvc_experiment, "mlflow.source.git.commit": _commit()}
            run = self.client.create_run(self.experiment, tags=tags, run_name=name)
        # MLflow allows fewer characters in a key than DVC does in a name.
        safe_name = "".join(
            letter if letter.isalnum() or letter in "-_" else "_" for letter in self.dvc_experiment
        )
        if (used_by := f"{EXPERIMENT_TAG}.{safe_name}") not in run.data.tags:
            self.client.set_tag(run.info.run_id, used_by, self.dvc_experiment)
        return run

    def log_values(self, run: Run, values: Iterable[tuple[str, float, int]]) -> None:
        """(name, value, step). With the run's own start as the time, MLflow drops what it already has."""
        metrics = [Metric(name, value, run.info.start_time, step) for name, value, step in values]
        self.client.log_batch(run.info.run_id, metrics=metrics)

    def _log_result(self, result: Result) -> bool:
        run = self.open_run(result.key, _run_name(result))
        if run.info.status == "FINISHED":
            return False
        tags = {
            "data_hash": result.data_hash,
            "device": result.origin.get("device", "cpu"),
            "study": result.study,
        }
        self.client.log_batch(
            run.info.run_id,
            params=[Param(name, str(value)) for name, value in _params(result).items()],
            tags=[RunTag(name, value) for name, value in tags.items() if value],
        )
        self.log_values(run, _values(result))
        self.client.update_run(run.info.run_id, name=_run_name(result))
        self.client.set_terminated(run.info.run_id)
        return True


@contextmanager
def tracker() -> Iterator[Tracker]:
    """Held under a lock: writers would race to create a new store, and to create a run that both have."""
    server = os.environ.get("MLFLOW_TRACKING_URI")
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "protoadapt"
    with FileLock(project_path(f"{STORE_FILE}.lock")):
        try:
            client = MlflowClient(server or _embedded_store())
            if experiment := client.get_experiment_by_name(name):
                if experiment.lifecycle_stage == "deleted":
                    client.restore_experiment(experiment.experiment_id)
                yield Tracker(client, experiment.experiment_id)
                return
            is_remote = server and not server.startswith("sqlite:")
            artifacts = None if is_remote else project_path("mlartifacts").as_uri()
            # Or the UI asks whether these are runs of language models.
            kind = {"mlflow.experimentKind": "custom_model_development"}
            yield Tracker(client, client.create_experiment(name, artifacts, kind))
        except MlflowException as error:
            where = "the server that MLFLOW_TRACKING_URI names" if server else project_path(STORE_FILE)
            raise InputError(
                f"cannot log to {where}: {' '.join(error.message.split())[:200]}. "
                "The results are saved, and the next run will log them."
            ) from error


def _embedded_store() -> str:
    """A new one is made aside, since MLflow cannot resume its migrations after a kill."""
    path = project_path(STORE_FILE)
    if not path.exists():
        with atomic_path(path) as partial:
            MlflowClient(f"sqlite:///{partial}").search_experiments()
    return f"sqlite:///{path}"


def _commit() -> str:
    """An experiment's own commit does not exist yet, so it gets the one that it started from."""
    head = ["git", "-C", str(project_path(".")), "rev-parse", "--verify", "--quiet", "HEAD"]
    return (
        os.environ.get("DVC_EXP_BASELINE_REV")
        or subprocess.run(head, capture_output=True, text=True).stdout.strip()
    )


def _run_name(result: Result) -> str:
    """Names the params that tell it from its neighbours in the run list."""
    defaults = {} if result.method == "mncp" else estimator_class(result.method)().get_params()
    if result.training != "frozen":
        return f"{result.method} {result.training} {result.dataset} {result.setting} {result.variant}".strip()
    changed = [f"{name}={value}" for name, value in result.params.items() if defaults.get(name) != value]
    return " ".join(
        [result.method, *changed, result.dataset, result.setting, *[result.split] * bool(result.study)]
    )


def _params(result: Result) -> dict[str, Any]:
    general = ("dataset", "setting", "method", "seeds", "split", "training")
    origin = {name: value for name, value in result.origin.items() if name != "device"}
    return {name: getattr(result, name) for name in general} | origin | result.params


def _values(result: Result) -> Iterator[tuple[str, float, int]]:
    for measure in result.measures():
        yield measure, result.mean(measure), 0
        yield f"{measure}_std", result.deviation(measure), 0
    for task, measures in result.scores.items():
        yield from ((f"{measure}_by_task/{task}", result.mean(measure, task), 0) for measure in measures)
    for task, curve in result.curves.items():
        for name in curve.keys() - {"step"}:
            yield from (
                (f"{name}/{task}", value, int(step))
                for step, value in zip(curve["step"], curve[name], strict=True)
            )
    if seconds := result.seconds():
        yield "seconds_a_task", sum(seconds.values()) / len(seconds), 0
