"""What the benchmarks share. Like them, it needs neither DVC nor MLflow."""

import platform
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from protoadapt.data import Samples
from protoadapt.data.catalogue import catalogue
from protoadapt.data.public_sets import obtain
from protoadapt.data.tasks import Task
from protoadapt.features import Recipe
from protoadapt.features.extractor import Extractor


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(
    command: list[str], folder: Path | None = None, environment: dict[str, str] | None = None
) -> tuple[float, float, str]:
    """Seconds, peak gigabytes of the whole process tree less mapped files, and the output."""
    import psutil

    peak, started = 0, time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                usage = (each.memory_info() for each in [process, *process.children(recursive=True)])
                peak = max(peak, sum(each.rss - getattr(each, "shared", 0) for each in usage))
            time.sleep(0.05)
        elapsed = time.perf_counter() - started
        log.seek(0)
        output = log.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command, output)
    return elapsed, peak / 1e9, output


@cache
def real_table(name: str, backbone: str, view_pairs: int = 0, rotations: bool = False) -> Samples:
    """Extracted if the store lacks it."""
    table = obtain(dataset := catalogue()[name])
    if table.has_features:
        return table
    return Extractor(Recipe(backbone)).extract(table, view_pairs, dataset.flip, rotations)


def real_tasks(
    name: str, setting: str, view_pairs: int = 0, backbone: str = "resnet50", rotations: bool = False
) -> list[Task]:
    dataset = catalogue()[name]
    return dataset.split_tasks(real_table(name, backbone, view_pairs, rotations), dataset.splits[setting])


def print_heading(title: str) -> None:
    from joblib import cpu_count

    print(f"{title} ({platform.machine()}, {cpu_count()} cores)", flush=True)
