"""Reads the cursor at any output of an expanding op from an excerpt of its ledger.

A cursor depends only on the outputs up to its own, never on how the work was cut or how far it has
got. So every rank, on any cluster, finds the same one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from feedline_core.arrays import Ints

FREE = -1


class Cursor(NamedTuple):
    """An expanding op just before it gives the output at `position`."""

    position: int
    next_input: int
    # From the slot whose turn it is: its input, or `FREE`, and the outputs which that has given.
    slots: list[tuple[int, int]]

    @classmethod
    def of(cls, position: int, numbers: Sequence[int]) -> Cursor:
        return cls(position, numbers[0], list(zip(numbers[1::2], numbers[2::2], strict=True)))

    @property
    def numbers(self) -> list[int]:
        return [self.next_input, *(number for slot in self.slots for number in slot)]

    @property
    def lowest_input(self) -> int:
        return min(lane for lane, _ in self.slots if lane != FREE)


def cursor_in(excerpt: Sequence[Ints], low: int, position: int, cycle: tuple[int, int]) -> Cursor:
    """`excerpt` is what an `Order` gave for its outputs from `low` on."""
    if cycle[0] == 1:
        inputs, starts = excerpt
        at = np.searchsorted(starts, position, "right") - 1
        return Cursor(
            position, int(inputs[at]) + 1, [(int(inputs[at]), position - int(starts[at]))]
        )
    (next_input, first_within), turns, inputs, opened, emptied = excerpt
    turn = int(turns[position - low])
    began = int(np.searchsorted(turns, turn))
    within = position - low - began + (0 if began else int(first_within))
    slots = [(FREE, 0)] * cycle[0]
    held = (opened <= turn) & (emptied >= turn)
    for lane, since in zip(inputs[held].tolist(), opened[held].tolist(), strict=True):
        rounds, slot = divmod(since - turn, cycle[0])
        slots[slot] = lane, -rounds * cycle[1] + (0 if slot else within)
    return Cursor(position, int(next_input - (opened > turn).sum()), slots)
