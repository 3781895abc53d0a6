"""Elements per second through a string handle, and through the other kinds of iterator."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

import feedline as fl
from benchmarks import command, isolation

_ELEMENTS = {"scalar": (), "32 KB": (256, 32), "10 MB": (64, 224, 175)}
_READERS = ("Iterator", "1 holder", "3 holders", "2 devices")


def rate(elements: Iterator[Any], seconds: float) -> float:
    for span in (seconds / 2, seconds):  # The first is a warm-up.
        count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < span:
            next(elements)
            count += 1
    return count / elapsed


def hold(handle: str, seconds: float) -> None:
    elements = fl.Iterator.from_string_handle(handle)
    print(flush=True)
    input()
    print(rate(elements, seconds))


def _through_handle(elements: fl.Iterator, count: int, seconds: float) -> float:
    script = f"from benchmarks.handles import hold; hold({elements.string_handle()!r}, {seconds})"
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    holders = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(count)]
    for holder in holders:
        holder.stdout.readline()
    for holder in holders:
        print(file=holder.stdin, flush=True)
    return sum(json.loads(holder.communicate()[0]) for holder in holders)


def measure(name: str, reader: str, seconds: float) -> float:
    ds = fl.Dataset.from_tensors(np.ones(_ELEMENTS[name], np.float32)).repeat()
    ds = ds.distribute(processes=2)
    if reader == "Iterator":
        return rate(iter(ds), seconds)
    if reader == "2 devices":
        return 2 * rate(fl.MultiDeviceIterator(ds, ["cpu", "cpu"]), seconds)
    return _through_handle(iter(ds), int(reader[0]), seconds)


def main() -> None:
    options = command.parser(__doc__, _ELEMENTS, 1.0, "the length of a measurement").parse_args()
    rows = []
    for name in options.names:
        command.progress(name)
        rates = (
            median(
                isolation.call("benchmarks.handles:measure", name, reader, options.seconds)
                for _ in range(options.repeats)
            )
            for reader in _READERS
        )
        rows.append([name, *(f"{each:,.0f}" for each in rates)])
    command.print_table(
        ["Element", *_READERS],
        rows,
        f"Elements per second from an embedded cluster of 2 executors; medians of "
        f"{options.repeats}. Each holder is a process.",
        command.setting("grpcio"),
    )


if __name__ == "__main__":
    main()
