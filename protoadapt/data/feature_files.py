"""Feature files: our own `.npz` format, the `.mat` files that papers publish, and plain `.npy` arrays."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from protoadapt.data import Samples
from protoadapt.errors import InputError
from protoadapt.storage import ARRAY_FILE_ERRORS, atomic_path, read_text, require_readable_version

FORMAT_VERSION = 1
FEATURE_SUFFIXES = (".npz", ".mat", ".npy")
FEATURE_KEYS = ("features", "feas", "fts", "resnet50_features", "X")
LABEL_KEYS = ("labels", "label", "y", "Y")
LABEL_FILE_ENDINGS = (".labels.npy", ".labels.txt", "_labels.npy", "_labels.txt")


def write_features(path: Path, content: Samples) -> None:
    arrays: dict[str, Any] = {"features": content.features, "labels": content.labels}
    arrays["paths"] = content.paths.astype(str)
    if (content.domains != "").any():
        arrays["domains"] = content.domains
    if content.views.size:
        arrays["views"] = content.views
    origin = json.dumps(content.origin, sort_keys=True)
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, origin=origin, **arrays)


def read_features(path: Path) -> Samples:
    """Read a feature file, never through pickle. A float32 `.npy` file stays mapped, not loaded."""
    return features_in(str(path), _load_arrays(path))


def features_in(name: str, arrays: dict[str, Any]) -> Samples:
    version = np.squeeze(arrays.get("format_version", FORMAT_VERSION)).tolist()
    require_readable_version(name, version, FORMAT_VERSION)
    features = _feature_rows(name, arrays)
    labels = next((arrays[key] for key in LABEL_KEYS if key in arrays), np.full(len(features), ""))
    columns: dict = {key: np.atleast_1d(arrays[key]) for key in ("domains", "views") if key in arrays}
    columns["labels"] = np.strings.strip(_names(labels))  # MATLAB pads the rows of a character matrix
    columns["paths"] = _names(arrays.get("paths", np.arange(len(features))))
    for key, column in columns.items():
        if len(column) != len(features):
            raise InputError(f"{name} has {len(features)} rows of features but {len(column)} {key}")
    if "views" in columns and not _are_views_of(columns["views"], features):
        raise InputError(f"{name}: views must be finite numbers of shape (rows, pairs, 2, features)")
    with _reading(name):
        if not isinstance(origin := json.loads(str(arrays.get("origin", "{}"))), dict):
            raise ValueError("its origin is not a JSON object")
    return Samples.of(**columns, features=features, origin=origin, name=name)


def _are_views_of(views: np.ndarray, features: np.ndarray) -> bool:
    fits = views.dtype.kind == "f" and views.shape[2:] == (2, features.shape[1])
    return fits and bool(np.isfinite(views.sum(dtype=np.float64)))


def _feature_rows(path: str, arrays: dict[str, Any]) -> np.ndarray:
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
    wanted = (*FEATURE_KEYS, *LABEL_KEYS, "paths", "domains", "views", "format_version", "origin")
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        return {key: np.asarray(archive[key]) for key in wanted if key in archive}


def _load_matlab(path: Path) -> dict[str, np.ndarray]:
    from scipy.io.matlab import MatReadError, loadmat, matfile_version

    # SciPy's parser trips in several ways over a file that is cut short.
    with _reading(path, MatReadError, IndexError, TypeError), path.open("rb") as file:
        if matfile_version(file)[0] == 2:
            raise ValueError("it is in MATLAB's -v7.3 format; save it with -v7")
        return loadmat(file, spmatrix=False)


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
def _reading(path: Path | str, *other_errors: type[Exception]) -> Iterator[None]:
    errors: tuple[type[Exception], ...] = (*ARRAY_FILE_ERRORS, zlib.error, MemoryError, *other_errors)
    try:
        yield
    except errors as error:
        cause = str(error)
        if "allow_pickle" in cause or "Python objects" in cause:
            cause = "it holds Python objects, which are never unpickled; save names with .astype(str)"
        raise InputError(f"cannot read features from {path}: {cause}") from error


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
