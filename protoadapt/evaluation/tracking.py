"""Logging each result to MLflow exactly once."""

import logging
import os
import re
import sqlite3
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a dead server

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy import URL, make_url
from sqlalchemy.exc import SQLAlchemyError

from protoadapt.errors import InputError
from protoadapt.evaluation.results import Result
from protoadapt.methods import estimator_class
from protoadapt.storage import atomic_path, project_path

KEY_TAG = "result_key"
EXPERIMENT_TAG = "dvc_experiment"
STORE_FILE, ARTIFACTS_FOLDER = "mlflow.db", "mlartifacts"
ARTIFACT_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
]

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
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{STORE_FILE}"
    store = project_path(make_url(uri).database or "").absolute() if uri.startswith("sqlite:") else None
    with FileLock(project_path(f"{STORE_FILE}.lock")):
        try:
            client = MlflowClient(_open_store(store) if store else _without_credentials(uri))
            yield Tracker(client, _experiment(client, store))
        except (MlflowException, SQLAlchemyError, ImportError) as error:
            cause = str(InputError(str(error).replace(uri, uri.rpartition("@")[2])))  # before it is cut short
            raise InputError(
                f"cannot log to {store or 'the server that MLFLOW_TRACKING_URI names'}: "
                f"{' '.join(cause.split())[:200]}. The results are saved, and the next run will log them."
            ) from None  # which may quote the password


def _without_credentials(uri: str) -> str:
    """MLflow prints a server's address, so it gets the user and password through its own variables."""
    if found := re.fullmatch(r"(https?://)([^:/]*):?([^/]*)@(.*)", uri.strip(), re.IGNORECASE):
        scheme, user, password, place = found.groups()
        os.environ["MLFLOW_TRACKING_USERNAME"] = unquote(user)
        os.environ["MLFLOW_TRACKING_PASSWORD"] = unquote(password)
        os.environ["MLFLOW_TRACKING_URI"] = uri = scheme + place
    return uri


def _open_store(store: Path) -> str:
    """Its URI. A new one is made aside, since MLflow cannot resume its migrations after a kill."""

    def uri_of(path: Path) -> str:
        return URL.create("sqlite", database=str(path)).render_as_string()

    if not store.exists():
        with atomic_path(store) as partial:
            MlflowClient(uri_of(partial)).search_experiments()
    return uri_of(store)


def _experiment(client: MlflowClient, store: Path | None) -> str:
    """Its id. The artifacts of a SQLite store lie beside it."""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "protoadapt"
    artifacts = store and store.with_name(ARTIFACTS_FOLDER).as_uri()
    if not (experiment := client.get_experiment_by_name(name)):
        kind = {"mlflow.experimentKind": "custom_model_development"}  # or the UI asks about language models
        return client.create_experiment(name, artifacts, kind)
    if experiment.lifecycle_stage == "deleted":
        client.restore_experiment(experiment.experiment_id)
    if store and artifacts != experiment.artifact_location:
        _follow_move(store, experiment.artifact_location)
    return experiment.experiment_id


def _follow_move(store: Path, old: str) -> None:
    """MLflow keeps absolute paths, and cannot change them. What is still at the old place alone stays."""
    new = store.with_name(ARTIFACTS_FOLDER).as_uri()

    def exists(uri: str) -> bool:
        return Path(local_file_uri_to_path(uri)).exists()

    def moved(uri: str) -> str:
        there = new + uri.removeprefix(old)
        return there if uri == old or exists(there) or not exists(uri) else uri

    if old.startswith("file:") and old.endswith(f"/{ARTIFACTS_FOLDER}"):
        with closing(sqlite3.connect(store)) as database, database:
            database.create_function("moved", 1, moved)
            for table, column in ARTIFACT_COLUMNS:
                database.execute(
                    f"UPDATE {table} SET {column} = moved({column}) WHERE instr({column} || '/', ?) = 1",
                    [f"{old}/"],
                )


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
