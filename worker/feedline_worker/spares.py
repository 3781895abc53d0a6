"""Executors that are forked as a worker starts, while it has no gRPC and no threads.

That spares each the imports, which are most of the time to a first batch. The process has to have
been started as an executor is: unbuffered, and with `ENVIRONMENT`.
"""

import asyncio
import contextlib
import os
import socket
import threading
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from feedline_worker import executor

_MOST_DESCRIPTORS = 16


class Spare:
    """Once started, it stands for an `asyncio.subprocess.Process`."""

    def __init__(self, private: int) -> None:
        """`private` is a descriptor of this process that the executor must not keep."""
        parent, (self._socket, theirs) = os.getpid(), socket.socketpair()
        self.pid = os.fork()
        if not self.pid:
            os.setsid()
            os.close(private)
            for each in (*spares, self):
                each._socket.close()
            _await_work(parent, theirs)
        theirs.close()
        self._socket.recv(1)  # It is killed by its group, which it has by now.

    def start(self, fds: Sequence[int], stdout: int, stderr: int) -> None:
        with self._socket, contextlib.suppress(OSError):  # If it has died, `wait` says how.
            socket.send_fds(self._socket, [b"\0"], [stdout, stderr, *fds])

    async def wait(self) -> int:
        loop = asyncio.get_running_loop()
        ended: asyncio.Future[int] = loop.create_future()

        def watch() -> None:
            code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
            loop.call_soon_threadsafe(ended.set_result, code)

        threading.Thread(target=watch, daemon=True).start()
        return await asyncio.shield(ended)


spares: list[Spare] = []


def _await_work(parent: int, connection: socket.socket) -> NoReturn:
    try:
        with connection:
            connection.send(b"\0")
            stdout, stderr, *fds = socket.recv_fds(connection, 1, _MOST_DESCRIPTORS)[1]
        for stream, pipe in enumerate((stdout, stderr), 1):
            os.dup2(pipe, stream)
            os.close(pipe)
        np.random.seed()  # Unlike Python's generator, NumPy's would draw the same in every fork.
        executor.run(parent, *fds)
    finally:
        os._exit(1)
