"""The saved model."""

import json
from pathlib import Path

import numpy as np
import pytest

from protoadapt.errors import InputError
from protoadapt.methods import METHODS, estimator_class
from protoadapt.run.model import FORMAT_VERSION, Model, load_model
from tests.support import BRIEF, blobs, rotations_of, touch, write_blobs

CLASSES = ["ant", "bee", "猫"]


def saved_model(folder, method="ncp"):
    estimator = estimator_class(method)(**BRIEF.get(method, {}))
    (source, labels), (target, _) = blobs(CLASSES), blobs([*CLASSES, "dog"], seed=1)
    estimator.fit(source, labels, target, *map(rotations_of, [source, target] * estimator.uses_rotations))
    Model(method, estimator, {name: name for name in CLASSES}, {}).save(folder)
    return estimator


@pytest.mark.parametrize("method", METHODS)
def test_a_loaded_model_predicts_as_the_fitted_one(tmp_path, method):
    estimator = saved_model(tmp_path / "model", method)
    assert {file.name for file in (tmp_path / "model").iterdir()} == {"model.json", "state.safetensors"}
    rows = blobs([*CLASSES, "dog"], seed=2)[0]
    labels, confidence = load_model(tmp_path).estimator.predict_with_confidence(rows)
    assert labels.tolist() == estimator.predict(rows).tolist()
    np.testing.assert_allclose(confidence, estimator.predict_with_confidence(rows)[1], atol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "upgrade protoadapt"),
        ({"method": "os.system"}, "needs the method"),
        ({"params": {"surprise": 1}}, "damaged"),
        ({"state": {}}, "damaged"),
        ({"origin": {"crop": False}}, "damaged"),
        ({"classes": dict(zip(CLASSES, CLASSES[::-1], strict=True))}, "damaged"),
        ({"state_sha256": "0"}, "damaged, or belongs to another model"),
    ],
)
def test_a_changed_model_is_refused(tmp_path, change, message):
    saved_model(tmp_path / "model")
    file = tmp_path / "model/model.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    with pytest.raises(InputError, match=message):
        load_model(tmp_path)


def test_a_missing_or_truncated_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no model"):
        load_model(tmp_path)
    touch(tmp_path, "model/model.json")
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path)


def test_a_model_of_foreign_features_takes_only_features(shell):
    write_blobs(Path("s.npz"), CLASSES)
    shell.succeeds("adapt s.npz s.npz --out run --method ncp")
    assert "only such features" in shell.fails("predict run", touch(Path("new"), "a.jpg"), "--out a.csv")
