"""Reduces streams to the JSON values that recordings store. The encoding must never change."""

import hashlib
import itertools
import json
from collections.abc import Mapping

import numpy as np

HEAD_LENGTH = 3
NEXT_EPOCH_LENGTH = 12


def encode_value(value, *, include_dtypes=False):
    """Returns `value` as JSON data. `include_dtypes` adds each array's dtype and shape."""

    def encode(item):
        return encode_value(item, include_dtypes=include_dtypes)

    if isinstance(value, np.ndarray):
        items = encode(value.tolist())
        return [value.dtype.name, list(value.shape), items] if include_dtypes else items
    if isinstance(value, np.generic):
        return encode(value.item())
    if isinstance(value, bytes):
        return repr(value)
    if isinstance(value, Mapping):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    for names in (("indices", "values", "dense_shape"), ("values", "row_splits")):
        if all(hasattr(value, name) for name in names):  # A SparseTensor or a RaggedTensor.
            return {name: encode(getattr(value, name)) for name in names}
    return value


def summarize_elements(elements):
    """Returns the element count, a digest of all elements, and the first few as a preview."""
    elements = list(elements)
    encoded = json.dumps(encode_value(elements, include_dtypes=True), sort_keys=True)
    head = [json.dumps(encode_value(item), sort_keys=True) for item in elements[:HEAD_LENGTH]]
    return {
        "count": len(elements),
        "head": [text[:160] for text in head],
        "sha256": hashlib.sha256(encoded.encode()).hexdigest()[:16],
    }


def summarize_continuation(case, dataset, iterator):
    """Summarizes the rest of `iterator`, then the start of the next epoch of `dataset`."""
    with iterator:
        summary = {"tail": summarize_elements(itertools.islice(iterator, case.tail_limit))}
    if case.tail_limit is not None:
        dataset.set_epoch(case.epoch + 1)
    if case.has_reproducible_next_epoch:
        with iter(dataset) as next_iterator:
            elements = itertools.islice(next_iterator, NEXT_EPOCH_LENGTH)
            summary["next_epoch"] = summarize_elements(elements)
    return summary
