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

from protoadapt import fit as fit_module
from protoadapt.config import Options, choose_method
from protoadapt.data.inputs import read_inputs
from protoadapt.data.tasks import own_task
from protoadapt.errors import InputError
from protoadapt.features.extractor import Extractor
from protoadapt.fit import plan_fits, run_fits
from protoadapt.parallel import Workers, connect_ray
from tests.support import python

# Ray reads these on import. Without them it leaves loopback, and writes a token into the home folder.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112 - or beside other tests its workers starve

SHORT = {"steps": 60, "warmup": 20, "batch_size": 6}


@pytest.fixture(scope="module")
def on_ray():
    ray = pytest.importorskip("ray")
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    yield Workers(device="cpu", ray_address=cluster.address)
    ray.shutdown()
    connect_ray.cache_clear()
    cluster.shutdown()


@pytest.fixture
def domains(coloured_domains):
    return read_inputs([coloured_domains / "day", coloured_domains / "dusk"])


@pytest.fixture
def tasks(domains, tiny_recipe):
    day, dusk = (
        Extractor(tiny_recipe, Workers(device="cpu")).extract(each, view_pairs=1) for each in domains
    )
    return [own_task(day, dusk), own_task(dusk, day)]


def fits_of(name, params, tasks, seeds, options=None, finetune=False):
    method = choose_method(name, params, options or Options(), finetune)
    return plan_fits([method.having(random_state=seed) for seed in seeds], tasks)


def fresh_outcomes(fits, workers):
    for fit in fits:
        fit.path.unlink(missing_ok=True)
    return [outcome["confidence_"].tobytes() for outcome in run_fits(fits, workers, "")]


@pytest.mark.slow
def test_local_processes_give_the_same_bits(tasks):
    fits = fits_of("cpr", SHORT, tasks, [0, 1])
    assert fresh_outcomes(fits, Workers(2)) == fresh_outcomes(fits, Workers(1))


def test_a_killed_process_is_reported():
    with pytest.raises(InputError, match="a worker was killed"):
        list(Workers(2, "cpu").map(os._exit, [1, 1], 2, slow=True))


@pytest.mark.slow
def test_processes_end_with_their_parent():
    ended = python(
        "import os, time, psutil; from protoadapt.parallel import Workers\n"
        "for _ in Workers(2, 'cpu').map(time.sleep, [0, 99, 99], 3, slow=True):\n"
        "    print(len(psutil.Process().children()), flush=True); os.kill(os.getpid(), 9)",
        timeout=60,  # which waits for all who hold its output open
    )
    assert int(ended.stdout) >= 2


def test_finished_fits_are_not_redone_but_damaged_ones_are(tasks, monkeypatch):
    first = run_fits(fits_of("mncp", {}, tasks, [0]), Workers(), "")
    fit_group, fitted = fit_module._fit_group, []
    monkeypatch.setattr(
        fit_module, "_fit_group", lambda *job: fitted.append(job[-1][0][0].random_state) or fit_group(*job)
    )
    more = fits_of("mncp", {}, tasks, [0, 1])
    more[0].path.write_bytes(b"damaged")
    again = run_fits(more, Workers(), "")
    assert fitted == [0, 1, 1]
    np.testing.assert_array_equal(again[0]["confidence_"], first[0]["confidence_"])


def test_no_target_label_reaches_a_fit(tasks):
    relabelled = replace(tasks[0], target=tasks[0].target.relabelled({}))
    assert fits_of("cpr", {}, [relabelled], [0])[0].key == fits_of("cpr", {}, tasks, [0])[0].key


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_ray_gives_the_same_features_and_fits(on_ray, tasks, domains, tiny_recipe, store):
    assert on_ray.size == 2
    shutil.rmtree(store)
    remote = Extractor(tiny_recipe, on_ray).extract(domains[0], view_pairs=1)
    assert remote.origin == tasks[0].source.origin
    assert remote.views.tobytes() == tasks[0].source.views.tobytes()
    for method, params in {"mncp": {}, "cpr": SHORT}.items():
        fits = fits_of(method, params, tasks, [0, 1])
        assert fresh_outcomes(fits, on_ray) == fresh_outcomes(fits, Workers(1))


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_a_ray_worker_killed_midway_changes_nothing(on_ray, tasks, tiny_recipe, store):
    backbone = {"backbone": tiny_recipe.backbone, "weights": tiny_recipe.weights, "image_size": 32}
    options = Options(**backbone, device="cpu", checkpoint_seconds=0)
    fits = fits_of("cpr", SHORT, tasks, [0], options, finetune=True)
    with ThreadPoolExecutor(1) as background:
        outcomes = background.submit(fresh_outcomes, fits, on_ray)
        while not list(store.glob("checkpoints/[!.]*.safetensors")):
            assert not outcomes.done(), outcomes.result()
            time.sleep(0.01)
        busy = [
            each
            for each in psutil.Process().children(recursive=True)
            if _title(each).startswith("ray::_call")
        ]
        os.kill(busy[0].pid, signal.SIGKILL)
        assert outcomes.result() == fresh_outcomes(fits, Workers(1, "cpu"))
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
