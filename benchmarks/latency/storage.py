"""Files behind a filesystem that takes 50 ms over each request, beside one that takes none."""

import os
import time
from pathlib import Path
from typing import Any

import fsspec
from fsspec.spec import AbstractBufferedFile

import feedline as fl
from benchmarks import data
from benchmarks.latency.cold import LINES
from benchmarks.throughput.timing import rate
from benchmarks.throughput.workloads import tokenize

_FILES = 16


class Distant(fsspec.AbstractFileSystem):
    """Every name in it is one local file."""

    protocol = "distant"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        time.sleep(self.storage_options["seconds"])
        return {"name": path, "type": "file", "size": os.path.getsize(self.storage_options["file"])}

    def _open(self, path: str, mode: str, **options: Any) -> AbstractBufferedFile:
        return _DistantFile(self, path, mode, **options)


class _DistantFile(AbstractBufferedFile):
    def _fetch_range(self, start: int, end: int) -> bytes:
        time.sleep(self.fs.storage_options["seconds"])
        with open(self.fs.storage_options["file"], "rb") as file:
            return os.pread(file.fileno(), end - start, start)


fsspec.register_implementation(Distant.protocol, Distant, clobber=True)


def _tokens(line: str) -> Any:
    """Workers import this module for it, and so learn of the filesystem."""
    return tokenize(line)


def _rate(file: str, seconds: float, shuffled: bool) -> float:
    urls = [f"distant://{number}.txt" for number in range(_FILES)]
    lines = fl.read_text(urls, storage_options={"file": file, "seconds": seconds})
    ds = (lines.shuffle() if shuffled else lines).repeat().map(_tokens).batch(256)
    with iter(ds.distribute(processes=2)) as batches:
        next(batches)
        rate(batches, len, 1, 2)
        return rate(batches, len, 1, 4)


def latency(folder: str) -> Any:
    file = data.file_of(Path(folder), "txt", LINES)
    return {
        f"50 ms on each request to storage, {order}: of the rate with none": (
            _rate(file, 0.05, shuffled) / _rate(file, 0, shuffled), "{:.0%}"
        )
        for order, shuffled in (("in order", False), ("shuffled", True))
    }  # fmt: skip
