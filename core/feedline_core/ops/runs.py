"""Ops that rearrange each fixed run of their inputs. Runs are computed in parallel."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from feedline_core.arrays import Array, Ints, group_rows
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, pair
from feedline_core.blocks.pad import pad_runs
from feedline_core.blocks.stack import Stacked, stack
from feedline_core.errors import DataError
from feedline_core.graph import INFINITE, UNKNOWN, Blob
from feedline_core.ops.batching import Padding, combine_runs
from feedline_core.ops.kinds import (
    Elementwise,
    Expanding,
    Expansion,
    Lookup,
    Need,
    Needs,
    Read,
    Site,
    Turn,
)
from feedline_core.ops.mapping import judged
from feedline_core.ops.short_batches import JoinsShortBatches
from feedline_core.specs import batched


@dataclass(frozen=True)
class ByRun(Expanding):
    run: int = field(metadata={"key": "run"})

    @property
    def run_length(self) -> int:
        return self.run

    def cardinality(self, *inputs: int) -> int:
        return INFINITE if inputs[0] == INFINITE else UNKNOWN

    def grain(self, inputs: int) -> int:
        return 1

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        inputs = inputs.settled(plain=True)
        starts = range(0, len(inputs), self.run)
        blocks = [self.rearrange(inputs.slice(start, start + self.run), site) for start in starts]
        return Expansion(Block.concat(blocks), np.array([len(block) for block in blocks]))

    @abstractmethod
    def rearrange(self, run: Block, site: Site) -> Block: ...


def in_input_order(outputs: Block, given_at: Array, run: Block) -> Block:
    """The outputs and the run's failures, each output placed at the input that completed it."""
    failed = np.array(sorted(run.failures), np.int64)
    order = np.argsort(np.concatenate([given_at, failed]), kind="stable")
    return Block.concat([outputs, run.take(failed)]).take(order)


@dataclass(frozen=True)
class FlagResumedRun(Elementwise):
    """Pairs each length with whether its run is the one that a `Bucket`'s history applies to.

    An expanding op is told neither the pass nor the positions of its inputs.
    """

    name = "flag_resumed_run"

    pass_id: int | None = field(metadata={"key": "pass_id"})
    run_index: int = field(metadata={"key": "run_index"})
    run: int = field(metadata={"key": "run"})

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        is_resumed_pass = self.pass_id in (None, int(read.pass_ids[0]))
        return Needs([Need(read)], (read.positions // self.run == self.run_index) & is_resumed_pass)

    def combine(self, blocks: list[Block], note: Array, site: Site) -> Block:
        lengths, block = judged(blocks[0].settled())
        if not len(lengths):
            return block
        verdicts = Dense(np.column_stack([lengths, note[block.good_rows]]))
        return block.with_results(pair(verdicts, block.values), {})


class _BucketBatch(NamedTuple):
    bucket: int
    given_at: int  # The input that completed it. One of a flush is past the run's end.
    rows: Ints  # Indices among the run's good rows.


@dataclass(frozen=True)
class Bucket(JoinsShortBatches, ByRun):
    """Its inputs are `(length, element)`. Batches come as they fill; the rest, bucket by bucket.

    A batch with fewer than `min_rows` rows joins another batch of its run.
    """

    name = "bucket_by_sequence_length"

    boundaries: tuple[int, ...] = field(metadata={"key": "boundaries"})
    sizes: tuple[int, ...] = field(metadata={"key": "sizes"})
    padding: Blob[Padding] | None = field(metadata={"key": "padding"})
    to_boundary: bool = field(metadata={"key": "to_boundary"})
    drop_remainder: bool = field(metadata={"key": "drop_remainder"})

    @property
    def keeps_remainder(self) -> bool:
        """Whether a flush gives the batches that are not full."""
        return not self.drop_remainder

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        spec = inputs[0]()[1]
        return self.padding.value.spec(spec, None) if self.padding else batched(spec, None)

    def rearrange(self, run: Block, site: Site) -> Block:
        lengths, run = judged(run)
        history: tuple[tuple[int, int], ...] = ((0, self.min_rows),)
        if self.history and len(lengths):
            lengths, is_resumed_run = lengths.T
            history = self.history if is_resumed_run[0] else history
        buckets = np.searchsorted(self.boundaries, lengths, "right")
        if self.to_boundary:
            lengths_within = lengths[buckets < len(self.boundaries)]
            run, buckets = self._within_boundaries(run, buckets, lengths, site)
            lengths = lengths_within
        batches = self._fill_buckets(buckets, run)
        for first_index, min_rows in history:
            if min_rows > 1:
                batches = self._join_short_batches(batches, lengths, run, first_index, min_rows)
        batches.sort(key=lambda batch: batch.bucket)
        blocks, good_rows = [], run.good_rows
        for bucket, group in itertools.groupby(batches, key=lambda batch: batch.bucket):
            rows = [batch.rows for batch in group]
            members = run.take(good_rows[np.concatenate(rows)])
            sizes = np.array(list(map(len, rows)), np.int64)
            blocks.append(combine_runs(members, sizes, site, functools.partial(self._join, bucket)))
        given_at = np.array([batch.given_at for batch in batches])
        return in_input_order(Block.concat(blocks), given_at, run)

    def _fill_buckets(self, buckets: Ints, run: Block) -> list[_BucketBatch]:
        batches, good_rows = [], run.good_rows
        for bucket, rows in group_rows(buckets)[0]:
            size = self.sizes[bucket]
            completed_at = good_rows[rows[size - 1 :: size]].tolist()
            if len(rows) % size and self.keeps_remainder:
                completed_at.append(len(run) + bucket)
            batches += [
                _BucketBatch(bucket, given_at, rows[index * size : (index + 1) * size])
                for index, given_at in enumerate(completed_at)
            ]
        return batches

    def _join_short_batches(
        self,
        batches: list[_BucketBatch],
        lengths: Ints,
        run: Block,
        first_index: int,
        min_rows: int,
    ) -> list[_BucketBatch]:
        """Joins the short batches among the run's outputs from `first_index` on."""
        output_order = sorted([*run.failures, *(batch.given_at for batch in batches)])
        open_outputs = set(output_order[first_index:])
        final = [batch for batch in batches if batch.given_at not in open_outputs]
        pending = [batch for batch in batches if batch.given_at in open_outputs]
        max_lengths = {batch.given_at: int(lengths[batch.rows].max()) for batch in pending}
        while pending:
            pending.sort(key=lambda batch: (len(batch.rows), batch.given_at))
            if len(pending[0].rows) >= min_rows:
                break
            short = pending.pop(0)
            index = self._choose_host(short, pending, max_lengths)
            if index is None:
                final.append(short)
                continue
            host = pending[index]
            rows = np.sort(np.concatenate([host.rows, short.rows]))
            pending[index] = _BucketBatch(max(host.bucket, short.bucket), host.given_at, rows)
            max_lengths[host.given_at] = int(lengths[rows].max())
        return final + pending

    def _choose_host(
        self, short: _BucketBatch, batches: list[_BucketBatch], max_lengths: dict[int, int]
    ) -> int | None:
        """Returns the index of the batch that is smallest once it is joined and padded."""
        costs = []
        for index, host in enumerate(batches):
            # Without padding, only the elements of one bucket are known to stack.
            if self.padding or host.bucket == short.bucket:
                length = max(max_lengths[host.given_at], max_lengths[short.given_at])
                costs.append(((len(host.rows) + len(short.rows)) * length, -host.given_at, index))
        return min(costs)[2] if costs else None

    def _within_boundaries(
        self, run: Block, buckets: Ints, lengths: Ints, site: Site
    ) -> tuple[Block, Ints]:
        too_long, origins = buckets == len(self.boundaries), run.good_origins
        why = f"With pad_to_bucket_boundary, lengths must be below {self.boundaries[-1]}; got"
        failures = {
            at: site.failure(DataError(f"{why} {lengths[at]}."), origins[:, at])
            for at in np.flatnonzero(too_long).tolist()
        }
        return run.failing(failures), buckets[~too_long]

    def _join(self, bucket: int, column: Column, sizes: Ints) -> Stacked:
        if not self.padding:
            return stack(column, sizes)
        shapes, values = self.padding.value.shapes, self.padding.value.values
        unknown = self.boundaries[bucket] - 1 if self.to_boundary else None
        return pad_runs(column, sizes, shapes, values, unknown)
