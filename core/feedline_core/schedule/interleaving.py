"""The order of an interleave: tf.data's rule, without its loop over elements.

Time is counted in turns, which go round the slots of the cycle. An input that opens at turn `t`
gives its output `j` at turn `t + j // block * cycle`, and frees its slot one round after the turn
that finds it empty. So outputs are placed by sorting on their turns, up to the first turn whose
outcome is still unknown.
"""

import heapq
import itertools
import math

import numpy as np

from feedline_core.arrays import Ints, expand_runs
from feedline_core.schedule.excerpts import FREE, Cursor
from feedline_core.schedule.order import Chunk, Order, Spot, overlapping

_TURN, _CHUNK, _ROW, _ORDINAL = range(4)
_INPUT, _OPENED, _EMPTIED = range(3)
_NEVER = np.iinfo(np.int64).max


class Interleaving(Order):
    def __init__(self, cycle: int, block: int, cursor: Cursor | None = None) -> None:
        cursor = cursor or Cursor(0, 0, [(FREE, 0)] * cycle)
        self._cycle, self._block = cycle, block
        self.placed, self._next_input = cursor.position, cursor.next_input
        # For each slot: its first unknown turn, its input, the outputs known, and its opening turn.
        self._slots = [
            (turn, lane, given, turn - given // block * cycle)
            for turn, (lane, given) in enumerate(cursor.slots)
        ]
        self._opening: Chunk | None = None  # A chunk of several inputs, not all of them open yet.
        self._opening_row = 0
        self._taken: dict[int, Chunk] = {}
        self._waiting = np.empty((4, 0), np.int64)  # The outputs that are not placed.
        self._starts: list[int] = []
        self._spans: list[Ints] = []
        self._emptied = np.empty((3, 0), np.int64)  # The inputs that have left their slots.
        self._just_emptied: list[tuple[int, int, int]] = []

    def advance(self, reported: dict[Spot, Chunk], inputs: int | None) -> list[Chunk]:
        slots, found = self._slots, [self._waiting]
        while slots:
            if slots[0][1] != FREE:
                _, lane, offset, opened = slots[0]
                if not (chunk := self._take(reported, (lane, offset))):
                    break
                self._move_on(lane, offset + chunk.rows, opened, chunk.is_open)
                found.append(self._turns(chunk, 0, [opened], chunk.counts, offset))
            elif chunk := self._opening or self._take(reported, (self._next_input, 0)):
                found.append(self._open(chunk))
            elif self._next_input == inputs:
                heapq.heappop(slots)
            else:
                break
        self.complete = not slots
        if self._just_emptied:
            self._emptied = np.concatenate([self._emptied, np.array(self._just_emptied).T], axis=1)
            self._just_emptied = []
        return self._place(np.concatenate(found, axis=1), slots[0][0] if slots else math.inf)

    def _take(self, reported: dict[Spot, Chunk], spot: Spot) -> Chunk | None:
        if chunk := reported.pop(spot, None):
            chunk.unplaced = chunk.rows
            self._taken[chunk.id] = chunk
        return chunk

    def _move_on(self, lane: int, known: int, opened: int, is_open: bool) -> None:
        """Puts the next slot at its next unknown turn."""
        turn = opened + known // self._block * self._cycle
        if is_open:
            heapq.heapreplace(self._slots, (turn, lane, known, opened))
        else:
            heapq.heapreplace(self._slots, (turn + self._cycle, FREE, 0, 0))
            self._just_emptied.append((lane, opened, turn))

    def _open(self, chunk: Chunk) -> Ints:
        """Opens the chunk's inputs for as long as the next turn is a free slot's."""
        first = self._next_input - chunk.spot[0]
        last = chunk.next_spot[0] if chunk.is_open else None
        opened: list[int] = []
        for count in map(int, chunk.counts[first:]):
            turn, lane = self._slots[0][:2]
            if lane != FREE:
                break
            opened.append(turn)
            self._move_on(self._next_input, count, turn, self._next_input == last)
            self._next_input += 1
        row = self._opening_row if first else 0
        turns = self._turns(chunk, row, opened, chunk.counts[first : first + len(opened)], 0)
        self._opening = chunk if first + len(opened) < len(chunk.counts) else None
        self._opening_row = row + turns.shape[1]
        return turns

    def _turns(self, chunk: Chunk, row: int, opened: list[int], counts: Ints, offset: int) -> Ints:
        ordinals = expand_runs(offset, counts)
        turns = np.repeat(opened, counts) + ordinals // self._block * self._cycle
        rows = np.arange(row, row + len(turns))
        return np.stack([turns, np.full(len(turns), chunk.id), rows, ordinals])

    def _place(self, outputs: Ints, horizon: float) -> list[Chunk]:
        due = outputs[_TURN] <= horizon
        self._waiting, outputs = outputs.compress(~due, axis=1), outputs.compress(due, axis=1)
        span = outputs.take(np.argsort(outputs[_TURN], kind="stable"), axis=1)
        if span.shape[1]:
            self._starts.append(self.placed)
            self._spans.append(span)
            self.placed += span.shape[1]
        ids, from_end, counts = np.unique(span[_CHUNK, ::-1], return_index=True, return_counts=True)
        for id_, back, count in zip(ids.tolist(), from_end.tolist(), counts.tolist(), strict=True):
            self._taken[id_].unplaced -= count
            self._taken[id_].end = self.placed - back
        whole = [c for c in self._taken.values() if not c.unplaced and c is not self._opening]
        return sorted((self._taken.pop(chunk.id) for chunk in whole), key=lambda chunk: chunk.end)

    @property
    def blocked_on(self) -> Spot:
        _, lane, offset, _ = self._slots[0] if self._slots else (0, FREE, 0, 0)
        return (self._next_input, 0) if lane == FREE else (lane, offset)

    def upcoming(self) -> list[Spot]:
        fresh = itertools.count(self._next_input)
        slots = sorted(self._slots)
        return [(next(fresh), 0) if lane == FREE else (lane, at) for _, lane, at, _ in slots]

    def _outputs(self, low: int, high: int) -> Ints:
        which = overlapping(self._starts, low, high)
        parts = [
            span[:, max(low - start, 0) : high + 1 - start]
            for start, span in zip(self._starts[which], self._spans[which], strict=True)
        ]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        low = int(positions.min())
        outputs, at = self._outputs(low, int(positions.max())), positions - low
        return outputs[_CHUNK][at], outputs[_ROW][at]

    def excerpt(self, low: int, high: int, step: int) -> list[Ints]:
        outputs = self._outputs(low, high)
        first, last = outputs[_TURN, [0, -1]]
        held = [(lane, opened, _NEVER) for _, lane, _, opened in self._slots if lane != FREE]
        lanes = np.concatenate([self._emptied, np.array(held, np.int64).reshape(-1, 3).T], axis=1)
        begun = lanes[_OPENED] <= last
        head = [self._next_input - (~begun).sum(), outputs[_ORDINAL, 0] % self._block]
        return [np.array(head), outputs[_TURN], *lanes[:, begun & (lanes[_EMPTIED] >= first)]]

    def trim(self, floor: int) -> None:
        done = overlapping(self._starts, floor, floor).start
        del self._starts[:done], self._spans[:done]
        if self._spans and floor > self._starts[0]:
            turn = self._spans[0][_TURN, : floor - self._starts[0]][-1]
            self._emptied = self._emptied[:, self._emptied[_EMPTIED] >= turn]

    @property
    def lowest_open(self) -> float:
        return int(self._emptied[_INPUT].min(initial=_NEVER))
