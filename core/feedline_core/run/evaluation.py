"""Reads a stage by position, down to the chunks that its task was given."""

import time
from collections.abc import Callable, Iterator

import numpy as np

from feedline_core.arrays import expand_runs, group_rows
from feedline_core.blocks.block import Block
from feedline_core.notes import Cost
from feedline_core.ops.joining import join
from feedline_core.ops.kinds import Indexed, KnownLengths, Lengths, Read, Site
from feedline_core.randomness.keys import as_keys
from feedline_core.schedule.messages import Supply, Task

Chunks = Callable[[int], Block]


def gather(supply: Supply, chunks: Chunks) -> Block:
    rows = expand_runs(supply.rows, supply.counts)
    if len(supply.chunks) == 1:
        return chunks(int(supply.chunks[0])).take(rows)
    groups, order = group_rows(np.repeat(supply.chunks, supply.counts))
    return join([chunks(chunk).take(rows[at]) for chunk, at in groups], order)


class Evaluation:
    """Reads by position, taking what the ledgers said from the task."""

    def __init__(self, task: Task, chunks: Chunks, metered: bool) -> None:
        self.costs: list[Cost] = []
        self._metered = metered
        self._charged_until = time.perf_counter()
        self._task = task
        self._chunks = chunks
        self._answers = iter(task.inputs.answers)
        self._supplies = iter(task.inputs.supplies)

    def read_range(self, site: Site) -> Block:
        task = self._task
        return self._read(site, Read(np.arange(task.start, task.stop), as_keys(task.pass_id)))

    def _read(self, site: Site, read: Read) -> Block:
        if not isinstance(site.op, Indexed):
            return gather(next(self._supplies), self._chunks)
        needs = site.op.needs(read, _Recalling(site, self._answers, self._task.pass_id))
        planning = self._lap()
        blocks = [self._read(site.inputs[need.input], need.read) for need in needs.reads]
        block = site.op.combine(blocks, needs.note, site)
        self.charge(site, block, planning)
        return block

    def charge(self, site: Site, block: Block, earlier: float = 0.0) -> None:
        """The op has given this block, and has had the time since the last charge."""
        if self._metered:
            self.costs.append(Cost(site.id, len(block), block.values.nbytes, earlier + self._lap()))

    def _lap(self) -> float:
        since, self._charged_until = self._charged_until, time.perf_counter()
        return self._charged_until - since


class _Recalling:
    def __init__(self, site: Site, answers: Iterator[int], pass_id: int) -> None:
        self.site = site
        self._pass_id = pass_id
        self._answers = answers

    def input_count(self, n: int, input: int = 0) -> int:
        return self.site.inputs[input].count(n) if self.site.static else next(self._answers)

    def expect(self, n: int) -> None:
        pass

    def ask(self, question: Callable[[Lengths], list[int]]) -> list[int]:
        if self.site.static:
            return question(KnownLengths(self.site, self._pass_id))
        return [next(self._answers) for _ in range(next(self._answers))]
