"""Running independent jobs side by side, in local processes or on Ray."""

import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache
from multiprocessing.queues import SimpleQueue
from typing import TypeVar

from protoadapt.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WORTH_PROCESSES_SECONDS = 6  # each takes a few to import its libraries


def in_order(
    pool: Executor, work: Callable[[Item], Outcome], items: Iterable[Item], ahead: int
) -> Iterator[Outcome]:
    """`pool.map`, but only `ahead` items in advance, so that memory stays flat."""
    running: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for job in running:
            job.cancel()


@dataclass(frozen=True)
class Workers:
    """Where jobs run. On one type of hardware that never changes a result.

    Attributes:
        count: local processes; 0 is one a core, or one a GPU for jobs that can use one.
        ray_address: a Ray cluster to use in their place.
        for_gpu: whether the jobs run a backbone, and so get a GPU each if there are any.
    """

    count: int = 1
    device: str = "auto"
    ray_address: str | None = None
    for_gpu: bool = False

    @property
    def size(self) -> int:
        if self.ray_address:
            from protoadapt.cluster import connect

            return connect(self.ray_address).slots(self._wants_gpu)
        from joblib import cpu_count  # respects a container's limit

        return self.count or len(self.local_gpus()) or cpu_count()

    def local_gpus(self) -> tuple[int, ...]:
        if not self._wants_gpu:
            return ()
        import torch

        _, _, number = self.device.partition(":")
        return (int(number),) if number else tuple(range(torch.cuda.device_count()))

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], count: int, slow: bool
    ) -> Iterator[Outcome]:
        """Unless they are known to be `slow`, local jobs run here until processes look worth starting."""
        if self.ray_address and count:
            from protoadapt.cluster import connect

            yield from connect(self.ray_address).map(work, items, self._wants_gpu)
            return
        items, started = iter(items), time.monotonic()
        for done in range(count):
            expected = (time.monotonic() - started) / max(done, 1) * (count - done)
            if min(self.size, count - done) > 1 and (slow or expected > WORTH_PROCESSES_SECONDS):
                yield from self._in_processes(work, items)
                return
            yield work(next(items))

    @property
    def _wants_gpu(self) -> bool:
        return self.for_gpu and self.device != "cpu"

    def _in_processes(self, work: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
        pool = _process_pool(self.size, self.local_gpus())
        try:
            yield from in_order(pool, work, items, ahead=2 * self.size)
        except BaseException as error:
            _process_pool.cache_clear()
            for process in pool._processes.values():  # or the exit would wait for every running job
                process.terminate()
            pool.shutdown(cancel_futures=True)
            if isinstance(error, BrokenProcessPool):
                raise InputError(
                    "a worker was killed, perhaps for want of memory. Finished work is kept; "
                    "run again, with fewer compute.workers if it recurs."
                ) from error
            raise


@cache  # kept for the next grid, which then pays for no imports
def _process_pool(size: int, gpus: tuple[int, ...]) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    seats = context.SimpleQueue()
    for number in range(size):
        seats.put(gpus[number % len(gpus)] if gpus else None)
    return ProcessPoolExecutor(size, context, _start_worker, (seats,))


def _start_worker(seats: SimpleQueue) -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    if (gpu := seats.get()) is not None:
        import torch

        torch.cuda.set_device(gpu)
