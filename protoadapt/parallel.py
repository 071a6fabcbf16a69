"""Running independent jobs side by side, in local processes or on a Ray cluster."""

import logging
import os
import socket
import tempfile
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from protoadapt.errors import InputError

WORTH_PROCESSES_SECONDS = 6  # each takes a few to import its libraries
RAY_RETRIES = 3  # of a job whose worker or node dies
CONNECT_SECONDS = 10


def in_order(
    start: Callable,
    items: Iterable,
    ahead: int,
    result: Callable = Future.result,
    cancel: Callable = Future.cancel,
) -> Iterator[Any]:
    """The results of the jobs that `start` begins, only `ahead` in advance, so that memory stays flat."""
    running: deque = deque()
    try:
        for item in items:
            running.append(start(item))
            if len(running) > ahead:
                yield result(running.popleft())
        while running:
            yield result(running.popleft())
    finally:
        for job in running:
            cancel(job)


@dataclass(frozen=True)
class Workers:
    """Where jobs run. On one type of hardware that never changes a result."""

    count: int = 1  # local processes; 0 is one a core, or one a GPU for jobs that can use one
    device: str = "auto"  # a job gets a GPU, if there is one, unless this is `cpu`
    ray_address: str | None = None  # a Ray cluster to use in place of local processes

    @property
    def size(self) -> int:
        """How many jobs can run at once."""
        if self.ray_address:
            resources = connect_ray(self.ray_address).cluster_resources()
            return max(1, int((self.device != "cpu") * resources.get("GPU", 0) or resources.get("CPU", 0)))
        from joblib import cpu_count  # respects a container's limit

        return self.count or len(self.local_gpus()) or cpu_count()

    def local_gpus(self) -> tuple[int, ...]:
        if self.device == "cpu":
            return ()
        from protoadapt.hardware import usable_gpus  # imports PyTorch

        return usable_gpus(self.device)

    def map(self, work: Callable, items: Iterable, total: int, slow: bool) -> Iterator[Any]:
        """Unless they are known to be `slow`, local jobs run here until processes look worth starting."""
        if self.ray_address:
            yield from self._on_ray(connect_ray(self.ray_address), work, items)
            return
        items, started = iter(items), time.monotonic()
        for done in range(total):
            expected = (time.monotonic() - started) / max(done, 1) * (total - done)
            if min(self.size, total - done) > 1 and (slow or expected > WORTH_PROCESSES_SECONDS):
                yield from self._in_processes(work, items)
                return
            yield work(next(items))

    def _in_processes(self, work: Callable, items: Iterable) -> Iterator[Any]:
        from joblib import Parallel, delayed

        warnings.filterwarnings("ignore", "A worker stopped")  # joblib replaces one whose memory has grown
        start = {"initializer": _start_worker, "initargs": (os.getpid(), self.local_gpus())}
        pool = Parallel(self.size, return_as="generator", batch_size=1, max_nbytes=None, **start)
        try:
            yield from pool(map(delayed(work), items))
        except BrokenExecutor as error:
            raise InputError(
                "a worker was killed, perhaps for want of memory. Finished work is kept; "
                "run again, with fewer compute.workers if it recurs."
            ) from error

    def _on_ray(self, ray: Any, work: Callable, items: Iterable) -> Iterator[Any]:
        """A job gets one core; or one GPU, with its share of the cores for decoding."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        share = {"num_cpus": 1}
        if nodes and self.device != "cpu":  # max_calls: or each job starts a process, and loads the backbone
            cores = min(node.get("CPU", 0) // node["GPU"] for node in nodes)
            share = {"num_gpus": 1, "num_cpus": cores, "max_calls": 0}
        start = partial(ray.remote(max_retries=RAY_RETRIES, **share)(_call).remote, work)
        try:
            yield from in_order(start, items, 2 * self.size, ray.get, partial(ray.cancel, force=True))
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError | OSError | MemoryError):
                raise InputError(f"on the Ray cluster: {error.cause}") from error
            raise
        except ray.exceptions.RayError as error:
            cause = type(error).__name__
            raise InputError(f"the Ray cluster lost a job ({cause}); finished work is kept") from error


def _call(work: Callable, item: Any) -> Any:
    return work(item)


def _start_worker(parent: int, gpus: tuple[int, ...]) -> None:
    """Take a GPU that no other worker has, for as long as the parent lives."""
    import psutil  # on Windows, `os.getppid` may be a launcher's, and stays as it is when the parent dies
    from filelock import FileLock, Timeout

    def end_with_parent(_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            owner = psutil.Process(parent)
            while owner.is_running() and owner.status() != psutil.STATUS_ZOMBIE:
                time.sleep(1)
        os._exit(1)

    seat = None  # a lock, since a worker may be replaced
    for number in count() if gpus else ():
        with suppress(Timeout):
            (seat := FileLock(Path(tempfile.gettempdir(), f"protoadapt-{parent}-{number}"))).acquire(0)
            import torch

            torch.cuda.set_device(gpus[number % len(gpus)])
            break
    threading.Thread(target=end_with_parent, args=[seat], daemon=True).start()


@cache
def connect_ray(address: str) -> Any:
    """The `ray` module, connected."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray

        if address != "auto":  # Ray itself would wait for many minutes
            place = urlsplit(address if "//" in address else f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), CONNECT_SECONDS).close()
        # Workers run this very code, whatever they have installed: an experiment has its own snapshot.
        code = {"py_modules": [str(Path(__file__).parent)]}
        ray.init(address, runtime_env=code, logging_level=logging.ERROR)
    except ImportError as missing:
        raise InputError("compute.ray_address needs Ray: pip install '.[ray]'") from missing
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address} (compute.ray_address): {error}") from error
    return ray
