"""Origins: where each element came from, as a table with a column for each element.

The key seeds the element's random numbers. The other rows only name it in messages.

A batch has the origin of its first member, with more in the high bits of `RECORD`: a flag, and the
batch's number in the `MemberTable`s that the array refers to. Those refer to the members' own
origins, so making a batch copies none of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, Keys, expand_runs, group_rows, offsets_of
from feedline_core.randomness.keys import fold

KEY, NODE, POSITION, BYTE, RECORD = range(5)

# The fields of `RECORD`. The ordinal and the batch number count from 1, and 0 means none.
_ORDINAL_BITS = 38
_MAX_BATCH_NUMBER = (1 << 24) - 1
ORDINAL_MASK = (1 << _ORDINAL_BITS) - 1
_BATCH_NUMBER_MASK = _MAX_BATCH_NUMBER << _ORDINAL_BITS
BATCH_FLAG = 1 << 62
OUTPUT_FLAG = 1 << 63  # The element is an output of the batch, and the ordinal counts those.

# A stored block lists at most this many members, which take 40 bytes each.
_MAX_STORED_MEMBERS = 1 << 15


@dataclass(frozen=True)
class MemberTable:
    """The members of some batches: those of batch `i` are `origins[:, starts[i]:stops[i]]`.

    Where that is fewer than `sizes[i]`, they are its first and its last member.
    """

    origins: Keys
    starts: Ints
    stops: Ints
    sizes: Ints


class BatchOrigins(np.ndarray):
    """Origins with member tables, which every selection and copy of the array refers to as well."""

    member_tables: tuple[MemberTable, ...]

    def __array_finalize__(self, source: Any) -> None:
        self.member_tables = get_member_tables(source)


def get_member_tables(origins: Keys) -> tuple[MemberTable, ...]:
    """Returns the tables that the batch numbers in `origins` count through."""
    return getattr(origins, "member_tables", ())


def attach_member_tables(origins: Keys, tables: Sequence[MemberTable]) -> Keys:
    """Returns a view of `origins` that refers to `tables`."""
    attached = origins.view(BatchOrigins)
    attached.member_tables = tuple(tables)
    return attached


def of_source(node_id: int, positions: Ints, pass_ids: Keys) -> Keys:
    origins = np.zeros((5, len(positions)), np.uint64)
    origins[KEY] = fold(pass_ids, positions)
    origins[NODE] = node_id
    origins[POSITION] = positions
    return origins


def extend(origins: Keys, counts: Ints, ordinals: Ints) -> Keys:
    """The origins of `counts[i]` outputs for each input; `ordinals` counts within an input."""
    records = np.asarray(origins[RECORD])
    is_batch = (records & (BATCH_FLAG | OUTPUT_FLAG)) == BATCH_FLAG
    # The first expansion is the one to name: a file's record, not a word within it.
    takes_ordinal = is_batch | (records == 0)
    extended = np.repeat(origins, counts, axis=1)
    extended[KEY] = fold(np.asarray(extended[KEY]), ordinals)
    if is_batch.any():
        output_records = records & ~np.uint64(ORDINAL_MASK) | OUTPUT_FLAG
        extended[RECORD] = np.repeat(np.where(is_batch, output_records, records), counts)
    extended[RECORD] += np.repeat(takes_ordinal, counts) * (ordinals.astype(np.uint64) + 1)
    return extended


def none(length: int) -> Keys:
    return np.zeros((5, length), np.uint64)


def build_batch_origins(members: Keys, *, starts: Ints, sizes: Ints) -> Keys:
    """Builds the origins of batches. Each has the key of its first member.

    Args:
        members: The origins of the elements that are batched.
        starts: The column in `members` of each batch's first member.
        sizes: The number of members of each batch.

    Returns:
        A column for each batch.
    """
    origins = np.asarray(members).take(starts, axis=1)
    records = origins[RECORD]
    records *= records < OUTPUT_FLAG  # An output's ordinal is no record number.
    records &= ORDINAL_MASK
    records |= BATCH_FLAG
    if len(starts) > _MAX_BATCH_NUMBER:
        return origins
    records |= np.arange(1, len(starts) + 1, dtype=np.uint64) << _ORDINAL_BITS
    table = MemberTable(members, starts=starts, stops=starts + sizes, sizes=sizes)
    return attach_member_tables(origins, [table])


def concat_origins(parts: Sequence[Keys]) -> Keys:
    """Concatenates origins, and renumbers their batches for the union of their member tables."""
    origins: Keys = np.concatenate(parts, axis=1)
    if not any(map(get_member_tables, parts)):
        return origins
    tables: list[MemberTable] = []
    shifts: dict[int, int] = {}  # By the id of a part's tables, which many parts can share.
    batch_count = 0
    for part_tables in map(get_member_tables, parts):
        if id(part_tables) not in shifts:
            shifts[id(part_tables)] = batch_count
            tables += part_tables
            batch_count += sum(len(table.sizes) for table in part_tables)
    origins = np.asarray(origins)
    if batch_count > _MAX_BATCH_NUMBER:
        return origins
    widths = [part.shape[1] for part in parts]
    has_tables = np.repeat([bool(get_member_tables(part)) for part in parts], widths)
    column_shifts = np.repeat([shifts[id(get_member_tables(part))] for part in parts], widths)
    numbers = _get_batch_numbers(origins) * has_tables
    _set_batch_numbers(origins, np.where(numbers, numbers + column_shifts, 0))
    return attach_member_tables(origins, tables)


def find_members(origin: Keys) -> tuple[Keys, int] | None:
    """Returns the listed members and the size of the batch in one column, if they are known."""
    index = int(_get_batch_numbers(origin[:, None])[0]) - 1
    for table in get_member_tables(origin):
        if 0 <= index < len(table.sizes):
            members = table.origins[:, table.starts[index] : table.stops[index]].copy()
            # A trainer that receives a block renumbers the nodes of its own origins only.
            members[NODE] += origin[[NODE]] - members[NODE, :1]
            return members, int(table.sizes[index])
        index -= len(table.sizes)
    return None


def has_valid_batch_numbers(origins: Keys) -> bool:
    """Returns whether each batch number in `origins` is within its member tables."""
    batch_count = sum(len(table.sizes) for table in get_member_tables(origins))
    return bool(_get_batch_numbers(origins).max(initial=0) <= batch_count)


def estimate_member_bytes(origins: Keys) -> int:
    """Returns about how much of their member tables the columns of `origins` refer to."""
    tables = get_member_tables(origins)
    if not tables or not origins.size:
        return 0
    batch_count = sum(len(table.sizes) for table in tables)
    table_bytes = sum(table.origins.nbytes for table in tables)
    if origins[RECORD, 0] >= OUTPUT_FLAG:  # A batch has about as many outputs as members.
        return min(table_bytes, origins.nbytes)
    return table_bytes * min(origins.shape[1], batch_count) // max(batch_count, 1)


def compact_origins(origins: Keys) -> Keys:
    """Copies origins for storage, with one member table that has only their own batches.

    Beyond `_MAX_STORED_MEMBERS`, that table has only the first and the last member of each batch.
    """
    tables = get_member_tables(origins)
    compacted = np.array(origins)
    if not tables:
        return compacted
    table_offsets = offsets_of([len(table.sizes) for table in tables])
    numbers = _get_batch_numbers(compacted)
    is_used = np.zeros(table_offsets[-1] + 1, bool)
    is_used[numbers] = True
    is_used[0] = False
    if not is_used.any():
        return compacted
    _set_batch_numbers(compacted, np.cumsum(is_used)[numbers])
    indices = np.flatnonzero(is_used) - 1
    groups, _ = group_rows(np.searchsorted(table_offsets, indices, "right") - 1)
    selections = [(tables[index], indices[rows] - table_offsets[index]) for index, rows in groups]
    return attach_member_tables(compacted, [_copy_members(selections)])


def _copy_members(selections: list[tuple[MemberTable, Ints]]) -> MemberTable:
    member_count = sum((table.stops[rows] - table.starts[rows]).sum() for table, rows in selections)
    keeps_all = member_count <= _MAX_STORED_MEMBERS
    parts, lengths = [], []
    for table, rows in selections:
        starts, stops = table.starts[rows], table.stops[rows]
        listed_counts = stops - starts if keeps_all else np.minimum(stops - starts, 2)
        columns = expand_runs(starts, listed_counts)
        columns[np.cumsum(listed_counts) - 1] = stops - 1
        parts.append(table.origins.take(columns, axis=1))
        lengths.append(listed_counts)
    members = concat_origins(parts)
    if get_member_tables(members):  # They are batches themselves.
        members = compact_origins(members)
    offsets = offsets_of(np.concatenate(lengths))
    sizes = np.concatenate([table.sizes[rows] for table, rows in selections])
    return MemberTable(members, starts=offsets[:-1], stops=offsets[1:], sizes=sizes)


def _get_batch_numbers(origins: Keys) -> Ints:
    records = np.asarray(origins[RECORD])
    return ((records & _BATCH_NUMBER_MASK) >> _ORDINAL_BITS).view(np.int64)


def _set_batch_numbers(origins: Keys, numbers: Ints) -> None:
    origins[RECORD] &= ~np.uint64(_BATCH_NUMBER_MASK)
    origins[RECORD] |= numbers.astype(np.uint64) << _ORDINAL_BITS
