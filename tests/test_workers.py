"""Where a job runs changes nothing: here, in local processes, or on a real two-node Ray cluster."""

import os
import secrets
import shutil
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest

from protoadapt.datasets.catalogue import Dataset
from protoadapt.datasets.folders import ImageSet, list_images
from protoadapt.datasets.splits import Split
from protoadapt.errors import InputError
from protoadapt.evaluation import fits as fits_module
from protoadapt.evaluation.fits import plan_fits, run_fits
from protoadapt.evaluation.tasks import tasks_of
from protoadapt.features.dataset import dataset_features
from protoadapt.features.pixels import decode_once
from protoadapt.finetuning import Setup
from protoadapt.parallel import Workers

# Ray reads these on import. Without them it leaves loopback, and writes a token into the home folder.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)

COLOURS = Dataset("colours", "images", {"day": "D", "dusk": "K"})
SHORT = {"steps": 60, "warmup": 20, "batch_size": 6}


@pytest.fixture(scope="module")
def on_ray():
    pytest.importorskip("ray")
    from protoadapt.cluster import connect, ray

    from ray.cluster_utils import Cluster  # isort: skip

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield Workers(device="cpu", ray_address=cluster.address)
    ray.shutdown()
    connect.cache_clear()
    cluster.shutdown()


@pytest.fixture
def domains(coloured_domains):
    listed = {name: list_images(coloured_domains / name) for name in COLOURS.domains}
    return {
        name: ImageSet(coloured_domains / name, paths, [path.split("/")[0] for path in paths])
        for name, paths in listed.items()
    }


@pytest.fixture
def tasks(domains, tiny_recipe):
    return tasks_of(
        COLOURS, dataset_features(domains, tiny_recipe, Workers(device="cpu"), view_pairs=1), Split()
    )


def fresh_outcomes(method, fits, workers):
    for fit in fits:
        fit.path.unlink(missing_ok=True)
    return [outcome["confidence_"].tobytes() for outcome in run_fits(method, fits, workers, method)]


def test_local_processes_give_the_same_bits(tasks):
    fits = plan_fits("cpr", SHORT, tasks, [0, 1])
    assert fresh_outcomes("cpr", fits, Workers(2)) == fresh_outcomes("cpr", fits, Workers(1))


def test_finished_fits_are_not_redone_but_damaged_ones_are(tasks, monkeypatch):
    first = run_fits("mncp", plan_fits("mncp", {}, tasks, [0]), Workers(), "")
    fit_group, fitted = fits_module._fit_group, []
    monkeypatch.setattr(
        fits_module, "_fit_group", lambda job: fitted.append(job[0][0].random_state) or fit_group(job)
    )
    more = plan_fits("mncp", {}, tasks, [0, 1])
    more[0].path.write_bytes(b"damaged")
    again = run_fits("mncp", more, Workers(), "")
    assert fitted == [0, 1, 1]
    np.testing.assert_array_equal(again[0]["confidence_"], first[0]["confidence_"])


def test_no_target_label_reaches_a_fit(tasks):
    task = tasks[0]
    labels = task.table.labels.copy()
    labels[task.target_rows] = "other"
    relabelled = replace(task, table=replace(task.table, labels=labels))
    assert plan_fits("cpr", {}, [relabelled], [0])[0].key == plan_fits("cpr", {}, [task], [0])[0].key


def test_ray_gives_the_same_features_and_fits(on_ray, tasks, domains, tiny_recipe, store):
    assert on_ray.size == 2
    shutil.rmtree(store)
    remote = dataset_features(domains, tiny_recipe, on_ray, view_pairs=1)
    assert remote.origin == tasks[0].table.origin
    assert remote.views.tobytes() == tasks[0].table.views.tobytes()
    for method, arguments in {"mncp": {}, "cpr": SHORT}.items():
        fits = plan_fits(method, arguments, tasks, [0, 1])
        assert fresh_outcomes(method, fits, on_ray) == fresh_outcomes(method, fits, Workers(1))


def test_a_ray_worker_killed_midway_changes_nothing(on_ray, tasks, domains, tiny_recipe, store):
    pixels = decode_once(
        [file for each in domains.values() for file in each.files()], tiny_recipe.uncropped_size
    )
    setup = Setup(tiny_recipe, pixels, device="cpu", checkpoint_seconds=0)
    fits = plan_fits("cpr", SHORT, tasks, [0], setup)
    with ThreadPoolExecutor(1) as background:
        outcomes = background.submit(fresh_outcomes, "cpr", fits, on_ray)
        while not list(store.glob("checkpoints/[!.]*.safetensors")):
            assert not outcomes.done(), outcomes.result()
            time.sleep(0.01)
        busy = [
            each
            for each in psutil.Process().children(recursive=True)
            if _title(each).startswith("ray::_call")
        ]
        os.kill(busy[0].pid, signal.SIGKILL)
        assert outcomes.result() == fresh_outcomes("cpr", fits, Workers(1, "cpu"))
    assert not list(store.glob("checkpoints/[!.]*"))


def _title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def test_a_cluster_that_is_not_there_is_reported_at_once():
    pytest.importorskip("ray")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Ray cluster answers"):
            _ = Workers(ray_address=f"127.0.0.1:{unused.getsockname()[1]}").size
