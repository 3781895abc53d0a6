"""Readers of tables. Each yields a dict per row, and looks at a sample of the files when called.

The formats import Arrow, which is optional and slow to load, so they are imported at the call.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from feedline.arguments import whole
from feedline.dataset import Dataset
from feedline.readers.files import Listing, Paths, read_files
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_core.formats.base import Format
from feedline_core.formats.storage import Storage, find_files
from feedline_core.formats.tables.sampling import SAMPLE_FILES, File
from feedline_core.formats.text_encoding import checked_encoding
from feedline_core.ops.files import as_path


def read_csv(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, type] | type | None = None,
    null_values: Iterable[str] | None = None,
    delimiter: str | None = None,
    quote: str | None = '"',
    decimal: str | None = None,
    header: bool | None = None,
    names: Iterable[str] | None = None,
    skip_rows: int | None = None,
    keep_empty_rows: bool = False,
    max_quoted_bytes: int | None = None,
    encoding: str | None = None,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The rows of CSV files, in order. A column holds `bool`, `int`, `float` or `str`, and `None`.

    `types` sets the type of some columns, or with one type, of all. The delimiter, the header and
    the other columns' types are found from the files; where a file leaves one in doubt, the error
    names the option that settles it. docs/tables.md has the rules.
    """
    from feedline_core.formats.tables.csv import Csv
    from feedline_core.formats.tables.csv_layout import CsvOptions
    from feedline_core.formats.tables.csv_types import TYPES

    wanted = _names(columns, "columns")
    if types is not None:
        kinds = types.values() if isinstance(types, Mapping) else [types]
        _check_types(kinds, TYPES.__contains__, "bool, int, float and str")
    if decimal not in (None, ".", ","):
        raise InvalidArgumentError(f'decimal must be "." or ","; got {decimal!r}.')
    if header not in (None, True, False) or type(header) is int:
        raise InvalidTypeError(
            f"header must be True or False; got {header!r}. Use skip_rows= for lines above it."
        )
    if delimiter is not None and delimiter == quote:
        raise InvalidArgumentError(f"delimiter and quote must differ; both are {quote!r}.")
    options = CsvOptions(
        delimiter=_character(delimiter, "delimiter"),
        quote=_character(quote, "quote"),
        header=header,
        names=_names(names, "names"),
        skip_rows=None if skip_rows is None else whole(skip_rows, "skip_rows", 0),
        encoding=checked_encoding(encoding),
        null_values=None if null_values is None else _strings(null_values, "null_values"),
        decimal=decimal,
        keep_empty_rows=keep_empty_rows,
        max_quoted_bytes=(
            None if max_quoted_bytes is None else whole(max_quoted_bytes, "max_quoted_bytes", 1)
        ),
    )
    storage = Storage(compression, storage_options)
    return _read(
        "read_csv", paths, storage, lambda files: Csv(storage, files, wanted, types, options),
        header=header, skip_rows=options.skip_rows, named=None if names is None else True,
        quote=None if quote == '"' else quote or "", keep_empty_rows=keep_empty_rows or None,
    )  # fmt: skip


def read_jsonl(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    types: Mapping[str, Any] | None = None,
    encoding: str | None = None,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The objects of JSON Lines files, in order. A key that a row lacks is `None`.

    `types` sets the type of some columns: `bool`, `int`, `float`, `str`, `dict`, `list[T]`, or
    `object` for whatever is written. The others' are found from the files.
    """
    from feedline_core.formats.tables.json_types import is_json_type
    from feedline_core.formats.tables.jsonl import JsonLines

    wanted, encoding = _names(columns, "columns"), checked_encoding(encoding)
    if not isinstance(types, Mapping | None):
        raise InvalidTypeError(f"types must map names of columns to types; got {types!r}.")
    known = "bool, int, float, str, dict, list[T] and object"
    _check_types((types or {}).values(), is_json_type, known)
    storage = Storage(compression, storage_options)
    return _read(
        "read_jsonl",
        paths,
        storage,
        lambda files: JsonLines(storage, files, wanted, types, encoding),
    )


def read_parquet(
    paths: Paths,
    *,
    columns: Iterable[str] | None = None,
    arrays: bool = False,
    compression: str | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Dataset:
    """The rows of Parquet files, in order. Only the given `columns` are fetched.

    With `arrays=True`, lists of numbers come as NumPy arrays, which is far faster for tokens and
    embeddings. `compression` is that of a whole file; Parquet's own needs no option.
    """
    from feedline_core.formats.tables.parquet import Parquet

    wanted = _names(columns, "columns")
    storage = Storage(compression, storage_options)
    return _read(
        "read_parquet", paths, storage, lambda files: Parquet(storage, files, wanted, arrays)
    )


def _read(
    title: str, paths: Paths, storage: Storage, make_format: Callable[[list[File]], Format],
    **options: object,
) -> Dataset:  # fmt: skip
    def from_listing(listing: Listing | None) -> Format:
        if listing is None:
            assert isinstance(paths, Dataset)
            listing = find_files(
                [as_path(path) for path in paths.take(SAMPLE_FILES)], storage.options
            )
        return make_format(list(zip(*listing, strict=True)))

    return read_files(title, paths, from_listing, storage, **options)


def _strings(values: Any, name: str) -> list[str]:
    listed = isinstance(values, Iterable) and not isinstance(values, str)
    items = list(values) if listed else [None]
    if not all(isinstance(item, str) for item in items):
        raise InvalidTypeError(f"{name} must be a list of strings; got {values!r}.")
    return list(map(str, items))


def _names(values: Any, name: str) -> list[str] | None:
    if values is None:
        return None
    names = _strings(values, name)
    if not names or len(set(names)) < len(names):
        raise InvalidArgumentError(
            f"{name} must hold at least one name, and each once; got {names}."
        )
    return names


def _character(value: Any, name: str) -> str | None:
    one_byte = isinstance(value, str) and len(value) == 1 and value.isascii()
    if value is not None and (not one_byte or value in "\0\r\n"):
        raise InvalidArgumentError(f"{name} must be one ASCII character; got {value!r}.")
    return None if value is None else str(value)


def _check_types(kinds: Iterable[Any], is_known: Callable[[Any], bool], known: str) -> None:
    for kind in kinds:
        if not is_known(kind):
            raise InvalidTypeError(f"types may hold {known}; got {kind!r}. Cast further in a map.")
