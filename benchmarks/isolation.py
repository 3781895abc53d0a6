"""Calls a function in a fresh interpreter, and ends every process that the call starts."""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import psutil

_EXIT_SECONDS = 5


def call(target: str, *args: Any) -> Any:
    """The result of `target`, a "module:function". Arguments and result travel as JSON."""
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            [sys.executable, "-m", __name__, target, json.dumps(args, default=str)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
            cwd=Path(__file__).parent.parent, start_new_session=True,
        )  # fmt: skip
        with child:
            assert child.stdout is not None
            try:
                answer = child.stdout.readline()
            finally:
                _end(child.pid)
        if not answer.strip():
            log.seek(0)
            sys.exit(f"{log.read()}\n{target}{args} failed.")
    return json.loads(answer)


def _end(leader: int) -> None:
    """Waits until they are gone, so that none takes time from the next measurement."""
    family = psutil.Process(leader).children(recursive=True)
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)
    for process in family:  # Feedline's servers are in groups of their own.
        with suppress(psutil.NoSuchProcess):
            process.kill()
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(map(_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.01)


def _alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _die_with_caller() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)


def _answer(target: str, args: str) -> None:
    answers = os.dup(1)
    os.dup2(2, 1)
    # A fork that held the pipe open would hide this process's crash from the caller.
    os.register_at_fork(after_in_child=lambda: os.dup2(2, answers))
    threading.Thread(target=_die_with_caller, daemon=True).start()
    try:
        answer = json.dumps(resolve_name(target)(*json.loads(args)))
    except Exception:
        traceback.print_exc()
        answer = ""
    os.write(answers, f"{answer}\n".encode())
    # Staying alive keeps the descendants where the caller can find them.
    threading.Event().wait()


if __name__ == "__main__":
    _answer(*sys.argv[1:])
