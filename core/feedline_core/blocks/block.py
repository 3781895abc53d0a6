"""The block: what every op takes and gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from feedline_core.arrays import Array, Ints, Keys
from feedline_core.blocks import origins as origins_
from feedline_core.blocks.columns import Column, Nones, Values, concat
from feedline_core.blocks.failure import Failure
from feedline_core.blocks.infer import settle
from feedline_core.places import Trail
from feedline_core.randomness.keys import fold


@dataclass(frozen=True)
class Block:
    """Some elements. A row is either in `failures` or, in order, in `values`."""

    values: Column
    origins: Keys
    failures: Mapping[int, Failure] = field(default_factory=dict)
    trail: Trail = ()  # Only on a block that a reader hands out.

    @classmethod
    def empty(cls) -> Block:
        return cls(Nones(0), origins_.none(0))

    @classmethod
    def concat(cls, blocks: Sequence[Block]) -> Block:
        if len(blocks) < 2:
            return blocks[0] if blocks else cls.empty()
        failures, start = {}, 0
        for block in blocks:
            failures.update({start + row: failure for row, failure in block.failures.items()})
            start += len(block)
        origins = origins_.concat_origins([block.origins for block in blocks])
        return cls(concat([block.values for block in blocks]), origins, failures)

    def __len__(self) -> int:
        return len(self.values) + len(self.failures)

    @property
    def good_rows(self) -> Ints:
        rows = np.arange(len(self))
        return np.delete(rows, list(self.failures)) if self.failures else rows

    @property
    def good_origins(self) -> Keys:
        return self.origins[:, self.good_rows] if self.failures else self.origins

    def take(self, rows: Ints) -> Block:
        # Copying out of columns is far cheaper than copying Python values one by one.
        values = settle(self.values) if isinstance(self.values, Values) else self.values
        origins = self.origins.take(rows, axis=1)
        if not self.failures:
            return Block(values.take(rows), origins)
        value_row = np.full(len(self), -1)
        value_row[self.good_rows] = np.arange(len(values))
        picked = value_row[rows]
        failures = {at: self.failures[rows[at]] for at in np.flatnonzero(picked < 0).tolist()}
        return Block(values.take(picked[picked >= 0]), origins, failures)

    def slice(self, start: int, stop: int) -> Block:
        stop = min(stop, len(self))
        return self if stop - start == len(self) else self.take(np.arange(start, stop))

    def with_results(self, values: Column, failures: Mapping[int, Failure]) -> Block:
        """The block after work on each good row. `failures` counts among the good rows."""
        if not failures:
            return Block(values, self.origins, self.failures)
        rows = self.good_rows.tolist()
        moved = {rows[at]: failure for at, failure in failures.items()}
        return Block(values, self.origins, {**self.failures, **moved})

    def failing(self, failures: Mapping[int, Failure]) -> Block:
        """The block with some of its good rows, counted among themselves, turned to failures."""
        if not failures:
            return self
        kept = np.delete(np.arange(len(self.values)), list(failures))
        return self.with_results(self.values.take(kept), failures)

    def rekeyed(self, salt: int | Array) -> Block:
        """The same elements, with other random numbers."""
        origins = self.origins.copy()
        origins[origins_.KEY] = fold(origins[origins_.KEY], np.atleast_1d(salt))
        return Block(self.values, origins, self.failures)

    def detached(self) -> Block:
        """A copy that may outlive its task: the chunks that a task reads are only lent to it."""
        values = Values(self.values.take(np.arange(len(self.values))).to_list())
        return Block(settle(values), origins_.compact_origins(self.origins), self.failures)

    def settled(self, *, plain: bool = False) -> Block:
        return Block(settle(self.values, plain=plain), self.origins, self.failures)

    @property
    def nbytes(self) -> int:
        member_bytes = origins_.estimate_member_bytes(self.origins)
        return self.values.nbytes + self.origins.nbytes + member_bytes
