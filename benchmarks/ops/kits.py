"""One set of names for both libraries, so that most cases are written once."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import feedline as fl
from benchmarks import data


class Kit:
    """Inputs of `n` elements, as datasets of one library."""

    def __init__(self, dataset: Any, features: Any, n: int, folder: Path) -> None:
        self.Dataset, self._features, self.n, self._folder = dataset, features, n, folder

    @classmethod
    def feedline(cls, n: int, folder: Path) -> Kit:
        return cls(fl.Dataset, fl, n, folder)

    @classmethod
    def tensorflow(cls, n: int, folder: Path) -> Kit:
        return cls(tf.data.Dataset, tf.io, n, folder)

    @property
    def range(self) -> Any:
        return self.Dataset.range(self.n)

    def part(self, parts: int) -> Any:
        return self.Dataset.range(self.n // parts)

    @property
    def sequences(self) -> Any:
        """Rows of 1 to 32 tokens."""
        splits = np.cumsum([0, *np.random.default_rng(0).integers(1, 33, self.n)])
        tokens = np.ones(splits[-1], np.int32)
        if self.Dataset is fl.Dataset:
            return self.Dataset.from_tensor_slices(fl.RaggedTensor(tokens, splits))
        # tf.data types the rows as ragged, which `padded_batch` refuses; a map makes them dense.
        rows = self.Dataset.from_tensor_slices(tf.RaggedTensor.from_row_splits(tokens, splits))
        return filled(rows.map(tf.identity).cache())

    @property
    def examples(self) -> Any:
        return self.Dataset.from_tensor_slices(np.array(data.examples(self.n), object))

    @property
    def features(self) -> dict[str, Any]:
        fixed = self._features.FixedLenFeature
        return {name: fixed((), dtype) for name, dtype in data.FEATURES.items()}

    def file(self, kind: str) -> str:
        return data.file_of(self._folder, kind, self.n)


def filled(cache: Any) -> Any:
    """Reads `cache` once. The filter spares the Python iterator."""
    drain(cache.filter(lambda _: False))
    return cache


def drain(dataset: Any) -> None:
    for _ in dataset:
        pass
