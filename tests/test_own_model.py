"""The saved model, alone and through MLflow."""

import base64
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from protoadapt.errors import InputError
from protoadapt.methods import METHODS
from protoadapt.workflow.mlflow_model import MlflowModel
from protoadapt.workflow.model import FORMAT_VERSION, Model, load_model, save_model
from protoadapt.workflow.options import MethodOptions
from tests import own_support
from tests.own_support import blobs, touch, write_blobs

shell, tiny = own_support.shell, own_support.tiny  # fixtures
QUICK = {"cpr": {"steps": 20, "warmup": 10}, "ovanet": {"steps": 20}}
CLASSES = ["ant", "bee", "猫"]


def saved_model(folder, method="ncp"):
    estimator = MethodOptions(method, QUICK.get(method, {})).estimator()
    estimator.fit(*blobs(CLASSES), X_target=blobs([*CLASSES, "dog"], seed=1)[0])
    save_model(folder, Model(method, estimator, {name: name for name in CLASSES}, {}))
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
    assert MlflowModel(Path("run")).predict(blobs(CLASSES, each=1)[0])["label"].tolist() == CLASSES


def test_the_mlflow_model_takes_the_content_of_images(shell, tiny):
    shell.succeeds("adapt source target --out run --method ncp", tiny)
    red, blue = (Path(f"target/{name}/0.png").read_bytes() for name in ("red", "blue"))
    table = pd.DataFrame({"image": [base64.b64encode(red).decode(), blue]})
    assert MlflowModel(Path("run")).predict(table)["label"].tolist() == ["red", "blue"]
    assert MlflowModel(Path("run")).predict({"path": "target/red/0.png"})["label"].tolist() == ["red"]


def test_mlflow_models_predict_runs_a_logged_model(shell, tiny, monkeypatch):
    from mlflow import MlflowClient

    store = f"sqlite:///{Path('mlflow.db').absolute()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    uri = re.search(
        r"models:/\S+", shell.succeeds("adapt source target --out run --method ncp --mlflow", tiny)
    )[0]
    assert uri in shell.succeeds("log run")
    client = MlflowClient(store)
    (run,) = client.search_runs([client.get_experiment_by_name("protoadapt").experiment_id])
    assert (run.data.metrics["score"], run.data.params["method"]) == (100, "ncp")
    assert not list(Path("mlartifacts").rglob("*.pkl"))

    Path("tiny.safetensors").unlink()
    Path("in.csv").write_text("path\ntarget/red/0.png\ntarget/blue/0.png\n")
    predict = f"models predict -m {uri} -i in.csv -t csv -o out.json --env-manager local"
    subprocess.run([sys.executable, "-m", "mlflow", *predict.split()], check=True)
    assert [row["label"] for row in json.loads(Path("out.json").read_bytes())["predictions"]] == [
        "red",
        "blue",
    ]
