"""Formats an element's origin for a message. A batch's text names the records of its members."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from feedline_core.arrays import Keys
from feedline_core.blocks.origins import (
    BATCH_FLAG,
    ORDINAL_MASK,
    OUTPUT_FLAG,
    RECORD,
    find_members,
)

_MAX_LISTED_RANGES = 256

# Names the element at a position of the source that has a node id.
DescribeSource = Callable[[int, int], str]
# The node id, the position, the byte offset and the record ordinal.
_Record = tuple[int, int, int, int]


def format_origin(origin: Keys, describe_source: DescribeSource) -> str:
    """Formats one column of origins.

    Args:
        origin: The column.
        describe_source: Names an element of a source.

    Returns:
        A noun phrase, such as "a batch of 32 elements: records 64 to 95 of numbers.txt".
    """
    _, node, position, byte, record = origin.tolist()
    ordinal = record & ORDINAL_MASK
    if not record & BATCH_FLAG:
        return _format_records([(node, position, byte, record)], describe_source)
    is_output = record & OUTPUT_FLAG
    prefix = f"output {ordinal - 1} of " if is_output else ""
    found = find_members(origin)
    if found is None:
        first = (node, position, byte, 0 if is_output else ordinal)
        return f"{prefix}a batch that starts in {_format_records([first], describe_source)}"
    members, size = found
    prefix += f"a batch of {size} element{'s' * (size != 1)}"
    if members.shape[1] < size:
        first_text, last_text = (format_origin(members[:, at], describe_source) for at in (0, -1))
        return f"{prefix}, whose first is {first_text} and whose last is {last_text}"
    collector = _RecordCollector()
    collector.add_members(members)
    relation = ":" if collector.is_exact else ", made from"
    suffix = "" if collector.is_complete else ", among others"
    records_text = _format_records(sorted(collector.records), describe_source)
    return f"{prefix}{relation} {records_text}{suffix}"


@dataclass
class _RecordCollector:
    """Collects the records of a batch, through members that are batches or outputs of batches."""

    records: set[_Record] = field(default_factory=set)
    is_exact: bool = True  # False if a member is an output of a batch, which has other records too.
    is_complete: bool = True

    def add_members(self, members: Keys) -> None:
        is_batch = (members[RECORD] & BATCH_FLAG) != 0
        self.records.update(map(tuple, members[1:, ~is_batch].T.tolist()))
        batches = members[:, is_batch]
        self.is_exact &= not (batches[RECORD] >= OUTPUT_FLAG).any()
        # The outputs of one batch differ only in their keys and ordinals.
        identities = np.array(batches[1:])
        identities[-1] &= ~np.uint64(ORDINAL_MASK)
        for column in np.unique(identities, axis=1, return_index=True)[1]:
            self._add_batch(batches[:, column])

    def _add_batch(self, origin: Keys) -> None:
        found = find_members(origin)
        if found is None:
            _, node, position, byte, record = origin.tolist()
            ordinal = 0 if record & OUTPUT_FLAG else record & ORDINAL_MASK
            self.records.add((node, position, byte, ordinal))
            self.is_complete = False
            return
        members, size = found
        self.is_complete &= members.shape[1] == size
        self.add_members(members)


@dataclass
class _Range:
    """Consecutive records or elements of one source. One with no `noun` is the source itself."""

    noun: str
    source: str
    first: int
    last: int


def _format_records(records: list[_Record], describe_source: DescribeSource) -> str:
    ranges: list[_Range] = []
    unlisted_count = 0
    for index, record in enumerate(records):
        current = _build_range(record, describe_source)
        previous = ranges[-1] if ranges else None
        if previous and _is_adjacent(previous, current):
            previous.last = current.last
        elif len(ranges) < _MAX_LISTED_RANGES:
            ranges.append(current)
        else:
            unlisted_count = len(records) - index
            break
    groups = itertools.groupby(ranges, lambda each: (each.noun, each.source))
    texts = [_format_ranges(list(group)) for _, group in groups]
    return "; ".join(texts) + (f"; and {unlisted_count} more" if unlisted_count else "")


def _build_range(record: _Record, describe_source: DescribeSource) -> _Range:
    node, position, byte, ordinal = record
    source = describe_source(node, position)
    if byte:
        source = f"the piece at byte {byte} of {source}"
    if ordinal:
        return _Range("record", source, first=ordinal - 1, last=ordinal - 1)
    element_prefix = f"element {position} of "
    noun = "element" if source.startswith(element_prefix) else ""
    return _Range(noun, source.removeprefix(element_prefix), first=position, last=position)


def _is_adjacent(previous: _Range, current: _Range) -> bool:
    has_same_source = (previous.noun, previous.source) == (current.noun, current.source)
    return has_same_source and previous.last + 1 == current.first


def _format_ranges(ranges: list[_Range]) -> str:
    noun, source = ranges[0].noun, ranges[0].source
    if not noun:
        return source
    numbers = [
        str(each.first) if each.first == each.last else f"{each.first} to {each.last}"
        for each in ranges
    ]
    is_plural = len(ranges) > 1 or ranges[0].first != ranges[0].last
    return f"{noun}{'s' * is_plural} {', '.join(numbers)} of {source}"
