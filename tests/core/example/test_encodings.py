"""How records may be written. TensorFlow gives the same, except where a test says otherwise."""

import numpy as np
import pytest

from feedline_core.errors import DataError
from feedline_core.example.features import FixedLenFeature, RaggedFeature
from tests.core.example.encoding import (
    NO_KIND,
    UNKNOWN_FIELDS,
    entry,
    example,
    field,
    floats,
    integers,
    of_entries,
    varint,
)
from tests.core.example.harness import parse

LIST = {"a": RaggedFeature(np.int64)}
EXTREMES = [0, -1, 2**63 - 1, -(2**63), *(2**bits + d for bits in range(7, 63, 7) for d in (-1, 0))]

ACCEPTED = {
    "packed": (example(a=EXTREMES * 3), EXTREMES * 3),
    "unpacked": (example(a=integers(EXTREMES, packed=False)), EXTREMES),
    "empty record": (b"", []),
    "no entries": (of_entries(), []),
    "empty list": (example(a=integers([])), []),
    "empty packed run": (example(a=field(3, field(1, b""))), []),
    "no kind": (example(a=NO_KIND), []),
    "value before key": (of_entries(entry("a", integers([1]), value_first=True)), [1]),
    "repeated key": (of_entries(entry("a", floats([1])), entry("a", integers([2]))), [2]),
    "concatenated": (example(a=[1]) + example(a=[2, 3]) + example(b=[4]), [2, 3]),
    "unknown fields": (example(a=[1]).join(UNKNOWN_FIELDS), [1]),
    "unknown field after the list": (example(a=integers([1]) + b"\x20\x01"), [1]),
    "damage in an unwanted list": (example(a=[1], b=b"\xff\xff"), [1]),
    "keys that are nearly it": (example(**{"a": [1], "": [2], "a\0": [3], "aa": [4]}), [1]),
    "padded number": (example(a=field(3, field(1, b"\x81\x80\x00"))), [1]),
    "second packed run": (example(a=field(3, field(1, b"\x01") + field(1, b"\x02"))), [1]),
}
OVERLONG = b"\x80" * 10 + b"\x01"
REFUSED = {
    "text": b"not an example",
    "group": b"\x13\x14",
    "cut short": example(a=[1, 2, 3])[:-1],
    "unknown field among the entries": field(1, entry("a", integers([1])) + b"\x10\x01"),
    "entry with no value": of_entries(field(1, field(1, b"a"))),
    "unknown kind": example(a=field(4, b"")),
    "unfinished number": example(a=field(3, field(1, b"\x01\x80"))),
    "packed run after single values": example(a=field(3, b"\x08\x01" + field(1, b"\x02"))),
    **{
        f"overlong number at {at}": example(a=field(3, field(1, bytes(at) + OVERLONG + bytes(90))))
        for at in range(9)
    },
}
# TensorFlow returns what it finds before the end.
OVERRUNNING = {
    "cut between entries": example(a=[1], b=[2])[: -len(entry("b", integers([2])))],
    "unknown field": example(a=[1]) + b"\x12\x7f",
    "huge length": b"\x0a" + varint(2**63 - 1),
    "negative length": b"\x0a" + varint(-11),
}


@pytest.mark.parametrize(("record", "values"), ACCEPTED.values(), ids=ACCEPTED)
def test_accepted(record: bytes, values: list[int]) -> None:
    assert parse(LIST, record)["a"].tolist() == values
    assert parse(LIST, [record, record])["a"].tolist() == [values, values]


@pytest.mark.parametrize("name", REFUSED | OVERRUNNING)
def test_refused(name: str) -> None:
    with pytest.raises(DataError, match="ignore_errors"):
        parse(LIST, (REFUSED | OVERRUNNING)[name])


def test_a_feature_of_no_kind_empties_an_earlier_list_only_in_a_batch() -> None:
    record = example(a=[1]) + example(a=NO_KIND)
    assert parse(LIST, record)["a"].tolist() == [1]
    assert parse(LIST, [record])["a"].tolist() == [[]]
    assert parse({"a": FixedLenFeature([], np.int64)}, [record])["a"].tolist() == [1]


def test_the_last_scalar_counts_however_each_is_written() -> None:
    scalar = {"a": FixedLenFeature([], np.int64)}
    usual, unusual = example(a=[1]), example(a=integers([2], packed=False))
    batch = [usual + unusual, unusual + usual, example(a=[0.5, 0.5]) + usual]
    assert parse(scalar, batch)["a"].tolist() == [2, 1, 1]


def test_floats_keep_their_bits() -> None:
    bits = np.array([0x7FA00001, 0x80000000, 1], "<u4")  # A signalling NaN, -0 and a denormal.
    record = example(a=field(2, field(1, bits.tobytes())))
    assert parse({"a": FixedLenFeature([3], np.float32)}, record)["a"].tobytes() == bits.tobytes()


def test_many_keys_that_differ_in_one_place() -> None:
    keys = [
        "x" * at + mark + "x" * rest for at in range(20) for rest in (0, 9, 150) for mark in "ab"
    ]
    record = example(**{key: [number] for number, key in enumerate(keys)})
    parsed = parse({key: FixedLenFeature([], np.int64) for key in keys[::2]}, record)
    assert parsed == {key: number for number, key in enumerate(keys) if number % 2 == 0}
