"""A model: a fitted estimator, and how to make its features. Saved as JSON and safetensors, never pickled."""

import io
import shutil
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from protoadapt.config import Options
from protoadapt.data.class_names import Names
from protoadapt.data.duplicates import without_duplicates_scored
from protoadapt.data.inputs import Given, read_inputs
from protoadapt.data.sides import in_source_names
from protoadapt.errors import InputError
from protoadapt.hashing import file_hash, fingerprint
from protoadapt.methods.base import ABOUT_THE_FIT, ABOUT_THE_TRAINING, FOR_ANSWERS, Adapter
from protoadapt.methods.prototypes import blocks
from protoadapt.own_methods import ALLOWING_VARIABLE, is_own, may_load, method_class
from protoadapt.run import FIT_FILE, MODEL_FILE, MODEL_FOLDER, STATE_FILE, WEIGHTS_FILE
from protoadapt.run.embed import embed
from protoadapt.run.prediction_table import prediction_table
from protoadapt.storage import read_json, require_readable_version, write_json

FORMAT_VERSION = 2
FIT_FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    method: str
    estimator: Adapter
    classes: Names  # the source classes, and the names that other inputs' labels are matched with
    origin: dict[str, Any]  # the backbone, its weights' hash and preprocessing; empty for foreign features
    weights: Path | None = None  # the backbone's, unless they are the published ones; saved with the model
    module: Any = None  # the user's own backbone, which is never saved

    def predict(
        self, given: Given, options: Options, unscored: Collection[str] = (), tolerant: bool = False
    ) -> pd.DataFrame:
        """The images whose `places` are `unscored` lose their labels. For `tolerant`, see `embed`."""
        parts = read_inputs(given, options.of_target())
        parts = [in_source_names(part, self.classes, options.score) for part in parts]
        backbone = self.module if options.backbone is None else options.backbone
        options = options.model_copy(
            update={"weights": options.weights or self.weights, "backbone": backbone}
        )
        origin = self.origin | {"dimensions": self.estimator.n_features_in_}
        (images,) = embed([parts], options, model=origin, tolerant=tolerant)
        images = without_duplicates_scored(images)
        if unscored:
            is_unscored = [place in unscored for place in images.places()]
            images = replace(images, labels=np.where(is_unscored, "", images.labels))
        rows = images.readable_rows()
        if not len(rows):
            return prediction_table(images, rows, np.empty(0, str), np.empty(0))
        predict = self.estimator.predict_with_confidence
        found = [predict(images.features[rows[block]]) for block in blocks(len(rows))]
        return prediction_table(images, rows, *map(np.concatenate, zip(*found, strict=True)))

    def save(self, folder: Path) -> None:
        whole = sorted(self.estimator.fitted_state().items())
        state = {name: value for name, value in whole if name not in ABOUT_THE_FIT + FOR_ANSWERS}
        arrays = {key: each.copy() for key, each in state.items() if each.ndim and each.dtype.kind in "biuf"}
        folder.mkdir()
        (folder / STATE_FILE).write_bytes(safetensors.numpy.save(arrays))
        if self.weights:
            shutil.copyfile(self.weights, folder / WEIGHTS_FILE)
        saved = {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "params": self.estimator.get_params(),
            "classes": self.classes,
            "origin": self.origin,
            "has_weights": bool(self.weights),
            "state_sha256": file_hash(folder / STATE_FILE),
            "state": {name: value.tolist() for name, value in state.items() if name not in arrays},
        }
        saved["state"]["transduction_"] = []  # only marks the estimator as fitted
        write_json(folder / MODEL_FILE, saved | {"checksum": fingerprint(saved)})


def fit_as_bytes(estimator: Adapter) -> bytes:
    """What the estimator knows of its target, which a model leaves out."""
    names = set(ABOUT_THE_FIT + FOR_ANSWERS) - set(ABOUT_THE_TRAINING)
    arrays = {name: value for name, value in sorted(estimator.fitted_state().items()) if name in names}
    # The same bytes, however wide the source's text was.
    arrays |= {name: np.array(each.tolist(), str) for name, each in arrays.items() if each.dtype.kind == "U"}
    np.savez(content := io.BytesIO(), allow_pickle=False, format_version=FIT_FORMAT_VERSION, **arrays)
    return content.getvalue()


def with_fit(estimator: Adapter, content: bytes) -> Adapter:
    """The reverse of `fit_as_bytes`, on a copy."""
    with np.load(io.BytesIO(content)) as arrays:
        require_readable_version(FIT_FILE, arrays["format_version"].item(), FIT_FORMAT_VERSION)
        return copy(estimator).restore(arrays)


def load_model(path: Path) -> Model:
    """From a run's folder, or the model folder in it."""
    folder = next((each for each in (path / MODEL_FOLDER, path) if (each / MODEL_FILE).is_file()), None)
    if folder is None:
        raise InputError(f"{path} holds no model; give the folder that `protoadapt adapt --out` wrote")
    try:
        return _restore(folder, read_json(folder / MODEL_FILE))
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        safetensors.SafetensorError,
    ) as error:
        raise InputError(f"the model in {folder} is damaged ({type(error).__name__}: {error})") from error


def _restore(folder: Path, saved: dict[str, Any]) -> Model:
    require_readable_version(folder / MODEL_FILE, saved["format_version"], FORMAT_VERSION)
    if not may_load(method := saved["method"]):
        own = f"would run its module's code: import it first, or set {ALLOWING_VARIABLE} to that name"
        cause = own if is_own(method) else "this protoadapt lacks"
        raise InputError(f"{folder} needs the method {method!r}, which {cause}")
    if file_hash(folder / STATE_FILE) != saved["state_sha256"]:
        raise InputError(f"{folder / STATE_FILE} is damaged, or belongs to another model")
    if saved.pop("checksum", None) not in (None, fingerprint(saved)):
        raise ValueError(f"{MODEL_FILE} is not as it was saved")
    state = {key: np.array(each, str if type(each) is list else None) for key, each in saved["state"].items()}
    estimator = method_class(saved["method"])(**saved["params"])
    estimator.restore(safetensors.numpy.load_file(folder / STATE_FILE) | state)
    # The first release wrote no checksum, so the classes are held against each other, and against the arrays.
    probe = np.ones((1, estimator.n_features_in_), np.float32)
    classes = sorted(saved["classes"])
    if estimator.classes_.tolist() != classes or estimator._class_scores(probe).shape[1] != len(classes):
        raise ValueError("its classes do not fit its arrays")
    estimator.predict(probe)  # fails now, not after an extraction
    weights = (folder / WEIGHTS_FILE).absolute() if saved["has_weights"] else None
    return Model(saved["method"], estimator, dict(saved["classes"]), dict(saved["origin"]), weights)
