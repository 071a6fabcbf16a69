"""Jobs on a Ray cluster."""

import logging
import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from protoadapt.errors import InputError

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
try:
    import ray
except ImportError as missing:
    raise InputError("compute.ray_address needs Ray: pip install '.[ray]'") from missing

RETRIES = 3  # of a job whose worker or node dies
CONNECT_SECONDS = 10


class Cluster:
    def slots(self, wants_gpu: bool) -> int:
        """How many jobs can run at once."""
        resources = ray.cluster_resources()
        return max(1, int(wants_gpu * resources.get("GPU", 0) or resources.get("CPU", 0)))

    def map(self, work: Callable[[Any], Any], items: Iterable[Any], wants_gpu: bool) -> Iterator[Any]:
        remote = ray.remote(max_retries=RETRIES, **self._share(wants_gpu))(_call)
        ahead = 2 * self.slots(wants_gpu)
        running: deque[ray.ObjectRef] = deque()
        try:
            for item in items:
                running.append(remote.remote(work, item))
                if len(running) > ahead:
                    yield ray.get(running.popleft())
            while running:
                yield ray.get(running.popleft())
        except ray.exceptions.RayTaskError as error:
            if isinstance(error.cause, InputError | OSError):
                raise InputError(f"on the Ray cluster: {error.cause}") from error
            raise
        except ray.exceptions.RayError as error:
            raise InputError(
                f"the Ray cluster lost a job ({type(error).__name__}); finished work is kept"
            ) from error
        finally:
            for job in running:
                ray.cancel(job, force=True)

    def _share(self, wants_gpu: bool) -> dict[str, Any]:
        """One core; or one GPU, with its share of the cores for decoding."""
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("GPU")]
        if not (wants_gpu and nodes):
            return {"num_cpus": 1}
        # Ray would start a new process for each GPU job, and load the backbone again for each shard.
        return {
            "num_gpus": 1,
            "num_cpus": min(node.get("CPU", 0) // node["GPU"] for node in nodes),
            "max_calls": 0,
        }


def _call(work: Callable[[Any], Any], item: Any) -> Any:
    return work(item)


@cache
def connect(address: str) -> Cluster:
    try:
        if address != "auto":  # Ray itself would wait for many minutes
            place = urlsplit(address if "//" in address else f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), CONNECT_SECONDS).close()
        # Workers run this very code, whatever they have installed: an experiment has its own snapshot.
        ray.init(
            address, runtime_env={"py_modules": [str(Path(__file__).parent)]}, logging_level=logging.ERROR
        )
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address} (compute.ray_address): {error}") from error
    return Cluster()
