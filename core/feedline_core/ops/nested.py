"""Datasets that a `flat_map` or an `interleave` function returns.

Each is read by one executor. So that a few of them can still use every core, the maps at the end
of one are left undone once they prove slow, and `Finish` runs them in the next stage, by position.
"""

import functools
import pickle
import time
import weakref
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from feedline_core.arrays import group_rows
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Objects, Values
from feedline_core.graph import Node
from feedline_core.ops.joining import join
from feedline_core.ops.kinds import Elementwise, Site, Turn
from feedline_core.ops.mapping import Map, Prefetch
from feedline_core.ops.sources import Range
from feedline_core.pickling import dumps
from feedline_core.places import Start
from feedline_core.schedule.sizing import Sizer

# A block is slow past this much for itself and for each element.
_SLOW_SECONDS = 1e-3, 500e-6
# One slow block may have paid for start-up, or have been preempted.
_SLOW_BLOCKS = 3
_LONG_SECONDS = 0.1
_MAX_PICKLE_BYTES = 32 << 10


@dataclass
class Unfinished:
    maps: bytes
    value: Any
    key: int


@dataclass
class _Pace:
    """What one op's earlier datasets showed. Each is short, but they tend to be alike."""

    sizer: Sizer
    slow_blocks: int = 0  # In a row.


_paces: weakref.WeakKeyDictionary[Site, _Pace] = weakref.WeakKeyDictionary()


def nested_blocks(
    graph: Node, pass_id: int, position: int, turn: Turn, site: Site
) -> Generator[Block]:
    root = body = turn.nested.plan(graph)
    steps = []
    while isinstance(body.op, Map | Prefetch):
        steps.append((body.op, body.key))
        body = body.inputs[0]
    pace = _paces.get(site) or _paces.setdefault(site, _Pace(Sizer(Site(root, []).grain)))
    maps, movable = None, bool(steps) and not turn.alone
    blocks = turn.nested.read(root, pass_id, Start(position), plain=False, sizer=pace.sizer)
    with closing(blocks):
        started = time.perf_counter()
        for block in blocks:
            took = time.perf_counter() - started
            position += len(block)
            slow = took > _SLOW_SECONDS[0] + _SLOW_SECONDS[1] * len(block)
            pace.slow_blocks = pace.slow_blocks + 1 if slow else 0
            # Moving a short rest elsewhere would cost more than doing it.
            long = root.length < 0 or (root.length - position) * took > _LONG_SECONDS * len(block)
            if movable and slow and long:
                pace.sizer.restart()  # Until it is certain, little is done on this one core.
            yield block
            if movable and long and pace.slow_blocks >= _SLOW_BLOCKS:
                if maps := _pickled(steps[::-1]):
                    break
                movable = False
            started = time.perf_counter()
    if maps:
        with closing(turn.nested.read(body, pass_id, Start(position), plain=False)) as blocks:
            for block in blocks:
                keys = block.good_origins[origins_.KEY].tolist()
                pairs = zip(block.values.to_list(), keys, strict=True)
                yield block.with_results(Objects([Unfinished(maps, *pair) for pair in pairs]), {})


def _pickled(steps: list[Any]) -> bytes | None:
    try:
        maps = dumps(steps)
    except Exception:  # They hold something of this process, so they have to run here.
        return None
    return maps if steps and len(maps) <= _MAX_PICKLE_BYTES else None


def _load_maps(maps: bytes) -> list[Site]:
    source = (Node(Range.ticks("a dataset")),)
    return [Site(Node(op, source, key), []) for op, key in pickle.loads(maps)]


# Each graph has a cache of its own, as a pickle names functions of its dataset's modules.
_map_loaders: weakref.WeakKeyDictionary[Site, Callable[[bytes], list[Site]]]
_map_loaders = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Finish(Elementwise):
    name = "finish"

    @property
    def function_tag(self) -> str:
        return self.name

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block = blocks[0]
        if not block.values.has_objects:
            return block
        items = block.values.to_list()
        kinds: dict[bytes | None, int] = {None: 0}
        labels = [
            kinds.setdefault(item.maps, len(kinds)) if type(item) is Unfinished else 0
            for item in items
        ]
        groups, order = group_rows(np.array(labels))
        load_maps = _map_loaders.setdefault(site, functools.lru_cache(64)(_load_maps))
        parts = [_finish([items[row] for row in rows], load_maps) for _, rows in groups]
        done = join(parts, order)
        origins = block.good_origins
        failures = {
            row: replace(failure, origin=site.describe(origins[:, row]))
            for row, failure in done.failures.items()
        }
        return block.with_results(done.values, failures)


def _finish(items: list[Any], load_maps: Callable[[bytes], list[Site]]) -> Block:
    origins = origins_.none(len(items))
    if type(items[0]) is not Unfinished:
        return Block(Values(items), origins)
    origins[origins_.KEY] = [item.key for item in items]
    block = Block(Values([item.value for item in items]), origins)
    for site in load_maps(items[0].maps):
        assert isinstance(site.op, Elementwise)
        block = site.op.combine([block], None, site)
    return block
