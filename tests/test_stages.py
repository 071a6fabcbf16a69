"""The stages, called in this process: a user's own data, failed tasks, and a store that was emptied."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import protoadapt
from protoadapt.data import Samples
from protoadapt.data.feature_files import write_features
from protoadapt.data.inputs import read_inputs
from protoadapt.errors import InputError, TrainingError
from protoadapt.methods.cpr import frozen
from protoadapt.methods.cpr.finetuned import FineTuning
from protoadapt.methods.cpr.training import Trainer
from protoadapt.run import RUN_FILES
from protoadapt.stages import (
    check,
    evaluate,
    extract,
    features_file,
    tabulate,
    track,
)
from protoadapt.tracking import tracker
from tests.support import (
    BACKBONE,
    IMAGE_SIZE,
    SHORT,
    blobs,
    declare,
    labels_in,
    read_rows,
    run_methods,
    run_stages,
    write_blobs,
    write_classes,
    write_image,
)

SHOP = {"shop": {"source": "source", "target": "target"}}


def run_files(folder):
    return {name: Path(folder, name).read_bytes() for name in RUN_FILES if Path(folder, name).exists()}


@pytest.mark.parametrize("method", ["mncp", "cpr", "consensus"])
def test_the_api_the_command_and_the_pipeline_write_the_same_run(shell, tiny, method, fits_made):
    write_classes(Path("target"), {"yellow": (230, 230, 30)})
    write_image(Path("target/loose.png"))
    Path("target/red/empty.jpg").touch()
    own = {"shop": SHOP["shop"] | {"skip_unreadable": True, "flip": False}}
    run_stages(declare(own, methods=[method], settings=["closed", "universal"], seeds=[3, 4]))
    assert len(fits_made) == 2  # one a seed, for both settings and for the run

    params = SHORT if method == "cpr" else {}
    options = [f"-S {name}={value}" for name, value in params.items()]
    shell.succeeds(
        f"adapt source target --out command --seed 3 --skip-unreadable --no-flip --method {method}",
        *options,
        tiny,
    )
    backbone = {
        "backbone": BACKBONE,
        "weights": "tiny.safetensors",
        "image_size": IMAGE_SIZE,
        "device": "cpu",
    }
    run = protoadapt.adapt(
        "source", "target", method=method, seed=3, skip_unreadable=True, flip=False, **backbone, **params
    )
    run.save("api")
    assert run_files("api") == run_files("command") == run_files(f"data/predictions/shop/closed-{method}")
    with_seeds = pd.read_csv(f"data/predictions/shop/closed-{method}.csv")
    assert with_seeds.drop(columns="seed_agreement").equals(pd.read_csv("api/predictions.csv"))
    assert with_seeds["seed_agreement"].isna().equals(with_seeds["label"].isna())


def test_answers_reach_every_method_and_no_score(shell, fits_made):
    write_blobs(Path("s.npz"), "abcdef", each=30)
    write_blobs(Path("t.npz"), "abcdgh", each=30, seed=1)
    own = {"shop": {"source": "s.npz", "target": "t.npz", "answers": "a.csv"}}
    params = declare(own, methods=["threshold", "consensus"], settings=["universal"], seeds=[0, 1])
    with pytest.raises(InputError, match=r"a\.csv does not exist"):
        run_stages(params)
    for answers in ("0,b\n", "0,b\n120,G\n150,unknown\n"):
        Path("a.csv").write_text(f"path,label\n{answers}")
        run_stages(params)
        scores = {row["result"].split()[-1]: float(row["score"]) for row in read_rows("metrics/scores.csv")}
        for method, score in scores.items():
            saved = protoadapt.load(f"data/predictions/shop/universal-{method}")
            assert (score, saved.summary.scored) == (saved.summary.scores["score"], 180 - answers.count("\n"))
    assert len(fits_made) == 3  # new answers need no new fit
    shell.succeeds("adapt s.npz t.npz --out command --answers a.csv")
    assert run_files("command")["predictions.csv"] == Path(saved.folder, "predictions.csv").read_bytes()
    assert saved.summary.target_counts["G"] == 30
    Path("dvc.yaml").touch()
    assert "DVC deletes" in shell.fails("review", saved.folder)


def test_the_pipeline_reads_a_table_as_the_command_does(shell):
    parts = {"train": blobs("abc"), "test": blobs("abc", seed=1)}
    tables = [pd.DataFrame(x).add_prefix("f").assign(kind=y, split=name) for name, (x, y) in parts.items()]
    table = pd.concat([*tables, tables[0][:3].assign(split="spare")], ignore_index=True)
    table.assign(place=list("xyz" * 25)).to_csv("all.csv")
    chosen = {"label_column": "kind", "source_part": "train", "target_part": "test"}
    run_stages(declare({"shop": {"source": "all.csv", "target": "all.csv"} | chosen}, methods=["ncp"]))
    shell.succeeds(
        "adapt all.csv all.csv --out command --method ncp --label-column kind",
        "--source-part train --target-part test",
    )
    assert run_files("command") == run_files("data/predictions/shop/closed-ncp")
    assert protoadapt.load("command").summary.scored == 36


def test_each_score_is_under_its_own_name(shell):
    write_blobs(Path("s.npz"), "abcdef", each=30)
    write_blobs(Path("t.npz"), "abcdgh", each=30, seed=1)
    write_blobs(Path("old.npz"), "abcdef", each=30, seed=1)
    own = {
        name: {"source": "s.npz", "target": target}
        for name, target in (("shop", "t.npz"), ("same", "old.npz"))
    }
    params = declare(own, methods=["mncp", "consensus"], settings=["closed", "universal"], seeds=[0])
    for name in own:
        run_stages(params.model_copy(update={"datasets": [name]}), name)
    evaluate.main(params)
    by_command = protoadapt.adapt("s.npz", "t.npz").summary.scores["score"]
    found = {row["result"]: (float(row["score"]), row["measure"]) for row in read_rows("metrics/scores.csv")}
    assert found["shop closed mncp"] == (66.67, "accuracy")
    assert found["shop universal consensus"] == (by_command, "H-score") and by_command > 90
    assert found["same universal consensus"] == (100, "accuracy")
    assert [row["measure"] for row in read_rows("metrics/tasks.csv")] == [each[1] for each in found.values()]
    evaluate.main(params, "show")
    assert "accuracy, % H-score, % accuracy, % accuracy, %" in shell.capsys.readouterr().out


def test_a_fine_tuning_runs_once_and_gives_the_commands_model(shell, tiny, fits_made, store):
    params = declare(SHOP, methods=["cpr"], seeds=[0])
    params.finetune.enabled, params.finetune.steps, params.cpr["batch_size"] = True, 12, 8
    run_stages(params)
    assert read_rows("metrics/tasks.csv")[0]["training"] == "fine-tuned" and len(fits_made) == 1
    rows = read_rows("data/predictions/shop/closed-cpr.csv")
    assert all(row["label"] in (row["true_label"], "unknown") for row in rows)
    assert sum(row["label"] == "unknown" for row in rows) < len(rows) / 2  # CPR expects some to be new
    next(store.glob("fits/*.safetensors")).write_bytes(b"damaged")
    shell.succeeds("adapt source target --out run --finetune -S steps=12 -S warmup=10 -S batch_size=8", tiny)
    assert run_files("run") == run_files("data/predictions/shop/closed-cpr") and len(fits_made) == 2


def test_a_data_set_of_the_catalogue_is_fine_tuned_on_each_tasks_own_images(shell, tiny, monkeypatch):
    table = replace(
        Samples.joined(read_inputs(["source", "target"])), domains=np.repeat(["printed", "handwritten"], 24)
    )
    monkeypatch.setattr(extract, "obtain", lambda _: table)
    params = declare({}, datasets=["digits"], methods=["cpr"], seeds=[0])
    params.finetune.enabled, params.finetune.steps, params.cpr["batch_size"] = True, 12, 8
    check.main(params)
    extract.main(params, "digits")
    run_methods(params, "digits")
    rows = read_rows("metrics/tasks.csv")
    assert [(row["task"], row["training"]) for row in rows] == [("P-H", "fine-tuned"), ("H-P", "fine-tuned")]
    # Every image is right or rejected, which it would not be under another image's label.
    assert [float(row["score"]) + float(row["unknown_share"]) for row in rows] == pytest.approx(
        [100, 100], abs=0.02
    )


def test_a_fine_tuning_is_watched_stopped_and_resumed_as_one_mlflow_run(shell, tiny, monkeypatch, caplog):
    def runs():
        with tracker() as mlflow:
            return mlflow.client.search_runs([mlflow.experiment])

    def stop_once_watched(trainer, number, batch):
        if number < 5:
            return step(trainer, number, batch)
        deadline = time.monotonic() + 60
        while not any(run.data.metrics for run in runs()) and time.monotonic() < deadline:
            time.sleep(0.2)
        raise KeyboardInterrupt

    params, step = declare(SHOP, methods=["cpr"], seeds=[0]), Trainer.step
    params.finetune.enabled, params.finetune.steps, params.cpr["batch_size"] = True, 12, 8
    params.compute.checkpoint_seconds = 0
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "step", stop_once_watched)
        run_stages(params)
    (watched,) = runs()
    assert watched.info.status == "RUNNING" and "loss_source/S-T/seed_0" in watched.data.metrics
    run_methods(params, "shop")
    track.main(params)
    (run,) = runs()
    assert "resuming fine-tuning from step 5 of 12" in caplog.text
    assert (run.info.run_id, run.info.status) == (watched.info.run_id, "FINISHED")
    assert run.data.params["training"] == "fine-tuned" and "score" in run.data.metrics


def test_without_labels_there_are_other_measures(shell):
    write_blobs(Path("s.npz"), "abcd")
    write_blobs(Path("t.npz"), "ab", seed=1, labels=[""] * 24)
    run_stages(declare({"shop": {"source": "s.npz", "target": "t.npz"}}))
    assert json.loads(Path("metrics/summary.json").read_bytes()) == {}
    (row,) = read_rows("metrics/tasks.csv")
    measures = [row[name] for name in ("score", "unknown_share", "class_balance", "seed_agreement")]
    assert measures == ["", "0.00", "50.00", "100.00"]
    assert list(labels_in("data/predictions/shop/closed-mncp.csv").values()) == ["a"] * 12 + ["b"] * 12


def test_with_no_label_the_metrics_prefer_the_right_labels(shell):
    write_blobs(Path("s.npz"), "abcd")
    write_blobs(Path("t.npz"), "abcd", seed=1, labels=[""] * 48)
    own = {"shop": {"source": "s.npz", "target": "t.npz"}}
    run_stages(declare(own, methods=["nn", "mncp", "threshold"], settings=["closed", "open"]))
    choice = json.loads(Path("metrics/choice/shop.json").read_bytes())
    assert choice["closed"]["mncp"]["probe"] == 75  # all rows agree, and a quarter would by chance
    assert all(
        choice["closed"]["mncp"][key] > choice["closed"]["threshold"][key] for key in ("probe", "ensemble")
    )
    assert choice["open"] == {"threshold": {"probe": choice["closed"]["threshold"]["probe"]}}
    assert read_rows("metrics/tasks.csv")[0]["probe"] == "75.00"


def test_a_collapse_costs_only_its_own_result_and_is_not_trained_again(shell, tiny, monkeypatch):
    def collapse(_):
        collapses.append(1)
        raise TrainingError("fine-tuning collapsed")

    collapses, params = [], declare(SHOP, methods=["mncp", "cpr"], seeds=[0])
    params.finetune.enabled, params.finetune.steps, params.cpr["batch_size"] = True, 11, 2
    monkeypatch.setattr(FineTuning, "finish", collapse)
    run_stages(params)
    run_stages(params)
    assert len(collapses) == 1
    assert json.loads(Path("metrics/summary.json").read_bytes()) == {"shop": {"closed": {"mncp": 100}}}
    assert {path.stem for path in Path("data/predictions/shop").iterdir()} == {"closed-mncp"}
    evaluate.main(params, "show")
    assert "cpr shop closed has no score for S-T: fine-tuning collapsed" in shell.capsys.readouterr().out


@pytest.fixture
def imageclef(shell):
    """Made-up features in its place. Its domains have 24, 27 and 30 rows."""
    sides = [blobs("abc", each, seed=each) for each in (8, 9, 10)]
    features, labels = map(np.concatenate, zip(*sides, strict=True))
    domains = np.repeat(["caltech", "imagenet", "pascal"], [24, 27, 30])
    write_features(features_file("imageclef"), Samples.of(labels, labels, features=features, domains=domains))
    return {"own": {}, "datasets": ["imageclef"], "weights": {}}


def test_one_failed_task_is_reported_and_the_rest_finish(imageclef, monkeypatch, caplog):
    def bank(config, problem):
        found = real_bank(config, problem)
        return (
            found._replace(rows=found.rows * np.nan)
            if (len(problem.X), len(problem.X_target)) == (24, 30)
            else found
        )

    real_bank, params = frozen._bank, declare(**imageclef, methods=["cpr"], cpr=SHORT | {"start": "random"})
    monkeypatch.setattr(frozen, "_bank", bank)
    run_methods(params, "imageclef")
    assert "has no score for C-P: CPR's loss became NaN" in caplog.text
    rows = {row["task"]: (bool(row["score"]), bool(row["problem"])) for row in read_rows("metrics/tasks.csv")}
    assert rows == dict.fromkeys(["C-I", "I-C", "I-P", "P-C", "P-I"], (True, False)) | {"C-P": (False, True)}
    assert json.loads(Path("metrics/summary.json").read_bytes()) == {}  # a mean of the rest would flatter
    track.main(params)
    with tracker() as mlflow:
        (run,) = mlflow.client.search_runs([mlflow.experiment])
    assert "NaN" in run.data.tags["failure/C-P"]
    assert "score_by_task/C-I" in run.data.metrics and "score" not in run.data.metrics


def test_results_wait_for_a_server_that_is_away(imageclef, server, monkeypatch, capsys):
    run_methods(params := declare(**imageclef), "imageclef")
    with monkeypatch.context() as away, pytest.raises(InputError, match="the next run will log them"):
        away.setenv("MLFLOW_TRACKING_URI", server.url)  # answers, but not as MLflow
        track.main(params)
    track.main(params)
    track.main(params)
    assert capsys.readouterr().out == "1 new results logged to MLflow\n0 new results logged to MLflow\n"


@pytest.mark.parametrize("deleted", ["timings", "."])
def test_times_are_made_again_and_a_table_names_a_changed_param(imageclef, store, deleted):
    params = declare(**imageclef, k=3)
    run_methods(params, "imageclef")
    shutil.rmtree(store / deleted)
    tabulate.main(params, "csv")
    (row,) = (
        row
        for row in read_rows("metrics/tables/csv/mncp_table4_imageclef.csv")
        if row["method"] == "mNCP (k=3)"
    )
    assert row["source"] == "measured" and all(row[task] for task in ("C-I", "P-I"))


def test_a_result_names_the_settings_of_its_features_that_differ(shell, tiny):
    params = declare(SHOP, features={"image_size": 32, "crop": True, "precision": "fp32", "view_pairs": 2})
    run_stages(params)
    (result,) = json.loads(Path("data/results/shop/mncp.json").read_bytes())
    assert result["changes"] == {"image_size": 32, "weights": "local"}  # mNCP uses no views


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
