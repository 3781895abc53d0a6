"""CSV. Each file has its own layout; all of them share the columns and their types."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from feedline_core.blocks.columns import Column
from feedline_core.errors import DataError
from feedline_core.extras import require
from feedline_core.formats.base import Format, Piece
from feedline_core.formats.storage import Storage
from feedline_core.formats.tables.arrow import ArrowArray, column_of, columns_of, pa, pc, rows_of
from feedline_core.formats.tables.csv_file import CsvFile
from feedline_core.formats.tables.csv_layout import CsvOptions, Layout
from feedline_core.formats.tables.csv_records import Records, Splitter
from feedline_core.formats.tables.csv_types import NULL_WORDS, CellType, learn_types
from feedline_core.formats.tables.rows import FileCache, check_columns, with_errors
from feedline_core.formats.tables.sampling import File, sample, sampled_files
from feedline_core.specs import TensorSpec

arrow_csv = require("pyarrow.csv", "tables")

# A piece of a file without quotes reads this far back, so it is as small as the sample allows.
_QUOTED_BYTES = (1 << 20, 64 << 20)


class Csv(Format):
    def __init__(
        self,
        storage: Storage,
        files: Sequence[File],
        columns: Sequence[str] | None = None,
        types: Mapping[str, type] | type | None = None,
        options: CsvOptions = CsvOptions(),  # noqa: B008 - frozen
    ) -> None:
        self._storage = storage
        self._options = options
        self._files: FileCache[CsvFile] = FileCache()
        self._max_quoted = options.max_quoted_bytes or _QUOTED_BYTES[0]
        path, first = self._first_layout(files)
        self._all_columns = columns is None
        self._names = list(columns or (first.names if first else ()))
        if not isinstance(types, Mapping):
            types = dict.fromkeys(self._names, types) if types else {}
        if first:
            check_columns(path, first.names, [*self._names, *types], exactly=False)

        given = options.null_values
        blocks = list(sample(files, self._read_sample))
        cells = {
            name: pa.chunked_array(
                [each[name] for each in blocks], pa.large_string()
            ).combine_chunks()
            for name in self._names
        }
        # Elsewhere than between semicolons, 1,5 is more often a list than a number.
        decimal = options.decimal or (None if first and first.dialect.delimiter == ";" else ".")
        nulls = NULL_WORDS if given is None else given
        try:
            self._types, seen = learn_types(cells, types, nulls, decimal)
        except DataError as error:
            raise DataError(f"{path}: {error}") from None
        self._names_by_type: dict[CellType, list[str]] = {}
        for name, cell_type in self._types.items():
            self._names_by_type.setdefault(cell_type, []).append(name)
        self._number_nulls = pa.array(["", *nulls, None], pa.large_string())
        # NA is also Namibia, so in text it is a null only if these files write numbers' nulls so.
        self._text_nulls = ["", *seen] if given is None else list(given)

    def spec(self) -> Any:
        return {name: TensorSpec((), each.kind) for name, each in self._types.items()}

    def read(self, piece: Piece) -> Iterator[Column | DataError]:
        for layout, records in self._records(piece, self._max_quoted):
            cells = self._cells(layout, records, self._text_nulls)
            columns: dict[str, Column] = {}
            problems = dict(records.problems)
            for cell_type, names in self._names_by_type.items():
                if cell_type.kind is str:
                    columns |= {name: self._text(cells[name], layout) for name in names}
                    continue
                converted = cell_type.convert([cells[name] for name in names], self._number_nulls)
                for name, (values, misfits) in zip(names, converted, strict=True):
                    columns[name] = values
                    for row in misfits.tolist():
                        problem = cell_type.misfit(name, cells[name][row].as_py())
                        problems.setdefault(int(records.offsets[row]), problem)
            ordered = [columns[name] for name in self._names]
            rows = rows_of(self._names, ordered, len(records.offsets))
            yield from with_errors(piece.path, rows, records.offsets, problems)

    def _text(self, cells: ArrowArray, layout: Layout) -> Column:
        if layout.quotes_all:
            words = pa.array(filter(None, self._text_nulls), cells.type)
            cells = pc.if_else(pc.is_in(cells, words), None, cells)
        return column_of(cells)

    def _first_layout(self, files: Sequence[File]) -> tuple[str, Layout | None]:
        """That of the first file with rows. If all are empty or at fault, it raises the fault."""
        errors = []
        for path, size in sampled_files(files):
            try:
                if layout := self._file(path, size).layout:
                    return path, layout
            except DataError as error:
                errors.append(error)
        if errors:
            raise errors[0]
        return "", None

    def _read_sample(self, piece: Piece) -> Iterator[tuple[dict[str, ArrowArray], int]]:
        given = self._options.max_quoted_bytes
        max_quoted = self._max_quoted if given or piece.start else _QUOTED_BYTES[1]
        for layout, records in self._records(piece, max_quoted):
            self._max_quoted = given or max(self._max_quoted, 4 * records.longest)
            yield self._cells(layout, records, []), len(records.text)

    def _file(self, path: str, size: int) -> CsvFile:
        return self._files.get(
            (path, size), lambda: CsvFile(self._storage, path, size, self._options)
        )

    def _records(self, piece: Piece, max_quoted: int) -> Iterator[tuple[Layout, Records]]:
        try:
            file = self._file(piece.path, piece.size)
            if (layout := file.layout) is None:
                return
            check_columns(piece.path, layout.names, self._names, exactly=self._all_columns)
        except DataError:
            if piece.start:
                return  # The first piece reports it.
            raise
        keep_empty_rows = self._options.keep_empty_rows
        splitter = Splitter(
            layout.dialect, len(layout.names), layout.padding, max_quoted, keep_empty_rows
        )
        for records in file.records(splitter, layout.data_start, piece):
            yield layout, records

    def _cells(self, layout: Layout, records: Records, nulls: list[str]) -> dict[str, ArrowArray]:
        """The text of the wanted columns."""
        place = {name: str(at) for at, name in enumerate(layout.names)}
        wanted = [place[name] for name in self._names]
        table = arrow_csv.read_csv(
            pa.BufferReader(pa.py_buffer(records.text)),
            arrow_csv.ReadOptions(
                use_threads=False,
                block_size=len(records.text) + 1,
                column_names=list(map(str, range(len(layout.names) + layout.padding))),
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.dialect.delimiter,
                quote_char=layout.dialect.quote or False,
                newlines_in_values=True,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                include_columns=wanted,
                column_types=dict.fromkeys(wanted, pa.large_string()),
                null_values=nulls,
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        return dict(zip(self._names, columns_of(table), strict=True))
