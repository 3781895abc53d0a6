"""Ops that give one output for each input."""

import operator
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline_core.arrays import Array
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Struct, Values, pair
from feedline_core.blocks.infer import columnize
from feedline_core.graph import AUTOTUNE, Blob, Node, rewritten
from feedline_core.ops.function import Calling
from feedline_core.ops.kinds import Elementwise, Site, block_of
from feedline_core.threads import ThreadPool


@dataclass(frozen=True)
class Map(Calling, Elementwise):
    name = "map"

    threads: int = field(default=0, metadata={"key": "threads"})
    pool: Blob[ThreadPool] | None = field(default=None, metadata={"key": "pool"})

    def grain(self, inputs: int) -> int:
        return max(inputs, 2 * self.threads if self.threads > 1 else 1)

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block = blocks[0]
        origins = block.good_origins
        values, errors = self.function.value.call_each(
            block.values.to_list(), origins, site, threads=self.threads,
            pool=self.pool.value if self.pool else None, rng=self.random_seed is not None,
        )  # fmt: skip
        results = block_of(Values(values), origins, errors, site)
        return block.with_results(results.values, results.failures)


@dataclass(frozen=True)
class Judge(Calling, Elementwise):
    """Gives `(verdict, element)`, so that an op which works in order need not call a function."""

    name = "judge"

    title: str = field(metadata={"key": "title"})
    verdict: str = field(metadata={"key": "verdict"})  # A key of `_VERDICTS`.

    @property
    def label(self) -> str:
        return self.title + super().label.removeprefix(self.name)

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return None, inputs[0]()

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block, verdicts = judge(self, blocks[0], site, _VERDICTS[self.verdict])
        return block.with_results(pair(columnize(verdicts), block.values), {})


_VERDICTS: dict[str, Callable[[Any], Any]] = {"truth": bool, "number": operator.index}


def judge(
    op: Calling, inputs: Block, site: Site, keep: Callable[[Any], Any]
) -> tuple[Block, list[Any]]:
    """Calls the function on copies. A row on which it raises becomes a failure, with no verdict."""
    block = inputs.settled()
    origins = block.good_origins
    copies = block.values.take(np.arange(len(block.values))).to_list()
    verdicts, errors = op.function.value.call_each(copies, origins, site, keep=keep)
    failures = {at: site.user_failure(error, origins[:, at]) for at, error in errors.items()}
    return block.failing(failures), verdicts


def judged(block: Block) -> tuple[Array, Block]:
    """Takes a `Judge`'s outputs apart: the good rows' verdicts, and the elements."""
    if not len(block.values):
        return np.empty(0, np.int64), block
    assert isinstance(block.values, Struct)
    verdicts, values = block.values.children
    return np.array(verdicts.to_list()), block.with_results(values, {})


@dataclass(frozen=True)
class RandomMap(Map):
    name = "random_map"

    seed: int | None = field(default=None, metadata={"key": "seed"})

    @property
    def random_seed(self) -> tuple[int | None]:
        return (self.seed,)


@dataclass(frozen=True)
class Prefetch(Elementwise):
    """Tells the reader how far to read ahead. It does nothing to the elements."""

    name = "prefetch"

    elements: int = field(metadata={"key": "elements"})


@dataclass(frozen=True)
class WithSeed(Elementwise):
    """Tells the planner the dataset's seed."""

    name = "with_seed"

    seed: int = field(metadata={"key": "seed"})


@dataclass(frozen=True)
class Sleep(Elementwise):
    name = "sleep"

    microseconds: int = field(metadata={"key": "microseconds"})

    @property
    def function_tag(self) -> str:
        return self.name

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        time.sleep(self.microseconds * len(blocks[0]) / 1e6)
        return blocks[0]


def in_pool(graph: Node, pool: Blob[ThreadPool]) -> Node:
    """The graph with `pool` for the threads of each op that has none yet."""

    def assign(node: Node) -> Node:
        op: Any = node.op
        if getattr(op, "pool", pool) is not None:
            return node
        if isinstance(op, Map) and op.threads == AUTOTUNE:
            op = replace(op, threads=pool.value.num_threads)
        return replace(node, op=replace(op, pool=pool))

    return rewritten(graph, assign)
