"""Wall time over the ideal time for a function that sleeps, wherever it stands in a pipeline."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import feedline as fl
from benchmarks import command, data, isolation
from feedline import Dataset

_SLEEP = 0.004
_EXECUTORS = 8
_INNER = 10  # Elements from each input of the interleave that has many.
_CLUSTERS = {
    "embedded": "Embedded, 8 processes",
    "local": "`LocalCluster`, 4 workers of 2",
}


def sleepy(element: Any) -> Any:
    time.sleep(_SLEEP)
    return element


def _interleave(inputs: int, each: int) -> Dataset:
    return Dataset.range(inputs).interleave(lambda _: Dataset.range(each).map(sleepy))


# Each calls `sleepy` n times, and has n elements. `text` is a file of n lines.
CASES: dict[str, Callable[[int, str], Dataset]] = {
    "shuffle": lambda n, text: Dataset.range(n).shuffle().map(sleepy),
    "filter": lambda n, text: Dataset.range(2 * n).filter(lambda x: x % 2 == 0).map(sleepy),
    "batch": lambda n, text: Dataset.range(8 * n).batch(8).map(sleepy),
    "generator": lambda n, text: Dataset.from_generator(lambda: iter(range(n))).map(sleepy),
    "file": lambda n, text: fl.read_text(text).map(sleepy),
    "interleave-2": lambda n, text: _interleave(2, n // 2),
    "interleave-many": lambda n, text: _interleave(n // _INNER, _INNER),
}


def measure(cluster: str, names: list[str], calls: int, repeats: int, folder: str) -> Any:
    """Each case's wall times, from building its pipeline to its last element."""
    local = fl.LocalCluster(workers=4, processes=2) if cluster == "local" else None
    where: Any = {"address": local.address} if local else {"processes": _EXECUTORS}
    text = data.file_of(Path(folder), "txt", calls)

    def seconds(name: str) -> float:
        started = time.perf_counter()
        count = sum(1 for _ in CASES[name](calls, text).distribute(**where))
        assert count == calls, f"{name} gave {count} elements of {calls}"
        return time.perf_counter() - started

    # Until every executor has started and imported this module, the cluster is not warm.
    pids: set[int] = set()
    while len(pids) < _EXECUTORS:
        pids.update(Dataset.range(1000).map(_sleepy_pid).distribute(**where))
    return {name: [seconds(name) for _ in range(repeats)] for name in names}


def _sleepy_pid(_: int) -> int:
    return sleepy(os.getpid())


def main() -> None:
    options = command.parser(__doc__, CASES, 2.0, "the ideal time of a measurement").parse_args()
    calls = max(round(options.seconds * _EXECUTORS / _SLEEP / _INNER), 1) * _INNER
    ideal = calls * _SLEEP / _EXECUTORS
    columns = []
    with command.scratch() as folder:
        for cluster, title in _CLUSTERS.items():
            command.progress(title)
            arguments = cluster, options.names, calls, options.repeats, folder
            columns.append(isolation.call("benchmarks.scaling:measure", *arguments))
    command.print_table(
        ["Place of the function", *_CLUSTERS.values()],
        [
            [f"`{name}`", *(f"{median(column[name]) / ideal:.2f}" for column in columns)]
            for name in options.names
        ],
        f"Wall time over the ideal {ideal:g} s, for {calls:,} sleeps of {_SLEEP * 1000:g} ms on "
        f"{_EXECUTORS} warm executors; medians of {options.repeats}. `interleave-many` has "
        f"{calls // _INNER:,} inputs.",
        command.setting("grpcio"),
    )


if __name__ == "__main__":
    main()
