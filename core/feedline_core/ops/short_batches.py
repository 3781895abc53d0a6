"""What batching ops share for a short batch: one with fewer rows than there are ranks.

Where it can, a short batch joins another batch, by the op's `JoinRule`. The rule is independent of
the rank, so all ranks take the same steps. Otherwise the surplus ranks get zero rows.
"""

import copy
import numbers
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Values
from feedline_core.blocks.rows import slice_rows
from feedline_core.graph import Op
from feedline_core.nest import container_of
from feedline_core.notes import Notes, Tally, report
from feedline_core.ops.kinds import Site
from feedline_core.ops.mapping import Map
from feedline_core.tensors import RaggedTensor, SparseTensor

EMPTY_BATCHES = "empty batches"  # The tally of the batches in which this rank has no row.
# `Group` gives `{BORROWED_ROWS: rows}` in place of an empty list, for `Collate`.
BORROWED_ROWS = "borrowed rows"


class JoinRule(NamedTuple):
    """Which batches of one op join another batch.

    An epoch that resumes at another world size changes `min_rows`, but not for the batches that it
    has consumed. So the pass and run in which it resumed keep a history.

    Attributes:
        min_rows: A batch with fewer rows joins another.
        resumed_pass: The pass id that `history` applies to, or `None` for the only pass.
        resumed_run: For a bucketing op, the index of the run that `history` applies to.
        history: Pairs of an output index and the `min_rows` that holds from that output on.
    """

    min_rows: int = 1
    resumed_pass: int | None = None
    resumed_run: int = 0
    history: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class JoinsShortBatches(Op):
    """An op with a `JoinRule`. The rule is no part of the outline: checkpoints store it apart."""

    min_rows: int = field(default=1, compare=False, metadata={"key": "min_rows"})
    resumed_pass: int | None = field(default=None, compare=False, metadata={"key": "resumed_pass"})
    resumed_run: int = field(default=0, compare=False, metadata={"key": "resumed_run"})
    history: tuple[tuple[int, int], ...] = field(
        default=(), compare=False, metadata={"key": "min_rows_history"}
    )

    def get_join_rule(self) -> JoinRule:
        """Returns the rule that the op's fields hold."""
        return JoinRule(self.min_rows, self.resumed_pass, self.resumed_run, self.history)

    def with_join_rule(self, rule: JoinRule) -> Self:
        """Returns a copy of the op under `rule`."""
        return replace(self, **rule._asdict())


def report_empty_batches(count: int) -> None:
    """Tells the trainer's iterator that this rank has no row in `count` batches."""
    if count:
        report(Notes(tallies=[Tally(EMPTY_BATCHES, count)]))


@dataclass(frozen=True)
class Collate(Map):
    """The map of a `collate_fn` on one of several ranks. It never passes an empty list.

    For a batch in which the rank has no row, it collates another rank's row and empties the result.
    """

    name = "collate"

    @classmethod
    def from_map(cls, op: Map) -> Self:
        """Returns the op with the function and the settings of `op`."""
        return cls(**{each.name: getattr(op, each.name) for each in fields(op)})

    @property
    def label(self) -> str:
        # Outlines spell it as the map that it replaces.
        return Map.name + super().label.removeprefix(self.name)

    def combine(self, blocks: list[Block], note: Any, site: Site) -> Block:
        groups = blocks[0].values.to_list()
        empty_positions = set()
        for index, position in enumerate(blocks[0].good_rows.tolist()):
            if isinstance(groups[index], dict):
                groups[index] = groups[index][BORROWED_ROWS]
                empty_positions.add(position)
        block = super().combine([blocks[0].with_results(Values(groups), {})], note, site)
        if not empty_positions:
            return block
        batches = [
            _remove_collated_row(batch) if position in empty_positions else batch
            for position, batch in zip(block.good_rows, block.values.to_list(), strict=True)
        ]
        return block.with_results(Values(batches, borrowed=True), {})


def _remove_collated_row(batch: Any, *, opens_objects: bool = True) -> Any:
    """Returns what a `collate_fn` made of one row, with nothing of that row left in it."""
    if isinstance(batch, SparseTensor | RaggedTensor):
        return slice_rows(batch, 0, 0)
    if shape := tuple(getattr(batch, "shape", ())):
        is_time_major = shape[0] != 1 and shape[1:2] == (1,)
        return batch[:, :0] if is_time_major else batch[:0]
    if hasattr(batch, "shape") or isinstance(batch, numbers.Number):
        return _make_zero_like(batch)
    if isinstance(batch, list | str | bytes) or _is_tuple_of_rows(batch):
        return batch[:0]
    if container := container_of(batch):
        return container.build(
            _remove_collated_row(child, opens_objects=opens_objects)
            for child in container.children(batch)
        )
    if not (opens_objects and hasattr(batch, "__dict__")):
        return batch
    emptied = copy.copy(batch)
    for name, value in vars(batch).items():
        vars(emptied)[name] = _remove_collated_row(value, opens_objects=False)
    return emptied


def _make_zero_like(scalar: Any) -> Any:
    """A scalar is usually a count or a sum over the rows. A flag is neither."""
    if isinstance(scalar, bool | np.bool_):
        return scalar
    return np.zeros_like(scalar) if isinstance(scalar, np.ndarray) else scalar * 0


def _is_tuple_of_rows(value: Any) -> bool:
    """Whether it has one item for each row, as in `tuple(zip(*rows))`, and is no nest of arrays."""
    if type(value) is not tuple or len(value) != 1:
        return False
    return tuple(getattr(value[0], "shape", ()))[:1] != (1,)
