"""A saved model as an MLflow `python_function`, which MLflow loads through `_load_pyfunc`."""

import base64
import os
import sys
import tempfile
import threading
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from protoadapt.datasets.folders import ImageSet
from protoadapt.datasets.inputs import Input
from protoadapt.errors import InputError
from protoadapt.workflow.model import load_model
from protoadapt.workflow.options import FeatureOptions
from protoadapt.workflow.predict import Predictor

FOLDER_VARIABLE = "PROTOADAPT_IMAGE_FOLDER"
SERVERS = {"uvicorn", "gunicorn", "mlserver", "waitress", "uwsgi"}


class MlflowModel:
    """Takes a table with a column `path` or `image` (a file's content in base64), or rows of features."""

    def __init__(self, folder: Path) -> None:
        self._predictor = Predictor(load_model(folder), FeatureOptions())

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        if isinstance(model_input, dict):  # as a request's "inputs" arrive
            model_input = pd.DataFrame({name: np.ravel(values) for name, values in model_input.items()})
        columns = getattr(model_input, "columns", ())
        if "path" in columns:
            return self._label_files(Path(), _allowed_files(model_input["path"].astype(str).tolist()))
        if "image" in columns:
            with tempfile.TemporaryDirectory() as folder:
                names = [f"row {row}" for row in range(len(model_input))]
                for name, content in zip(names, model_input["image"], strict=True):
                    Path(folder, name).write_bytes(
                        content if isinstance(content, bytes) else base64.b64decode(content)
                    )
                return self._label_files(Path(folder), names)
        try:
            features = np.asarray(model_input, np.float32)
        except (ValueError, TypeError) as error:
            raise InputError("give a column called path or image, or rows of features") from error
        return _table(*self._predictor.model.estimator.predict_with_confidence(features))

    def _label_files(self, root: Path, paths: list[str]) -> pd.DataFrame:
        labelled = self._predictor.label([Input(Path("the input"), ImageSet(root, paths, [""] * len(paths)))])
        return _table(labelled.labels, labelled.confidence)


def _allowed_files(paths: list[str]) -> list[str]:
    """A request may name only files below the folder that the server was given."""
    if given := os.environ.get(FOLDER_VARIABLE):
        folder = Path(given).resolve()
        files = [(folder / path).resolve() for path in paths]
        if outside := [
            path for path, file in zip(paths, files, strict=True) if not file.is_relative_to(folder)
        ]:
            raise InputError(f"{outside[0]} is outside the folder that {FOLDER_VARIABLE} names")
        return [str(file) for file in files]
    # A server answers on another thread, or is one of these. If in doubt, the files stay closed.
    if threading.current_thread() is not threading.main_thread() or SERVERS & sys.modules.keys():
        raise InputError(
            f"a served model opens no path; send a column called image, in base64, or set {FOLDER_VARIABLE}"
        )
    return paths


def _table(labels: np.ndarray, confidence: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"label": labels, "confidence": confidence.astype(float).round(4)})


def _load_pyfunc(data_path: str) -> MlflowModel:
    return MlflowModel(Path(data_path))
