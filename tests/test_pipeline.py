"""Real `dvc` and a real MLflow store, in temporary clones. The backbone is tiny, to be quick."""

import json
import re
import shutil
import textwrap
import time
from collections import Counter

import pytest
import yaml
from filelock import FileLock

from perf import survive
from perf.clone import Clone
from tests.support import BACKBONE, BRIEF, CHECKOUT, read_rows, write_classes, write_image

METHODS = ["ncp", "mncp", "cpr"]

pytestmark = pytest.mark.slow


def stages_run(output):
    """But for those that only look for changes."""
    return re.findall(r"Running stage '(?!survey|check|fingerprint|watch)(.*)'", output)


def new_clone(parent, weights):
    return Clone.small(parent, METHODS, backbone=BACKBONE, weights={BACKBONE: str(weights)})


@pytest.fixture(scope="module")
def finished(shared_folder, seeded_weights):
    """Run once, whichever process of the test run needs it first."""
    with FileLock(shared_folder / "finished.lock"):
        if not (parent := shared_folder / "finished").exists():
            clone = new_clone(parent, seeded_weights)
            clone.run("dvc repro")
            clone.commit()
    return Clone(parent)


@pytest.fixture
def clone(finished, tmp_path):
    """A copy of the finished one, to change at will."""
    shutil.copytree(finished.folder.parent, tmp_path, dirs_exist_ok=True, symlinks=True)
    return Clone(tmp_path)


def test_a_run_gives_metrics_plots_and_whole_mlflow_runs(finished):
    summary = json.loads(finished.metrics()["summary.json"])["digits"]
    assert {setting: list(methods) for setting, methods in summary.items()} == {
        "closed": ["ncp", "mncp", "cpr"],
        "universal": ["cpr"],
    }
    assert summary["closed"]["mncp"] > 20  # chance is 10
    assert len(finished.runs()) == 4
    (run,) = (run for run in finished.runs("cpr") if run.data.params["setting"] == "universal")
    assert run.data.metrics["score"] == pytest.approx(summary["universal"]["cpr"], abs=0.005)
    assert {"known", "unknown", "score_by_task/P-H", "loss_source/P-H"} <= set(run.data.metrics)
    assert [point.step for point in finished.mlflow.get_metric_history(run.info.run_id, "rho_known/P-H")] == [
        50,
        100,
    ]
    assert run.data.params["lam"] == "0.1"
    assert run.data.tags["mlflow.source.git.commit"] == finished.run("git rev-parse HEAD~").strip()
    assert {"data_hash", "device", "dvc_experiment"} <= set(run.data.tags)
    assert "digits closed mncp" in finished.run("dvc plots show --json")


@pytest.fixture
def pulled(clone, tmp_path):
    """Another clone, with an empty store, that has pulled the finished one's features and results."""
    clone.run(f"dvc remote add --default shared {tmp_path / 'remote'}")
    clone.run("dvc push")
    clone.commit()
    other = Clone(tmp_path / "other")
    clone.run(f"git clone . {other.folder}")
    shutil.copy(clone.folder / "mlflow.db", other.folder)
    other.commit()
    other.run("dvc pull")
    return other


def test_every_way_of_running_logs_each_result_once_and_needs_no_images(pulled):
    clone = pulled
    assert stages_run(clone.run("dvc exp run -n three -S k=3")) == ["mncp@digits", "evaluate", "track"]
    clone.run("git checkout .")
    assert "mncp@digits" not in stages_run(
        clone.run("dvc exp run --temp -n again -S k=3 -S compute.workers=2")
    )
    clone.run("dvc exp run --queue -S k=2,4")
    clone.run("dvc exp run --run-all -j 2")
    assert Counter(run.data.params["k"] for run in clone.runs("mncp")) == dict.fromkeys("2345", 1)
    assert len(clone.runs()) == 7
    (three,) = (run for run in clone.runs("mncp") if run.data.params["k"] == "3")
    assert three.data.tags["dvc_experiment"] == "three"
    assert three.data.tags["dvc_experiment.again"] == "again"
    assert not {"images", "downloads", "features"} & {path.name for path in clone.store.iterdir()}


def test_a_clean_run_gives_the_same_bytes_though_it_was_killed(finished, tmp_path, seeded_weights):
    clone = new_clone(tmp_path, seeded_weights)
    process = clone.start("dvc repro")
    while not list(clone.store.glob("features/*/[!.]*.npz")):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.1)
    clone.kill(process)
    clone.run("dvc repro evaluate")
    assert clone.metrics() == finished.metrics()


def test_a_mistake_stops_the_first_stage_with_one_line(clone):
    output = clone.run("dvc exp run -S k=0", fails=True)
    assert "error: params.yaml: k must be a whole number of at least 1, not 0" in output
    assert "Traceback" not in output


def test_the_next_run_recovers_from_a_deleted_store_and_a_full_disk(clone):
    survive.check_recovery(clone, lambda clone: (survive.remove(clone.store), survive.fill_disk(clone)))


def test_make_tables_says_what_it_could_not_get(clone):
    clone.set_params(
        **{name: {"rounds": 1} for name in ("jda", "capls", "spl", "consensus")},
        **{name: BRIEF[name] for name in ("uan", "cmu", "dcc", "ros", "dance", "glc")},
        ovanet={"steps": 20},
        splits={"digits": {"open": {"shared": 2, "target_only": 1}}},
    )
    clone.commit()
    output = clone.run("python -m protoadapt tables digits imageclef")
    assert "imageclef-c-resnet50-noft.mat in" in output
    assert clone.run("git status --porcelain") == ""
    assert (
        "| w/o Warm-up (steps=100, image_size=32, weights=local) | measured | test_resnet | frozen |"
        in (clone.folder / "metrics/tables/markdown/tables.md").read_text()
    )
    assert {run.data.params["setting"] for run in clone.runs("ros")} >= {"open", "universal"}
    (run,) = (run for run in clone.runs() if run.info.run_name == "tables")
    assert "html/report.html" in [each.path for each in clone.mlflow.list_artifacts(run.info.run_id, "html")]


def test_a_new_method_on_own_data_is_one_module_and_its_block(clone):
    """The example of the manual, as it stands there."""
    page = (CHECKOUT / "docs/extending.md").read_text(encoding="utf-8")
    module, block = (
        textwrap.dedent(re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1]) for kind in ("python", "yaml")
    )
    (clone.folder / "protoadapt/methods/medians.py").write_text(module)
    write_classes(clone.folder / "source")
    write_classes(clone.folder / "target", first_seed=100)
    own = {"shop": {"source": "source", "target": "target"}}
    clone.set_params(
        own=own, datasets=["shop"], methods=["medians"], settings=["closed"], **yaml.safe_load(block)
    )
    clone.run("dvc repro predictions@shop")
    run = clone.folder / "data/predictions/shop/closed-medians"
    assert all(row["label"] == row["true_label"] for row in read_rows(run / "predictions.csv"))

    clone.set_params(medians={"quantile": 0.4})
    assert stages_run(clone.run("dvc repro predictions@shop")) == ["baselines@shop", "predictions@shop"]
    assert json.loads((run / "summary.json").read_bytes())["params"] == {"quantile": 0.4}

    write_image(clone.folder / "target/red/0.png", seed=77)
    assert stages_run(clone.run("dvc repro download@shop")) == ["download@shop"]
