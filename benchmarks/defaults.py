"""The default rate on the seven workloads, over the best with one thing set by hand.

Users cannot set a block's size, so this gives the reader a sizer that has no choice.
"""

import functools
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

from benchmarks import command, isolation
from benchmarks.throughput.timing import steady
from benchmarks.throughput.with_feedline import PIPELINES, served
from benchmarks.throughput.workloads import WORKERS
from feedline.service import remote
from feedline_core.schedule.sizing import Sizer

# In elements, well below and well above what the default comes to.
_BLOCKS = {
    "images": (1, 8), "large": (1, 8), "remote": (1, 8), "small": (1 << 14, 1 << 19),
    "arrays": (64, 2048), "records": (8, 256), "python": (16, 512),
}  # fmt: skip


def _settings(workload: str) -> dict[str, dict[str, int]]:
    small, large = _BLOCKS[workload]
    return {
        "Default": {}, "Small blocks": {"block": small}, "Large blocks": {"block": large},
        "Deep prefetch": {"prefetch": 8 * large}, "1 process": {"processes": 1},
        "4 processes": {"processes": 4},
    }  # fmt: skip


def measure(workload: str, folder: str, setting: dict[str, int], seconds: float) -> Any:
    ds = PIPELINES[workload](Path(folder))
    if "prefetch" in setting:
        ds = ds.prefetch(setting["prefetch"])
    sizer = Sizer(setting["block"], setting["block"]) if "block" in setting else None
    with mock.patch.object(remote, "Reader", functools.partial(remote.Reader, sizer=sizer)):
        elements = served(workload, ds, setting.get("processes", WORKERS))
        return steady(elements, workload, seconds / 2, seconds)[0]


def main() -> None:
    options = command.parser(__doc__, PIPELINES, 2.0, "the length of a measurement").parse_args()
    rows = []
    with command.scratch() as folder:
        isolation.call("benchmarks.throughput.workloads:prepare", folder, options.names)
        for name in options.names:
            command.progress(name)
            call = functools.partial(isolation.call, "benchmarks.defaults:measure", name, folder)
            turns = [
                [call(setting, options.seconds) for setting in _settings(name).values()]
                for _ in range(options.repeats)
            ]
            default, *others = rates = [median(runs) for runs in zip(*turns, strict=True)]
            shares = (f"{rate / default:.2f}" for rate in others)
            rows.append([f"`{name}`", f"{default:,.0f}", *shares, f"{default / max(rates):.0%}"])
    command.print_table(
        ["Workload", *_settings("small"), "Default / best"],
        rows,
        f"Items per second by default, and each setting's rate over that; medians of "
        f"{options.repeats}.",
        command.setting("grpcio"),
    )


if __name__ == "__main__":
    main()
