"""Feature files: our own `.npz` format, the `.mat` files that papers publish, and plain `.npy` arrays."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from protoadapt.datasets.text import read_text
from protoadapt.errors import InputError
from protoadapt.storage import atomic_path
from protoadapt.versions import require_readable_version

FORMAT_VERSION = 1
FEATURE_SUFFIXES = (".npz", ".mat", ".npy")
FEATURE_KEYS = ("features", "feas", "fts", "resnet50_features", "X")
LABEL_KEYS = ("labels", "label", "y", "Y")
LABEL_FILE_ENDINGS = (".labels.npy", ".labels.txt", "_labels.npy", "_labels.txt")
ROW_ARRAYS = ("labels", "paths", "domains", "views")
READING_ERRORS = (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile, zlib.error)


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

    def take(self, rows: np.ndarray) -> "FeatureSet":
        return replace(self, **{name: array[rows] for name, array in self.arrays().items()})

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            name: array for name in ("features", *ROW_ARRAYS) if (array := getattr(self, name)) is not None
        }


def write_features(path: Path, content: FeatureSet) -> None:
    arrays: dict[str, Any] = content.arrays()
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(
            file, format_version=FORMAT_VERSION, origin=json.dumps(content.origin, sort_keys=True), **arrays
        )


def read_features(path: Path) -> FeatureSet:
    """Read a feature file, never through pickle. A float32 `.npy` file stays mapped, not loaded."""
    arrays = _load_arrays(path)
    version = np.squeeze(arrays.get("format_version", FORMAT_VERSION)).tolist()
    require_readable_version(path, version, FORMAT_VERSION)
    features = _feature_rows(path, arrays)
    labels = next((arrays[key] for key in LABEL_KEYS if key in arrays), np.full(len(features), ""))
    content = FeatureSet(
        features,
        np.strings.strip(_names(labels)),  # MATLAB pads the rows of a character matrix
        _names(arrays.get("paths", np.arange(len(features)))),
        arrays.get("domains"),
        arrays.get("views"),
        _origin(path, str(arrays.get("origin", "{}"))),
    )
    for name, array in content.arrays().items():
        if array.shape[:1] != features.shape[:1]:
            raise InputError(
                f"{path} has {len(features)} rows of features but {len(np.atleast_1d(array))} {name}"
            )
    if content.views is not None and not _are_views_of(content.views, features):
        raise InputError(f"{path}: views must be finite numbers of shape (rows, pairs, 2, features)")
    return content


def _are_views_of(views: np.ndarray, features: np.ndarray) -> bool:
    fits = views.dtype.kind == "f" and views.shape[2:] == (2, features.shape[1])
    return fits and bool(np.isfinite(views.sum(dtype=np.float64)))


def _feature_rows(path: Path, arrays: dict[str, Any]) -> np.ndarray:
    key = next((key for key in FEATURE_KEYS if key in arrays), None)
    if key is None:
        raise InputError(f"{path} has no array called {' or '.join(FEATURE_KEYS)}")
    features = arrays[key].toarray() if hasattr(arrays[key], "toarray") else arrays[key]  # if sparse
    if features.ndim < 2 or features.size == 0 or features.dtype.kind not in "fiub":
        raise InputError(
            f"{path}: {key} must be numbers, a row a sample, not {features.dtype} {features.shape}"
        )
    with np.errstate(over="ignore", invalid="ignore"):
        features = np.ascontiguousarray(features.reshape(len(features), -1), dtype=np.float32)
        bad_rows = np.flatnonzero(~np.isfinite(features.sum(axis=1)))
    if len(bad_rows):
        raise InputError(
            f"{path}: {len(bad_rows)} rows hold NaN or infinity, the first being row {bad_rows[0]}"
        )
    return features


def _load_arrays(path: Path) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".mat":
        return _load_matlab(path)
    if path.suffix.lower() == ".npy":
        return {"features": _map_array(path)} | _labels_beside(path)
    wanted = (*FEATURE_KEYS, *LABEL_KEYS, *ROW_ARRAYS, "format_version", "origin")
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return {key: np.asarray(archive[key]) for key in wanted if key in archive}


def _load_matlab(path: Path) -> dict[str, np.ndarray]:
    from scipy.io.matlab import MatReadError, loadmat, matfile_version

    # SciPy's parser trips in several ways over a file that is cut short.
    with _reading(path, MatReadError, IndexError, TypeError), path.open("rb") as file:
        if matfile_version(file)[0] == 2:
            raise ValueError("it is in MATLAB's -v7.3 format; save it with -v7")
        return loadmat(file)


def _map_array(path: Path) -> np.ndarray:
    with _reading(path):
        return np.lib.format.open_memmap(path, mode="r")


def _labels_beside(path: Path) -> dict[str, np.ndarray]:
    """A `.npy` file holds one array, so its labels are in a second file."""
    files = [file for ending in LABEL_FILE_ENDINGS if (file := path.with_name(path.stem + ending)).is_file()]
    if len(files) > 1:
        raise InputError(f"both {files[0]} and {files[1]} could be the labels of {path}; keep one")
    if not files:
        return {}
    if files[0].suffix == ".npy":
        return {"labels": _map_array(files[0])}
    return {"labels": np.array(read_text(files[0]).rstrip().split("\n"))}


@contextmanager
def _reading(path: Path, *other_errors: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (*READING_ERRORS, MemoryError, *other_errors)
    try:
        yield
    except errors as error:
        cause = str(error)
        if "allow_pickle" in cause or "Python objects" in cause:
            cause = "it holds Python objects, which are never unpickled; save names with .astype(str)"
        raise InputError(f"cannot read features from {path}: {cause}") from error


def _origin(path: Path, text: str) -> dict[str, Any]:
    with _reading(path):
        if not isinstance(origin := json.loads(text), dict):
            raise ValueError("its origin is not a JSON object")
    return origin


def _names(values: np.ndarray) -> np.ndarray:
    """As strings. MATLAB stores class 3 as 3.0, and text in cells; NaN is no label."""
    values = np.asarray(values).ravel()
    if values.dtype.kind == "O":
        return np.array(["".join(_names(cell)) for cell in values])
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8", "backslashreplace")
    if values.dtype.kind == "f":
        return np.array(
            ["" if np.isnan(value) else str(value).removesuffix(".0") for value in values.tolist()]
        )
    return values.astype(str)
