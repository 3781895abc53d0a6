"""Ops that join consecutive elements into one."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, expand_runs, offsets_of
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Values, pair
from feedline_core.blocks.origins import build_batch_origins
from feedline_core.blocks.pad import pad_runs, ragged_runs
from feedline_core.blocks.stack import Stacked, stack
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.graph import Blob
from feedline_core.nest import container_of, map_leaves
from feedline_core.notes import Notes, Tally, report
from feedline_core.ops.kinds import Floor, Indexed, Lengths, Lookup, Need, Needs, Read, Site
from feedline_core.specs import RaggedTensorSpec, TensorSpec, batched

# Its mean is how many steps a stream has whose last took in a short batch.
JOINED = "joined"


def combine_runs(
    block: Block, sizes: Ints, site: Site, combine: Callable[[Column, Ints], Stacked]
) -> Block:
    """One element for each run of `sizes` rows. A run that holds a failure is its first failure."""
    starts = offsets_of(sizes)[:-1]
    origins = build_batch_origins(block.origins, starts=starts, sizes=sizes)
    failures = {
        int(np.searchsorted(starts, row, "right")) - 1: block.failures[row]
        for row in sorted(block.failures, reverse=True)
    }
    good = np.arange(len(sizes))
    if failures:
        good = np.delete(good, list(failures))
        block = block.take(expand_runs(starts[good], sizes[good]))
    values, errors = combine(block.values, sizes[good])
    for at, error in errors.items():
        failures[int(good[at])] = site.failure(error, origins[:, good[at]])
    return Block(values, origins, failures)


def too_few_rows(rows: int, ranks: int) -> InvalidArgumentError:
    return InvalidArgumentError(
        f"A batch of {rows} cannot give each of {ranks} ranks a row. Only a stream's last batch "
        "can join the step before it, and only if that step is still to come. Pass "
        "drop_remainder=True or pad_remainder=True, or batch after repeat()."
    )


def part_of(sizes: Any, part: Any, parts: int) -> tuple[Any, Any]:
    """Where a part begins and how large it is, as `numpy.array_split` cuts."""
    size, larger = divmod(sizes, parts)
    return part * size + np.minimum(part, larger), size + (part < larger)


@dataclass(frozen=True, kw_only=True)
class Batching(Indexed):
    """Joins runs of inputs. With several ranks, it reads only this rank's rows of each."""

    rank: int = field(default=0, metadata={"key": "rank"})
    ranks: int = field(default=1, metadata={"key": "ranks"})
    # The batches that the stream's steps are, if its last step is to take in too short a batch.
    steps: tuple[int, int] | None = field(default=None, metadata={"key": "steps"})

    @abstractmethod
    def starts(self, positions: Any) -> Any:
        """The first input of each batch."""

    @abstractmethod
    def batches(self, rows: int) -> int:
        """How many this many inputs make."""

    def join(self, column: Column, sizes: Ints) -> Stacked:
        return stack(column, sizes)

    def is_last_short(self, rows: int) -> bool:
        last = self.batches(rows) - 1
        return last >= 0 and bool(rows - self.starts(last) < self.ranks)

    def joins_last(self, rows: int) -> bool:
        if self.steps is None or not self.is_last_short(rows):
            return False
        return self.steps[0] + 2 <= self.batches(rows) <= self.steps[1]

    def own_rows(self, size: int | None) -> int | None:
        return size and int(part_of(size, self.rank, self.ranks)[1])

    def length(self, *inputs: int) -> int:
        return inputs[0] if inputs[0] < 0 else self.batches(inputs[0]) - self.joins_last(inputs[0])

    def rows_to_see(self, n: int) -> int:
        return int(self.starts(n)) + (self.ranks if self.steps else 0)

    def count(self, n: int, lengths: Lengths) -> int:
        return min(n, self.length(lengths.input_count(self.rows_to_see(n))))

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        last = int(read.positions.max())
        rows = lookup.input_count(self.rows_to_see(last + 1))
        starts, stops = self.starts(read.positions), self.starts(read.positions + 1)
        joined = self.joins_last(rows) and last == self.length(rows) - 1
        if joined:
            stops[read.positions == last] = rows
        sizes = whole = np.minimum(stops, rows) - starts
        if self.ranks > 1:
            offsets, sizes = part_of(whole, np.where(whole < self.ranks, 0, self.rank), self.ranks)
            starts = starts + offsets
        note = sizes, whole, last + 1 if joined else 0
        return Needs([Need(read.spread(expand_runs(starts, sizes), sizes))], note)

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        sizes, whole, joined_at = note
        block = combine_runs(blocks[0], sizes, site, self.join)
        if self.ranks == 1:
            return block
        if joined_at and self.steps:
            report(Notes([], [Tally(JOINED, 1, joined_at - self.steps[0])]))
        whole, origins = whole[block.good_rows], block.good_origins
        failures = {
            at: site.failure(too_few_rows(whole[at], self.ranks), origins[:, at])
            for at in np.flatnonzero(whole < self.ranks).tolist()
        }
        return block.failing(failures)

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        return [Floor(int(self.starts(position)))]


@dataclass(frozen=True)
class Batch(Batching):
    name = "batch"

    size: int = field(metadata={"key": "size"})
    drop_remainder: bool = field(metadata={"key": "drop_remainder"})

    def starts(self, positions: Any) -> Any:
        return positions * self.size

    def batches(self, rows: int) -> int:
        return rows // self.size if self.drop_remainder else -(-rows // self.size)

    @property
    def spacing(self) -> int:
        return self.size

    @property
    def static_size(self) -> int | None:
        return self.own_rows(self.size) if self.drop_remainder else None

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return batched(inputs[0](), self.static_size)

    def grain(self, inputs: int) -> int:
        return -(-inputs * self.ranks // self.size)


@dataclass(frozen=True)
class Group(Batch):
    """Gives each batch as a list of its elements, for a `collate_fn`."""

    name = "group"

    def join(self, column: Column, sizes: Ints) -> Stacked:
        items, offsets = column.to_list(), offsets_of(sizes).tolist()
        return Values([items[a:b] for a, b in itertools.pairwise(offsets)]), {}


@dataclass(frozen=True)
class MaskedBatch(Batch):
    """Gives `(batch, mask)`. A short batch is filled with its last element: valid input."""

    name = "masked_batch"

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        rows = self.own_rows(self.size)
        return batched(inputs[0](), rows), TensorSpec((rows,), bool)

    def is_last_short(self, rows: int) -> bool:
        return False

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        rows = lookup.input_count(self.rows_to_see(int(read.positions.max()) + 1))
        offset, size = part_of(self.size, self.rank, self.ranks)
        slots = self.starts(read.positions)[:, None] + offset + np.arange(size)
        mask, which = slots < rows, None
        read = read.spread(np.minimum(slots, rows - 1).ravel(), np.full(len(slots), size))
        if not mask.all():
            read, which = read.distinct()
        return Needs([Need(read)], (mask, which))

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        mask, which = note
        rows = blocks[0] if which is None else blocks[0].take(which)
        block = combine_runs(rows, np.full(len(mask), mask.shape[1]), site, stack)
        return block.with_results(pair(block.values, Dense(mask[block.good_rows])), {})


@dataclass(frozen=True)
class Padding:
    """Each is a nest like the elements', or one value for all leaves."""

    shapes: Any
    values: Any

    def spec(self, spec: Any, rows: int | None) -> Any:
        def padded(path: str, leaf: Any, shape: Any) -> Any:
            if leaf is not None and not isinstance(leaf, TensorSpec | RaggedTensorSpec):
                raise InvalidTypeError(f"Only arrays can be padded, but {path} is {leaf}.")
            leaf = leaf and TensorSpec(leaf.shape, leaf.dtype)  # A ragged tensor's row is an array.
            if leaf is None or shape is None:
                return leaf
            sizes = [
                None if size == -1 else size for size in np.atleast_1d(np.array(shape, object))
            ]
            if leaf.shape is not None and len(sizes) != len(leaf.shape):
                raise InvalidArgumentError(f"{path} is {leaf}, which cannot be padded to {shape}.")
            return leaf.with_shape(sizes)

        shapes = (
            self.shapes if container_of(self.shapes) else map_leaves(lambda *_: self.shapes, spec)
        )
        return batched(map_leaves(padded, spec, shapes), rows)


@dataclass(frozen=True)
class PaddedBatch(Batch):
    name = "padded_batch"

    padding: Blob[Padding] = field(metadata={"key": "padding"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return self.padding.value.spec(inputs[0](), self.static_size)

    def join(self, column: Column, sizes: Ints) -> Stacked:
        padding = self.padding.value
        return pad_runs(column, sizes, padding.shapes, padding.values)


@dataclass(frozen=True)
class RaggedBatch(Batch):
    name = "ragged_batch"

    # For each leaf, how many of its dimensions vary. `None`: all of them.
    ragged_ranks: Blob[Any] = field(metadata={"key": "ragged_ranks"})
    splits_dtype: str = field(metadata={"key": "splits_dtype"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        def ragged(_: str, leaf: Any, rank: int | None = None) -> Any:
            varies = type(leaf) is TensorSpec and (ragged_rank(leaf) if rank is None else rank) != 0
            return RaggedTensorSpec(leaf.shape, leaf.dtype) if varies else leaf

        ranks = [] if self.ragged_ranks.value is None else [self.ragged_ranks.value]
        return batched(map_leaves(ragged, inputs[0](), *ranks), self.static_size)

    def join(self, column: Column, sizes: Ints) -> Stacked:
        return ragged_runs(column, sizes, self.ragged_ranks.value, self.splits_dtype)


def ragged_rank(leaf: Any) -> int | None:
    if isinstance(leaf, RaggedTensorSpec):
        return 1
    if not isinstance(leaf, TensorSpec) or leaf.shape is None:
        return None
    return max((axis + 1 for axis, size in enumerate(leaf.shape) if size is None), default=0)


@dataclass(frozen=True)
class CyclicBatch(Batching):
    """Batches whose sizes go round a list."""

    name = "rebatch"

    sizes: tuple[int, ...] = field(metadata={"key": "sizes"})
    drop_remainder: bool = field(metadata={"key": "drop_remainder"})
    static_size: int | None = field(metadata={"key": "static_size"})

    def starts(self, positions: Any) -> Any:
        rounds, within = divmod(positions, len(self.sizes))
        return rounds * sum(self.sizes) + offsets_of(self.sizes)[within]

    def batches(self, rows: int) -> int:
        rounds, left = divmod(rows, sum(self.sizes))
        offsets = offsets_of(self.sizes)
        more = offsets[1:] <= left if self.drop_remainder else offsets[:-1] < left
        return rounds * len(self.sizes) + int(more.sum())

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        return batched(inputs[0](), self.own_rows(self.static_size))
