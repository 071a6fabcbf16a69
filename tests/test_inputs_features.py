"""Feature files from NumPy and MATLAB."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from protoadapt.data import ReadOptions
from protoadapt.data.feature_files import FORMAT_VERSION, read_features
from protoadapt.errors import InputError

X = np.arange(6, dtype=np.float32).reshape(3, 2)
NAMES = ["cat", "café", "a"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (NAMES, NAMES),
        (np.strings.encode(NAMES, "utf-8"), NAMES),
        ([[1], [2], [10]], ["1", "2", "10"]),
        ([1.0, np.nan, 2.5], ["1", "", "2.5"]),
    ],
)
def test_npz_labels_become_names(tmp_path, labels, expected):
    np.savez(tmp_path / "a.npz", X=X.astype(float), y=labels, unused=np.array([{}]))
    found = read_features(tmp_path / "a.npz")
    assert (found.features.tolist(), found.labels.tolist()) == (X.tolist(), expected)


@pytest.mark.parametrize("labels", [np.array(NAMES), np.array(NAMES, object)], ids=["characters", "cells"])
@pytest.mark.parametrize(
    "features", [X, X[:, :, None, None], sparse.csc_array(X)], ids=["2d", "4d", "sparse"]
)
def test_matlab(tmp_path, features, labels):
    savemat(tmp_path / "a.mat", {"feas": features, "labels": labels})
    found = read_features(tmp_path / "a.mat")
    assert (found.features.tolist(), found.labels.tolist()) == (X.tolist(), NAMES)


ROWS, Y = np.arange(18.0).reshape(6, 3), np.array([1, 1, 2, 2, 3, 3])


@pytest.mark.parametrize("save", [savemat, lambda file, arrays: np.savez(file, **arrays)], ids=["mat", "npz"])
@pytest.mark.parametrize(
    "arrays",
    [
        {"X": ROWS.T, "Y": Y[:, None] + 0.0},
        {"fea": ROWS, "gnd": Y},
        {"X": ROWS, "y": Y, "labels": [7, 8, 9, 10]},
        {"data": ROWS.T, "cls": Y[None], "ids": np.arange(6), "seed": 3},
        {"data": ROWS, "labels": np.eye(4)[Y]},
        {"X": ROWS.T, "Y": np.eye(4)[Y].T},
    ],
)
def test_other_names_and_samples_in_columns(tmp_path, save, arrays):
    save(file := tmp_path / ("a.mat" if save is savemat else "a.npz"), arrays)
    found = read_features(file, ReadOptions())
    assert (found.features.tolist(), found.labels.tolist()) == (ROWS.tolist(), list("112233"))


def test_a_struct_beside_the_features_is_passed_over(tmp_path):
    savemat(tmp_path / "a.mat", {"X": ROWS, "info": np.zeros(6, [("c", object), ("d", object)])})
    assert read_features(tmp_path / "a.mat", ReadOptions()).labels.tolist() == [""] * 6


def test_a_square_matrix_keeps_its_rows(tmp_path):
    savemat(tmp_path / "a.mat", {"X": ROWS[:3], "Y": Y[:3]})
    assert read_features(tmp_path / "a.mat", ReadOptions()).features.tolist() == ROWS[:3].tolist()


def test_two_domains_in_one_file_are_chosen_by_name(tmp_path):
    savemat(file := tmp_path / "a.mat", {"X_src": ROWS.T, "Y_src": Y, "X_tar": -ROWS.T, "Y_tar": Y[::-1]})
    with pytest.raises(
        InputError, match=r"X_src 3 x 6, Y_src 1 x 6, X_tar 3 x 6, Y_tar 1 x 6.*--source-part"
    ):
        read_features(file, ReadOptions(is_source=True))
    found = read_features(file, ReadOptions(part="X_tar, Y_tar"))
    assert (found.features.tolist(), found.labels.tolist()) == ((-ROWS).tolist(), list("332211"))
    with pytest.raises(InputError, match="no array 'Xt', only X_src"):
        read_features(file, ReadOptions(part="Xt"))


def test_npy_stays_mapped_and_finds_its_labels(tmp_path):
    np.save(tmp_path / "a.npy", X)
    found = read_features(tmp_path / "a.npy")
    assert not found.features.flags.owndata and not found.features.flags.writeable
    assert found.labels.tolist() == ["", "", ""]
    (tmp_path / "a.labels.txt").write_bytes("\ufeffcat\r\ncafé\r\na\r\n\r\n".encode())
    assert read_features(tmp_path / "a.npy").labels.tolist() == NAMES
    np.save(tmp_path / "a_labels.npy", [3, 2, 1])
    with pytest.raises(InputError, match="keep one"):
        read_features(tmp_path / "a.npy")
    (tmp_path / "a.labels.txt").unlink()
    assert read_features(tmp_path / "a.npy").labels.tolist() == ["3", "2", "1"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": X * [[1], [np.nan], [1]]}, "NaN or infinity, the first being row 1"),
        ({"features": X.astype(float) * 1e300}, "NaN or infinity"),
        ({"features": X[0]}, "a row a sample"),
        ({"features": X[:0]}, "a row a sample"),
        ({"a": X, "b": X}, "which array has the features: it holds a 3 x 2, b 3 x 2"),
        ({"features": X, "labels": [1, 2, 3, 4]}, "3 rows of features but 4 labels"),
        ({"features": X, "labels": np.array(NAMES, object)}, "never unpickled"),
        ({"features": X, "views": np.full((3, 1, 2, 2), np.nan)}, "views must be finite"),
        ({"features": X, "origin": "[]"}, "origin"),
        ({"features": X, "format_version": FORMAT_VERSION + 1}, "upgrade protoadapt"),
        ({"features": X, "format_version": "one"}, "damaged"),
    ],
)
def test_bad_arrays_are_refused_by_name(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=rf"a\.npz.*{message}"):
        read_features(tmp_path / "a.npz", ReadOptions())


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.mat"])
@pytest.mark.parametrize("content", [b"", b"x" * 200, pickle.dumps(X)], ids=["empty", "text", "pickle"])
def test_other_content_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"cannot read features from .*{name}"):
        read_features(tmp_path / name)
