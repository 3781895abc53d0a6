"""Turns each of the ways to describe a ragged dimension into row lengths, for many records."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from feedline_core.arrays import Array, Ints, offsets_of
from feedline_core.example.elements import sums_of_runs
from feedline_core.example.features import RaggedFeature
from feedline_core.example.slots import refuse

# A row id takes a few bytes of a record, and must not be able to ask for any amount of memory.
MAX_EMPTY_ROWS = 2**20


class Runs(NamedTuple):
    """A list of numbers for each record: its next `counts[i]` `numbers`."""

    numbers: Ints
    counts: Ints

    def sums(self, of: Array) -> Ints:
        return sums_of_runs(of, offsets_of(self.counts))

    def ends(self) -> tuple[Ints, Ints]:
        """Where the lists that are not empty have their first number, and their last."""
        offsets, filled = offsets_of(self.counts), self.counts > 0
        return offsets[:-1][filled], offsets[1:][filled] - 1

    def steps(self) -> Ints:
        """How far each number rises from the one before it in its list, or from 0."""
        steps, firsts = np.diff(self.numbers, prepend=0), self.ends()[0]
        steps[firsts] = self.numbers[firsts]
        return steps


# Each takes the records' lists, how many items each record has to cut into rows, and the reason to
# give for a bad list. It returns the rows' lengths, which `row_lengths` then checks.
Converter = Callable[[Runs, Ints, str], Runs]


def _from_lengths(lengths: Runs, items: Ints, reason: str) -> Runs:
    return lengths


def _from_limits(limits: Runs, items: Ints, reason: str) -> Runs:
    return Runs(limits.steps(), limits.counts)


def _from_splits(splits: Runs, items: Ints, reason: str) -> Runs:
    lengths, firsts = splits.steps(), splits.ends()[0]
    stray = np.zeros(len(items), bool)
    stray[splits.counts > 0] = lengths[firsts] != 0
    refuse(stray, reason)
    return Runs(np.delete(lengths, firsts), np.maximum(splits.counts - 1, 0))


def _from_starts(starts: Runs, items: Ints, reason: str) -> Runs:
    splits = np.insert(starts.numbers, offsets_of(starts.counts)[1:], items)
    return _from_splits(Runs(splits, starts.counts + 1), items, reason)


def _from_row_ids(ids: Runs, items: Ints, reason: str) -> Runs:
    highest = np.repeat(items + MAX_EMPTY_ROWS, ids.counts)
    stray = (ids.numbers < 0) | (ids.steps() < 0) | (ids.numbers >= highest)
    refuse((ids.sums(stray) > 0) | (ids.counts != items), reason)
    rows = np.zeros(len(items), np.int64)
    rows[ids.counts > 0] = ids.numbers[ids.ends()[1]] + 1
    return Runs(np.bincount(ids.numbers + np.repeat(offsets_of(rows)[:-1], ids.counts)), rows)


# With each, what its list has to do.
CONVERTERS: dict[type, tuple[Converter, str]] = {
    RaggedFeature.RowLengths: (_from_lengths, "add up to the number of values"),
    RaggedFeature.RowLimits: (_from_limits, "rise to the number of values"),
    RaggedFeature.RowSplits: (_from_splits, "rise from 0 to the number of values"),
    RaggedFeature.RowStarts: (_from_starts, "rise from 0 to at most the number of values"),
    RaggedFeature.ValueRowIds: (
        _from_row_ids,
        f"give each value a row, in order, and skip at most about {MAX_EMPTY_ROWS:,} rows",
    ),
}


def row_lengths(partition: type, lists: Runs, items: Ints, place: str) -> Runs:
    """Raises `BadRecords` unless each record's list cuts exactly its `items` into rows."""
    convert, rule = CONVERTERS[partition]
    reason = f"has bad {partition.__name__} in {place}: they must {rule}."
    lengths = convert(lists, items, reason)
    # Huge lengths could add up to the right number by overflowing.
    stray = (lengths.numbers < 0) | (lengths.numbers > np.repeat(items, lengths.counts))
    refuse((lengths.sums(stray) > 0) | (lengths.sums(lengths.numbers) != items), reason)
    return lengths
