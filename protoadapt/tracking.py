"""All logging to MLflow, each result exactly once."""

import logging
import os
import re
import shutil
import sqlite3
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # the default waits minutes for a dead server

import mlflow
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag
from mlflow.exceptions import MlflowException
from mlflow.utils.file_utils import local_file_uri_to_path
from sqlalchemy import Connection, Engine, event, make_url
from sqlalchemy.exc import SQLAlchemyError

from protoadapt.errors import InputError
from protoadapt.storage import atomic_path, project_path

Point = tuple[str, float, int]  # a metric, its value and its step

KEY_TAG, EXPERIMENT_TAG, MODEL_URI_TAG = "result_key", "dvc_experiment", "model_uri"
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
        self.logged = 0  # how many runs were new

    def log(
        self,
        key: str,
        name: str,
        params: Mapping[str, Any] = {},
        metrics: Iterable[Point] = (),
        tags: Mapping[str, str] = {},
        artifacts: Iterable[Path] = (),
        model: Mapping[str, Any] = {},
    ) -> str:
        """Returns the model's URI, if there is one. `model` holds the arguments of `pyfunc.log_model`."""
        run = self.log_progress(key, name, metrics)
        if run.info.status == "FINISHED":
            return run.data.tags.get(MODEL_URI_TAG, "")
        run_id, model_uri = run.info.run_id, ""
        self.client.log_batch(
            run_id,
            params=[Param(param, str(value)) for param, value in params.items()],
            tags=[RunTag(tag, value) for tag, value in tags.items() if value],
        )
        for path in artifacts:
            self.client.log_artifact(run_id, str(path))
        self.client.update_run(run_id, name=name)
        if model:
            mlflow.set_tracking_uri(self.client.tracking_uri)
            with mlflow.start_run(run_id):  # which ends the run, so the tag must be set within
                model_uri = mlflow.pyfunc.log_model(name="model", **model).model_uri
                mlflow.set_tag(MODEL_URI_TAG, model_uri)
        else:
            self.client.set_terminated(run_id)
        self.logged += 1
        return model_uri

    def log_progress(self, key: str, name: str, metrics: Iterable[Point]) -> Run:
        """Add to the run of this key unless it is finished, and tag it with the present DVC experiment."""
        experiment = os.environ.get("DVC_EXP_NAME") or "workspace"
        found = self.client.search_runs([self.experiment], f"tags.{KEY_TAG} = '{key}'", max_results=1)
        if found:
            run = found[0]
        else:
            tags = {KEY_TAG: key, EXPERIMENT_TAG: experiment} | _source_tags()
            run = self.client.create_run(self.experiment, tags=tags, run_name=name)
        # MLflow allows fewer characters in a key than DVC does in a name.
        if (used_by := f"{EXPERIMENT_TAG}." + re.sub(r"[^\w-]", "_", experiment)) not in run.data.tags:
            self.client.set_tag(run.info.run_id, used_by, experiment)
        if run.info.status != "FINISHED":
            # With the run's own start as the time, MLflow drops what it already has.
            points = [Metric(metric, value, run.info.start_time, step) for metric, value, step in metrics]
            self.client.log_batch(run.info.run_id, metrics=points)
        return run


@contextmanager
def tracker() -> Iterator[Tracker]:
    """Held under a lock: writers would race to create a new store, and to create a run that both have."""
    uri = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{STORE_FILE}"
    store = project_path(make_url(uri).database or "").absolute() if uri.startswith("sqlite:") else None
    with FileLock(project_path(f"{STORE_FILE}.lock")):
        try:
            client = MlflowClient(_open_store(uri, store) if store else _without_credentials(uri))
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


def _open_store(uri: str, store: Path) -> str:
    """Its URI. A new one is made aside, since MLflow cannot resume its migrations after a kill."""

    def uri_of(path: Path) -> str:
        return make_url(uri).set(database=str(path)).render_as_string()

    if not store.exists():
        with atomic_path(store) as partial, _closing_databases():
            MlflowClient(uri_of(partial)).search_experiments()
    return uri_of(store)


@contextmanager
def _closing_databases() -> Iterator[None]:
    """Those opened within the block. MLflow keeps them open, and Windows renames no open file."""
    engines: set[Engine] = set()

    def remember(connection: Connection) -> None:
        engines.add(connection.engine)

    event.listen(Engine, "engine_connect", remember)
    try:
        yield
    finally:
        event.remove(Engine, "engine_connect", remember)
        for engine in engines:
            engine.dispose()


def _experiment(client: MlflowClient, store: Path | None) -> str:
    """Its id. The artifacts of a SQLite store lie beside it."""
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "protoadapt"
    artifacts = store.with_name(ARTIFACTS_FOLDER).as_uri() if store else None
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
                below = f"instr({column} || '/', ?) = 1"
                database.execute(f"UPDATE {table} SET {column} = moved({column}) WHERE {below}", [f"{old}/"])


def _source_tags() -> dict[str, str]:
    """A run's page shows the commit only beside a source's name."""
    commit = {"mlflow.source.git.commit": found} if (found := _commit()) else {}
    return {"mlflow.source.name": "protoadapt", "mlflow.source.type": "LOCAL"} | commit


def _commit() -> str:
    """An experiment's own commit does not exist yet, so it gets the one that it started from."""
    head = ["git", "-C", str(project_path(".")), "rev-parse", "--verify", "--quiet", "HEAD"]
    if baseline := os.environ.get("DVC_EXP_BASELINE_REV"):
        return baseline
    return subprocess.run(head, capture_output=True, text=True).stdout.strip() if shutil.which("git") else ""
