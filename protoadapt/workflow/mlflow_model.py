"""A run's model as an MLflow `python_function`: logged with the run, and loaded through `_load_pyfunc`.

Every logged model names this module as its loader, so it must never move.
"""

import base64
import os
import sys
import tempfile
import threading
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.errors import InputError
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.run import MODEL_FOLDER, RESULT_FILES, RUN_FILES
from protoadapt.run.saved import load
from protoadapt.scores import score_name
from protoadapt.tracking import MlflowException, tracker

# What serving imports. The package itself is not on PyPI, so its code is stored with the model.
REQUIREMENTS = (
    *("numpy", "scipy", "scikit-learn", "pandas", "pydantic", "safetensors", "filelock", "tqdm"),
    *("pillow", "pillow-heif", "torch", "torchvision", "timm"),
    *("transformers", "huggingface-hub", "sentencepiece", "protobuf"),
)
FOLDER_VARIABLE = "PROTOADAPT_IMAGE_FOLDER"
SERVERS = {"uvicorn", "gunicorn", "mlserver", "waitress", "uwsgi"}

_refusal = MlflowException.invalid_parameter_value  # the only kind whose message a server passes on


def log_run(folder: Path) -> tuple[str, str]:
    """The tracking URI and the model's URI. A run whose files are all logged already is not logged again."""
    run = load(folder)
    with tempfile.TemporaryDirectory() as scratch, tracker() as mlflow:
        run.save(copy := Path(scratch))  # which leaves the user's own files behind
        key = fingerprint([file_hash(copy / name) for name in RUN_FILES if (copy / name).exists()])
        summary = run.summary
        inputs = {"method": summary.method, "sources": summary.sources, "target": summary.target}
        values = summary.scores | {"unknown_share": summary.unknown_share}
        values |= {
            name: each for name in ("openness", "name_trust") if (each := getattr(summary, name)) is not None
        }
        return mlflow.client.tracking_uri, mlflow.log(
            key,
            f"{summary.method} {summary.target}",
            inputs | {"measure": score_name(summary.scores)} | summary.origin | summary.params,
            [(name, value, 0) for name, value in values.items()],
            artifacts=[copy / name for name in RESULT_FILES if (copy / name).exists()],
            model={
                "loader_module": __name__,
                "data_path": str(copy / MODEL_FOLDER),
                "code_paths": [str(Path(__file__).parents[1])],
                "pip_requirements": [f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
            },
        )


class MlflowModel:
    """Takes a table with a column `image` (a file's content in base64) or `path`, or rows of features."""

    def __init__(self, folder: str | Path) -> None:
        self._run = load(folder)

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if isinstance(model_input, dict):  # as a request's "inputs" arrive
            model_input = pd.DataFrame({name: np.ravel(values) for name, values in model_input.items()})
        columns = getattr(model_input, "columns", ())
        given: Any
        if "image" in columns:
            contents = model_input["image"]
            given = [each if isinstance(each, bytes) else base64.b64decode(each) for each in contents]
        elif "path" in columns:
            given = pd.DataFrame({"path": _allowed_files(model_input["path"].astype(str).tolist())})
        else:
            try:
                given = np.array(model_input, np.float32, ndmin=2)
            except (ValueError, TypeError) as error:
                raise InputError("give a column called image or path, or rows of features") from error
        return self._run.predict(given)[["label", "confidence"]]


_load_pyfunc = MlflowModel


def _allowed_files(paths: list[str]) -> list[str]:
    """A request may name only files below the folder that the server was given."""
    if given := os.environ.get(FOLDER_VARIABLE):
        folder = Path(given).resolve()
        files = [(folder / path).resolve() for path in paths]
        if outside := [row for row, file in enumerate(files) if not file.is_relative_to(folder)]:
            raise _refusal(f"{paths[outside[0]]} is outside the folder that {FOLDER_VARIABLE} names")
        return [str(file) for file in files]
    # A server answers on another thread, or is one of these. If in doubt, the files stay closed.
    if threading.current_thread() is not threading.main_thread() or SERVERS & sys.modules.keys():
        raise _refusal(
            f"a served model opens no path; send a column called image, in base64, or set {FOLDER_VARIABLE}"
        )
    return paths
