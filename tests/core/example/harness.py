"""Runs the op on a block, and turns what it gives into plain values that compare exactly."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline_core.arrays import object_array
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Values
from feedline_core.errors import FeedlineError
from feedline_core.example.features import Feature
from feedline_core.graph import Node, Op
from feedline_core.ops.kinds import Site
from feedline_core.ops.parsing import ParseExample
from feedline_core.tensors import RaggedTensor, SparseTensor


class _Records(Op):
    label = "the records"


def block_of(column: Column) -> Block:
    return Block(column, origins.of_source(1, np.arange(len(column)), np.zeros(1, np.uint64)))


def run(op: ParseExample, block: Block) -> Block:
    return op.combine([block], None, Site(Node(op, (Node(_Records()),)), []))


def elements_of(block: Block) -> list[Any]:
    """Each element, or its error."""
    elements = block.values.to_list()
    for row in sorted(block.failures):
        elements.insert(row, block.failures[row].to_error())
    return elements


def parse_all(features: Mapping[str, Feature], elements: list[Any]) -> list[Any]:
    """A list among `elements` stands for a batch."""
    values = [object_array(each) if isinstance(each, list) else each for each in elements]
    return elements_of(run(ParseExample.of(features), block_of(Values(values))))


def parse(features: Mapping[str, Feature], element: Any) -> Any:
    (result,) = parse_all(features, [element])
    if isinstance(result, FeedlineError):
        raise result
    return result


def plain(value: Any) -> Any:
    if isinstance(value, FeedlineError):
        return "refused"
    if isinstance(value, dict):
        return {name: plain(value[name]) for name in sorted(value)}
    if isinstance(value, SparseTensor):
        return "sparse", plain(value.indices), plain(value.values), plain(value.dense_shape)
    if isinstance(value, RaggedTensor):
        return "ragged", plain(value.values), value.row_splits.tolist()
    if isinstance(value, bytes):
        return value
    # Floats go by their bits, so that NaN equals itself.
    items = value.view(np.uint32) if value.dtype == np.float32 else value
    return str(value.dtype), value.shape, items.tolist()
