"""A run's model as an MLflow `python_function`: logged with the run, and loaded through `_load_pyfunc`.

Every logged model names this module as its loader, so it must never move.
"""

import base64
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.config import Options, checked
from protoadapt.data import Samples
from protoadapt.data.inputs import Given
from protoadapt.errors import InputError
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.run import ANSWERS_FILE, MODEL_FOLDER, RESULT_FILES, RUN_FILES
from protoadapt.run.model import load_model
from protoadapt.run.saved import load
from protoadapt.run.summary import Summary
from protoadapt.scores import score_name
from protoadapt.tracking import MlflowException, tracker

# What serving imports. The package itself is not on PyPI, so its code is stored with the model.
REQUIREMENTS = (
    *("numpy", "scipy", "scikit-learn", "pandas", "pydantic", "safetensors", "filelock", "tqdm"),
    *("pillow", "pillow-heif", "tifffile", "imagecodecs", "torch", "torchvision", "timm"),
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
        return mlflow.client.tracking_uri, mlflow.log(
            key,
            f"{summary.method} {summary.target}",
            inputs | {"measure": score_name(summary.scores)} | summary.origin | summary.params,
            [(name, value, 0) for name, value in _run_metrics(summary).items()],
            # Never the state, which holds this machine's paths.
            artifacts=[copy / name for name in (*RESULT_FILES, ANSWERS_FILE) if (copy / name).exists()],
            model={
                "loader_module": __name__,
                "data_path": str(copy / MODEL_FOLDER),
                "code_paths": [str(Path(__file__).parents[1])],
                "pip_requirements": [f"{name}=={version(name).partition('+')[0]}" for name in REQUIREMENTS],
            },
        )


def _run_metrics(summary: Summary) -> dict[str, float]:
    values = summary.scores | {"unknown_share": summary.unknown_share}
    values |= {
        name: each for name in ("openness", "name_trust") if (each := getattr(summary, name)) is not None
    }
    values |= {"answered": summary.answered} if summary.answered else {}
    accuracy = summary.accuracy or {}
    return values | {f"accuracy_{name}".removesuffix("_estimate"): each for name, each in accuracy.items()}


class MlflowModel:
    """Takes a table with a column `image` (a file's content in base64) or `path`, or rows of features.

    A bad row fails alone: it gets no label, and the cause under `problem`.
    """

    def __init__(self, folder: str | Path) -> None:
        self._model = load_model(Path(folder))

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if isinstance(model_input, dict):  # as a request's "inputs" arrive
            columns = {name: np.array(values, object).ravel() for name, values in model_input.items()}
            # Beside a null, each of a request's "instances" stays an array of its own.
            model_input = pd.DataFrame(columns).map(
                lambda each: each.tolist() if isinstance(each, np.ndarray) else each
            )
        cells, read, gather = _request_rows(model_input)
        found = pd.DataFrame({"label": "", "confidence": None, "problem": ""}, range(len(cells)))
        readable = {}
        for row, cell in enumerate(cells):
            try:
                readable[row] = read(cell)
            except InputError as error:
                found.loc[row, "problem"] = str(error)
        if readable:
            table = self._model.predict(gather(list(readable.values())), checked(Options, {}), tolerant=True)
            found.loc[list(readable)] = table[found.columns].set_axis(list(readable))
        # A server would write NaN, which is not JSON.
        return found.replace({np.nan: None}) if found["problem"].any() else found.infer_objects()


_load_pyfunc = MlflowModel


def _request_rows(given: Any) -> tuple[list, Callable[[Any], Any], Callable[[list], Given]]:
    """Its rows, what reads one of them, and what makes an input of those that were read."""
    columns = getattr(given, "columns", ())
    if "image" in columns:
        return given["image"].tolist(), _content_of, list
    if "path" in columns:
        return (
            given["path"].tolist(),
            partial(_allowed_file, _open_folder()),
            partial(Samples.of_files, Path(), name="the request"),
        )
    try:
        return list(np.array(given, np.float32, ndmin=2)), _finite_row, np.stack
    except (ValueError, TypeError) as error:
        raise InputError("give a column called image or path, or rows of features") from error


def _require_filled(cell: Any) -> None:
    if pd.isna(cell) is True or (isinstance(cell, str | bytes) and not cell.strip()):
        raise InputError("it is empty")


def _content_of(cell: Any) -> bytes:
    _require_filled(cell)
    if isinstance(cell, bytes):
        return cell
    try:
        return base64.b64decode("".join(cell.split()), validate=True)  # the base64 command breaks its lines
    except (ValueError, AttributeError) as error:
        raise InputError("it is not base64") from error


def _finite_row(features: np.ndarray) -> np.ndarray:
    if not np.isfinite(features).all():
        raise InputError("a feature is missing or infinite")
    return features


def _open_folder() -> Path | None:
    """The only one whose files a request may name. None for the model's own user, who may name any."""
    if given := os.environ.get(FOLDER_VARIABLE):
        return Path(given).resolve()
    # A server answers on another thread, or is one of these. If in doubt, the files stay closed.
    if threading.current_thread() is not threading.main_thread() or SERVERS & sys.modules.keys():
        raise _refusal(
            f"a served model opens no path; send a column called image, in base64, or set {FOLDER_VARIABLE}"
        )
    return None


def _allowed_file(folder: Path | None, cell: Any) -> str:
    """A path that leaves the folder is no bad image, and refuses the whole request."""
    _require_filled(cell)
    if folder is None:
        return str(cell)
    try:
        file = (folder / str(cell)).resolve()
    except ValueError as error:
        raise InputError("it is not a file's name") from error
    if not file.is_relative_to(folder):
        raise _refusal(f"{cell} is outside the folder that {FOLDER_VARIABLE} names")
    return str(file)
