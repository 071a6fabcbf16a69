"""Decoding in helper processes. Threads would queue for Python's lock, and so leave a GPU waiting.

No `multiprocessing`: it would run a user's script again, and pass all pixels through one small pipe.
"""

import os
import pickle
import select
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from protoadapt.errors import InputError
from protoadapt.features.decode import from_folder
from protoadapt.features.framing import Framing

IDLE_SECONDS = 60  # after which a helper ends, to free its memory
# A helper multiplies no matrices; and glibc would hand back each image's memory, only to fault it in again.
HELPER_SETTINGS = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_TOP_PAD_": str(1 << 26)}

Wanted = tuple[str | bytes, int]  # a file's name or content, and the side of its square

_of_this_thread = threading.local()


def squares_from_helper(framing: Framing, wanted: Sequence[Wanted]) -> dict[Wanted, np.ndarray]:
    """Those that this thread's helper could decode. Whatever went wrong, the rest are the caller's to try."""
    if os.name != "posix" or not wanted:
        return {}
    helper = getattr(_of_this_thread, "helper", None)
    _of_this_thread.helper = None  # one that fails halfway is never asked again
    try:
        if not helper or helper.process.poll() is not None:
            helper = Helper()
        squares = helper.squares(framing, wanted)
    except OSError:
        return {}
    _of_this_thread.helper = helper
    return squares


class Helper:
    """A process that answers a request with each square's bytes, then a byte each for whether it is real."""

    def __init__(self) -> None:
        self.connection, its_end = socket.socketpair()
        for end in (self.connection, its_end):
            end.setblocking(True)  # whatever default timeout the program has set
        with its_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=its_end.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | HELPER_SETTINGS | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                process_group=0,  # out of the reach of Ctrl-C; it ends when the connection does
            )
        weakref.finalize(self, _dismiss, self.connection, self.process)

    def squares(self, framing: Framing, wanted: Sequence[Wanted]) -> dict[Wanted, np.ndarray]:
        self.connection.sendall(pickle.dumps((Path.cwd(), framing, wanted)))
        ends = np.cumsum([3 * side * side for _, side in wanted])
        answer = np.empty(ends[-1] + len(wanted), np.uint8)
        unfilled = answer.data
        while unfilled:  # in one call as a rule, so that Python's lock is needed only once
            if not (count := self.connection.recv_into(unfilled, 0, socket.MSG_WAITALL)):
                raise ConnectionError("the helper has ended")
            unfilled = unfilled[count:]
        *squares, are_real = np.split(answer, ends)
        return {
            (image, side): square.reshape(side, side, 3)
            for (image, side), square, is_real in zip(wanted, squares, are_real, strict=True)
            if is_real
        }


def _dismiss(connection: socket.socket, process: subprocess.Popen) -> None:
    connection.close()
    process.kill()
    process.wait()


def _answer_requests(connection: socket.socket) -> None:
    requests = connection.makefile("rb")
    while select.select([connection], [], [], IDLE_SECONDS)[0]:
        folder, framing, wanted = pickle.load(requests)
        are_real = []
        for image, side in wanted:
            try:
                square, is_real = framing.square(from_folder(folder, image), side), True
            except InputError:
                square, is_real = np.zeros((side, side, 3), np.uint8), False
            connection.sendall(square.data)
            are_real.append(is_real)
        connection.sendall(bytes(are_real))


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # the program has ended
        _answer_requests(socket.socket(fileno=sys.stdin.fileno()))
