"""A user's own data as a data set of the pipeline."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

from protoadapt.errors import InputError
from protoadapt.evaluation.label_free import label_free_measures
from protoadapt.methods import METHODS
from protoadapt.params import load_params
from stages.adapt import adapt
from stages.download import download
from stages.evaluate import evaluate
from stages.extract import extract
from stages.predictions import predictions
from stages.watch import watch
from tests import own_support
from tests.own_support import BACKBONE, IMAGE_SIZE, labels_in, read_rows, write_blobs, write_image

shell, tiny = own_support.shell, own_support.tiny  # fixtures
CHECKOUT = Path(__file__).parents[1]


def declare(own, **changes):
    params = yaml.safe_load((CHECKOUT / "params.yaml").read_bytes())
    params |= {"own": own, "datasets": list(own), "methods": ["mncp"], "seeds": [0, 1], "studies": []}
    params |= {"backbone": BACKBONE, "weights": {BACKBONE: "tiny.safetensors"}, "settings": ["closed"]}
    params["features"]["image_size"] = IMAGE_SIZE
    params["compute"] |= {"device": "cpu", "workers": 1}
    params["cpr"] |= {"steps": 20, "warmup": 10}
    Path("params.yaml").write_text(yaml.safe_dump(params | changes))
    return load_params()


def run_stages(params, name="shop"):
    for stage in (watch, download, extract):
        stage(params, name)
    for stage in {method.stage for method in METHODS.values()}:
        adapt(params, stage, name)
    evaluate(params)
    predictions(params, name)


def test_the_pipeline_labels_and_scores_as_the_command_does(shell, tiny):
    write_image(Path("target/yellow/0.png"), (230, 230, 30))
    write_image(Path("target/loose.png"))
    own = {"shop": {"source": ["source"], "target": "target"}}
    run_stages(
        declare(own, methods=["mncp", "cpr", "consensus"], settings=["closed", "universal"], seeds=[0])
    )
    summary = json.loads(Path("metrics/summary.json").read_bytes())["shop"]
    assert set(summary["universal"]) == {"cpr", "consensus"}
    for setting, method in (("closed", "mncp"), ("universal", "consensus"), ("universal", "cpr")):
        options = "-S steps=20 -S warmup=10" if method == "cpr" else ""
        shell.succeeds("adapt source target --overwrite --out run --method", method, options, tiny)
        assert labels_in(f"data/predictions/shop/{setting}-{method}.csv") == labels_in("run/predictions.csv")
        assert (
            summary[setting][method] == json.loads(Path("run/summary.json").read_bytes())["scores"]["score"]
        )


def test_fine_tuning_gives_predictions_too(shell, tiny):
    params = declare({"shop": {"source": "source", "target": "target"}}, methods=["cpr"], seeds=[0])
    params.finetune.enabled, params.finetune.steps, params.cpr.batch_size = True, 12, 8
    run_stages(params)
    assert read_rows("metrics/tasks.csv")[0]["training"] == "fine-tuned"
    rows = read_rows("data/predictions/shop/closed-cpr.csv")
    assert all(row["label"] in (row["true_label"], "unknown") for row in rows)
    assert sum(row["label"] == "unknown" for row in rows) < len(rows) / 2  # CPR expects some to be new


def test_without_labels_there_are_other_measures(shell):
    write_blobs(Path("s.npz"), "abcd")
    write_blobs(Path("t.npz"), "ab", seed=1, labels=[""] * 24)
    run_stages(declare({"shop": {"source": "s.npz", "target": "t.npz"}}))
    assert json.loads(Path("metrics/summary.json").read_bytes()) == {}
    (row,) = read_rows("metrics/tasks.csv")
    measures = [row[name] for name in ("score", "unknown_share", "class_balance", "seed_agreement")]
    assert measures == ["", "0.00", "50.00", "100.00"]
    assert list(labels_in("data/predictions/shop/closed-mncp.csv").values()) == ["a"] * 12 + ["b"] * 12


def test_label_free_measures():
    by_seed = [np.array(["a", "b", "unknown", "unknown"]), np.array(["unknown"] * 4)]
    expected = {"unknown_share": [50, 100], "class_balance": [100, 0], "seed_agreement": [50, 50]}
    assert label_free_measures(by_seed, 2) == expected


@pytest.mark.parametrize(
    ("name", "block", "changes", "message"),
    [
        ("digits", {}, {}, "name of a published data set"),
        ("my shop", {}, {}, "only letters"),
        ("shop", {"source": []}, {}, "own.shop.source"),
        ("shop", {"traget": "t"}, {}, "no param own.shop.traget"),
        ("shop", {}, {"splits": {"shop": {"closed": {"shared": 2}}}}, "never split"),
        ("shop", {}, {"datasets": ["shops"]}, "did you mean shop"),
    ],
)
def test_a_bad_declaration_is_refused(shell, name, block, changes, message):
    with pytest.raises(InputError, match=message):
        declare({name: {"source": "s", "target": "t"} | block}, **changes)


def test_dvc_notices_a_changed_image(shell, tiny):
    def dvc(*arguments):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        command = [sys.executable, "-m", "dvc", *arguments]
        environment = os.environ | {"PATH": path, "DVC_NO_ANALYTICS": "1"}
        return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout

    for folder in ("protoadapt", "stages", "data/own"):
        shutil.copytree(CHECKOUT / folder, folder, ignore=shutil.ignore_patterns("__pycache__", "*.json"))
    for file in ("dvc.yaml", ".dvcignore"):
        shutil.copy(CHECKOUT / file, file)
    declare({"shop": {"source": "source", "target": "target"}}, backbone="resnet50", weights={})
    dvc("init", "--no-scm")
    dvc("repro", "download@shop")
    before = Path("data/manifests/shop.json").read_bytes()
    write_image(Path("target/red/0.png"), seed=77)
    dvc("repro", "download@shop")
    assert Path("data/manifests/shop.json").read_bytes() != before
