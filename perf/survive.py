"""Mistreat the pipeline, and check that the next `dvc repro` gives a clean run's metrics, logged once.

python -m perf.survive [kills a stage, 20 by default]
"""

import random
import resource
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from perf.clone import Clone
from perf.common import print_heading, seconds

# What each stage leaves in the store, or in MLflow, that would let it finish without work.
LEFTOVERS = {
    "check": "",
    "download@digits": "store/images",
    "extract@digits": "store/features",
    "mncp@digits": "store/fits",
    "cpr@digits": "store/fits",
    "baselines@digits": "store/fits",
    "consensus@digits": "store/fits",
    "evaluate": "",
    "track": "clone/mlflow.db",
}


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def kill_at_random(stage: str, kills: int, clone: Clone, draw: random.Random) -> None:
    """Each kill meets what the earlier ones left; the work is set back whenever a run gets through."""
    command = f"dvc repro --force --single-item {stage}"

    def set_back() -> None:
        if LEFTOVERS[stage]:
            remove(clone.folder.parent / LEFTOVERS[stage])

    set_back()
    duration = seconds(partial(clone.run, command))
    set_back()
    while kills:
        process = clone.start(command)
        time.sleep(draw.uniform(0.1, 1) * duration)
        if process.poll() is None:
            clone.kill(process)
            kills -= 1
        elif process.returncode:
            remove_damaged_lock(clone, process.communicate()[0])
        else:
            set_back()
    process = clone.start(command)
    output = process.communicate()[0]
    if process.returncode:
        remove_damaged_lock(clone, output)


def remove_damaged_lock(clone: Clone, error: str) -> None:
    """DVC does not write its own lock files atomically. No other failure is allowed."""
    damaged = [name for name in ("dvc.lock", ".dvc/tmp/rwlock") if f"{name}'" in error]
    assert damaged, error
    print(f"  DVC was killed while it wrote {damaged[0]}, and said so; removed it", flush=True)
    (clone.folder / damaged[0]).unlink()


def corrupt_store(clone: Clone) -> None:
    for file in [*clone.store.glob("features/*/*.npz"), *clone.store.glob("fits/*.npz")]:
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 0xFF
        file.write_bytes(content)
    clone.run("dvc repro --force")


def delete_store(clone: Clone) -> None:
    remove(clone.store)
    clone.run("dvc repro --force --single-item extract@digits")


def fill_disk(clone: Clone) -> None:
    """A limit on file size makes writes fail midway, as a full disk does, and needs no privileges."""
    remove(clone.store / "features")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    process = clone.start("dvc repro --force --single-item extract@digits")
    resource.setrlimit(resource.RLIMIT_FSIZE, before)
    output = process.communicate()[0]
    assert process.returncode and "File too large" in output and "Traceback" not in output, output


def two_at_once(clone: Clone) -> None:
    remove(clone.store)
    remove(clone.folder / "mlflow.db")
    for workers in (1, 2):
        clone.run(f"dvc exp run --queue --force -S compute.workers={workers}")
    clone.run("dvc exp run --run-all -j 2")
    assert clone.run("dvc queue status").count("Success") == 2


def take_server_away(clone: Clone) -> None:
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{nobody.getsockname()[1]}"
        output = clone.run(
            "dvc repro", fails=True, MLFLOW_TRACKING_URI=address, MLFLOW_HTTP_REQUEST_MAX_RETRIES="0"
        )
    assert "the next run will log them" in output and "Traceback" not in output, output


MISHAPS = [corrupt_store, delete_store, fill_disk, two_at_once, take_server_away]


def check_recovery(clone: Clone, mishap: Callable[[Clone], None]) -> None:
    """`clone` has run to its end."""

    def state() -> tuple:
        runs = sorted(
            (run.data.tags["result_key"], run.info.status, sorted(run.data.metrics)) for run in clone.runs()
        )
        return clone.metrics(), runs

    clean = state()
    mishap(clone)
    clone.run("dvc repro")
    assert state() == clean


def main(kills: int = 20) -> None:
    print_heading("Survival, on digits at 32 pixels")
    draw = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        clone = Clone.small(Path(scratch), methods=["mncp", "cpr", "threshold", "consensus"])
        clone.run("dvc repro")
        clone.commit()
        cases = {mishap.__name__: mishap for mishap in MISHAPS} | {
            f"{kills} kills of {stage}": partial(kill_at_random, stage, kills, draw=draw)
            for stage in LEFTOVERS
        }
        for name, mishap in cases.items():
            check_recovery(clone, mishap)
            print(f"  {name}: same metrics, each result logged once", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
