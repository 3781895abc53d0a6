"""How much of this machine the process may use."""

import functools
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


def _groups(controller: str) -> Iterator[Path]:
    """This process's cgroups and those above them. Version 2 has one tree, named by ""."""
    try:
        lines = _MEMBERSHIP.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return
    for _, controllers, own in (line.split(":", 2) for line in lines):
        if controller in controllers.split(","):
            # A container may see its own group at the top, whatever the host calls it.
            group = Path(own.lstrip("/"))
            yield from (_GROUPS / controller / each for each in (group, *group.parents))


def _limits(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that sets a limit."""
    for group in _groups(controller):
        try:
            numbers = [int(word) for name in names for word in (group / name).read_text().split()]
        except OSError, ValueError:  # Version 2 says "max" for no limit, and version 1 says -1.
            continue
        if numbers and numbers[0] > 0:
            yield numbers


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = (*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
    return min([cores or 1, *(math.ceil(quota / period) for quota, period in quotas)])


@functools.cache
def default_memory() -> int:
    """The bytes that one worker, or one trainer, may fill with blocks: a quarter of the memory."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    files = ("", "memory.max"), ("", "memory.high"), ("memory", "memory.limit_in_bytes")
    return min([total, *(limit for file in files for (limit,) in _limits(*file))]) // 4


def spill_folder() -> str:
    """Were TMPDIR full, `tempfile` would choose another disk without a word."""
    folder = os.environ.get("TMPDIR", "")
    try:
        return folder if os.path.isdir(folder) else tempfile.gettempdir()
    except FileNotFoundError:  # All are full or read-only, which the first use will say.
        return "/tmp"
