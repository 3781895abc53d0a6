"""The workloads in Feedline, with every setting at its default."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks.throughput import workloads
from benchmarks.throughput.workloads import BATCH, SIDE, WORKERS, files


def _load(path: str, rng: np.random.Generator) -> np.ndarray:
    return fl.image.random_resized_crop(Path(path).read_bytes(), SIDE, rng)


def _images(folder: Path) -> fl.Dataset:
    paths = fl.Dataset.list_files(folder / "*.jpg").shuffle().repeat()
    return paths.random_map(_load).batch(BATCH["images"])


def _large(folder: Path) -> fl.Dataset:
    return fl.Dataset.from_tensor_slices(workloads.large_arrays()).repeat().batch(BATCH["large"])


def _small(folder: Path) -> fl.Dataset:
    return fl.Dataset.range(10**12).map(workloads.increment)


def _arrays(folder: Path) -> fl.Dataset:
    rows = fl.Dataset.from_tensor_slices(workloads.labelled_rows())
    return rows.shuffle().repeat().batch(BATCH["arrays"])


def _records(folder: Path) -> fl.Dataset:
    batches = fl.read_tfrecord(files(folder, "tfrecord")).repeat().batch(BATCH["records"])
    return batches.parse_example(workloads.scalar_features())


def _python(folder: Path) -> fl.Dataset:
    tokens = fl.read_text(files(folder, "txt")).repeat().map(workloads.tokenize)
    return tokens.batch(BATCH["python"])


PIPELINES: dict[str, Callable[[Path], fl.Dataset]] = {
    "images": _images, "large": _large, "remote": _large, "small": _small, "arrays": _arrays,
    "records": _records, "python": _python,
}  # fmt: skip


def served(workload: str, ds: fl.Dataset, processes: int = WORKERS) -> Iterator[Any]:
    return (
        _over_tcp(ds, processes)
        if workload == "remote"
        else iter(ds.distribute(processes=processes))
    )


def _over_tcp(ds: fl.Dataset, processes: int) -> Iterator[Any]:
    # The embedded cluster has Unix sockets; this one has TCP, as tf.data service does.
    with fl.LocalCluster(workers=1, processes=processes) as cluster:
        yield from ds.distribute(cluster.address, transport="grpc")


def __getattr__(workload: str) -> Callable[[Path], Iterator[Any]]:
    """Like the peers' modules, this has a function for each workload."""
    if workload not in PIPELINES:
        raise AttributeError(workload)
    return lambda folder: served(workload, PIPELINES[workload](folder))
