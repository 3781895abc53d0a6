"""The workloads in Ray Data, on a local cluster. Functions get blocks, which is its fastest way."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.throughput import workloads
from benchmarks.throughput.workloads import BATCH, WORKERS, files
from tests.frameworks.local_ray import local_ray

_BLOCK_ROWS = 500_000
_PASSES = 200


def _batches(build: Callable[[Any], Any], size: int | None) -> Iterator[Any]:
    with local_ray(num_cpus=WORKERS):
        from ray import data

        data.DataContext.get_current().enable_progress_bars = False
        for batch in build(data).iter_batches(batch_size=size):
            yield batch["x"]


def _each(fn: Callable[[Any], Any], column: str) -> Callable[[Any], Any]:
    return lambda block: {"x": np.array([fn(item) for item in block[column].tolist()])}


def small_single(folder: Path) -> Iterator[int]:
    with local_ray(num_cpus=WORKERS):
        from ray import data

        numbers = data.range(2000 * _BLOCK_ROWS // 10, override_num_blocks=2000)
        for row in numbers.map(lambda row: {"x": workloads.increment(row["id"])}).iter_rows():
            yield row["x"]


def small_chunked(folder: Path) -> Iterator[int]:
    def build(data: Any) -> Any:
        numbers = data.range(2000 * _BLOCK_ROWS, override_num_blocks=2000)
        return numbers.map_batches(_each(workloads.increment, "id"), batch_size=None)

    return chain.from_iterable(batch.tolist() for batch in _batches(build, None))


def python(folder: Path) -> Iterator[np.ndarray]:
    def build(data: Any) -> Any:
        lines = data.read_text(files(folder, "txt") * _PASSES, override_num_blocks=8 * _PASSES)
        return lines.map_batches(_each(workloads.tokenize, "text"), batch_size=None)

    return _batches(build, BATCH["python"])


def images(folder: Path) -> Iterator[np.ndarray]:
    def build(data: Any) -> Any:
        paths = data.from_items(files(folder, "jpg") * _PASSES, override_num_blocks=_PASSES)
        return paths.map_batches(_each(workloads.load_with_opencv, "item"), batch_size=None)

    return _batches(build, BATCH["images"])
