"""Ops that take batches apart."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import expand_runs, offsets_of
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Values
from feedline_core.blocks.rows import row_count, slice_rows, unstack
from feedline_core.errors import DataError, InvalidArgumentError
from feedline_core.graph import INFINITE, UNKNOWN
from feedline_core.ops.batching import part_of
from feedline_core.ops.kinds import (
    Elementwise,
    Expanding,
    Expansion,
    Floor,
    Indexed,
    Lengths,
    Lookup,
    Need,
    Needs,
    Read,
    Site,
    Turn,
)
from feedline_core.ops.short_batches import report_empty_batches
from feedline_core.specs import reshaped, rows_spec, static_rows


@dataclass(frozen=True)
class Unbatch(Expanding):
    name = "unbatch"

    static_size: int | None = field(metadata={"key": "static_size"})

    @property
    def independent(self) -> bool:
        return True

    def cardinality(self, *inputs: int) -> int:
        if inputs[0] == INFINITE:
            return INFINITE
        return inputs[0] * self.static_size if self.static_size and inputs[0] >= 0 else UNKNOWN

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return rows_spec(inputs[0]())

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        rows, sizes, errors = unstack(inputs.values)
        good = inputs.good_rows
        failures = dict(inputs.failures)
        for at, error in errors.items():
            failures[int(good[at])] = site.failure(error, inputs.origins[:, good[at]])
        counts = np.ones(len(inputs), np.int64)
        counts[np.delete(good, list(errors))] = sizes
        starts = offsets_of(counts).tolist()
        origins = origins_.extend(inputs.origins, counts, expand_runs(0, counts))
        return Expansion(
            Block(rows, origins, {starts[row]: f for row, f in failures.items()}), counts
        )


@dataclass(frozen=True)
class SplitBatch(Indexed):
    """Cuts each batch into `parts`, as `numpy.array_split` does."""

    name = "split_batch"

    parts: int = field(metadata={"key": "parts"})

    @property
    def label(self) -> str:
        return f"rebatch(num_workers={self.parts})"

    def length(self, *inputs: int) -> int:
        return inputs[0] if inputs[0] < 0 else inputs[0] * self.parts

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        size = static_rows(spec := inputs[0]())
        if size is not None and size % self.parts:
            raise InvalidArgumentError(
                f"{self.label} cannot cut batches of {size} evenly. Use a batch size that is a "
                f"multiple of {self.parts}."
            )
        rows_spec(spec)  # It refuses scalars.
        return reshaped(spec, lambda shape: (size and size // self.parts, *shape[1:]))

    def grain(self, inputs: int) -> int:
        return inputs * self.parts

    def count(self, n: int, lengths: Lengths) -> int:
        return min(n, lengths.input_count(-(-n // self.parts)) * self.parts)

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        batches, parts = np.divmod(read.positions, self.parts)
        distinct, which = read.at(batches).distinct()
        return Needs([Need(distinct)], (which, parts))

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        which, parts = note
        source = blocks[0].settled(plain=True)
        batches = dict(zip(source.good_rows.tolist(), source.values.to_list(), strict=True))
        origins = source.origins.take(which, axis=1)
        pieces, failures = [], {}
        for row, (batch, part) in enumerate(zip(which.tolist(), parts.tolist(), strict=True)):
            try:
                if batch in source.failures:
                    failures[row] = source.failures[batch]
                    continue
                start, size = part_of(row_count(batches[batch]), part, self.parts)
                pieces.append(slice_rows(batches[batch], start, start + size))
            except DataError as error:
                failures[row] = site.failure(error, origins[:, row])
        # They are views, and a piece may be read twice.
        return Block(Values(pieces, borrowed=True), origins, failures).rekeyed(parts)

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(position // self.parts)]


@dataclass(frozen=True)
class RankRows(Elementwise):
    """One rank's rows of batches that have to be made whole."""

    name = "rank_rows"

    rank: int = field(metadata={"key": "rank"})
    ranks: int = field(metadata={"key": "ranks"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        size = static_rows(spec := inputs[0]())
        size = size and int(part_of(size, self.rank, self.ranks)[1])
        return reshaped(spec, lambda shape: (size, *shape[1:]))

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        block = blocks[0].settled(plain=True)
        pieces, failures, origins = [], {}, block.good_origins
        for at, batch in enumerate(block.values.to_list()):
            try:
                start, size = part_of(row_count(batch), self.rank, self.ranks)
                report_empty_batches(int(size == 0))
                pieces.append(slice_rows(batch, start, start + size))
            except DataError as error:
                failures[at] = site.failure(error, origins[:, at])
        block = block.with_results(Values(pieces, borrowed=True), failures)
        return block.rekeyed(self.rank) if self.rank else block
