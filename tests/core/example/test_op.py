"""The op: the columns that it takes, and the failures that it makes."""

import pickle
from typing import Any

import numpy as np
import pytest

from feedline_core import graph_codec
from feedline_core.arrays import object_array
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Nones, Values
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.segments import Text
from feedline_core.blocks.stack import stack
from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.example.features import FixedLenFeature, RaggedFeature
from feedline_core.graph import Node
from feedline_core.ops.parsing import ParseExample
from feedline_core.ops.sources import Range
from feedline_core.specs import TensorSpec
from tests.core.example.encoding import example
from tests.core.example.harness import block_of, elements_of, parse_all, run

FEATURES = {"n": FixedLenFeature([], np.int64)}
RECORDS = [example(n=[number]) for number in range(8)]


def numbers(elements: list[Any]) -> list[Any]:
    return [each["n"].tolist() if isinstance(each, dict) else None for each in elements]


def test_a_bad_record_fails_only_its_own_batch() -> None:
    results = parse_all(FEATURES, [RECORDS[:2], [RECORDS[2], b"", b"junk"], [], RECORDS[3:6]])
    assert numbers(results) == [[0, 1], None, [], [3, 4, 5]]
    assert isinstance(results[1], DataError)
    assert str(results[1]).startswith(
        "parse_example, on element 1 of the records: The record at index 1 of the batch lacks "
        "feature 'n'."
    )


def test_faults_that_are_found_at_different_stages() -> None:
    features = {**FEATURES, "r": RaggedFeature(np.int64, None, [RaggedFeature.UniformRowLength(2)])}
    results = parse_all(features, [b"", example(n=[1], r=[1]), RECORDS[2], b"junk"])
    assert numbers(results) == [None, None, 2, None]
    assert "element 1 of" in str(results[1]) and "'r'" in str(results[1])


def test_earlier_failures_pass_through() -> None:
    op, failure = ParseExample.of(FEATURES), Failure("DataError", "earlier", "", "")
    origins = block_of(Nones(4)).origins
    block = run(op, Block(Text.of([RECORDS[0], b"", RECORDS[3]], "bytes"), origins, {1: failure}))
    assert numbers(elements_of(block)) == [0, None, None, 3]
    assert block.failures[1] is failure and block.failures[2].origin.startswith("element 2 ")
    assert run(op, Block(Nones(0), origins[:, :1], {0: failure})).failures == {0: failure}
    assert len(run(op, Block.empty())) == 0


def test_shuffled_and_repeated_records_and_batches() -> None:
    records = Text.of(RECORDS, "bytes").take(np.array([7, 0, 7, 3]))
    batches = stack(records, np.array([2, 2]))[0].take(np.array([1, 0, 1]))
    op = ParseExample.of(FEATURES)
    assert numbers(elements_of(run(op, block_of(records)))) == [7, 0, 7, 3]
    assert numbers(elements_of(run(op, block_of(batches)))) == [[7, 3], [7, 0], [7, 3]]


def test_whatever_a_function_may_return() -> None:
    record = RECORDS[1]
    good = [record, [record], bytearray(record), np.array([record] * 2), object_array([record])]
    bad = [3, "text", None, {"record": record}, np.array([[record]], object), [record, 1]]
    results = elements_of(run(ParseExample.of(FEATURES), block_of(Values([*bad, *good]))))
    assert numbers(results[len(bad) :]) == [1, [1], 1, [1, 1], [1]]
    for error in results[: len(bad)]:
        assert isinstance(error, DataError) and "takes a serialized record" in str(error)


@pytest.mark.parametrize(
    "spec", [TensorSpec([], np.int64), TensorSpec([2, 2], bytes), (TensorSpec([], bytes),)]
)
def test_the_spec_of_other_input_is_refused(spec: Any) -> None:
    with pytest.raises(InvalidArgumentError, match="takes a serialized record"):
        ParseExample.of(FEATURES).spec(lambda: spec)


def test_results_and_defaults_share_no_memory() -> None:
    default = np.array([1, 2])
    op = ParseExample.of({"n": FixedLenFeature([2], np.int64, default)})
    default[:] = 0
    for _ in range(2):
        first, second = elements_of(run(op, block_of(Values([b"", b""]))))
        first["n"][:] = 9
        assert second["n"].tolist() == [1, 2]


def test_the_op_reaches_another_process() -> None:
    node = Node(ParseExample.of(FEATURES), (Node(Range(0, 1, 1)),))
    records = graph_codec.flatten(node, lambda blob, label: pickle.dumps(blob.value).hex())
    graph_codec.rebuild(records)  # As the dispatcher does, which cannot open the features.
    op = graph_codec.rebuild(records, lambda name: pickle.loads(bytes.fromhex(name))).op
    assert numbers(elements_of(run(op, block_of(Values(RECORDS[:2]))))) == [0, 1]
