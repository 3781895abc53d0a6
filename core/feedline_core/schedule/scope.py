"""Scopes: a plan, unrolled over the passes that are being read, with a ledger at each stage's end.

A scope answers by position: how many elements there are, where their inputs lie, and what is no
longer needed. It asks the indexed ops, and those come down to the ledgers.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from feedline_core.ops.caching import Cached, Keep
from feedline_core.ops.kinds import (
    Expanding,
    Indexed,
    Lengths,
    Read,
    Remembering,
    Serial,
    Site,
    Span,
)
from feedline_core.ops.remote import Receive
from feedline_core.places import Mark
from feedline_core.randomness.keys import as_keys
from feedline_core.schedule.anchors import Anchor, input_pass, stores
from feedline_core.schedule.excerpts import cursor_in
from feedline_core.schedule.expanding_ledger import ExpandingLedger, KeptLedger
from feedline_core.schedule.ledger import Books, Broken, Ledger, Pending
from feedline_core.schedule.messages import Holder, Inputs
from feedline_core.schedule.order import Chunk
from feedline_core.schedule.serial_ledger import ReceivingLedger, SerialLedger

_ANY_PASS = 0  # A cache's check holds for each pass that reads it.
_LEDGERS: list[tuple[type, type[Ledger]]] = [
    (Keep, KeptLedger),
    (Expanding, ExpandingLedger),
    (Receive, ReceivingLedger),
    (Serial, SerialLedger),
]


class Scope(Lengths):
    def __init__(self, site: Site, pass_id: int, books: Books) -> None:
        self.site = site
        self.memo: dict[str, object] = {}
        self.pass_id = pass_id
        self._books = books
        self._children: dict[tuple[int, int | None], Scope] = {}
        self._ledger: Ledger | None = None
        self._anchor: Anchor | None = None

    def child(self, input: int, repetition: int | None = None) -> Scope:
        child = self._children.get((input, repetition))
        if child is None:
            pass_id = input_pass(self.site, self.pass_id, repetition)
            child = Scope(self.site.inputs[input], pass_id, self._books)
            self._children[input, repetition] = child
        return child

    @property
    def ledger(self) -> Ledger:
        op = self.site.op
        if isinstance(op, Keep) and (kept := self._books.kept(self.site)):
            return kept
        if self._ledger is None:
            inputs = [self.child(at) for at in range(len(self.site.inputs))]
            kind = next(kind for of, kind in _LEDGERS if isinstance(op, of))
            self._ledger = kind(self.site, self.pass_id, inputs, self._books, self._anchor)
        return self._ledger

    def resume(self, anchor: Anchor) -> None:
        """Has it begin at the anchor. Nothing before that can be read."""
        op = self.site.op
        if isinstance(op, Remembering) and not self.site.static:
            op.restore(anchor.numbers, self)
        if isinstance(op, Expanding | Serial):
            self._anchor = anchor
        if not isinstance(op, Receive):
            for child, beneath in anchor.beneath.items():
                self.child(*child).resume(beneath)

    def trace(self, low: int, high: int, step: int = 1) -> Iterator[Mark]:
        """The marks that anchor each `step`th of these positions, which have been counted."""
        site, op = self.site, self.site.op
        spans: Iterable[Span] = [Span(low, high)]
        if site.static:
            return
        if isinstance(op, Cached) and isinstance(site.inputs[0].op, Keep):
            yield Mark(site.inputs[0].id, _ANY_PASS, 0, -1, (), self.child(0).ledger.check)
            return
        if isinstance(op, Indexed):
            if isinstance(op, Remembering) and stores(site):
                recalled = np.array(op.recall(low, high, self), np.int64)
                yield Mark(site.id, self.pass_id, low, high, [recalled])
            spans = op.spans(low, high, self)
        elif isinstance(ledger := self.ledger, ReceivingLedger):
            yield from ledger.trail(low, high)
            return
        elif isinstance(ledger, SerialLedger):
            parts = [np.array([step]), ledger.digests.get(low, high, step)] if stores(site) else []
            yield Mark(site.id, self.pass_id, low, high, parts, ledger.check)
            return
        elif isinstance(ledger, ExpandingLedger) and isinstance(op, Expanding) and stores(site):
            excerpt = ledger.excerpt(low, high, step)
            yield Mark(site.id, self.pass_id, low, high, excerpt, ledger.check)
            if site.inputs[0].static:
                return
            ends = (cursor_in(excerpt, low, at, op.cycle).lowest_input for at in (low, high))
            spans = [Span(next(ends) * op.run_length, next(ends) * op.run_length)]
        # Beneath a batch, a trail then grows with the steps and not with every rank's rows.
        step = step * op.spacing if isinstance(op, Indexed) and op.spacing else 1
        for span in spans:
            yield from self.child(span.input, span.repetition).trace(span.low, span.high, step)

    def count(self, n: int) -> int:
        """`min(n, length)`. Raises `Pending` while that is not known."""
        if self.site.static or not n:
            return self.site.count(n) if n else 0
        op = self.site.op
        if isinstance(op, Indexed):
            return op.count(n, self)
        ledger, cache_key = self.ledger, (self.site.id, _ANY_PASS)
        if isinstance(ledger, KeptLedger) and cache_key in self._books.checks:
            ledger.verify(self._books.checks[cache_key])
            del self._books.checks[cache_key]
        return ledger.count(n)

    def input_count(self, n: int, input: int = 0, repetition: int | None = None) -> int:
        return self.child(input, repetition).count(n)

    def input_counts(self, wanted: Mapping[int, int]) -> dict[int, int]:
        found, waits = {}, []
        for input, n in wanted.items():
            try:
                found[input] = self.input_count(n, input)
            except Pending as pending:
                waits.append(pending)
        if waits:
            waits[0].others += waits[1:]
            raise waits.pop(0)
        return found

    def reach(self, start: int, stop: int, step: int = 1) -> int:
        """How far towards `stop` it can be read now, in whole steps but for the last of all.

        Raises `Pending` if not one step can; returns at most `start` if there is no more.
        """
        with suppress(Pending, Broken):
            return self.count(stop)
        reached = self.count(start + step)
        low, high = 1, (stop - start) // step
        # A nearer count may find the end: a zip's, say, whose longer input is the one that waits.
        while high - low > 1 and reached == start + low * step:
            middle = (low + high) // 2
            try:
                reached, low = self.count(start + middle * step), middle
            except Pending, Broken:
                high = middle
        return reached

    def inputs_for(self, start: int, stop: int, site: Site | None = None) -> Inputs:
        """`site` is the reader's own, which may differ from this one in the rows that it takes."""
        inputs = Inputs()
        if self.site.static or start == stop:
            return inputs
        held: defaultdict[int, set[int]] = defaultdict(set)
        read = Read(np.arange(start, stop), as_keys(self.pass_id))
        for chunk in self._resolve(site or self.site, read, inputs):
            assert chunk.holder is not None
            held[chunk.holder].add(chunk.held_as)
        workers = self._books.pool.workers
        inputs.holders.extend(Holder(workers[each], sorted(held[each])) for each in held)
        return inputs

    def _resolve(self, site: Site, read: Read, inputs: Inputs) -> Iterator[Chunk]:
        op = site.op
        if not isinstance(op, Indexed):
            supply, chunks = self.ledger.locate(read.positions)
            inputs.supplies.append(supply)
            yield from chunks
        elif not self.site.static:
            for need in op.needs(read, _Recording(self, inputs.answers)).reads:
                child = self.child(need.input, need.repetition)
                yield from child._resolve(site.inputs[need.input], need.read, inputs)

    def trim(self, position: int) -> None:
        """Nothing before `position` will be read again."""
        op = self.site.op
        if self.site.static or not self._children:
            return
        if not isinstance(op, Indexed):
            self.ledger.trim(position)
            return
        if isinstance(op, Remembering):
            op.forget(position, self)
        for floor in op.floors(position, self):
            if floor.repetition is not None:
                for input, repetition in list(self._children):
                    if repetition is not None and repetition < floor.repetition:
                        self._children.pop((input, repetition)).reset()
            if child := self._children.get((floor.input, floor.repetition)):
                child.trim(floor.position)

    def reset(self) -> None:
        """Drops all that it knows, so that it can be read again from the start."""
        if self._ledger:
            self._books.retire(self._ledger)
        for child in self._children.values():
            child.reset()
        self._ledger, self._anchor, self._children, self.memo = None, None, {}, {}


class _Recording:
    """Answers an op's questions, and writes the answers down for the executor."""

    def __init__(self, scope: Scope, answers: list[int]) -> None:
        self.site = scope.site
        self._scope = scope
        self._answers = answers

    def input_count(self, n: int, input: int = 0) -> int:
        count = self._scope.input_count(n, input)
        self._answers.append(count)
        return count

    def expect(self, n: int) -> None:
        try:
            self._scope.input_count(n)
        except Pending as pending:
            pending.ledger.expect(pending.count)
        except Broken:
            pass

    def ask(self, question: Callable[[Lengths], list[int]]) -> list[int]:
        answer = question(self._scope)
        self._answers += [len(answer), *answer]
        return answer
