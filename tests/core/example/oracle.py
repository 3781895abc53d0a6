"""Records TensorFlow's answers to the random cases, so that the tests need no TensorFlow.

Run it where TensorFlow is installed: python -m tests.core.example.oracle
"""

import dataclasses
import hashlib
import importlib
from pathlib import Path
from typing import Any

import numpy as np

from feedline_core.example.features import Feature
from feedline_core.tensors import RaggedTensor, SparseTensor
from tests.core.example.harness import plain
from tests.core.example.random_cases import random_case

ANSWERS = Path(__file__).with_name("tensorflow_answers.txt")
CASES = 500


def digest(answers: list[Any]) -> str:
    return hashlib.sha256(repr(answers).encode()).hexdigest()[:12]


def for_tensorflow(value: Any) -> Any:
    tf = importlib.import_module("tensorflow")
    if dataclasses.is_dataclass(value):
        cls = getattr(
            tf.io if isinstance(value, Feature) else tf.io.RaggedFeature, type(value).__name__
        )
        return cls(**for_tensorflow(vars(value)))
    if isinstance(value, dict):
        return {key: for_tensorflow(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(for_tensorflow, value))
    if isinstance(value, type):
        return tf.string if value is bytes else tf.as_dtype(value)
    return value


def answer(features: dict[str, Feature], element: Any) -> Any:
    tf = importlib.import_module("tensorflow")

    def ours(tensor: Any) -> Any:
        if isinstance(tensor, tf.SparseTensor):
            return SparseTensor(*map(ours, (tensor.indices, tensor.values, tensor.dense_shape)))
        if isinstance(tensor, tf.RaggedTensor):
            return RaggedTensor(ours(tensor.values), np.asarray(tensor.row_splits))
        return tensor.numpy()

    try:
        parsed = tf.io.parse_example(tf.constant(element, tf.string), for_tensorflow(features))
    except tf.errors.InvalidArgumentError, ValueError:
        return "refused"
    return plain({name: ours(tensor) for name, tensor in parsed.items()})


if __name__ == "__main__":
    lines = [
        digest([answer(features, element) for element in elements])
        for features, elements in map(random_case, range(CASES))
    ]
    ANSWERS.write_text("\n".join(lines) + "\n")
