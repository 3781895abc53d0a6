"""Keeps one worker running beside this process. It is the actor of `feedline.ray`."""

import os
import signal
import threading
from typing import Any

from feedline.cluster.child import Child
from feedline_core.errors import ServiceError
from feedline_wire.auth import find_token

_RESTART_SECONDS = 1


class Keeper:
    def __init__(self, settings: dict[str, Any], variables: dict[str, str]) -> None:
        os.environ.update(variables)
        self._settings = settings
        self._joined = False
        self._trouble = ""
        self._leaving = threading.Event()
        self._starting = threading.Lock()
        self._child = self._start()
        threading.Thread(target=self._keep, name="feedline-keeper", daemon=True).start()

    def _start(self) -> Child:
        # Ray blocks SIGINT. A worker that inherited that could not stop when its actor dies.
        blocked = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        try:
            return Child(find_token(), worker=self._settings)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, blocked)

    def _keep(self) -> None:
        while True:
            try:
                self._child.wait_until_ready()
                self._joined, self._trouble = True, ""
                self._child.process.wait()
            except ServiceError as error:
                self._trouble = str(error)
            self._joined = False
            self._leaving.wait(_RESTART_SECONDS)
            with self._starting:
                if self._leaving.is_set():
                    return
                self._child.stop()
                self._child = self._start()

    def state(self) -> tuple[bool, str]:
        """Whether the worker has joined, and why it could not."""
        return self._joined, self._trouble

    def drain(self) -> None:
        with self._starting:
            self._leaving.set()
        self._child.process.terminate()
        self._child.process.wait()
