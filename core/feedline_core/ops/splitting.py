"""`random_split`: a share of the input that is the same in every epoch.

Users write `Share`. The planner adds the other ops where an error could otherwise move an element
to another part: see `split_planning`.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, Keys, group_rows
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.block import Block
from feedline_core.blocks.failure import Failure
from feedline_core.errors import CheckpointError, NondeterminismError
from feedline_core.graph import UNKNOWN, Blob, Node
from feedline_core.ops.caching import Shelf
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
from feedline_core.randomness.keys import as_keys, epoch_pass, fold, key_of
from feedline_core.randomness.permutation import invert_permutation, permute
from feedline_core.stream_version import VersionedOp

_FLOAT_MANTISSA_BITS = 53


def _get_part_range(low: float, high: float, size: int) -> range:
    """Returns the indices of a permuted run of `size` elements that belong to the part."""
    return range(math.floor(low * size + 0.5), math.floor(high * size + 0.5))


def _derive_split_keys(seed: int, counters: Array) -> Keys:
    return fold(as_keys(key_of("split", seed)), counters)


@dataclass(frozen=True)
class Share(VersionedOp, Indexed):
    """The part from `low` to `high` of each permuted run of the input's first epoch."""

    name = "random_split"

    low: float = field(metadata={"key": "low"})
    high: float = field(metadata={"key": "high"})
    run: int = field(metadata={"key": "run"})
    seed: int = field(metadata={"key": "seed"})
    # False in a plan that has a `ReadFirstEpoch` downstream, which rekeys the outputs instead.
    rekeys_outputs: bool = field(default=True, compare=False, metadata={"key": "rekeys_outputs"})
    # Set if the input has a length but is split by origin. The part is then materialized too, in
    # order to have a length, which is `size` once it has been filled.
    part_cache: Blob[Shelf] | None = field(
        default=None, compare=False, metadata={"key": "part_cache"}
    )
    size: int = field(default=UNKNOWN, compare=False, metadata={"key": "size"})

    def apply_stream_version(self, node: Node, version: int) -> Node:
        return replace(node, op=replace(self, stream_version=version, part_cache=None))

    def _bounds(self, size: int) -> range:
        return _get_part_range(self.low, self.high, size)

    def length(self, *inputs: int) -> int:
        if self.part_cache:
            return self.size
        if inputs[0] < 0:
            return inputs[0]
        runs, left = divmod(inputs[0], self.run)
        return runs * len(self._bounds(self.run)) + len(self._bounds(left))

    def input_pass(self, pass_id: int) -> int:
        return epoch_pass(0)

    def _runs_for(self, n: int) -> int:
        return -(-n // max(len(self._bounds(self.run)), 1))

    def count(self, n: int, lengths: Lengths) -> int:
        return min(n, self.length(lengths.input_count(self._runs_for(n) * self.run)))

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        total = lookup.input_count(self._runs_for(int(read.positions.max()) + 1) * self.run)
        whole, each = total // self.run, len(self._bounds(self.run))
        runs = (
            np.minimum(read.positions // max(each, 1), whole)
            if each
            else read.positions * 0 + whole
        )
        within, keys = read.positions - runs * each, _derive_split_keys(self.seed, runs)
        for rows, size in ((runs < whole, self.run), (runs == whole, total % self.run)):
            if rows.any():
                within[rows] = permute(within[rows] + self._bounds(size).start, size, keys[rows])
        return Needs([Need(Read(runs * self.run + within, as_keys(epoch_pass(0))))], read.pass_ids)

    def combine(self, blocks: list[Block], note: Keys, site: Site) -> Block:
        return blocks[0].rekeyed(note) if self.rekeys_outputs else blocks[0]

    def floors(self, position: int, lengths: Lengths) -> Iterable[Floor]:
        # Rounding can give the last, short run one element more than a whole one.
        each = len(self._bounds(self.run))
        return [Floor(each and max(position - 1, 0) // each * self.run)]


@dataclass(frozen=True)
class SelectByOrigin(Expanding):
    """Keeps a part's elements, deciding for each from its origin alone.

    With a `source_length`, the members are those that `Share` selects from the source's positions.
    Otherwise they are those whose hashed origin key lies between `low` and `high`.
    """

    name = "select_by_origin"

    low: float = field(metadata={"key": "low"})
    high: float = field(metadata={"key": "high"})
    run: int = field(metadata={"key": "run"})
    seed: int = field(metadata={"key": "seed"})
    source_length: int | None = field(metadata={"key": "source_length"})

    @property
    def label(self) -> str:
        return Share.name

    @property
    def origin_rows(self) -> tuple[int, ...]:
        """The rows of the origins that must not depend on other elements' errors."""
        return (origins_.KEY, origins_.POSITION) if self.source_length else (origins_.KEY,)

    def expand(self, inputs: Block, turn: Turn, site: Site) -> Expansion:
        if self.source_length:
            positions = inputs.origins[origins_.POSITION].astype(np.int64)
            is_member = self._select_positions(positions, self.source_length)
        else:
            is_member = self._select_keys(inputs.origins[origins_.KEY])
        return Expansion(inputs.take(np.flatnonzero(is_member)), is_member.astype(np.int64))

    def _select_keys(self, keys: Keys) -> Array:
        hashes = _derive_split_keys(self.seed, keys) >> np.uint64(64 - _FLOAT_MANTISSA_BITS)
        fractions = hashes / (1 << _FLOAT_MANTISSA_BITS)
        is_member: Array = (self.low <= fractions) & (fractions < self.high)
        return is_member

    def _select_positions(self, positions: Ints, source_length: int) -> Array:
        run_indices, offsets = np.divmod(positions, self.run)
        is_member = np.zeros(len(positions), bool)
        for run_index, rows in group_rows(run_indices)[0]:
            run_size = min(self.run, source_length - run_index * self.run)
            key = _derive_split_keys(self.seed, as_keys(run_index))
            indices = invert_permutation(offsets[rows], run_size, key)
            part = _get_part_range(self.low, self.high, run_size)
            is_member[rows] = (part.start <= indices) & (indices < part.stop)
        return is_member


@dataclass(frozen=True)
class ReadFirstEpoch(VersionedOp, Indexed):
    """Takes the position of a `Share` that the planner has moved or replaced.

    Like `Share`, it reads epoch 0 of its input, and gives the outputs new keys in each pass.
    """

    name = "read_first_epoch"

    @property
    def label(self) -> str:
        return "random_split (read as epoch 0)"

    def apply_stream_version(self, node: Node, version: int) -> Node:
        raise CheckpointError(
            f"The state has stream version {version}, in which a random_split after ignore_errors "
            f"has other members, but this dataset was registered under version "
            f"{self.stream_version}. Load the state into a dataset built from the pipeline's code."
        )

    def length(self, *inputs: int) -> int:
        return inputs[0]

    def input_pass(self, pass_id: int) -> int:
        return epoch_pass(0)

    def needs(self, read: Read, lookup: Lookup) -> Needs:
        return Needs([Need(Read(read.positions, as_keys(epoch_pass(0))))], read.pass_ids)

    def combine(self, blocks: list[Block], note: Keys, site: Site) -> Block:
        return blocks[0].rekeyed(note)


@dataclass(frozen=True)
class SplitGuard(VersionedOp, Elementwise):
    """The first input of a stage whose output count a `random_split` depends on.

    It ends the stream when a user function's error enters that stage. The runner does the same for
    the stage's own function, and guards the stage's nested datasets.
    """

    name = "split_guard"

    stage_label: str = field(metadata={"key": "stage_label"})
    # Set if the split depends only on the order within each nested dataset.
    is_nested_only: bool = field(metadata={"key": "is_nested_only"})

    @property
    def label(self) -> str:
        return "random_split (error check)"

    def apply_stream_version(self, node: Node, version: int) -> Node:
        return node.inputs[0]

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        self.check_failures(blocks[0].failures.values())
        return blocks[0]

    def check_failures(self, failures: Iterable[Failure]) -> None:
        """Raises `NondeterminismError` if a user's function caused one of the `failures`."""
        failure = next((failure for failure in failures if failure.traceback), None)
        if failure is None or self.is_nested_only:
            return
        raise NondeterminismError(
            f"{failure.op} raised {failure.type_name} on {failure.origin}: {failure.message}\n"
            f"That can change how many elements {self.stage_label} gives, and so move later "
            "elements to another part of random_split. Call ignore_errors() before random_split, "
            "outside any flat_map or interleave function, and batch, pack or zip after the split. "
            f"Or catch the error in the function.\n\n{failure.traceback}"
        )
