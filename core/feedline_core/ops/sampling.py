"""`sample_from_datasets`: a mix whose weights are met exactly, and which can be read by position.

The output comes in runs. Each input has a quota of each run, and the run's order is random. A
phase lasts until the run in which an input falls short; the next shares the runs among the others.
A phase also ends where a resumed stream takes on new weights.
"""

import bisect
import itertools
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from feedline_core.arrays import Ints, Keys, expand_runs, group_rows
from feedline_core.blocks.block import Block
from feedline_core.graph import INFINITE, UNKNOWN
from feedline_core.notes import Notes, report
from feedline_core.ops.joining import Merging, total_length
from feedline_core.ops.kinds import Floor, Lengths, Lookup, Needs, Read, Site, Span
from feedline_core.randomness.keys import as_keys, fold

RUN = 200  # It defines the stream.


class _Phase(NamedTuple):
    start: int
    offsets: Ints  # How much of each input came before.
    active: Ints


@dataclass(frozen=True)
class Sample(Merging):
    name = "sample_from_datasets"

    weights: tuple[float, ...] = field(metadata={"key": "weights"})
    # The caller's, who may also have inputs of no weight.
    numbers: tuple[int, ...] = field(metadata={"key": "numbers"})
    seed: int | None = field(metadata={"key": "seed"})
    stop_on_empty: bool = field(metadata={"key": "stop_on_empty"})
    # Other weights, each up to a position.
    earlier: tuple[tuple[int, tuple[float, ...]], ...] = field(
        default=(), metadata={"key": "earlier"}
    )

    @property
    def random_seed(self) -> tuple[int | None]:
        return (self.seed,)

    def length(self, *inputs: int) -> int:
        if self.stop_on_empty:
            return INFINITE if set(inputs) == {INFINITE} else UNKNOWN
        return total_length(inputs)

    def _weights_at(self, position: int) -> tuple[int, tuple[float, ...]]:
        """Where the weights that hold at this position end, and what they are."""
        later = (each for each in self.earlier if each[0] > position)
        return next(later, (sys.maxsize, self.weights))

    def _quotas(self, phase: _Phase, runs: Any) -> Ints:
        """What each input gives in the phase's first `runs` runs. It never falls as they rise."""
        weights = np.array(self._weights_at(phase.start)[1]) * phase.active
        rest = np.cumsum(weights[::-1])[::-1]
        left = np.asarray(runs) * RUN
        quotas = np.zeros((*left.shape, len(weights)), np.int64)
        for input in np.flatnonzero(weights):
            quotas[..., input] = np.floor(left * (weights[input] / rest[input]) + 0.5)
            left = left - quotas[..., input]
        return quotas

    def _layout(self, phase: _Phase, runs: Ints, keys: Keys) -> tuple[Ints, Ints]:
        """For each slot of each run: its input, and its position in that input."""
        before = self._quotas(phase, runs)
        counts = (self._quotas(phase, runs + 1) - before).ravel()
        grouped = np.repeat(np.tile(np.arange(len(self.weights)), len(runs)), counts).reshape(
            -1, RUN
        )
        order = np.argsort(fold(fold(keys, runs * RUN + phase.start)[:, None], np.arange(RUN)))
        inputs = np.take_along_axis(grouped, order, axis=1)
        positions = np.empty_like(inputs)
        rising = expand_runs((before + phase.offsets).ravel(), counts).reshape(-1, RUN)
        np.put_along_axis(positions, np.argsort(inputs, kind="stable"), rising, axis=1)
        return inputs, positions

    def _phases(self, lengths: Lengths) -> list[_Phase]:
        count = len(self.weights)
        first = _Phase(0, np.zeros(count, np.int64), np.ones(count, np.int64))
        return lengths.memo.setdefault("phases", [first])  # type: ignore[no-any-return]

    def count(self, n: int, lengths: Lengths) -> int:
        phases = self._phases(lengths)
        while n > (phase := phases[-1]).start and phase.active.any():
            until = self._weights_at(phase.start)[0]
            runs = -((phase.start - min(n, until)) // RUN)
            due = (phase.offsets + self._quotas(phase, runs)).tolist()
            found = lengths.input_counts({at: n for at, n in enumerate(due) if phase.active[at]})
            have = [found.get(at, n) for at, n in enumerate(due)]
            if have == due and n <= until:
                return n
            after = None if have == due else self._after(phase, runs, np.array(have), lengths)
            if after is None or after.start > until:
                after = self._cut(phase, until, np.array(have), lengths)
            phases.append(after)
        return min(n, phase.start)

    def _run(self, phase: _Phase, run: int, lengths: Lengths) -> tuple[Ints, Ints]:
        keys = fold(as_keys(lengths.site.key), as_keys(lengths.pass_id))
        inputs, positions = self._layout(phase, np.array([run]), keys)
        return inputs[0], positions[0]

    def _cut(self, phase: _Phase, until: int, have: Ints, lengths: Lengths) -> _Phase:
        run, slots = divmod(until - phase.start, RUN)
        inputs, positions = self._run(phase, run, lengths)
        given = np.bincount(inputs[positions < have[inputs]][:slots], minlength=len(have))
        return _Phase(until, phase.offsets + self._quotas(phase, run) + given, phase.active)

    def _after(self, phase: _Phase, runs: int, have: Ints, lengths: Lengths) -> _Phase:
        def due(run: int) -> Ints:
            return phase.offsets + self._quotas(phase, run + 1)

        last = bisect.bisect_left(range(runs), True, key=lambda run: bool((due(run) > have).any()))
        offsets = np.minimum(due(last), have)
        if not self.stop_on_empty:
            return _Phase(int(offsets.sum()), offsets, phase.active * (offsets == due(last)))
        inputs, positions = self._run(phase, last, lengths)
        stop = phase.start + last * RUN + int((positions >= have[inputs]).argmax())
        return _Phase(stop, offsets, phase.active * 0)

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        def known(lengths: Lengths) -> list[int]:
            self.count(int(read.positions.max()) + 1, lengths)
            return _flat(self._phases(lengths))

        phases = self._unflat(lookup.ask(known))
        starts = [phase.start for phase in phases]
        inputs, positions = np.empty((2, len(read.positions)), np.int64)
        for at, rows in group_rows(np.searchsorted(starts, read.positions, "right") - 1)[0]:
            ends = phases[at + 1].offsets if at + 1 < len(phases) else None
            inputs[rows], positions[rows] = self._place(
                read.select(rows), phases[at], ends, lookup.site
            )
        needs = self.draw(read, inputs, positions)
        return Needs(needs.reads, (needs.note, self._run_outs(phases, read)))

    def _place(self, read: Read, phase: _Phase, ends: Ints | None, site: Site) -> tuple[Ints, Ints]:
        runs, slots = np.divmod(read.positions - phase.start, RUN)
        distinct, which = read.at(runs).distinct()
        inputs, positions = self._layout(
            phase, distinct.positions, fold(as_keys(site.key), distinct.pass_ids)
        )
        if ends is not None:  # The slots of an input that has run out are skipped.
            slots = np.argsort(positions >= ends[inputs], kind="stable")[which, slots]
        return inputs[which, slots], positions[which, slots]

    def _run_outs(self, phases: list[_Phase], read: Read) -> list[str]:
        """They are said by whoever reads the start of a phase's last run."""
        said: list[str] = []
        for before, after in itertools.pairwise(phases):
            last = max(after.start - 1, before.start)
            if last - (last - before.start) % RUN not in read.positions:
                continue
            if self.stop_on_empty and not after.active.any():
                return [f"{self.label} stops after {after.start} elements, as an input ran out."]
            said += (
                f"Input {self.numbers[input]} of {self.label} ran out after "
                f"{after.offsets[input]} elements. "
                "Any others go on without it; repeat() it to keep the weights."
                for input in np.flatnonzero(before.active > after.active)
            )
        return said

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        report(Notes(note[1]))
        return super().combine(blocks, note[0], site)

    def _given(self, position: int, lengths: Lengths) -> tuple[Ints, Ints]:
        """What each input gave before this position's run, and which of them have more."""
        phase = next(each for each in reversed(self._phases(lengths)) if each.start <= position)
        return phase.offsets + self._quotas(phase, (position - phase.start) // RUN), phase.active

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        # An input is anchored at the last element that it gave, since it may have no next.
        given, active = self._given(position, lengths)
        return [Floor(max(at, 0), input) for input, at in enumerate((given - active).tolist())]

    def spans(self, low: int, high: int, lengths: Lengths) -> Iterable[Span]:
        (first, active), last = self._given(low, lengths), self._given(high, lengths)[0]
        return [
            Span(max(int(first[input]) - 1, 0), int(last[input]) - 1, input)
            for input in np.flatnonzero(active * last).tolist()
        ]

    def recall(self, low: int, high: int, lengths: Lengths) -> list[int]:
        if all(site.length != UNKNOWN for site in lengths.site.inputs):
            self.count(high + 1, lengths)
        phases = self._phases(lengths)
        a, b = (bisect.bisect_right(phases, at, key=lambda p: p.start) for at in (low, high))
        return _flat(phases[a - 1 : b])

    def restore(self, recalled: list[int], lengths: Lengths) -> None:
        lengths.memo["phases"] = self._unflat(recalled)

    def _unflat(self, numbers: list[int]) -> list[_Phase]:
        table = np.array(numbers).reshape(-1, 1 + 2 * len(self.weights))
        return [_Phase(int(row[0]), *row[1:].reshape(2, -1)) for row in table]


def _flat(phases: list[_Phase]) -> list[int]:
    return [int(n) for each in phases for n in (each.start, *each.offsets, *each.active)]
