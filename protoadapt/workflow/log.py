"""`protoadapt log`: a finished run as an MLflow run with a model."""

from importlib.metadata import version
from pathlib import Path

import protoadapt
from protoadapt.evaluation.tracking import tracker
from protoadapt.storage import file_hash, fingerprint
from protoadapt.workflow import MODEL_FOLDER, PREDICTIONS_FILE, REPORT_FILE, RUN_FILES, SUMMARY_FILE
from protoadapt.workflow.model import load_model
from protoadapt.workflow.summary import Summary

# What `mlflow_model` imports. The package itself is not on PyPI, so its code is stored with the model.
REQUIREMENTS = (
    *("numpy", "scipy", "scikit-learn", "pandas", "safetensors", "pyyaml", "tqdm"),
    *("pillow", "pillow-heif", "torch", "torchvision", "timm"),
)
MODEL_URI_TAG = "model_uri"


def log_run(folder: Path) -> tuple[str, str]:
    """The tracking URI and the model's URI. A run that is logged already is not logged again."""
    load_model(folder)  # refuses what could not be served
    summary = Summary.read(folder / SUMMARY_FILE)
    key = fingerprint([file_hash(folder / name) for name in RUN_FILES if (folder / name).exists()])
    with tracker() as tracking:
        client = tracking.client
        run = tracking.open_run(key, f"{summary.method} {summary.target}")
        if run.info.status == "FINISHED":
            return client.tracking_uri, run.data.tags[MODEL_URI_TAG]
        inputs = {"method": summary.method, "sources": summary.sources, "target": summary.target}
        for name, value in (inputs | summary.origin | summary.params).items():
            client.log_param(run.info.run_id, name, value)
        values = summary.scores | {"unknown_share": summary.unknown_share}
        tracking.log_values(run, [(name, value, 0) for name, value in values.items()])
        for name in (PREDICTIONS_FILE, REPORT_FILE, SUMMARY_FILE):
            client.log_artifact(run.info.run_id, str(folder / name))
        return client.tracking_uri, _log_model(client.tracking_uri, run.info.run_id, folder / MODEL_FOLDER)


def _log_model(tracking_uri: str, run_id: str, folder: Path) -> str:
    """Also ends the run."""
    import mlflow  # only after `tracking` has turned its telemetry off

    mlflow.set_tracking_uri(tracking_uri)
    with mlflow.start_run(run_id):
        logged = mlflow.pyfunc.log_model(
            name="model",
            loader_module="protoadapt.workflow.mlflow_model",
            data_path=str(folder),
            code_paths=[str(Path(protoadapt.__file__).parent)],
            pip_requirements=[f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
        )
        mlflow.set_tag(MODEL_URI_TAG, logged.model_uri)
    return logged.model_uri
