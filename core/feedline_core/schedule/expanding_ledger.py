"""The ledger of an expanding op: its inputs are cut into splits, which run side by side."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.digest import accumulate_digests
from feedline_core.blocks.failure import Failure
from feedline_core.ops.kinds import Expanding
from feedline_core.randomness.keys import key_of
from feedline_core.schedule.excerpts import FREE, cursor_in
from feedline_core.schedule.interleaving import Interleaving
from feedline_core.schedule.ledger import Broken, Ledger, Pending, Proposal, Work
from feedline_core.schedule.messages import Done, Failed
from feedline_core.schedule.order import Chunk, Concatenation, Order, Spot

_SEARCHED_PER_TRIM = 16


class ExpandingLedger(Ledger):
    """Here an "input" is one of the op's runs of inputs, which is usually one element."""

    _differs: Failure | None = None

    def _begin(self) -> None:
        super()._begin()
        assert isinstance(self.site.op, Expanding)
        self._run = self.site.op.run_length
        self._next_input = 0  # The first that no work covers.
        self._inputs: int | None = None
        self._todo: dict[Spot, Work] = {}
        self._repairs: dict[Spot, Work] = {}
        self._parked: dict[int, int] = {}  # By input, the worker that has its iterator.
        self._last_check = 0, 0
        self._lowest = self._trims_unsearched = 0
        if self._anchor:
            _, self._next_input, slots = self._anchor.cursor
            self._todo = {spot: Work(spot, spot[0] + 1) for spot in slots if spot[0] != FREE}

    def _new_order(self) -> Order:
        assert isinstance(self.site.op, Expanding)
        cycle, block = self.site.op.cycle
        cursor = self._anchor.cursor if self._anchor else None
        return Concatenation(cursor) if cycle == 1 else Interleaving(cycle, block, cursor)

    def excerpt(self, low: int, high: int, step: int = 1) -> list[Ints]:
        return self._order.excerpt(low, high, step)

    @property
    def check(self) -> Sequence[int]:
        given = min(self._demand, self._order.placed)
        if given <= self._floor:
            return ()
        if self._last_check[0] != given:
            self._last_check = given, self._checksum(given)
        return self._last_check

    def _checksum(self, outputs: int) -> int:
        assert isinstance(self.site.op, Expanding)
        last = outputs - 1
        return key_of(*cursor_in(self.excerpt(last, last), last, last, self.site.op.cycle).numbers)

    def count(self, n: int) -> int:
        if self._differs:
            raise Broken(self._differs)
        if self._check:  # Nothing is given out until the check has been made.
            super().count(self._check[0])
        return super().count(n)

    def _place(self, inputs: int | None) -> None:
        super()._place(inputs)
        if self._check and (self._order.complete or self._order.placed >= self._check[0]):
            (outputs, checksum), self._check = self._check, ()
            if self._order.placed < outputs or self._checksum(outputs) != checksum:
                self._differs = self._disagreement(
                    f"its first {outputs} elements were not the same"
                )

    def propose(self, has_room: bool) -> Proposal | None:
        if not (has_room or self._parked):
            return None
        for spot, work in self._candidates():
            worker = self._parked.get(spot[0]) if spot[1] else None
            if (worker is None and not has_room) or self._awaits_repair(spot):
                continue
            try:
                if work is None and (work := self._cut_split()) is None:
                    continue
                start, stop = spot[0] * self._run, work.stop * self._run
                stop = self._upstreams[0].count(stop)
                inputs = self._upstreams[0].inputs_for(start, stop)
            except Pending as pending:
                pending.demand()
                continue
            except Broken as broken:
                self._give_up(work or Work(spot, spot[0]), broken)
                continue
            chunk = work.repair
            del (self._repairs if chunk else self._todo)[spot]
            self._running.add(work)
            # One output more than a closed chunk had is enough to show that it has changed.
            limit = chunk.rows + (not chunk.is_open) if chunk else 0
            return Proposal(work, start, stop, inputs, worker, start, limit)
        return None

    def _candidates(self) -> Iterator[tuple[Spot, Work | None]]:
        """What may start, the most urgent first. `None` stands for a new split."""
        yield from sorted(self._repairs.items())
        known: dict[Spot, Work | None] = dict(self._todo)
        if self._inputs is None and (self._next_input, 0) not in self._failures:
            known[self._next_input, 0] = None
        if not known:
            return
        for spot in self._order.upcoming():
            if spot in known and self._admits(spot, upcoming=True):
                yield spot, known.pop(spot)
        if known and self._admits(min(known), upcoming=False):
            yield from sorted(known.items())

    def _awaits_repair(self, spot: Spot) -> bool:
        """Lost chunks of one input are made in order, so that its iterator runs only once more."""
        return spot[1] > 0 and any(
            work.repair and work.spot < spot and work.repair.next_spot[0] == spot[0]
            for work in (*self._repairs.values(), *self._running)
        )

    def _cut_split(self) -> Work | None:
        first, run = self._next_input, self._run
        wanted = (first + self._sizer.size) * run
        stop = self._upstreams[0].reach(first * run, wanted, run)
        if stop <= first * run:
            self._inputs = first
            self._place(first)
            return None
        if 4 * (stop - first * run) < wanted - first * run and self._books.is_busy:
            return None  # A sliver would be all overhead, and more inputs may be on their way.
        self._next_input = -(-stop // run)
        self._todo[first, 0] = work = Work((first, 0), self._next_input)
        return work

    def finish(self, work: Work, done: Done, worker: int) -> None:
        self._running.remove(work)
        assert done.counts is not None
        (first, offset), counts = work.spot, done.counts
        last = first + len(counts) - 1
        given = int(counts[-1]) + (offset if last == first else 0)
        next_spot = (last, given) if done.parked else (last + 1, 0)
        self._parked.pop(first, None)
        if done.parked:
            self._parked[last] = worker
        chunk = Chunk(done.task, work.spot, next_spot, counts, done.rows, done.nbytes, worker)
        chunk.row_hashes = done.row_hashes
        if work.repair:
            self._repaired(work.repair, chunk)
            return
        self._books.notes.add(done.notes)
        pool = self._books.pool
        pace = self._sizer.measured(len(counts), done, pool.slots)
        if not (done.parked or offset):  # Part of an input takes a turn on any worker.
            pool.paced(worker, pace)
        if done.parked:
            self._todo[next_spot] = Work(next_spot, last + 1)
        if last + 1 < work.stop:
            self._todo[last + 1, 0] = Work((last + 1, 0), work.stop)
        self._record(chunk, self._inputs)

    def _repaired(self, chunk: Chunk, again: Chunk) -> None:
        if chunk.id not in self._chunks:
            self._books.free(again)
        elif _has_same_outputs(chunk, again):
            chunk.holder, chunk.held_as = again.holder, again.id
        else:
            self._books.free(again)
            inputs = f"inputs {chunk.spot[0] * self._run} to {chunk.next_spot[0] * self._run}"
            chunk.failure = self._disagreement(f"gave other elements for its {inputs}")
        self._books.changed()

    def fail(self, work: Work, failed: Failed | None) -> None:
        self._running.remove(work)
        if work.repair and work.repair.id not in self._chunks:
            return
        if failed and not work.attempts.may_retry(failed.cause):
            self._give_up(work, Broken(failed.failure))
        else:
            (self._repairs if work.repair else self._todo)[work.spot] = work

    def _give_up(self, work: Work, broken: Broken) -> None:
        (self._repairs if work.repair else self._todo).pop(work.spot, None)
        if work.repair:
            work.repair.failure = broken.failure
        else:
            self._failures[work.spot] = broken.failure
        self._books.changed()

    def lose(self, worker: int) -> None:
        self.evacuate(worker)
        for chunk in self._chunks.values():
            if chunk.holder == worker and chunk.rows:
                chunk.holder = None

    def evacuate(self, worker: int) -> bool:
        self._parked = {lane: holder for lane, holder in self._parked.items() if holder != worker}
        held = [c for c in self._chunks.values() if c.holder == worker and c.rows and not c.failure]
        repairing = {work.repair for work in (*self._running, *self._repairs.values())}
        if fresh := [chunk for chunk in held if chunk not in repairing]:
            self._make_again(fresh)
        return bool(held)

    def _make_again(self, chunks: list[Chunk]) -> None:
        for chunk in chunks:
            self._repairs[chunk.spot] = Work(chunk.spot, chunk.spot[0] + len(chunk.counts), chunk)
        self._books.changed()

    def _drop(self, chunk: Chunk) -> None:
        super()._drop(chunk)
        self._repairs.pop(chunk.spot, None)

    def _input_floors(self) -> Sequence[int]:
        # A search grows with the pool, so the more there is to search, the rarer it is.
        self._trims_unsearched += 1
        if self._trims_unsearched * _SEARCHED_PER_TRIM > len(self._chunks) + len(self._running):
            self._trims_unsearched, self._lowest = 0, self._lowest_of(self._chunks.values())
        return [self._lowest]

    def _lowest_of(self, at_risk: Iterable[Chunk | Work]) -> int:
        live = (*at_risk, *self._todo.values(), *self._running)
        lowest = min((each.spot[0] for each in live), default=self._next_input)
        return int(min(lowest, self._order.lowest_open)) * self._run


def _has_same_outputs(chunk: Chunk, again: Chunk) -> bool:
    if chunk.row_hashes is not None and again.row_hashes is not None:
        return np.array_equal(again.row_hashes, chunk.row_hashes)
    return np.array_equal(again.counts, chunk.counts) and again.next_spot >= chunk.next_spot


class KeptLedger(ExpandingLedger):
    """A cache's. It is never trimmed, but its input is: a loss reads that again from the start."""

    @property
    def _subject(self) -> str:
        return "The input of a cache"

    def _checksum(self, outputs: int) -> int:
        """Returns the digest of its first `outputs` elements, going on from the last one."""
        assert isinstance(self._order, Concatenation)
        position, digest = self._last_check if self._last_check[0] <= outputs else (0, 0)
        for chunk in self._order.chunks(position, outputs - 1) if position < outputs else ():
            assert chunk.row_hashes is not None
            first = chunk.end - chunk.rows
            row_hashes = chunk.row_hashes[position - first : outputs - first]
            digest = int(accumulate_digests(row_hashes, position=position, digest=digest)[-1])
            position += len(row_hashes)
        return digest

    def verify(self, check: Sequence[int]) -> None:
        """Raises unless it agrees with the `check` of a cache that was lost with its dispatcher."""
        outputs, digest = check
        if self.count(outputs) < outputs or self._checksum(outputs) != digest:
            raise Broken(self._disagreement(f"its first {outputs} elements were not the same"))

    def _make_again(self, chunks: list[Chunk]) -> None:
        super()._make_again(chunks)
        self._upstreams[0].reset()

    def _input_floors(self) -> Sequence[int]:
        return [self._lowest_of(self._repairs.values())]
