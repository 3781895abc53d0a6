"""Looks at processes from outside."""

import contextlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

MIB = 1 << 20

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc.")


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def family(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def private_bytes(pid):
    """The memory that it shares with no other process."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) << 10


def descriptors(pid):
    """The status of each open file, with its name."""
    found = []
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append((os.readlink(path), path.stat()))
    return found


def unnamed_bytes(pid):
    """What its shared memory and its spill files hold."""
    unnamed = ((name, st) for name, st in descriptors(pid) if name.endswith("(deleted)"))
    return sum(st.st_blocks * 512 for name, st in unnamed if "watch" not in name)


def with_mount(folder, options):
    """The start of a command that sees a small, empty disk at `folder`. No other process does."""
    mount = shlex.join(["mount", "-t", "tmpfs", "-o", options, "none", str(folder)])
    command = ["unshare", "--mount", "--map-root-user", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    with contextlib.suppress(FileNotFoundError):
        if not subprocess.run([*command, "true"], capture_output=True).returncode:
            return command
    pytest.skip("It needs a private mount namespace.")


def output_of(script, *args, within=(), **variables):
    done = subprocess.run(
        [*within, sys.executable, script, *map(str, args)],
        capture_output=True, text=True, timeout=100, env=os.environ | variables,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr
    return done.stdout
