"""`choose_from_datasets`: the data says which input comes next, so it has to run in order."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import group_rows
from feedline_core.blocks.block import Block
from feedline_core.errors import InvalidArgumentError
from feedline_core.graph import INFINITE, UNKNOWN
from feedline_core.ops.joining import join
from feedline_core.ops.kinds import Serial, Site, Step, Stepper
from feedline_core.ops.stateful import scalars_of
from feedline_core.specs import common_spec


@dataclass(frozen=True)
class Choose(Serial):
    """Its first input is the choices, and the others are what they choose from."""

    name = "choose_from_datasets"

    stop_on_empty: bool = field(metadata={"key": "stop_on_empty"})

    def cardinality(self, *inputs: int) -> int:
        return INFINITE if set(inputs) == {INFINITE} else UNKNOWN

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return common_spec([spec() for spec in inputs[1:]], self.label)

    def start(self, site: Site, pass_id: int) -> Stepper:
        return _Choosing(site, self.stop_on_empty)


class _Choosing(Stepper):
    """It holds a block of each input, and asks for another of the one that it runs out of."""

    def __init__(self, site: Site, stop_on_empty: bool) -> None:
        self._site = site
        self._stop_on_empty = stop_on_empty
        # Of the choices, only those that are errors are held: they are given as input 0's.
        self._held = [Block.empty()] * len(site.inputs)
        self._turns = np.empty(0, np.int64)
        self._ended = np.zeros(len(site.inputs), bool)

    def step(self, inputs: Block, deadline: float) -> Step:
        if self.wants:
            self._held[self.wants] = inputs.detached().rekeyed(self.wants)
        else:
            self._take_choices(inputs.settled(plain=True))
        return Step(self._give(), len(inputs))

    def flush(self) -> Step:
        self._ended[self.wants] = True
        if not self.wants or self._stop_on_empty or self._ended[1:].all():
            return Step(Block.empty(), 0, finished=True)
        return Step(self._give(), 0)

    def _take_choices(self, block: Block) -> None:
        choices, count, origins = scalars_of(block.values), len(self._held) - 1, block.good_origins
        failures = {
            at: self._site.failure(
                InvalidArgumentError(
                    f"The choice {choice!r} is not a number from 0 to {count - 1}."
                ),
                origins[:, at],
            )
            for at, choice in enumerate(choices)
            if type(choice) is not int or not 0 <= choice < count
        }
        block = block.failing(failures)
        self._turns = np.zeros(len(block), np.int64)
        self._turns[block.good_rows] = [c + 1 for at, c in enumerate(choices) if at not in failures]
        self._held[0] = block.take(np.flatnonzero(self._turns == 0)).detached()

    def _give(self) -> Block:
        turns = self._turns[~self._ended[self._turns]]
        short = [rows[len(self._held[input]) :][:1] for input, rows in group_rows(turns)[0]]
        stop = int(np.concatenate([*short, [len(turns)]]).min())
        groups, order = group_rows(turns[:stop])
        blocks = []
        for input, rows in groups:
            held = self._held[input]
            blocks.append(held.slice(0, len(rows)))
            self._held[input] = held.slice(len(rows), len(held))
        self._turns = turns[stop:]
        self.wants = int(self._turns[0]) if len(self._turns) else 0
        return join(blocks, order)
