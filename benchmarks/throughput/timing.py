"""One measurement: the steady rate of one system's endless pipeline, and its memory."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np
import psutil

from benchmarks.throughput.workloads import CONSUMERS, LEAVES, WORKERS

_MEMORY_SAMPLES = 4
# Pipelines last as long as the process. Closing Ray's may end that before it has answered.
_open: list[Iterator[Any]] = []


def measure(pipeline: str, workload: str, folder: str, *spans: float) -> tuple[float, int]:
    _open.append(elements := iter(resolve_name(pipeline)(Path(folder))))
    return steady(elements, workload, *spans)


def measure_side_by_side(pipeline: str, workload: str, folder: str, *spans: float) -> Any:
    context = multiprocessing.get_context("fork")
    with context.Manager() as manager, ProcessPoolExecutor(WORKERS, context) as pool:
        arguments = manager.Barrier(WORKERS), pipeline, workload, folder, *spans
        futures = [pool.submit(_measure_with_others, *arguments) for _ in range(WORKERS)]
        return [sum(each) for each in zip(*(f.result() for f in futures), strict=True)]


def _measure_with_others(
    start: Any, pipeline: str, workload: str, folder: str, *spans: float
) -> Any:
    next(elements := iter(resolve_name(pipeline)(Path(folder))))
    start.wait()
    return steady(elements, workload, *spans)


def steady(elements: Iterator[Any], workload: str, warm_up: float, seconds: float) -> Any:
    """The warm-up starts at the first element, so that no system's start-up counts."""
    _check(next(elements), workload)
    # Reading the clock for each single number would cost more than fetching it.
    arguments = elements, CONSUMERS[workload], 1000 if workload == "small" else 1
    peak = 0
    for _ in range(_MEMORY_SAMPLES):
        rate(*arguments, warm_up / _MEMORY_SAMPLES / 2)
        peak = max(peak, _memory())
    rate(*arguments, warm_up / 2)  # Buffers have filled while the memory was read.
    return rate(*arguments, seconds), max(peak, _memory())


def rate(elements: Iterator[Any], consume: Callable[[Any], int], step: int, span: float) -> float:
    items, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < span:
        items += consume(next(elements)) + sum(map(consume, islice(elements, step - 1)))
    return items / elapsed


def _memory() -> int:
    """Of this process and all beneath it, with each shared page counted once."""
    total, this = 0, psutil.Process()
    for process in (this, *this.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total


def _check(element: Any, workload: str) -> None:
    if isinstance(element, dict):
        element = tuple(element.values())
    leaves = map(np.asarray, element if isinstance(element, tuple | list) else [element])
    found = sorted((leaf.shape, leaf.dtype.name) for leaf in leaves)
    assert found == sorted(LEAVES[workload]), f"{workload} gave {found}"
