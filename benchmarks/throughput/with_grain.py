"""The workloads in Grain, with worker processes and no reading threads, which only slow it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import grain
from absl import flags

from benchmarks.throughput import workloads
from benchmarks.throughput.workloads import BATCH, WORKERS, files

flags.FLAGS.mark_as_parsed()


def in_processes(batches: grain.MapDataset[Any]) -> Iterable[Any]:
    serial = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    return serial.mp_prefetch(grain.MultiprocessingOptions(WORKERS, per_worker_buffer_size=4))


def images(folder: Path) -> Iterable[Any]:
    paths = grain.MapDataset.source(files(folder, "jpg")).shuffle(0).repeat()
    return in_processes(paths.map(workloads.load_with_opencv).batch(BATCH["images"]))


def large(folder: Path) -> Iterable[Any]:
    rows = grain.MapDataset.source(workloads.large_arrays()).repeat()
    return in_processes(rows.batch(BATCH["large"]))


def python(folder: Path) -> Iterable[Any]:
    """Grain has no reader for text files, so it gets their lines in memory."""
    lines = grain.MapDataset.source(Path(files(folder, "txt")[0]).read_text().splitlines())
    return in_processes(lines.repeat().map(workloads.tokenize).batch(BATCH["python"]))
