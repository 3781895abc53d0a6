import pickle
import shelve
import sys
from pathlib import Path

import msgpack
import numpy as np
import pytest

import feedline as fl
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.columns import Struct
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.segments import Text
from feedline_core.graph_codec import NodeRecord, rebuild
from feedline_core.nest import Container
from feedline_wire import codec, limits
from feedline_wire.messages import BlobRecord, Graph
from tests.security import fuzz

ROOT = Path(__file__).parents[2]


def sent(column):
    return decode(Encoding(Block(column, origins.none(len(column)))).to_array()).values.to_list()


def test_damaged_input_gives_a_clean_error(python, monkeypatch):
    monkeypatch.chdir(ROOT)
    process = python("-m", "tests.security.fuzz")
    errors = process.communicate()[1]
    assert process.returncode == 0, errors


def test_what_is_too_large_is_refused_under_a_cap(python, monkeypatch):
    monkeypatch.chdir(ROOT)
    process = python("-c", "import tests.security.test_decoders as t; t.refuse_what_is_too_large()")
    errors = process.communicate()[1]
    assert process.returncode == 0, errors


def refuse_what_is_too_large():
    fuzz.cap(seconds=20)
    attributes = {"function": msgpack.ExtType(1, b"digest"), "tag": "", "size": 1}
    source = NodeRecord("from_sequence", msgpack.packb(attributes), [], 0)

    def joining(count, times):
        joins = (NodeRecord("concatenate", b"\x80", [at] * times, 0) for at in range(count))
        return [source, *joins]

    for records in (joining(1000, 1), joining(64, 2), [source] * 1_000_000):
        with pytest.raises(fl.InvalidArgumentError, match="graph is too large"):
            rebuild(records)
    with pytest.raises(fl.SerializationError, match="malformed"):
        rebuild([NodeRecord("take", b"\x91" * 100_000, [], 0)])

    with pytest.raises(fl.SerializationError, match="too large"):
        codec.decode("Graph", b"\x0a\x00" * 50_000_000)  # As many empty nodes.
    with pytest.raises(fl.SerializationError, match="too large"):
        codec.decode("Graph", bytes(limits.MAX_GRAPH_BYTES + 1))

    deep = ["nones", 1]
    for _ in range(200):
        deep = ["struct", "tuple", [0], "", [deep], 1]
    for column, why in [
        (deep, "100 levels"),
        (["nones", 1 << 40], "of no size"),
        (["dense", ["<f4", [1 << 40, 0], 0], "numpy"], "of no size"),
        (["dense", ["<f4", [1, 1 << 40, 0], 0], "python"], "of no size"),
        (["dense", ["<f4", [1 << 40], 0], "numpy"], "malformed"),
    ]:
        with pytest.raises(fl.SerializationError, match=why):
            decode(fuzz.as_array(fuzz.block_bytes([column, None, []])))


def test_a_large_graph_within_the_limits_passes():
    nodes = [NodeRecord("take", bytes(200), [at], at) for at in range(10_000)]
    graph = Graph(nodes, [BlobRecord("digest", 1, bytes(5 << 20))], [], "3.11", b"/", [b"A=b"])
    assert codec.decode("Graph", codec.encode("Graph", graph)) == graph


def test_the_sender_of_a_deep_element_is_told():
    def nested(depth):
        return (nested(depth - 1),) if depth else 0

    assert sent(columnize([nested(100)])) == [nested(100)]
    with pytest.raises(fl.SerializationError, match="100 levels"):
        Encoding(Block(columnize([nested(101)]), origins.none(1)))


def test_a_trainer_opens_no_pickle():
    data = pickle.dumps(1)
    with pytest.raises(fl.SerializationError, match="never opens"):
        sent(Text.of([data], "pickle"))
    with pytest.raises(fl.SerializationError, match="Python objects"):
        header = [["dense", [np.dtype(object).str, [1], 0], "numpy"], None, []]
        decode(fuzz.as_array(fuzz.block_bytes(header, bytes(8))))
    shelf = Container("mapping", (b"key",), f"{shelve.__name__}:Shelf")
    assert sent(Struct(shelf, [Text.of([data], "bytes")], 1)) == [{b"key": data}]


def decode_instance(class_name, pickled_class=None):
    data = ["dense", ["|u1", [1, 8], 0], "numpy"]
    attributes = ["struct", "dict", [], "", [], 1]
    header = [["instances", class_name, data, attributes, pickled_class], None, []]
    return decode(fuzz.as_array(fuzz.block_bytes(header, bytes(8)))).values.to_list()[0]


@pytest.mark.parametrize(
    "class_name", ["builtins:bytearray", "numpy:memmap", "numpy:zeros", "colorsys:Color"]
)
def test_decode_refuses_class_that_is_no_loaded_array_subclass(class_name, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(fl.SerializationError, match="has loaded no tensor, array or enum class"):
        decode_instance(class_name)
    assert "colorsys" not in sys.modules


def test_decode_ignores_pickled_class_in_trainer():
    instance = decode_instance(f"{fuzz.__name__}:Measurement", pickle.dumps(np.matrix))
    assert type(instance) is fuzz.Measurement
