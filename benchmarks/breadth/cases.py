"""Each pipeline in Feedline, and as a map-style dataset and a collation for the peers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import feedline as fl
from benchmarks import data
from feedline import Dataset

_ROWS = 20_000
_LEAVES = [f"leaf{number}" for number in range(100)]
_LINES = data.lines(1000)


def _leaves(number: int) -> dict[str, float]:
    return dict.fromkeys(_LEAVES, number / 7)


def _string(number: int) -> str:
    return _LINES[number % len(_LINES)].upper()


def _tokens(number: int) -> np.ndarray:
    return np.arange(1 + number * 7919 % 200, dtype=np.int32)


def _sparse(number: int) -> fl.SparseTensor:
    places = np.arange(number % 20)[:, None] * 37
    return fl.SparseTensor(places, np.ones(len(places), np.float32), (1000,))


def _row(number: int) -> np.ndarray:
    return np.full(64, number, np.float32)


def _padded(rows: Sequence[np.ndarray]) -> np.ndarray:
    batch = np.zeros((len(rows), max(map(len, rows))), rows[0].dtype)
    for into, row in zip(batch, rows, strict=True):
        into[: len(row)] = row
    return batch


def _by_leaf(rows: Sequence[dict[str, Any]]) -> dict[str, np.ndarray]:
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _joined(rows: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(rows), np.cumsum([len(row) for row in rows])


@dataclass(frozen=True)
class Case:
    build: Callable[[Path, int], Dataset]  # Endless, in batches of that size.
    load: Callable[[int], Any] | None = None
    collate: Callable[[Sequence[Any]], Any] = list


@dataclass(frozen=True)
class Loaded:
    """A map-style dataset, which every system shuffles and repeats."""

    load: Callable[[int], Any]

    def __len__(self) -> int:
        return _ROWS

    def __getitem__(self, index: int) -> Any:
        return self.load(index)


def _samples(load: Callable[[int], Any]) -> Dataset:
    return Dataset.from_sequence(Loaded(load)).shuffle().repeat()


def _batches(read: Callable[[str], Dataset], kind: str, rows: int) -> Case:
    return Case(lambda folder, n: read(data.file_of(folder, kind, rows)).repeat().batch(n))


CASES = {
    "arrays": Case(lambda _, n: _samples(_row).batch(n), _row, np.stack),
    "100-leaves": Case(lambda _, n: _samples(_leaves).batch(n), _leaves, _by_leaf),
    "strings": Case(lambda _, n: _samples(_string).batch(n), _string),
    "padded": Case(lambda _, n: _samples(_tokens).padded_batch(n), _tokens, _padded),
    "ragged": Case(lambda _, n: _samples(_tokens).ragged_batch(n), _tokens, _joined),
    "sparse": Case(lambda _, n: _samples(_sparse).batch(n)),
    "parquet": _batches(fl.read_parquet, "parquet", 25 * _ROWS),
    "webdataset": _batches(fl.read_webdataset, "tar", _ROWS),
    "filter-shuffle": Case(
        lambda _, n: Dataset.counter().filter(lambda x: x % 3).shuffle(10_000).map(_row).batch(n)
    ),
    "pack": Case(lambda _, n: _samples(_tokens).pack(512).batch(n)),
}
