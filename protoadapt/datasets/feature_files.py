"""Feature files: our own `.npz` format, and the `.mat` files that papers publish."""

import json
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from protoadapt.errors import InputError
from protoadapt.storage import atomic_path

FORMAT_VERSION = 1
FEATURE_KEYS = ("features", "feas", "fts", "resnet50_features")
ROW_ARRAYS = ("labels", "paths", "domains", "views")


@dataclass(frozen=True)
class FeatureSet:
    """One row an image.

    Attributes:
        features: (n, d) the plain view.
        labels: (n,) class names; an empty string is an unlabelled row.
        paths: (n,) where each image came from.
        domains: (n,) in a file that holds a whole data set.
        views: (n, pairs, 2, d) augmented views: weak at index 0 of the third axis, strong at 1.
        origin: the backbone, weights, preprocessing and device that made the features, where known.
    """

    features: np.ndarray
    labels: np.ndarray
    paths: np.ndarray
    domains: np.ndarray | None = None
    views: np.ndarray | None = None
    origin: dict[str, Any] = field(default_factory=dict)


def write_features(path: Path, content: FeatureSet) -> None:
    arrays = {
        name: array for name in ("features", *ROW_ARRAYS) if (array := getattr(content, name)) is not None
    }
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(
            file, format_version=FORMAT_VERSION, origin=json.dumps(content.origin, sort_keys=True), **arrays
        )


def read_features(path: Path) -> FeatureSet:
    """Read a feature file, never through pickle."""
    arrays = _load_arrays(path)
    if (version := int(arrays.get("format_version", FORMAT_VERSION))) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade protoadapt to read it")
    key = next((key for key in FEATURE_KEYS if key in arrays), None)
    if key is None:
        raise InputError(f"{path} has no array called {' or '.join(FEATURE_KEYS)}")
    features = arrays[key]
    if features.ndim < 2 or features.size == 0 or features.dtype.kind not in "fiub":
        raise InputError(
            f"{path}: {key} must be numbers, a row a sample, not {features.dtype} {features.shape}"
        )
    features = np.ascontiguousarray(features.reshape(len(features), -1), dtype=np.float32)
    if len(bad_rows := np.flatnonzero(~np.isfinite(features.sum(axis=1)))):
        raise InputError(
            f"{path}: {len(bad_rows)} rows hold NaN or infinity, the first being row {bad_rows[0]}"
        )
    content = FeatureSet(
        features,
        _names(arrays.get("labels", np.full(len(features), ""))),
        _names(arrays.get("paths", np.arange(len(features)))),
        arrays.get("domains"),
        arrays.get("views"),
        json.loads(str(arrays.get("origin", "{}"))),
    )
    for name in ROW_ARRAYS:
        if (array := getattr(content, name)) is not None and len(array) != len(features):
            raise InputError(f"{path} has {len(features)} rows of features but {len(array)} {name}")
    return content


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    from scipy.io.matlab import MatReadError, loadmat

    try:
        if path.suffix.lower() == ".mat":
            return loadmat(path)
        with np.load(path, allow_pickle=False) as archive:
            return dict(archive)
    except (
        OSError,
        ValueError,
        EOFError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
        MatReadError,
    ) as error:
        raise InputError(f"cannot read features from {path}: {error}") from error


def _names(values: np.ndarray) -> np.ndarray:
    """As strings. MATLAB stores class 3 as 3.0."""
    values = values.ravel()
    if values.dtype.kind == "f" and np.array_equal(values, values.round()):
        values = values.astype(np.int64)
    return values.astype(str)
