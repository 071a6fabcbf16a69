"""What the benchmarks share. Like them, it needs neither DVC nor MLflow."""

import platform
import time
from collections.abc import Callable

from protoadapt.datasets.catalogue import catalogue
from protoadapt.datasets.obtain import obtain
from protoadapt.evaluation.tasks import Task, tasks_of
from protoadapt.features.dataset import dataset_features
from protoadapt.features.recipe import Recipe


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of `repeats`."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def real_tasks(name: str, setting: str, view_pairs: int = 0) -> list[Task]:
    """With ResNet50 features, extracted if the store lacks them."""
    dataset = catalogue()[name]
    table = dataset_features(obtain(dataset), Recipe(), view_pairs=view_pairs, flip=dataset.flip)
    return tasks_of(dataset, table, dataset.splits[setting])


def print_heading(title: str) -> None:
    from joblib import cpu_count

    print(f"{title} ({platform.machine()}, {cpu_count()} cores)", flush=True)
