"""Runs a pipeline, and writes down what it gave in a form that is the same for both libraries.

An array is `dtype<shape>values`. In a spec, `?` is an unknown size and `*` an unknown rank.
"""

import itertools
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).with_name("tensorflow_answers.json")
LIMIT = 40  # Elements that are read. More than any finite pipeline here has.


def recorded():
    return json.loads(RECORDED.read_text(encoding="utf-8"))


def answer(pipeline, library):
    """`elements`, `spec` and `cardinality`; or, with `refused`, the elements before the error."""
    found = {"elements": []}
    try:
        result = pipeline(library)
        is_dataset = isinstance(result, library.Dataset)
        for element in itertools.islice(result, LIMIT) if is_dataset else [result]:
            text = _nest(element, lambda leaf: _leaf(leaf, library))
            found["elements"].append(text.replace(str(library.folder), "FOLDER"))
    except library.refusal as error:
        return found | {"refused": type(error).__name__}
    if is_dataset:
        found["cardinality"] = int(result.cardinality())
        try:
            found["spec"] = _nest(result.element_spec, _spec)
        except library.refusal:
            found["spec"] = "refused"
    return found


def _nest(value, leaf):
    if isinstance(value, Mapping):
        items = ",".join(f"{key}:{_nest(value[key], leaf)}" for key in sorted(value))
        return f"{'' if type(value) is dict else type(value).__name__}{{{items}}}"
    if isinstance(value, tuple):
        items = ",".join(_nest(item, leaf) for item in value)
        return f"{'' if type(value) is tuple else type(value).__name__}({items})"
    return leaf(value)


def _leaf(value, library):
    kind = type(value).__name__
    if value is None:
        return "None"
    if isinstance(value, library.Dataset):
        return f"Dataset[{','.join(_leaf(item, library) for item in value)}]"
    if kind == "SparseTensor":
        parts = (value.indices, value.values, value.dense_shape)
    elif kind == "RaggedTensor":
        parts = (value.values, value.row_splits)
    else:
        return _array(value.numpy() if hasattr(value, "numpy") else value)
    return f"{kind}({','.join(_leaf(part, library) for part in parts)})"


def _array(value):
    array = np.array(value, object) if isinstance(value, bytes | str) else np.asarray(value)
    dtype, items = array.dtype.name, array.ravel().tolist()
    if array.dtype == object:
        dtype = "+".join(sorted({type(item).__name__ for item in items})) or "object"
        items = [item.encode() if isinstance(item, str) else item for item in items]
    return f"{dtype}{_shape(array.shape)}{' '.join(map(repr, items))}"


def _spec(spec):
    kind = type(spec).__name__
    if spec is None or kind == "NoneTensorSpec":
        return "None"
    if kind == "DatasetSpec":
        return f"Dataset[{_nest(spec.element_spec, _spec)}]"
    dtype = "bytes" if spec.dtype.name == "string" else spec.dtype.name
    unranked = spec.shape is None or getattr(spec.shape, "rank", 0) is None
    return f"{kind.removesuffix('Spec')}:{dtype}{'<*>' if unranked else _shape(spec.shape)}"


def _shape(shape):
    return f"<{','.join('?' if size is None else str(size) for size in shape)}>"
