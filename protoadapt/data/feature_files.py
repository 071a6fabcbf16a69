"""Feature files: our own `.npz` format, the `.mat` files that papers publish, and plain `.npy` arrays."""

import json
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from protoadapt.data import VIEW_COLUMNS, ReadOptions, Samples
from protoadapt.data.parts import chosen_part, part_option
from protoadapt.errors import InputError
from protoadapt.messages import note, some
from protoadapt.storage import ARRAY_FILE_ERRORS, atomic_path, read_text, require_readable_version

FORMAT_VERSION = 1
FEATURE_SUFFIXES = (".npz", ".mat", ".npy")
FEATURE_KEYS = (
    "features",
    "feas",
    "fts",
    "resnet50_features",
    "X",
    "x",
    "fea",
    "feats",
    "feature",
    "embeddings",
)
LABEL_KEYS = ("labels", "label", "y", "Y", "gnd")
OTHER_KEYS = ("paths", "domains", *VIEW_COLUMNS, "format_version", "origin")
LABEL_FILE_ENDINGS = (".labels.npy", ".labels.txt", "_labels.npy", "_labels.txt")


def write_features(path: Path, content: Samples) -> None:
    arrays: dict[str, Any] = {"features": content.features, "labels": content.labels}
    arrays["paths"] = content.paths.astype(str)
    if (content.domains != "").any():
        arrays["domains"] = content.domains
    arrays |= {name: getattr(content, name) for name in VIEW_COLUMNS if getattr(content, name).size}
    origin = json.dumps(content.origin, sort_keys=True)
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, origin=origin, **arrays)


def read_features(path: Path, how: ReadOptions | None = None) -> Samples:
    """Read a feature file, never through pickle. A float32 `.npy` file stays mapped, not loaded."""
    if how is None:  # one of the pipeline's, whole
        return features_in(str(path), _load_arrays(path))
    arrays, named = _load_arrays(path, bool(how.part)), [name.strip() for name in (how.part or "").split(",")]
    if how.part and (all(name in arrays for name in named) or "domains" not in arrays):
        if absent := [name for name in named if name not in arrays]:
            raise InputError(f"{path} has no array {absent[0]!r}, only {_described(arrays)}")
        arrays, how = {name: arrays[name] for name in named}, how._replace(part=None)
    return chosen_part(features_in(str(path), _under_usual_names(path, arrays, how)), how)


def has_rotations(path: Path) -> bool:
    """Of one of the pipeline's files, without loading it."""
    with np.load(path) as arrays:
        return "rotated_views" in arrays


def _under_usual_names(path: Path, arrays: dict[str, Any], how: ReadOptions) -> dict[str, Any]:
    """Failing those, the features are the only matrix, and the labels the only vector that fits them."""
    free = [key for key in arrays if key not in OTHER_KEYS]

    def choose(role: str, usual: Sequence[str], fitting: list[str]) -> str | None:
        if key := next((key for key in usual if key in free), None):
            return key
        if len(fitting) > 1 or (not fitting and role == "features"):
            problem = (
                f"{path} does not say which array has the {role}: it holds {_described(arrays)}. Name the "
                f"features and the labels, with a comma between, in {part_option(how)}"
            )
            if role == "features" or how.is_source:
                raise InputError(problem)
            note(problem)
        elif fitting and len(free) > 1:
            note(f"{path}: the {role} are taken from the array {fitting[0]}")
        return fitting[0] if len(fitting) == 1 else None

    sizes = {key: [size for size in arrays[key].shape if size > 1] for key in free}
    matrices = [key for key in free if len(sizes[key]) > 1 and key not in LABEL_KEYS]
    features = arrays[choose("features", FEATURE_KEYS, matrices) or ""]
    vectors = [key for key in free if len(sizes[key]) == 1 and sizes[key][0] in features.shape[:2]]
    usual = sorted(LABEL_KEYS, key=lambda key: key not in vectors)  # `labels` may name the classes of `y`
    fitting = [key for key in vectors if arrays[key] is not features and _are_classes(arrays[key])]
    key = choose("labels", usual, fitting)
    found = {key: arrays[key] for key in OTHER_KEYS if key in arrays} | {"features": features}
    if key is None:
        return found
    labels = _from_one_hot(arrays[key], features.shape)
    if features.ndim == 2 and features.shape[0] != labels.size == features.shape[1]:
        note(f"{path} has a column for each of its {labels.size:,} labels, so it is transposed")
        found["features"] = features.T
    return found | {"labels": labels}


def _are_classes(values: Any) -> bool:
    """Unlike names, ids or measures, they repeat."""
    with suppress(TypeError):  # one of MATLAB's structs
        return isinstance(values, np.ndarray) and 2 * len(set(_names(values).tolist())) <= values.size
    return False


def _from_one_hot(labels: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Other labels stay as they are."""
    labels = labels.toarray() if hasattr(labels, "toarray") else labels
    if labels.ndim == 2 and min(labels.shape) > 1 and np.isin(labels, (0, 1)).all():
        for rows in (labels, labels.T):
            if len(rows) in shape[:2] and (rows.sum(axis=1) <= 1).all():
                return np.where(rows.any(axis=1), rows.argmax(axis=1).astype(str), "")
    return labels


def _described(arrays: dict[str, Any]) -> str:
    return (
        some([f"{key} {' x '.join(map(str, each.shape))}".strip() for key, each in arrays.items()], 20)
        or "none"
    )


def features_in(name: str, arrays: dict[str, Any]) -> Samples:
    version = np.squeeze(arrays.get("format_version", FORMAT_VERSION)).tolist()
    require_readable_version(name, version, FORMAT_VERSION)
    features = _feature_rows(name, arrays)
    labels = next((arrays[key] for key in LABEL_KEYS if key in arrays), np.full(len(features), ""))
    columns: dict = {key: np.atleast_1d(arrays[key]) for key in ("domains", *VIEW_COLUMNS) if key in arrays}
    columns["labels"] = np.strings.strip(_names(labels))  # MATLAB pads the rows of a character matrix
    columns["paths"] = _names(arrays.get("paths", np.arange(len(features))))
    for key, column in columns.items():
        if len(column) != len(features):
            raise InputError(f"{name} has {len(features)} rows of features but {len(column)} {key}")
    for key, axes, shape in (("views", "pairs, 2", (-1, 2)), ("rotated_views", "3", (3,))):
        if key in columns and not _are_views_of(columns[key], features, shape):
            raise InputError(f"{name}: {key} must be finite numbers of shape (rows, {axes}, features)")
    with _reading(name):
        if not isinstance(origin := json.loads(str(arrays.get("origin", "{}"))), dict):
            raise ValueError("its origin is not a JSON object")
    return Samples.of(**columns, features=features, origin=origin, name=name)


def upright_matlab(found: Samples, width: int) -> Samples:
    """With no labels to show that its samples are in columns, the `width` of the other features does."""
    if (
        not found.name.lower().endswith(".mat")
        or found.labels.any()
        or not len(found) == width != found.features.shape[1]
    ):
        return found
    note(f"{found.name} has a row for each of the {width:,} features, so it is transposed")
    return features_in(found.name, {"features": found.features.T})


def _are_views_of(views: np.ndarray, features: np.ndarray, shape: tuple[int, ...]) -> bool:
    """`shape` is that of a row's views, but for the features. Its first size may be -1, for any."""
    found = (-1, *views.shape[2:]) if shape[0] == -1 else views.shape[1:]
    fits = views.dtype.kind == "f" and found == (*shape, features.shape[1])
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


def _load_arrays(path: Path, is_named: bool = False) -> dict[str, np.ndarray]:
    if path.suffix.lower() == ".mat":
        return _load_matlab(path)
    if path.suffix.lower() == ".npy":
        return {"features": _map_array(path)} | _labels_beside(path)
    with _reading(path), path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        arrays = {}
        is_usual = not archive.keys().isdisjoint(FEATURE_KEYS) and not archive.keys().isdisjoint(LABEL_KEYS)
        for key in archive:
            if key in (*FEATURE_KEYS, *LABEL_KEYS, *OTHER_KEYS):
                arrays[key] = np.asarray(archive[key])
            elif not is_usual or is_named:
                with suppress(ValueError):  # Python objects, which nobody asked for
                    arrays[key] = np.asarray(archive[key])
        return arrays


def _load_matlab(path: Path) -> dict[str, np.ndarray]:
    from scipy.io.matlab import MatReadError, loadmat, matfile_version

    # SciPy's parser trips in several ways over a file that is cut short.
    with _reading(path, MatReadError, IndexError, TypeError), path.open("rb") as file:
        if matfile_version(file)[0] == 2:
            raise ValueError("it is in MATLAB's -v7.3 format; save it with -v7")
        arrays = loadmat(file, spmatrix=False)
    return {key: each for key, each in arrays.items() if not key.startswith("__")}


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
