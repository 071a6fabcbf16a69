"""Logging a run to MLflow, and its model as MLflow loads and serves it."""

import base64
import json
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pandas as pd
import psutil
import pytest
from PIL import Image

import protoadapt
from protoadapt.benchmark.mlflow_runs import _points
from protoadapt.errors import InputError
from protoadapt.tracking import MlflowException, tracker
from protoadapt.workflow.mlflow_model import MlflowModel
from tests.support import blobs, write_blobs

ADAPT = "adapt s.npz t.npz --out run --method ncp"


@pytest.fixture
def features(shell):
    write_blobs(Path("s.npz"), ["ant", "bee"], each=3)
    write_blobs(Path("t.npz"), ["ant", "bee"], each=2, seed=1)


def model_uri(output):
    return re.search(r"models:/\S+", output)[0]


def logged_runs():
    with tracker() as mlflow:
        return mlflow.client.search_runs([mlflow.experiment], order_by=["start_time"])


def replace_as_windows_does(path, destination):
    assert str(path.resolve()) not in [file.path for file in psutil.Process().open_files()]
    return path.rename(destination)


def test_a_run_is_logged_without_git(shell, features, monkeypatch):
    monkeypatch.setenv("PATH", "")
    shell.succeeds(ADAPT, "--mlflow")
    (run,) = logged_runs()
    assert run.info.status == "FINISHED" and "mlflow.source.git.commit" not in run.data.tags


def test_a_store_whose_making_was_interrupted_is_made_again(shell, monkeypatch):
    from alembic import op

    create_table = op.create_table

    def interrupted(*arguments, **options):
        create_table(*arguments, **options)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(op, "create_table", interrupted)
        logged_runs()
    assert not Path("mlflow.db").exists()
    monkeypatch.setattr(Path, "replace", replace_as_windows_does)
    assert logged_runs() == []


def test_a_run_is_logged_again_only_if_one_of_its_files_changed(shell, features):
    first = model_uri(shell.succeeds(ADAPT, "--mlflow"))
    assert model_uri(shell.succeeds("log run")) == first
    write_blobs(Path("t.npz"), ["ant", "bee"], each=2, seed=1, paths=list("wxyz"))
    assert model_uri(shell.succeeds(ADAPT, "--overwrite --mlflow")) != first
    runs = logged_runs()
    assert [(run.data.metrics["score"], run.data.params["method"]) for run in runs] == [(100, "ncp")] * 2
    assert "\nw,ant" in Path("mlartifacts", runs[1].info.run_id, "artifacts/predictions.csv").read_text()
    assert not list(Path("mlartifacts").rglob("*.pkl"))


def test_a_sqlite_address_keeps_its_options(shell, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///runs.db?timeout=30")
    monkeypatch.setattr("protoadapt.tracking._experiment", lambda *_: "0")
    monkeypatch.setattr("protoadapt.tracking.MlflowClient", str)
    Path("runs.db").touch()
    with tracker() as mlflow:
        assert mlflow.client == f"sqlite:///{Path('runs.db').absolute()}?timeout=30"


def test_a_project_can_have_any_name_and_be_moved(shell, features, tmp_path, monkeypatch):
    import mlflow

    before, after = tmp_path / "all/My%20Photos", tmp_path / "all/a b?c#é"
    shell.succeeds(ADAPT)
    shutil.copytree("run", before / "run")
    monkeypatch.chdir(before)
    earlier = model_uri(shell.succeeds("log run"))
    monkeypatch.chdir(before.rename(after))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)  # MLflow has set it, as if for a new process
    Path("run/report.html").write_text("another")
    later = model_uri(shell.succeeds("log run"))
    assert list(after.parent.iterdir()) == [after]
    for uri in (earlier, later):
        assert mlflow.pyfunc.load_model(uri).predict(blobs(["bee"], each=1)[0])["label"].tolist() == ["bee"]
    assert all(mlflow.artifacts.list_artifacts(run_id=run.info.run_id) for run in logged_runs())


@pytest.fixture
def refusing_server():
    """Notes each request's credentials, and answers as a broken server would."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(base64.b64decode(self.headers["Authorization"].split()[1]))
            self.send_error(403)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("start", "sent"),
    [
        ("http://me:s3cret%21@", b"me:s3cret!"),
        ("http://me:s3cret# @x@", b"me:s3cret# @x"),
        ("http://me:s3cret/x@", None),
        ("htp://me:s3cret@", None),
        ("me:s3cret@", None),
        ("postgresql+nodriver://me:s3cret@", None),
    ],
)
def test_a_password_is_used_but_never_shown(shell, features, refusing_server, monkeypatch, start, sent):
    shell.succeeds(ADAPT)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"{start}127.0.0.1:{refusing_server.server_port}")
    said = shell.fails("log run") + "".join(shell.capsys.readouterr())
    assert "cannot log to the server" in said and "s3cret" not in said
    assert set(refusing_server.seen) == {sent} - {None}


def test_no_message_holds_the_password_of_a_url():
    message = "tried https://me:a@b@host/x.tar, ftp://token@host and sqlite:////home/a@b/c.db"
    assert str(InputError(message)) == "tried https://host/x.tar, ftp://host and sqlite:////home/a@b/c.db"


@pytest.fixture
def model(shell, tiny):
    shell.succeeds("adapt source target --out run --method ncp", tiny)
    return MlflowModel(Path("run"))


def request(model, **columns):
    """On another thread, as servers answer."""
    with ThreadPoolExecutor(1) as server:
        return server.submit(model.predict, pd.DataFrame(columns)).result()["label"].tolist()


def test_a_served_model_takes_contents_and_opens_no_path(model, monkeypatch):
    red, blue = (Path(f"target/{name}/0.png").read_bytes() for name in ("red", "blue"))
    assert request(model, image=[base64.b64encode(red).decode(), blue]) == ["red", "blue"]
    with pytest.raises(MlflowException, match="opens no path"):
        request(model, path=["target/red/0.png"])
    assert model.predict({"path": "target/red/0.png"})["label"].tolist() == ["red"]  # its own user may
    monkeypatch.setitem(sys.modules, "gunicorn", sys)  # which answers on the main thread
    with pytest.raises(MlflowException, match="opens no path"):
        model.predict({"path": "target/red/0.png"})


def test_a_served_model_opens_only_what_is_below_its_folder(model, monkeypatch):
    monkeypatch.setenv("PROTOADAPT_IMAGE_FOLDER", "target")
    Path("target/link.png").symlink_to("../source/red/0.png")
    assert request(model, path=["red/0.png", str(Path("target/blue/0.png").absolute())]) == ["red", "blue"]
    for path in ("../source/red/0.png", str(Path("source/red/0.png").absolute()), "link.png", "../none.png"):
        with pytest.raises(MlflowException, match="is outside the folder"):
            request(model, path=[path])


def test_a_bad_image_fails_only_its_own_row(model, monkeypatch):
    from mlflow.utils.proto_json_utils import parse_instances_data

    def encoded(content):
        return base64.encodebytes(content).decode()

    monkeypatch.setattr("protoadapt.features.decode.MAX_PIXELS", 400)
    red = Path("target/red/0.png").read_bytes()
    Image.new("RGB", (21, 20)).save("target/large.png")
    images = [
        ("not base64!", "not base64"),
        ("é", "not base64"),
        (7, "not base64"),
        ("", "empty"),
        (None, "empty"),
        (encoded(b"text"), "not an image"),
        (encoded(red[:200]), "truncated"),
        (encoded(Path("target/large.png").read_bytes()), "limit of 400 pixels"),
    ]
    paths = [
        ("none.png", "No such file"),
        ("red", "directory"),
        (None, "empty"),
        ("a\0", "not a file's name"),
    ]
    monkeypatch.setenv("PROTOADAPT_IMAGE_FOLDER", "target")
    for column, good, bad in (("image", encoded(red), images), ("path", "red/0.png", paths)):
        for rows in ([], bad, [*bad[:2], (good, ""), *bad[2:]], *([each] for each in bad)):
            found = model.predict({column: [cell for cell, _ in rows]}).to_dict("records")
            json.dumps(found, allow_nan=False)
            for row, (_, cause) in zip(found, rows, strict=True):
                assert cause in row["problem"] and bool(row["problem"]) == bool(cause)
                assert (row["label"], row["confidence"] is None) == (("", True) if cause else ("red", False))
    instances = parse_instances_data({"instances": [{"image": None}, {"image": encoded(red)}]})
    assert model.predict(instances)["label"].tolist() == ["", "red"]


def test_a_bad_row_of_features_fails_alone(shell, features):
    shell.succeeds(ADAPT)
    rows = [[None] * 16, blobs(["bee"], each=1)[0][0]]
    assert MlflowModel("run").predict(rows)["label"].tolist() == ["", "bee"]


def test_answers_and_accuracy_are_logged_but_not_the_state(shell, monkeypatch):
    write_blobs(Path("s.npz"), ["ant", "bee"])
    run = protoadapt.adapt("s.npz", write_blobs(Path("t.npz"), ["ant", "bee"], seed=1), method="ncp")
    truth = run.predictions.set_index("path")["true_label"]
    run.answer(truth[run.questions(6, random=True)]).save("run")
    monkeypatch.setenv("DVC_EXP_BASELINE_REV", "a" * 40)
    shell.succeeds("log run")
    (logged,) = logged_runs()
    expected = {
        "answered": 6,
        "accuracy": 100,
        "accuracy_low": 60.7,
        "accuracy_high": 100,
        "accuracy_answers": 6,
    }
    assert logged.data.metrics.items() >= expected.items()
    assert logged.data.tags["mlflow.source.name"] and logged.data.tags["mlflow.source.git.commit"] == "a" * 40
    names = {file.name for file in Path("mlartifacts").rglob("*")}
    assert "answers.csv" in names and not names & {"state", "scene.json", "fit.npz"}


def test_the_curve_of_the_unknown_share_is_in_percent_too():
    curve = {"step": [50], "unknown_share": [0.25], "rho_known": [0.5]}
    assert set(_points(curve, "A-W")) == {("unknown_share/A-W", 25, 50), ("rho_known/A-W", 0.5, 50)}


@pytest.mark.slow
def test_mlflow_models_predict_runs_a_logged_model(shell, tiny, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    uri = model_uri(shell.succeeds("adapt source target --out run --method ncp --mlflow", tiny))
    Path("tiny.safetensors").unlink()
    Path("in.csv").write_text("path\ntarget/red/0.png\ntarget/blue/0.png\n")
    predict = f"models predict -m {uri} -i in.csv -t csv -o out.json --env-manager local"
    subprocess.run([sys.executable, "-m", "mlflow", *predict.split()], check=True)
    found = json.loads(Path("out.json").read_bytes())["predictions"]
    assert [row["label"] for row in found] == ["red", "blue"]
