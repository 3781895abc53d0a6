"""Ops that give each input once, or not at all."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline_core.blocks.block import Block
from feedline_core.notes import MAX_WARNINGS, Notes, Tally, report
from feedline_core.ops.function import Calling
from feedline_core.ops.kinds import Expanding, Expansion, Serial, Site, Step, Stepper, Turn
from feedline_core.ops.mapping import judge

SKIPPED = "skipped"


@dataclass(frozen=True)
class Filter(Calling, Expanding):
    name = "filter"

    @property
    def independent(self) -> bool:
        return True

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return inputs[0]()

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        block, verdicts = judge(self, inputs, site, bool)
        kept = np.ones(len(block), bool)
        kept[block.good_rows] = verdicts
        return Expansion(block.take(np.flatnonzero(kept)), kept.astype(np.int64))


@dataclass(frozen=True)
class IgnoreErrors(Expanding):
    name = "ignore_errors"

    @property
    def independent(self) -> bool:
        return True

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        # What was skipped stays skipped, even if its error does not come again.
        kept = np.ones(len(inputs), bool) if turn.recorded is None else turn.recorded > 0
        kept[list(inputs.failures)] = False
        _report_skipped(inputs, sorted(inputs.failures))
        return Expansion(inputs.take(np.flatnonzero(kept)), kept.astype(np.int64))


@dataclass(frozen=True)
class IgnoreSomeErrors(Serial):
    """Only in order can it be told which error is one too many."""

    name = "ignore_some_errors"

    limit: int = field(metadata={"key": "limit"})

    def start(self, site: Site, pass_id: int) -> Stepper:
        return _Forgiving(self.limit)


class _Forgiving(Stepper):
    def __init__(self, limit: int) -> None:
        self._limit = self._left = limit

    def step(self, inputs: Block, deadline: float) -> Step:
        skipped = sorted(inputs.failures)[: self._left]
        self._left -= len(skipped)
        _report_skipped(inputs, skipped)
        block = inputs.take(np.delete(np.arange(len(inputs)), skipped))
        excuse = f" (not skipped: ignore_errors had reached max_errors={self._limit})"
        failures = {row: replace(f, origin=f.origin + excuse) for row, f in block.failures.items()}
        return Step(replace(block, failures=failures), len(inputs))


def _report_skipped(block: Block, rows: list[int]) -> None:
    warnings = [
        f"ignore_errors skipped {each.origin}: {each.op} raised {each.type_name}: {each.message}"
        for each in map(block.failures.__getitem__, rows[:MAX_WARNINGS])
    ]
    report(Notes(warnings, [Tally(SKIPPED, len(rows))] if rows else []))


@dataclass(frozen=True)
class Collect(Expanding):
    """Ends a stage and changes nothing, so that what comes before it runs on every executor."""

    name = "collect"

    def length(self, *inputs: int) -> int:
        return inputs[0]

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        return Expansion(inputs, np.ones(len(inputs), np.int64))
