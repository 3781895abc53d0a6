"""Reads the records of many files by their offsets and lengths."""

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from feedline_core.arrays import Ints, group_rows, inverse_of, offsets_of
from feedline_core.blocks.columns import Column, concat
from feedline_core.blocks.segments import Text
from feedline_core.errors import StorageError
from feedline_core.formats.base import Fetched, Indexable
from feedline_core.formats.remote import is_url

_REMOTE_THREADS = 16


def _for_each_file(action: Any, paths: Sequence[str], *arguments: Sequence[Any]) -> list[Any]:
    if len(paths) < 2 or not any(map(is_url, paths)):
        return list(map(action, paths, *arguments, strict=True))
    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:  # Each costs a round trip.
        return list(pool.map(action, paths, *arguments))


@dataclass(frozen=True)
class RecordFiles:
    """Files that can all be read by position. A file's number is its place in `paths`."""

    format: Indexable[Any]
    paths: list[str]
    sizes: Ints
    dialects: list[Hashable]
    dialect_numbers: Ints  # For each file.

    @classmethod
    def of(cls, format_: Indexable[Any], paths: list[str], sizes: Ints) -> RecordFiles | None:
        """Looks at the start of each file. `None` if any cannot be read by position."""
        found = _for_each_file(format_.dialect, paths, sizes.tolist())
        numbers = {dialect: at for at, dialect in enumerate(dict.fromkeys(found))}
        if None in numbers:
            return None
        return cls(format_, paths, sizes, list(numbers), np.array([numbers[d] for d in found]))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {path: number for number, path in enumerate(self.paths)}

    @cached_property
    def _bases(self) -> Ints:
        """Where each file would start if all were joined."""
        return offsets_of(self.sizes)

    def fetch(self, files: Ints, offsets: Ints, lengths: Ints) -> Column:
        """These records, which may come in any order and more than once."""
        _, distinct, rows = np.unique(
            self._bases[files] + offsets, return_index=True, return_inverse=True
        )
        groups = [(self.dialects[number], distinct[at], at) for number, at in
                  group_rows(self.dialect_numbers[files[distinct]])[0]]  # fmt: skip
        columns = [
            self._fetch_sorted(files[each], offsets[each], lengths[each], dialect)
            for dialect, each, _ in groups
        ]
        order = inverse_of(np.concatenate([at for _, _, at in groups]))
        return concat(columns).take(order[rows])

    def _fetch_sorted(self, files: Ints, offsets: Ints, lengths: Ints, dialect: Any) -> Column:
        data, bounds = self._read(files, offsets, offsets + lengths), offsets_of(lengths)
        lasts = offsets + lengths == self.sizes[files]

        def decode(first: int, stop: int) -> Column | None:
            some = bounds[first : stop + 1]
            fetched = Fetched(data[some[0] : some[-1]], some - some[0], lasts[first:stop])
            return self.format.decode(fetched, dialect)

        first, stop = 0, len(files)
        if (records := decode(first, stop)) is not None:
            return records
        while stop - first > 1:
            middle = (first + stop) // 2
            first, stop = (first, middle) if decode(first, middle) is None else (middle, stop)
        # Each was sound when it was indexed, so this is no bad record to skip.
        raise StorageError(
            f"{self.paths[files[first]]} has changed since materialize indexed it: the record at "
            f"byte {offsets[first]} no longer passes its checks. Make the dataset again."
        )

    def _read(self, files: Ints, starts: Ints, stops: Ints) -> memoryview:
        """These bytes, one range after another. Ranges that lie close together share a read."""
        storage = self.format.storage
        groups = group_rows(files)[0]
        paths = [self.paths[file] for file, _ in groups]
        gaps = np.repeat(list(map(storage.cheap_gap, paths)), [len(rows) for _, rows in groups])
        opens = np.append(True, (starts[1:] - stops[:-1] > gaps[1:]) | (files[1:] != files[:-1]))
        firsts = np.flatnonzero(opens)
        read_starts = starts[firsts]
        read_lengths = stops[np.append(firsts[1:], len(files)) - 1] - read_starts
        read_of = np.cumsum(opens) - 1

        def read(path: str, group: tuple[int, Ints]) -> list[bytes]:
            file, rows = group
            reads = slice(read_of[rows[0]], read_of[rows[-1]] + 1)
            with storage.open_raw(path, int(self.sizes[file])) as raw:
                return raw.read_ranges(read_starts[reads].tolist(), read_lengths[reads].tolist())

        parts: list[bytes] = []
        for each in _for_each_file(read, paths, groups):
            parts += each
        shifts = (offsets_of(read_lengths)[:-1] - read_starts)[read_of]
        wanted = Text.within(b"".join(parts), starts + shifts, stops + shifts, "bytes")
        return wanted.packed_bytes().data
