"""The saved model: a fitted estimator, and how to make its features. JSON and safetensors, no pickle."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from protoadapt.datasets.class_names import Names
from protoadapt.errors import InputError
from protoadapt.methods import METHODS, estimator_class
from protoadapt.methods.base import Adapter
from protoadapt.storage import file_hash, read_json, write_json
from protoadapt.versions import require_readable_version
from protoadapt.workflow import MODEL_FILE, MODEL_FOLDER, STATE_FILE, WEIGHTS_FILE

FORMAT_VERSION = 1
# These describe the target or the training, and have no part in labelling later images.
NOT_SAVED = (
    "confidence_",
    "round_codes_",
    "log_probabilities_",
    "unknown_groups_",
    "curves_",
    "curve_steps_",
)


@dataclass(frozen=True)
class Model:
    """
    Attributes:
        classes: the source classes, and the names that other inputs' labels are matched with.
        origin: the backbone, hash of its weights and preprocessing; empty for features made elsewhere.
        weights: the backbone's weights, unless they are the published ones. They are saved with the model.
    """

    method: str
    estimator: Adapter
    classes: Names
    origin: dict[str, Any]
    weights: Path | None = None


def save_model(folder: Path, model: Model) -> None:
    fitted = {
        name: np.asarray(value)
        for name, value in vars(model.estimator).items()
        if _is_fitted_name(name) and name not in NOT_SAVED
    }
    fitted["transduction_"] = fitted["transduction_"][:0]  # only marks the estimator as fitted
    arrays = {
        name: value.copy("C") for name, value in fitted.items() if value.ndim and value.dtype.kind in "biuf"
    }
    folder.mkdir()
    (folder / STATE_FILE).write_bytes(safetensors.numpy.save(arrays))
    if model.weights:
        shutil.copyfile(model.weights, folder / WEIGHTS_FILE)
    description = {
        "format_version": FORMAT_VERSION,
        "method": model.method,
        "params": model.estimator.get_params(),
        "classes": model.classes,
        "origin": model.origin,
        "has_weights": bool(model.weights),
        "state_sha256": file_hash(folder / STATE_FILE),
        "state": {name: value.tolist() for name, value in fitted.items() if name not in arrays},
    }
    write_json(folder / MODEL_FILE, description)


def load_model(path: Path) -> Model:
    """From the folder that `adapt` wrote, or the model folder in it."""
    folder = next((each for each in (path / MODEL_FOLDER, path) if (each / MODEL_FILE).is_file()), None)
    if folder is None:
        raise InputError(f"{path} holds no model; give the folder that `protoadapt adapt --out` wrote")
    try:
        return _restore(folder, read_json(folder / MODEL_FILE))
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise InputError(f"the model in {folder} is damaged ({type(error).__name__}: {error})") from error


def _restore(folder: Path, saved: dict[str, Any]) -> Model:
    require_readable_version(folder / MODEL_FILE, saved["format_version"], FORMAT_VERSION)
    if saved["method"] not in METHODS:
        raise InputError(f"{folder} needs the method {saved['method']!r}, which this protoadapt lacks")
    if file_hash(folder / STATE_FILE) != saved["state_sha256"]:
        raise InputError(f"{folder / STATE_FILE} is damaged, or belongs to another model")
    estimator = estimator_class(saved["method"])(**saved["params"])
    state = safetensors.numpy.load_file(folder / STATE_FILE) | saved["state"]
    for name in filter(_is_fitted_name, state):
        setattr(estimator, name, np.array(state[name], str) if isinstance(state[name], list) else state[name])
    estimator.predict(np.ones((1, estimator.n_features_in_)))  # fails now, not after an extraction
    weights = folder / WEIGHTS_FILE if saved["has_weights"] else None
    return Model(saved["method"], estimator, dict(saved["classes"]), dict(saved["origin"]), weights)


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")
