"""Parquet, a row group at a time."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from feedline_core.blocks.columns import Column
from feedline_core.errors import DataError
from feedline_core.extras import require
from feedline_core.formats.base import Format, Piece
from feedline_core.formats.storage import Storage
from feedline_core.formats.tables.arrow import MAX_DEPTH, column_of, pa, rows_of
from feedline_core.formats.tables.rows import FileCache, check_columns
from feedline_core.formats.tables.sampling import File, sampled_files

pq = require("pyarrow.parquet", "tables")

_BLOCK_BYTES = 2 << 20
# A row group states its size as encoded, which for repeated values is next to nothing.
_BLOCK_ROWS = 8192
_ARROW_ERRORS = (pa.ArrowException, OSError, UnicodeDecodeError)


class Parquet(Format):
    reads_every_byte = False

    def __init__(
        self,
        storage: Storage,
        files: Sequence[File],
        columns: Sequence[str] | None = None,
        arrays: bool = False,
    ) -> None:
        self._storage = storage
        self._columns = columns
        self._arrays = arrays
        self._footers: FileCache[Any] = FileCache()
        self._schema: Any = None
        first_error = None
        for path, size in sampled_files(files):
            try:
                with self._open(path, size) as file:
                    self._schema = self._widened(file.schema_arrow, path)
            except DataError as error:  # Iteration reports it, in its place.
                first_error = first_error or error
        if first_error and self._schema is None:
            raise first_error

    def read(self, piece: Piece) -> Iterator[Column | DataError]:
        compressed = self._storage.compression_of(piece.path, piece.size)
        if compressed and piece.start:
            return
        try:
            with self._open(piece.path, piece.size) as file:
                self._check(file.schema_arrow, piece.path)
                count = file.num_row_groups
                # Spread evenly over the file's size, each row group falls in exactly one piece.
                first, stop = (-(-at * count // piece.size) for at in (piece.start, piece.stop))
                for group in range(count) if compressed else range(first, stop):
                    yield from self._read_group(file, group, piece.path)
        except DataError:
            if not piece.start:  # A file's fault is reported once.
                raise

    @contextmanager
    def _open(self, path: str, size: int) -> Iterator[Any]:
        with self._storage.open_decompressed(path, size) as stream:
            source = stream if stream.seekable() else io.BytesIO(stream.read())
            try:
                file = pq.ParquetFile(
                    source,
                    metadata=self._footers.get((path, size), lambda: pq.read_metadata(source)),
                    buffer_size=1 << 20,
                    pre_buffer=False,
                    page_checksum_verification=True,
                    # In nanoseconds, a date such as 9999-12-31 would wrap around.
                    coerce_int96_timestamp_unit="us",
                )
            except _ARROW_ERRORS as error:
                raise DataError(
                    f"{path} has no valid Parquet footer before its end, at byte {size} ({error}). "
                    "If it was cut short, copy or write it again."
                ) from None
            yield file

    def _widened(self, schema: Any, path: str) -> Any:
        """The schema that holds both what was learned so far and this file's columns."""
        known = self._schema
        names = self._columns or (schema if known is None else known).names
        check_columns(path, schema.names, names, exactly=self._columns is None)
        fields = [schema.field(name) for name in names]
        for field in fields:
            _check_nesting(field, path)
        if known is None:
            return pa.schema(fields)
        return pa.schema(_common(*pair, path) for pair in zip(known, fields, strict=True))

    def _check(self, schema: Any, path: str) -> None:
        for known, needed in zip(self._schema, self._widened(schema, path), strict=True):
            if known.type != needed.type:
                raise _type_conflict(known, needed, path)

    def _read_group(self, file: Any, group: int, path: str) -> Iterator[Column | DataError]:
        facts = file.metadata.row_group(group)
        rows = _BLOCK_BYTES * facts.num_rows // max(facts.total_byte_size, 1)
        names, given = self._schema.names, 0
        try:
            for batch in file.iter_batches(
                min(max(rows, 1), _BLOCK_ROWS), [group], self._columns, use_threads=False
            ):
                batch.validate(full=True)  # Nothing else checks that text is UTF-8.
                values = [batch.column(field.name).cast(field.type) for field in self._schema]
                columns = [column_of(each, arrays=self._arrays) for each in values]
                yield rows_of(names, columns, len(batch))
                given += len(batch)
            if given != facts.num_rows:
                raise pa.ArrowInvalid("its pages end early")
        except _ARROW_ERRORS as error:
            first = facts.column(0)
            yield DataError(
                f"{path}, row group {group} at byte "
                f"{first.dictionary_page_offset or first.data_page_offset}: only {given} of its "
                f"{facts.num_rows} rows can be read ({error}). Copy or write the file again."
            )


def _common(known: Any, field: Any, path: str) -> Any:
    if known.type == field.type:
        return known
    plain = [pa.schema([_decoded(each)]) for each in (known, field)]
    with suppress(pa.ArrowException):
        return pa.unify_schemas(plain, promote_options="permissive").field(0)
    raise _type_conflict(known, field, path)


def _decoded(field: Any) -> Any:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def _type_conflict(known: Any, field: Any, path: str) -> DataError:
    return DataError(
        f"{path}: column {field.name!r} is {field.type} here but {known.type} in other files. "
        "Leave it out with columns=, or read these files apart."
    )


def _check_nesting(column: Any, path: str) -> None:
    level = [column.type]
    for _ in range(MAX_DEPTH):
        level = [kind.field(at).type for kind in level for at in range(kind.num_fields)]
        if not level:
            return
    raise DataError(
        f"{path}: column {column.name!r} is nested more than {MAX_DEPTH} levels deep. "
        "Leave it out with columns=."
    )
