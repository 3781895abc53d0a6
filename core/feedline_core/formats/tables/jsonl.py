"""JSON Lines. The objects' keys are the columns; objects within them stay as they were written."""

import collections
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from feedline_core.arrays import Ints
from feedline_core.blocks.columns import Column, concat
from feedline_core.blocks.infer import columnize
from feedline_core.blocks.segments import Text
from feedline_core.errors import DataError
from feedline_core.formats.base import Fetched, Indexable, Located, Piece
from feedline_core.formats.lines import LineReader, fetched_lines
from feedline_core.formats.storage import Storage
from feedline_core.formats.tables.arrow import column_of, columns_of, pa, rows_of
from feedline_core.formats.tables.json_parsing import parse_objects, parse_table
from feedline_core.formats.tables.json_types import (
    JsonType,
    Misfit,
    arrow_type,
    conformed,
    name_of,
    type_of,
)
from feedline_core.formats.tables.rows import excerpt, with_errors
from feedline_core.formats.tables.sampling import File, sample
from feedline_core.formats.text_encoding import Spelling

# With more keys than this, rare ones are not columns: filling them in would dwarf the data.
_MANY_KEYS = 1024
_RARE_SHARE = 0.01


class JsonLines(Indexable[Spelling]):
    def __init__(
        self,
        storage: Storage,
        files: Sequence[File],
        columns: Sequence[str] | None = None,
        types: Mapping[str, JsonType] | None = None,
        encoding: str | None = None,
    ) -> None:
        self.storage = storage
        self._lines = LineReader(storage, encoding)
        self._all_keys = columns is None
        self._declared = dict(types or {})
        objects = list(itertools.chain.from_iterable(sample(files, self._read_sample)))
        values = _by_key(objects)
        for name in columns or ():
            if objects and name not in values and name not in self._declared:
                raise DataError(
                    f"No row sampled from {files[0][0]} has the key {name!r}; they have "
                    f"{excerpt(list(values))}. If it is a rare key, give its type in types=."
                )
        least = _RARE_SHARE * len(objects) if len(values) > _MANY_KEYS else 0
        found = {name: type_of(each) for name, each in values.items() if len(each) >= least}
        found |= self._declared
        self._types = {name: found.get(name, object) for name in columns or found}
        for name, kind in self._types.items():
            if kind is object and name not in self._declared:
                _warn_if_mixed(name, values.get(name, []))
        fields = {name: arrow_type(kind) for name, kind in (found | self._types).items()}
        flat = fields and all(kind is not None for kind in fields.values())
        self._schema = pa.schema(fields) if flat else None

    def scan(self, piece: Piece) -> Iterator[Located | DataError]:
        for lines in self._lines.read(piece):
            if isinstance(lines, DataError):
                yield lines
                continue
            rows, places, faults = self._parse(lines.text)
            problems = {int(lines.bounds[line]): fault for line, fault in faults.items()}
            sound = places[~np.isin(places, list(faults))] if faults else places
            for item in with_errors(piece.path, rows, lines.bounds[places], problems):
                if isinstance(item, DataError):
                    yield item
                else:
                    these, sound = sound[: len(item)], sound[len(item) :]
                    yield Located(item, lines.bounds[these], lines.bounds[these + 1])

    def dialect(self, path: str, size: int) -> Spelling | None:
        return self._lines.plain_spelling(path, size)

    def decode(self, fetched: Fetched, dialect: Spelling) -> Column | None:
        parsed = list(map(self._parse, fetched_lines(fetched, dialect) or ()))
        rows = concat([rows for rows, _, faults in parsed if not faults])
        return rows if len(rows) == len(fetched.lasts) else None

    def _parse(self, lines: Text) -> tuple[Column, Ints, dict[int, str]]:
        """The rows, the lines that they are on, and what is wrong with any line."""
        if self._schema is not None and (table := parse_table(lines, self._schema)) is not None:
            columns = [column_of(each) for each in columns_of(table.select(list(self._types)))]
            rows = rows_of(list(self._types), columns, len(table))
            return rows, np.flatnonzero(lines.lengths), {}
        objects, places, faults = parse_objects(lines)
        rows, misfits = self._rows(objects)
        faults |= {places[row]: fault for row, fault in misfits.items()}
        return rows, np.array(places, np.int64), faults

    def _rows(self, objects: list[dict[str, Any]]) -> tuple[Column, dict[int, str]]:
        misfits: dict[int, str] = {}
        names = list(self._types)
        columns = [self._column(name, objects, misfits) for name in names]
        if self._all_keys and not self._types.keys() >= set().union(*objects):
            # A key that the sample missed is kept, in the rows that have it.
            known = rows_of(names, list(map(columnize, columns)), len(objects)).to_list()
            rows = [row | whole | row for row, whole in zip(known, objects, strict=True)]
            return columnize(rows), misfits
        return rows_of(names, list(map(columnize, columns)), len(objects)), misfits

    def _column(
        self, name: str, objects: list[dict[str, Any]], misfits: dict[int, str]
    ) -> list[Any]:
        kind = self._types[name]
        values = [each.get(name) for each in objects]
        try:
            return conformed(values, kind)
        except Misfit:
            pass
        for row, value in enumerate(values):
            try:
                (values[row],) = conformed([value], kind)
            except Misfit:
                misfits.setdefault(row, self._misfit(name, value))
        return values

    def _misfit(self, name: str, value: Any) -> str:
        kind, found = name_of(self._types[name]), name_of(type_of([value]))
        origin = "as types= says" if name in self._declared else "going by a sample"
        wider = found if found == kind.replace("int", "float") else "object"
        return (
            f"column {name!r} has the type {kind}, {origin}, but here it is {excerpt(value)}. "
            f"Pass types={{{name!r}: {wider}}}."
        )

    def _read_sample(self, piece: Piece) -> Iterator[tuple[list[dict[str, Any]], int]]:
        for item in self._lines.read(piece):
            if not isinstance(item, DataError):
                yield parse_objects(item.text)[0], int(item.text.lengths.sum())


def _by_key(objects: list[dict[str, Any]]) -> dict[str, list[Any]]:
    values = collections.defaultdict(list)
    for each in objects:
        for name, value in each.items():
            values[name].append(value)
    return values


def _warn_if_mixed(name: str, values: list[Any]) -> None:
    kinds = sorted({type(value).__name__ for value in values if value is not None})
    if len(kinds) > 1:
        warnings.warn(
            f"Column {name!r} mixes {' and '.join(kinds)}, so its values stay as written. Pass "
            f"types={{{name!r}: object}} if that is meant, or one type to make other rows errors.",
            stacklevel=2,
        )
