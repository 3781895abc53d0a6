"""The embedded cluster: it serves a process's datasets, or a job's ranks on this host.

Its door is a Unix socket that only this user may pass. Whoever binds the door's name starts the
cluster, which ends with its last client.
"""

import contextlib
import errno
import hashlib
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
import weakref
from dataclasses import dataclass

from feedline.cluster.child import spawn
from feedline_core.errors import ExpiredHandleError, ServiceError
from feedline_core.resources import usable_cores
from feedline_wire import local_socket
from feedline_worker.orders import ENVIRONMENT

SCHEME = "embedded:"

_STOP_SECONDS = 5
_ATTEMPTS = 100


@dataclass
class _Lease:
    connection: socket.socket
    process: subprocess.Popen[bytes] | None
    welcome: dict[str, str] | None = None

    @property
    def has_ended(self) -> bool:
        try:
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)

    def end(self) -> None:
        """If it was the last, the cluster has gone by the time this returns."""
        with self.connection, contextlib.suppress(OSError, subprocess.TimeoutExpired):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(_STOP_SECONDS)
            with self.connection.makefile("rb") as replies:
                last = replies.read().endswith(b"last")
            if self.process and last:
                self.process.wait(_STOP_SECONDS)
        if self.process and self.process.poll() is None:
            _outliving[:] = [each for each in (*_outliving, self.process) if each.poll() is None]


class Embedded:
    def __init__(self, name: str, processes: int | None) -> None:
        """Without `processes`, it visits a cluster that is running, and starts none."""
        self.name = name
        self._door = local_socket.socket_name(local_socket.named_address(name.removeprefix(SCHEME)))
        self._processes = processes
        self._lock = threading.Lock()
        self._enter()

    def _enter(self) -> None:
        for _ in range(_ATTEMPTS):
            process = self._start_unless_running()
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(None)
            if connection.connect_ex(self._door) == 0 and local_socket.is_same_user(connection):
                with contextlib.suppress(OSError):
                    socket.send_fds(connection, [b"\0"], [1, 2])
                self._lease = _Lease(connection, process)
                self._end = weakref.finalize(self, self._lease.end)
                return
            connection.close()
            if self._processes is None:
                raise ExpiredHandleError(
                    "The handle has expired, or is from another host or user: its embedded cluster "
                    "is not running here. Between hosts, use distribute(address)."
                )
            time.sleep(0.01)  # Another process is between binding and listening.
        raise ServiceError("The embedded cluster's name is taken. Use another job name.")

    def _start_unless_running(self) -> subprocess.Popen[bytes] | None:
        if self._processes is None:
            return None
        with socket.socket(socket.AF_UNIX) as door:
            try:
                local_socket.bind(door, self._door)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                return None
            door.listen(socket.SOMAXCONN)
            plan = {"door_fd": door.fileno(), "processes": self._processes}
            start = "feedline.cluster.embedded_start"
            return spawn(start, plan, door.fileno(), subprocess.DEVNULL, ENVIRONMENT)

    def prepare(self) -> tuple[str, str]:
        with self._lock:
            while not self._lease.welcome or self._lease.has_ended:
                lease = self._lease
                if not lease.welcome:
                    with contextlib.suppress(OSError), lease.connection.makefile("rb") as lines:
                        lease.welcome = json.loads(lines.readline() or "null")
                    if lease.welcome:
                        continue
                if not self._end.alive:
                    raise ServiceError("The embedded cluster has been stopped.")
                self._end()
                self._enter()
                if lease.process and not lease.welcome:
                    raise ServiceError("The embedded cluster exited as it started.")
            if "error" in (welcome := self._lease.welcome):
                raise ServiceError(f"The embedded cluster could not start. {welcome['error']}")
            return welcome["address"], welcome["token"]

    def abandon(self) -> None:
        """In a fork, whose copy of the lease would keep the cluster alive."""
        self._end.detach()
        self._lease.connection.close()


_lock = threading.Lock()
_clusters: weakref.WeakValueDictionary[str, Embedded] = weakref.WeakValueDictionary()
# Kept warm between datasets: the process's own by their size, and that of its last job.
_warm: dict[int | None, Embedded] = {}
_outliving: list[subprocess.Popen[bytes]] = []
_own_run = secrets.token_hex(16)


def embedded_cluster(processes: int | None, run: str | None) -> Embedded:
    processes = processes or usable_cores()
    identity = repr((run or _own_run, processes, sys.executable))
    name = SCHEME + hashlib.sha256(identity.encode()).hexdigest()[:32]
    with _lock:
        cluster = _clusters.get(name)
        if cluster is None or cluster._processes is None:
            cluster = _clusters[name] = Embedded(name, processes)
        _warm[None if run else processes] = cluster
        return cluster


def visit_embedded(name: str) -> Embedded:
    with _lock:
        return _clusters.get(name) or _clusters.setdefault(name, Embedded(name, None))


def _forget_all() -> None:
    global _lock, _own_run
    _lock, _own_run = threading.Lock(), secrets.token_hex(16)
    for cluster in list(_clusters.values()):
        cluster.abandon()
    _clusters.clear()


os.register_at_fork(after_in_child=_forget_all)
