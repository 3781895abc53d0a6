"""A cluster of real processes on this machine, for tests and for trying things out."""

import os
from typing import Self

from feedline.arguments import whole
from feedline.cluster.child import Child
from feedline_wire.auth import ensure_token


class LocalCluster:
    """A dispatcher and `workers` workers on loopback, each with `processes` executors."""

    def __init__(
        self,
        workers: int = 2,
        processes: int = 1,
        *,
        memory: int | None = None,
        state_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        count = whole(workers, "workers", 0)
        self._token = ensure_token()
        self._settings = {
            "processes": whole(processes, "processes", 1),
            "memory": None if memory is None else whole(memory, "memory", 1),
        }
        self._workers: list[Child] = []
        self._state_dir = None if state_dir is None else os.path.abspath(state_dir)
        self._dispatcher = Child(self._token, "127.0.0.1:0", state_dir=self._state_dir)
        self.address = self._dispatcher.wait_until_ready()
        self._workers += [self._start_worker() for _ in range(count)]
        for worker in self._workers:
            worker.wait_until_ready()

    def _start_worker(self) -> Child:
        return Child(self._token, worker={"dispatcher": self.address, **self._settings})

    @property
    def worker_pids(self) -> list[int]:
        return [worker.process.pid for worker in self._workers]

    def add_worker(self) -> None:
        """Returns once it has joined. It becomes the last of the workers."""
        self._workers.append(self._start_worker())
        self._workers[-1].wait_until_ready()

    def kill_worker(self, index: int = 0) -> None:
        """Sends it SIGKILL."""
        self._workers.pop(index).kill()

    def drain_worker(self, index: int = 0) -> int:
        """Sends it SIGTERM, and returns its exit status."""
        worker = self._workers.pop(index)
        worker.process.terminate()
        return worker.process.wait()

    def restart_dispatcher(self) -> None:
        """Sends it SIGKILL, and starts another at the same address."""
        self._dispatcher.kill()
        self._dispatcher = Child(self._token, self.address, state_dir=self._state_dir)
        self._dispatcher.wait_until_ready()

    def close(self) -> None:
        for child in (*self._workers, self._dispatcher):
            child.stop()
        self._workers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()
