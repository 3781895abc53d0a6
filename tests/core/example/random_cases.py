"""Seeded features, with records that mostly fit them and are encoded in many ways."""

import itertools
import math
import random
from typing import Any

import numpy as np

from feedline_core.example.features import (
    Feature,
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from tests.core.example import encoding

DTYPES = [np.int64, np.float32, bytes]
KEYED_PARTITIONS = ["RowSplits", "RowLengths", "RowStarts", "RowLimits", "ValueRowIds"]

Lists = dict[str, tuple[Any, list[Any]]]  # For each key, its dtype and its values.


def random_case(seed: int) -> tuple[dict[str, Feature], list[Any]]:
    """The features, and a block's elements: all single records, or all lists of them."""
    rng = random.Random(seed)
    stems = ["f", "é", "eight_b", "a/rather/long/name/"]
    features = {f"{rng.choice(stems)}{at}": _feature(rng, at) for at in range(rng.randint(1, 5))}
    if rng.random() < 0.35:
        return features, [_record(rng, features) for _ in range(6)]
    sizes = [3] * 4 if rng.random() < 0.5 else [rng.randint(0, 4) for _ in range(4)]
    return features, [[_record(rng, features) for _ in range(size)] for size in sizes]


def mutated(rng: random.Random, record: bytes) -> bytes:
    data = bytearray(record)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at = rng.randint(0, len(data))
        byte = bytes([rng.choice([0, 1, 8, 10, 13, 18, 26, 127, 128, 255, rng.randrange(256)])])
        huge = encoding.varint(rng.choice([2**31, 2**32 + 1, 2**63 - 1, -1, -9]))
        size, patch = rng.choice(
            [
                *[(1, byte)] * 4,
                (0, byte),
                (1, b""),
                (1, huge),
                (len(huge), huge),
                (11, b"\xff" * 11),
                (len(data), b""),
                (len(data), rng.randbytes(rng.randint(1, 20))),
            ]
        )
        data[at : at + size] = patch
    return bytes(data)


def _values(rng: random.Random, dtype: Any, count: int) -> list[Any]:
    if dtype is bytes:
        return [rng.randbytes(rng.choice([0, 1, 5, 140])) for _ in range(count)]
    if dtype is np.float32:
        return [rng.choice([rng.random(), -0.0, math.inf, -2.5]) for _ in range(count)]
    bounds = [2 ** rng.choice([1, 7, 8, 15, 33, 63]) for _ in range(count)]
    return [rng.randrange(-bound * (bound > 2**30), bound) for bound in bounds]


def _feature(rng: random.Random, at: int) -> Feature:
    dtype, shape = rng.choice(DTYPES), rng.choice([(), (), (1,), (3,), (2, 2)])
    kind = rng.randrange(7)
    if kind < 2:
        return FixedLenFeature(
            shape, dtype, _values(rng, dtype, math.prod(shape)) if kind else None
        )
    if kind == 2:
        return FixedLenSequenceFeature(
            shape, dtype, True, rng.choice([None, *_values(rng, dtype, 1)])
        )
    if kind == 3:
        return VarLenFeature(dtype)
    if kind == 4:
        keys, size = rng.choice([(f"i{at}", 9), ([f"i{at}", f"j{at}"], [9, 9])])
        return SparseFeature(keys, f"v{at}", dtype, size, rng.random() < 0.3)
    partitions = [
        RaggedFeature.UniformRowLength(rng.randint(1, 3))
        if rng.random() < 0.3
        else getattr(RaggedFeature, rng.choice(KEYED_PARTITIONS))(f"p{at}_{depth}")
        for depth in range(rng.randint(0, 3))
    ]
    return RaggedFeature(dtype, rng.choice([None, f"v{at}"]), partitions, np.int64, True)


def _lists(rng: random.Random, name: str, feature: Feature) -> Lists:
    count, lists = rng.randint(0, 3), {}
    if isinstance(feature, FixedLenFeature):
        count = math.prod(feature.shape)
    elif isinstance(feature, FixedLenSequenceFeature):
        count *= math.prod(feature.shape)
    elif isinstance(feature, SparseFeature):
        keys = [feature.index_key] if isinstance(feature.index_key, str) else feature.index_key
        lists = {key: (np.int64, rng.sample(range(9), count)) for key in keys}
    elif isinstance(feature, RaggedFeature):
        for partition in feature.partitions:
            if isinstance(partition, RaggedFeature.UniformRowLength):
                count *= partition.length
                continue
            # Row ids cannot tell of empty rows at the end.
            lengths = [rng.randint(row == count - 1, 2) for row in range(count)]
            lists[partition.key] = np.int64, _described(type(partition).__name__, lengths)
            count = sum(lengths)
    if not lists and not isinstance(feature, FixedLenFeature) and rng.random() < 0.2:
        count *= 20  # Long lists are decoded in another way.
    key = getattr(feature, "value_key", None) or name
    return {**lists, key: (feature.dtype, _values(rng, feature.dtype, count))}


def _described(partition: str, lengths: list[int]) -> list[int]:
    splits = [0, *itertools.accumulate(lengths)]
    ids = [row for row, length in enumerate(lengths) for _ in range(length)]
    forms = [splits, lengths, splits[:-1], splits[1:], ids]
    return forms[KEYED_PARTITIONS.index(partition)]


def _entry(rng: random.Random, key: str, dtype: Any, values: list[Any]) -> bytes:
    if dtype is bytes:
        feature = encoding.strings(values)
    else:
        encode = encoding.floats if dtype is np.float32 else encoding.integers
        feature = encode(values, packed=rng.random() < 0.7)
    return encoding.entry(key, feature, value_first=rng.random() < 0.1)


def _record(rng: random.Random, features: dict[str, Feature]) -> bytes:
    def junk(key: str) -> bytes:
        dtype = rng.choice(DTYPES)
        return _entry(rng, key, dtype, _values(rng, dtype, rng.randint(0, 3)))

    earlier, entries, later = [], [junk("unwanted")], []
    for name, feature in features.items():
        lists, luck = _lists(rng, name, feature), rng.random()
        # TensorFlow checks a record's lists against each other only loosely, so those always agree.
        alone = len(lists) == 1 and not getattr(feature, "partitions", None)
        optional = not isinstance(feature, FixedLenFeature) or feature.default_value is not None
        if alone and luck < (0.2 if optional else 0.02):
            continue
        for key, (dtype, values) in lists.items():
            entries.append(_entry(rng, key, dtype, values))
            if rng.random() < 0.1:
                earlier.append(junk(key))
            if alone and luck > 0.9:
                later.append(junk(key) if luck > 0.96 else encoding.entry(key, encoding.NO_KIND))
    rng.shuffle(entries)
    entries = earlier + entries + later
    cut = rng.randint(0, len(entries))
    parts = [entries] if rng.random() < 0.7 else [entries[:cut], entries[cut:]]
    messages = [encoding.of_entries(*part) for part in parts]
    if rng.random() < 0.2:
        messages.insert(rng.randint(0, len(messages)), rng.choice(encoding.UNKNOWN_FIELDS))
    return b"".join(messages)
