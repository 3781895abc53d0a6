"""Starts a server in a process of its own, which cannot outlive this one."""

import json
import os
import signal
import subprocess
import sys
import weakref
from collections.abc import Mapping
from typing import Any

from feedline_core.errors import ServiceError

_STOP_SECONDS = 5


def spawn(
    module: str, plan: dict[str, Any], fd: int, stdin: int, variables: Mapping[str, str] = {}
) -> subprocess.Popen[bytes]:
    path = os.pathsep.join(os.path.abspath(each) for each in sys.path if isinstance(each, str))
    # In a session of its own, Ctrl-C reaches only the trainer, which may want to go on.
    return subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", module, json.dumps(plan)], stdin=stdin, pass_fds=[fd],
        start_new_session=True, env={**os.environ, **variables, "PYTHONPATH": path},
    )  # fmt: skip


class Child:
    """It runs a dispatcher at `listen`, or a worker with the settings `worker`."""

    def __init__(
        self, token: str, listen: str | None = None, worker: dict[str, Any] | None = None,
        state_dir: str | None = None,
    ) -> None:  # fmt: skip
        reports, theirs = os.pipe()
        self._reports = open(reports, "rb", buffering=0)  # noqa: SIM115
        plan: dict[str, Any] = {
            "parent": os.getpid(),
            "reports": theirs,
            "listen": listen,
            "worker": worker,
        }
        plan["state_dir"] = state_dir
        try:
            self.process = spawn("feedline.cluster.serve", plan, theirs, subprocess.PIPE)
        finally:
            os.close(theirs)
        assert self.process.stdin is not None
        self.process.stdin.write(json.dumps(token).encode() + b"\n")
        self.process.stdin.flush()
        self.stop = weakref.finalize(self, _stop, self.process, self._reports, os.getpid())

    def wait_until_ready(self) -> str:
        """Returns the dispatcher's address."""
        report = json.loads(self._reports.readline() or '{"error": "It exited."}')
        if "error" in report:
            self.stop()
            raise ServiceError(f"A server of the cluster could not start. {report['error']}")
        return str(report["address"])

    def kill(self) -> None:
        self.process.kill()
        self.stop()


def _stop(process: subprocess.Popen[bytes], reports: Any, owner: int) -> None:
    if os.getpid() != owner:  # A fork has the handle, but not the say.
        return
    with process, reports:
        process.send_signal(signal.SIGINT)  # On SIGTERM a worker would drain.
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
