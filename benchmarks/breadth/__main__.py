"""Samples per second for other kinds of element and pipeline, through every interface."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

import feedline as fl
from benchmarks import command, isolation
from benchmarks.breadth.cases import CASES
from benchmarks.handles import rate

_HERE = "benchmarks.breadth"
_SIZES = [8, 512]
_OURS = ["In-process", "Embedded", "gRPC", "2 ranks", "Handle", "2 devices"]
_PEERS = ["Grain, in-process", "DataLoader, in-process", "DataLoader, 2 workers"]


def _rates(ds: fl.Dataset, address: str, seconds: float) -> list[float]:
    def timed(*iterators: fl.Iterator, batches: int = 1) -> float:
        with ExitStack() as stack:
            return batches * rate(zip(*map(stack.enter_context, iterators), strict=True), seconds)

    def holder() -> fl.Iterator:
        (iterator := iter(embedded)).string_handle()
        return iterator

    embedded = ds.distribute(processes=2)
    ranks = [ds.distribute(address, job="both", rank=rank, world_size=2) for rank in range(2)]
    return [
        timed(iter(ds)),
        timed(iter(embedded)),
        timed(iter(ds.distribute(address, transport="grpc"))),
        timed(*map(iter, ranks)),
        timed(holder()),
        timed(fl.MultiDeviceIterator(embedded, ["cpu", "cpu"]), batches=2),
    ]


def measure(name: str, folder: str, seconds: float) -> list[list[float]]:
    with fl.LocalCluster(workers=1, processes=2) as cluster:
        pipelines = [CASES[name].build(Path(folder), size) for size in _SIZES]
        return [_rates(ds, cluster.address, seconds) for ds in pipelines]


def main() -> None:
    options = command.parser(__doc__, CASES, 1.0, "the length of a measurement").parse_args()
    rows = []
    with command.scratch() as folder:
        for name in options.names:
            command.progress(name)
            calls = [("__main__", folder)] + [("peers", _SIZES)] * bool(CASES[name].load)
            runs = [
                np.hstack(
                    [
                        isolation.call(f"{_HERE}.{module}:measure", name, of, options.seconds)
                        for module, of in calls
                    ]
                )
                for _ in range(options.repeats)
            ]
            for size, rates in zip(_SIZES, np.median(runs, axis=0), strict=True):
                cells = [f"{size * each / 1000:,.0f}" for each in rates] + [""] * len(_PEERS)
                rows.append([f"`{name}`", str(size), *cells[: len(_OURS + _PEERS)]])
    command.print_table(
        ["Pipeline", "Batch", *_OURS, *_PEERS],
        rows,
        f"Thousands of samples per second, with 2 executors; medians of {options.repeats}. One "
        "process reads for both ranks.",
        command.setting("torch", "grain", "grpcio"),
    )


if __name__ == "__main__":
    main()
