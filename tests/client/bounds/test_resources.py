"""Default process counts and budgets respect cgroup limits and CPU affinity."""

import os

import pytest

from feedline_core import resources
from tests.client.bounds.support import MIB, linux_only, output_of

pytestmark = linux_only

V1 = "4:memory:/pod/box\n2:cpu,cpuacct:/pod/box\n0::/\n"
V2 = "0::/pod/box\n"
UNLIMITED = 64, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4


def v1(group, quota, memory):
    return {
        f"cpu/{group}/cpu.cfs_quota_us": quota,
        f"cpu/{group}/cpu.cfs_period_us": 100_000,
        f"memory/{group}/memory.limit_in_bytes": memory,
    }


def v2(group, quota, memory):
    return {f"{group}/cpu.max": f"{quota} 100000", f"{group}/memory.max": memory}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        (V2, v2("pod/box", 250_000, 400 * MIB), (3, 100 * MIB)),
        (V2, v2("pod/box", "max", "max") | v2("pod", 50_000, 400 * MIB), (1, 100 * MIB)),
        (V2, {"pod/box/memory.high": 200 * MIB}, (64, 50 * MIB)),
        (V2, v2("pod/box", "max", "max"), UNLIMITED),
        ("0::/\n", v2(".", 200_000, 400 * MIB), (2, 100 * MIB)),
        (V1, v1("pod/box", 250_000, 400 * MIB), (3, 100 * MIB)),
        (V1, v1(".", 250_000, 400 * MIB), (3, 100 * MIB)),
        (V1, v1("pod/box", -1, 2**63 - 4096), UNLIMITED),
        ("", {}, UNLIMITED),
    ],
    ids=[
        "v2", "v2 parent", "v2 high", "v2 unlimited", "v2 container", "v1", "v1 container",
        "v1 unlimited", "none",
    ],
)  # fmt: skip
def test_cgroup_limits(write, tmp_path, monkeypatch, membership, files, expected):
    for name, text in files.items():
        write(name, f"{text}\n")
    monkeypatch.setattr(resources, "_MEMBERSHIP", write("membership", membership))
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (resources.usable_cores(), resources.default_memory.__wrapped__()) == expected


def test_a_trainer_on_one_core_starts_one_executor(write):
    script = """
        import os, psutil, feedline as fl
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        (supervisor,) = fl.Dataset.range(1).map(lambda _: os.getppid()).distribute()
        print(len(psutil.Process(supervisor).children()))
        """
    assert output_of(write("train.py", script)) == "1\n"
