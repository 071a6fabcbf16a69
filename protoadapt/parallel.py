"""Running independent jobs side by side."""

import multiprocessing
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import TypeVar

from protoadapt.errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

PROCESS_START_SECONDS = 2


def in_order(
    pool: Executor, work: Callable[[Item], Outcome], items: Iterable[Item], ahead: int
) -> Iterator[Outcome]:
    """`pool.map`, but only `ahead` items in advance, so that memory stays flat."""
    running: deque[Future[Outcome]] = deque()
    for item in items:
        running.append(pool.submit(work, item))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


@dataclass(frozen=True)
class Workers:
    """Where jobs run. It never changes a result.

    Attributes:
        count: local processes; 0 is one a core.
    """

    count: int = 1
    device: str = "auto"

    @property
    def size(self) -> int:
        from joblib import cpu_count  # respects a container's limit

        return self.count or cpu_count()

    def map(
        self, work: Callable[[Item], Outcome], items: Iterable[Item], count: int, slow: bool
    ) -> Iterator[Outcome]:
        """Unless they are known to be `slow`, jobs run here until processes look worth their start-up."""
        items, started = iter(items), time.monotonic()
        for done in range(count):
            expected = (time.monotonic() - started) / max(done, 1) * (count - done)
            if min(self.size, count - done) > 1 and (slow or expected > 3 * PROCESS_START_SECONDS):
                yield from _in_processes(work, items, min(self.size, count - done))
                return
            yield work(next(items))


def _in_processes(work: Callable[[Item], Outcome], items: Iterable[Item], size: int) -> Iterator[Outcome]:
    pool = ProcessPoolExecutor(size, multiprocessing.get_context("spawn"), _end_with_parent)
    try:
        yield from in_order(pool, work, items, ahead=2 * size)
    except BaseException as error:
        for process in pool._processes.values():  # or the exit would wait for every running job
            process.terminate()
        if isinstance(error, BrokenProcessPool):
            raise InputError(
                "a worker was killed, perhaps for want of memory; try fewer compute.workers"
            ) from error
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_parent() -> None:
    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
