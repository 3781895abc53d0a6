"""Each kind of feature. TensorFlow gives the same, except where a test says otherwise."""

from typing import Any

import numpy as np
import pytest

from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.example.features import (
    FixedLenFeature,
    FixedLenSequenceFeature,
    RaggedFeature,
    SparseFeature,
    VarLenFeature,
)
from feedline_core.ops.parsing import ParseExample
from feedline_core.specs import RaggedTensorSpec, SparseTensorSpec, TensorSpec
from feedline_core.tensors import SparseTensor
from tests.core.example.encoding import example, integers
from tests.core.example.harness import parse

R = RaggedFeature


def test_fixed_features_and_their_defaults() -> None:
    features = {
        "n": FixedLenFeature([], np.int64, -1),
        "x": FixedLenFeature([2, 1], np.float32, [7, 8]),
        "s": FixedLenFeature([2], bytes, ["é", b"\0"]),
    }
    record = example(n=[5], x=[0.5, 1.5], s=[b"", b"b\0"])
    batch = parse(features, [record, b""])
    assert batch["n"].tolist() == [5, -1]
    assert batch["x"].tolist() == [[[0.5], [1.5]], [[7], [8]]]
    assert batch["s"].tolist() == [[b"", b"b\0"], ["é".encode(), b"\0"]]
    assert [each.dtype for each in batch.values()] == [np.int64, np.float32, object]
    assert type(parse(features, record)["n"]) is np.int64


def test_large_strings() -> None:
    images = [bytes([number]) * 20_000 for number in range(3)]
    records = [example(image=[image]) for image in images]
    features = {"image": FixedLenFeature([], bytes, b"none")}
    assert parse(features, records)["image"].tolist() == images
    assert parse(features, [*records, b""])["image"].tolist() == [*images, b"none"]


def test_sequences_are_padded_to_the_longest_of_their_batch() -> None:
    features = {"a": FixedLenSequenceFeature([2], np.int64, True, 9)}
    padded = parse(features, [example(a=[1, 2]), example(a=[3, 4, 5, 6]), b""])["a"]
    assert padded.tolist() == [[[1, 2], [9, 9]], [[3, 4], [5, 6]], [[9, 9], [9, 9]]]
    assert parse(features, b"")["a"].shape == (0, 2)


def test_var_len() -> None:
    features = {"a": VarLenFeature(bytes)}
    assert parse(features, example(a=[b"x"]))["a"] == SparseTensor([[0]], [b"x"], [1])
    batch = parse(features, [b"", example(a=[b"x", b"y"])])["a"]
    assert batch == SparseTensor([[1, 0], [1, 1]], [b"x", b"y"], [2, 2])


@pytest.mark.parametrize("far", [4, -1, 2**63 - 1])
def test_sparse_indices_are_sorted_and_may_lie_outside(far: int) -> None:
    record = example(i=[3, 0, 3], j=[2, far, 1], v=[10, 20, 30])
    feature = SparseFeature(["i", "j"], "v", np.int64, [4, 5])
    expected = SparseTensor([[0, far], [3, 1], [3, 2]], [20, 30, 10], [4, 5])
    assert parse({"a": feature}, record) == {"a": expected}


@pytest.mark.parametrize(
    ("partition", "numbers"),
    [
        (R.RowSplits, [0, 0, 2, 3]),
        (R.RowLengths, [0, 2, 1]),
        (R.RowStarts, [0, 0, 2]),
        (R.RowLimits, [0, 2, 3]),
        (R.ValueRowIds, [1, 1, 2]),
    ],
)
def test_partitions(partition: Any, numbers: list[int]) -> None:
    features = {"flat": R(np.int64, "v"), "cut": R(np.int64, "v", [partition("p")])}
    record, rows = example(v=[7, 8, 9], p=numbers), [[], [7, 8], [9]]
    assert parse(features, record)["cut"].tolist() == rows
    batch = parse(features, [record, b"", record])
    assert batch["cut"].tolist() == [rows, [], rows]
    assert batch["flat"].tolist() == [[7, 8, 9], [], [7, 8, 9]]


def cut_by(partition: Any) -> RaggedFeature:
    return R(np.int64, partitions=[partition("p")])


@pytest.mark.parametrize(
    ("feature", "lists", "message"),
    [
        (FixedLenFeature([], np.int64), {"b": [1]}, "lacks feature 'a'"),
        (FixedLenFeature([], np.int64, 0), {"a": integers([])}, "0 values of feature 'a'"),
        (FixedLenFeature([], np.int64), {"a": [1, 2]}, r"2 values .* shape \(\) needs 1"),
        (FixedLenFeature([2], bytes), {"a": [b"x"]}, "1 value of"),
        (FixedLenFeature([], np.float32), {"a": [1]}, "as np.int64, not as np.float32"),
        (VarLenFeature(bytes), {"a": integers([])}, "as np.int64, not as bytes"),
        (FixedLenSequenceFeature([2], np.int64, True), {"a": [1]}, "a multiple of 2"),
        (SparseFeature("i", "v", np.int64, 5), {"i": [1], "v": [1, 2]}, "one index in 'i'"),
        (R(np.int64, None, [R.UniformRowLength(2)]), {"a": [1]}, "rows of length 2"),
        # TensorFlow checks these only with validate=True, and then not all of them.
        (cut_by(R.RowSplits), {"a": [1, 2], "p": [1, 2]}, "RowSplits in 'p'"),
        (cut_by(R.RowSplits), {"a": [1, 2], "p": [0, 3, 2]}, "RowSplits"),
        (cut_by(R.RowLimits), {"a": [1, 2], "p": [1]}, "RowLimits"),
        (cut_by(R.RowStarts), {"a": [1, 2]}, "RowStarts"),
        (cut_by(R.RowLengths), {"a": [1], "p": [2**63 - 1, 2**63 - 1, 3]}, "RowLengths"),
        (cut_by(R.ValueRowIds), {"a": [1, 2], "p": [1, 0]}, "ValueRowIds"),
        (cut_by(R.ValueRowIds), {"a": [1], "p": [2**40]}, "ValueRowIds"),
    ],
)
def test_records_that_do_not_fit(feature: Any, lists: dict[str, Any], message: str) -> None:
    with pytest.raises(DataError, match=message):
        parse({"a": feature}, example(**lists))


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (np.int64, "must be one of fl.FixedLenFeature"),
        (VarLenFeature(np.float64), "dtype must be"),
        (VarLenFeature(None), "dtype must be"),
        (VarLenFeature(str), "dtype must be"),
        (FixedLenFeature([None], np.int64), "use FixedLenSequenceFeature"),
        (FixedLenFeature([0], np.int64), "at least 1"),
        (FixedLenFeature([2**20, 2**20], np.int64), "more values than"),
        (FixedLenFeature([2], np.int64, 0), "must have 2 values"),
        (FixedLenFeature([], np.int64, 1.0), "cannot be read as np.int64"),
        (FixedLenFeature([], np.int64, 2**63), "cannot be read as np.int64"),
        (FixedLenFeature([], bytes, 0), "cannot be read as bytes"),
        (FixedLenSequenceFeature([], np.int64), "allow_missing=True"),
        (FixedLenSequenceFeature([2], np.int64, True, [0, 0]), "default_value must have"),
        (SparseFeature(["i"], "v", np.int64, 3), "index_key and size"),
        (SparseFeature("i", "", np.int64, 3), "value_key"),
        (SparseFeature("i", "i", np.float32, 3), "reads key 'i'"),
        (R(np.int64, partitions=["p"]), "partitions must be"),
        (R(np.int64, partitions=[R.UniformRowLength(0)]), "at least 1"),
        (R(np.int64, row_splits_dtype=np.int16), "row_splits_dtype"),
        (R(np.int64, "other"), "reads key 'other'"),
    ],
)
def test_bad_features_are_refused_by_name(feature: Any, message: str) -> None:
    with pytest.raises(InvalidArgumentError, match=message) as caught:
        ParseExample.of({"other": VarLenFeature(np.int64), "a": feature})
    assert "features['a']" in str(caught.value)


@pytest.mark.parametrize("features", [{}, None, {1: VarLenFeature(bytes)}])
def test_features_must_be_a_dict_of_some(features: Any) -> None:
    with pytest.raises(InvalidArgumentError, match="features"):
        ParseExample.of(features)


@pytest.mark.parametrize(
    ("feature", "single", "batched"),
    [
        (FixedLenFeature([3], bytes), TensorSpec([3], bytes), TensorSpec([8, 3], bytes)),
        (
            FixedLenSequenceFeature([2], np.float32, True),
            TensorSpec([None, 2]),
            TensorSpec([8, None, 2]),
        ),
        (VarLenFeature(np.float32), SparseTensorSpec([None]), SparseTensorSpec([None, None])),
        (
            SparseFeature("i", "v", np.float32, 5),
            SparseTensorSpec([5]),
            SparseTensorSpec([None, 5]),
        ),
        (R(np.float32), TensorSpec([None]), RaggedTensorSpec([8, None])),
        (
            R(np.float32, None, [R.RowLengths("p"), R.UniformRowLength(3)]),
            RaggedTensorSpec([None, None, 3]),
            RaggedTensorSpec([8, None, None, 3]),
        ),
    ],
)
def test_specs(feature: Any, single: Any, batched: Any) -> None:
    op = ParseExample.of({"a": feature})
    assert op.spec(lambda: TensorSpec([], bytes)) == {"a": single}
    assert op.spec(lambda: TensorSpec([8], bytes)) == {"a": batched}
