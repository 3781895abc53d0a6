"""Feeds damaged input to the decoders: `python -m tests.security.fuzz [CASES [DECODER...]]`.

Each case must work or raise a Feedline error, under a cap on memory and on processor time.
"""

import contextlib
import dataclasses
import enum
import functools
import json
import random
import resource
import struct
import sys
import zlib
from unittest import mock

import msgpack
import numpy as np
import psutil

import feedline as fl
from feedline.service import cursor
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, aligned, decode
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.origin_text import format_origin
from feedline_core.checkpoints.state import _checksum
from feedline_core.graph import node_of
from feedline_core.graph_codec import flatten, rebuild
from feedline_core.planner import plan
from feedline_core.spec_codec import decode_spec, encode_spec
from feedline_wire import codec
from feedline_wire.frames import Assembly, BufferPool
from feedline_wire.messages import Graph, Hold
from tests.core.blocks.nests import in_blocks, random_maker
from tests.security.mutations import NUMBERS, damaged_bytes, damaged_nest


def cap(seconds, spare_bytes=512 << 20):
    most = psutil.Process().memory_info().vms + spare_bytes
    resource.setrlimit(resource.RLIMIT_AS, (most, most))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))


def block_bytes(header, body=b""):
    packed = msgpack.packb(header, unicode_errors="surrogatepass")
    return (struct.pack("<Q", len(packed)) + packed).ljust(aligned(8 + len(packed)), b"\0") + body


def as_array(data):
    return np.frombuffer(data, np.uint8).copy()


@functools.cache
def pipeline():
    odd = fl.Dataset.range(50).filter(lambda x: x % 2).repeat(2)
    runs = fl.Dataset.range(9).interleave(lambda x: range(x), cycle_length=2).cache()
    mix = fl.Dataset.sample_from_datasets([odd, runs, fl.Dataset.from_tensor_slices([1, 2])])
    return mix.shuffle(8).skip(1).batch(3).rebatch([1, 2]).take(30)


@functools.cache
def sample_block(seed):
    rng = random.Random(seed)
    maker = random_maker(rng)
    values = in_blocks([maker() for _ in range(7)], rng)
    block = Block(values, origins.none(8), {2: Failure("DataError", "bad", "map", "element 2")})
    return Encoding(block, origins=bool(seed % 2)).to_array().tobytes()


class Unit(enum.Enum):
    METER = 1


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Measurement(np.ndarray):
    pass


@functools.cache
def build_instance_block(seed):
    rng = random.Random(seed)
    maker = random_maker(rng, depth=1)
    rows = [np.arange(rng.choice([2, 3])).view(Measurement) for _ in range(4)]
    for row in rows:
        row.unit, row.access, row.extra = Unit.METER, Access.READ | Access.WRITE, maker()
        row.nested = np.matrix([[1.5]])
    return Encoding(Block(columnize(rows, plain=True), origins.none(4))).to_array().tobytes()


@functools.cache
def build_batch_block():
    table = origins.of_source(0, np.arange(12), np.zeros(1, np.uint64))
    for count, size in ((4, 3), (2, 2)):
        sizes = np.full(count, size)
        table = origins.build_batch_origins(table, starts=np.arange(count) * size, sizes=sizes)
    return Encoding(Block(columnize([1, 2]), table)).to_array().tobytes()


def block(rng):
    decode_damaged_block(sample_block(rng.randrange(100)), rng)


def instance_block(rng):
    decode_damaged_block(build_instance_block(rng.randrange(20)), rng)


def batch_block(rng):
    found = decode_damaged_block(build_batch_block(), rng)
    for table in (found.origins, origins.compact_origins(found.origins)):
        for origin in table.T:
            assert format_origin(origin, lambda node, position: f"element {position} of {node}")


def decode_damaged_block(data, rng):
    (length,) = struct.unpack_from("<Q", data)
    header = msgpack.unpackb(data[8 : 8 + length], unicode_errors="surrogatepass")
    body = data[aligned(8 + length) :]
    data = rng.choice([
        block_bytes(damaged_nest(header, rng), body),
        block_bytes(header, damaged_bytes(body, rng)),
        damaged_bytes(data, rng),
    ])  # fmt: skip
    found = decode(as_array(data))
    # Text, and the parts of a sparse or a ragged tensor, are checked only as they are read.
    with contextlib.suppress(ValueError, TypeError):
        assert len(found.values.to_list()) + len(found.failures) == len(found)
        found.take(np.arange(len(found))[::-1]).values.to_list()
    return found


def frames(rng):
    size = rng.choice(NUMBERS)
    assembly, sent = Assembly(BufferPool().take(size)), b""
    while assembly.missing:
        assembly.add(frame := rng.randbytes(rng.choice([0, 1, 1, 2, 100])))
        sent += frame
    assert assembly.buffer.tobytes() == sent


@functools.cache
def sample_graph():
    nodes = flatten(plan(node_of(pipeline())), lambda blob, label: "digest")
    return codec.encode("Graph", Graph(nodes, [], [], "3.11", b"/", []))


def graph(rng):
    if rng.random() < 0.5:
        rebuild(codec.decode("Graph", damaged_bytes(sample_graph(), rng)).nodes)
        return
    nodes = codec.decode("Graph", sample_graph()).nodes
    node = nodes[at := rng.randrange(len(nodes))]
    nodes[at] = dataclasses.replace(node, **rng.choice([
        {"attributes": msgpack.packb(damaged_nest(msgpack.unpackb(node.attributes), rng))},
        {"inputs": rng.choices([*NUMBERS, at], k=rng.randrange(3))},
        {"op": rng.choice(nodes).op},
    ]))  # fmt: skip
    rebuild(nodes)


def message(rng):
    kind = rng.choice(["FromTrainer", "ToTrainer", "FromWorker", "ToWorker"])
    data = codec.encode_batch("FromTrainer", [Hold(sample_graph()[:20])] * 2)
    codec.decode_batch(kind, damaged_bytes(data, rng))


def spec(rng):
    data = encode_spec({"a": fl.TensorSpec((None, 2), "f4"), "b": (None, fl.TensorSpec((), str))})
    nest = msgpack.packb(damaged_nest(msgpack.unpackb(data), rng))
    decode_spec(rng.choice([nest, damaged_bytes(data, rng)]))


class Unconnected(cursor.Cursor):
    """A damaged handle may name any address, so none is reached."""

    def __init__(self, *args, **options):
        pass


def handle(rng):
    place = rng.choice(["127.0.0.1:1", f"embedded:{'0' * 32}"])
    text = damaged_bytes(f"feedline-handle-1/{'0' * 32}@{place}".encode(), rng)
    text += b"/%08x" % zlib.crc32(text)
    forms = [text, text.decode(errors="surrogateescape"), damaged_nest(None, rng)]
    with mock.patch.object(cursor, "visit_embedded", str):
        Unconnected.named_by(rng.choice(forms), 1)


@functools.cache
def sample_state():
    elements = iter(pipeline())
    next(elements), next(elements)
    return json.dumps(elements.state_dict())


def checkpoint(rng):
    state = damaged_nest(json.loads(sample_state()), rng)
    with contextlib.suppress(TypeError, AttributeError):
        state["checksum"] = _checksum(state)  # Or that check would stop them all.
    iter(pipeline()).load_state_dict(state)


DECODERS = {
    f.__name__: f
    for f in (block, instance_block, batch_block, frames, graph, message, spec, handle, checkpoint)
}


def run(name, cases):
    refused = 0
    for seed in range(cases):
        try:
            DECODERS[name](random.Random(seed))
        except Exception as error:
            error.add_note(f"Decoder {name}, seed {seed}")
            if not isinstance(error, fl.FeedlineError) or "MemoryError" in str(error):
                raise
            refused += 1
    assert refused


def main(cases=1000, *names):
    cap(seconds=30 + int(cases) // 50)
    for name in names or DECODERS:
        run(name, int(cases))


if __name__ == "__main__":
    main(*sys.argv[1:])
