"""What release 0.1.0 stored keeps opening. `format_1/README.md` says how the files were made."""

import json
import shutil
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import protoadapt
from protoadapt.data.feature_files import read_features
from protoadapt.errors import InputError
from protoadapt.finetune import restore_checkpoint
from protoadapt.methods.cpr.training import Trainer

STORED = Path(__file__).with_name("format_1")
RELEASED = ["nn", "ncp", "mncp", "cpr", "jda", "capls", "spl", "threshold", "ovanet", "consensus"]


def assert_same_labels(found, file):
    expected = pd.read_csv(file, dtype=str, keep_default_na=False)
    assert [name for name in found if name not in ("answered", "original_label")] == list(expected)
    for column in ("path", "label", "true_label"):
        assert found[column].tolist() == expected[column].tolist()
    np.testing.assert_allclose(found["confidence"], expected["confidence"].astype(float), atol=2e-4)


@pytest.mark.parametrize("method", RELEASED)
def test_a_run_opens_whole_and_its_model_gives_the_same_labels(method, tmp_path):
    protoadapt.load(STORED / method).save(tmp_path)
    for run in map(protoadapt.load, (STORED / method, tmp_path)):
        assert (run.summary.method, run.summary.labelled) == (method, 15)
        assert_same_labels(run.predictions, STORED / method / "predictions.csv")
        assert_same_labels(run.predict(STORED / "later.npz"), STORED / method / "later.csv")


@pytest.mark.parametrize("method", RELEASED)
@pytest.mark.parametrize(
    ("classes", "state"), [("014", "041"), ("014", "01"), ("01", "01"), ("0145", "0145"), ("014", "114")]
)
def test_a_model_with_no_checksum_is_still_found_damaged(method, classes, state, tmp_path):
    file = shutil.copytree(STORED / method, tmp_path / "run") / "model/model.json"
    saved = json.loads(file.read_bytes())
    saved["classes"], saved["state"]["classes_"] = {name: name for name in classes}, list(state)
    file.write_text(json.dumps(saved))
    with pytest.raises(InputError, match="is damaged"):
        protoadapt.load(tmp_path / "run")


def test_the_loader_that_its_mlflow_models_name():
    model = import_module("protoadapt.workflow.mlflow_model")._load_pyfunc(str(STORED / "consensus/model"))
    found = model.predict(read_features(STORED / "later.npz").features)
    assert found["label"].tolist() == pd.read_csv(STORED / "consensus/later.csv", dtype=str)["label"].tolist()


def test_feature_files():
    source, target = (read_features(STORED / f"{name}.npz") for name in ("source", "target"))
    assert (source.features.shape, source.views.size, target.views.shape) == ((15, 96), 0, (15, 1, 2, 96))
    assert (target.paths[-1], target.labels[-1], target.origin["backbone"]) == (
        "7/04.png",
        "7",
        "test_resnet",
    )
    run = protoadapt.adapt(STORED / "source.npz", STORED / "target.npz", method="ncp")
    assert_same_labels(run.predictions, STORED / "ncp/predictions.csv")


def test_a_checkpoint():
    trainer = Trainer(SimpleNamespace(steps=4, learning_rate=0.01), torch.zeros(1, 6, 96))
    assert restore_checkpoint(STORED / "checkpoint.safetensors", trainer.state()) == 3
    assert trainer.points.norm(dim=-1).min() > 0.9


@pytest.mark.slow
@pytest.mark.parametrize("cached", [True, False])
def test_a_model_of_the_published_resnet50_and_its_cached_features(cached, store, computed):
    if cached:
        shutil.copytree(STORED / "features", store / "features")
    found = protoadapt.load(STORED / "images").predict(STORED / "later", precision="fp32", device="cpu")
    assert_same_labels(found, STORED / "images/later.csv")
    assert len(computed) == (0 if cached else 6)
