"""What the text of a CSV cell means: the types of columns, and how nulls are spelled."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from feedline_core.arrays import Array, Ints
from feedline_core.blocks.columns import Column, Nones
from feedline_core.blocks.infer import columnize
from feedline_core.errors import DataError
from feedline_core.formats.tables.arrow import (
    ArrowArray,
    bytes_of,
    column_of,
    either,
    numpy_of,
    pa,
    pc,
)
from feedline_core.formats.tables.rows import excerpt

NULL_WORDS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "\\N")
TYPES = (bool, int, float, str)

_CELLS_AT_ONCE = 16384
_MAX_DIGITS = 100
# Unless a type was asked for, 007 and +4412 are ids: as numbers they would lose a part.
_INFERRED_WHOLE = rf"-?(0|[1-9]\d{{0,{_MAX_DIGITS - 1}}})"
_DECLARED_WHOLE = r"[+-]?\d{1,999}"
_EXPONENT = r"[eE][+-]?\d+"


@dataclass(frozen=True)
class CellType:
    kind: type
    declared: bool = False
    decimal: str = "."

    @property
    def pattern(self) -> str:
        whole = _DECLARED_WHOLE if self.declared else _INFERRED_WHOLE
        point = f"[{self.decimal}]"
        if self.kind is bool:
            return "(?i:true|false|0|1)" if self.declared else "(?i:true|false)"
        if self.kind is int:
            return f"{whole}({point}0+)?"
        digits = r"\d+" if self.declared else r"(0|[1-9]\d*)"
        fraction = rf"({digits}{point}\d*|{point}\d+)({_EXPONENT})?|{digits}{_EXPONENT}"
        return f"{whole}|[+-]?({fraction}|(?i:nan|inf|infinity))"

    def convert(
        self, columns: Sequence[ArrowArray], nulls: ArrowArray
    ) -> Iterator[tuple[Column, Ints]]:
        """For each column its values, and the rows that do not fit, whose values mean nothing."""
        rows = len(columns[0])
        # Short columns are converted together: in a wide table, the calls would cost the most.
        step = max(_CELLS_AT_ONCE // max(rows, 1), 1)
        for at in range(0, len(columns), step):
            group = columns[at : at + step]
            values, fits, misfits = self._convert(pa.concat_arrays(group), nulls)
            shape, done = (len(group), rows), 0
            for has_value, bad in zip(fits.reshape(shape), misfits.reshape(shape), strict=True):
                count = int(np.count_nonzero(has_value))
                own = values if len(group) == 1 else values.take(np.arange(done, done + count))
                done += count
                yield either(~has_value, Nones(rows - count), own), bad.nonzero()[0]

    def _convert(self, cells: ArrowArray, nulls: ArrowArray) -> tuple[Column, Array, Array]:
        """The values, a mask of the cells that have one, and a mask of those that do not fit."""
        cells = pc.ascii_trim_whitespace(cells)
        present = ~numpy_of(pc.is_in(cells, nulls))
        if not present.all():
            cells = cells.filter(present)
        fits = present.copy()
        if (numbers := self.plain_numbers(cells)) is not None:
            values = column_of(numbers)
        else:
            fits[present] = _matches(cells, self.pattern)
            cells = cells.filter(fits[present])
            values = self._values(cells)
        misfits = present & ~fits
        if self.kind is float and not self.declared:
            misfits[fits] = _rounded_by_float(cells)
        return values, fits, misfits

    def plain_numbers(self, cells: ArrowArray) -> ArrowArray | None:
        """The numbers, if a glance shows that all match `pattern`, which is slow to apply."""
        if self.kind is bool or self.decimal != "." or not len(cells):
            return None
        text = bytes_of(cells)
        data, stops = text.data, text.stops
        allowed = b"-0123456789" + b".eE" * (self.kind is float)
        if data[text.starts[0] : stops[-1]].tobytes().translate(None, allowed):
            return None
        first = text.starts + (data[text.starts] == ord("-"))
        zeros = first[(data.take(first, mode="clip") == ord("0")) & (first + 1 < stops)]
        if (data[zeros + 1] != ord(".")).any() or text.lengths.max() > _MAX_DIGITS:
            return None
        try:
            return cells.cast(pa.int64() if self.kind is int else pa.float64())
        except pa.ArrowInvalid:
            return None

    def _values(self, cells: ArrowArray) -> Column:
        if self.kind is int:
            try:
                return column_of(cells.cast(pa.int64()))
            except pa.ArrowInvalid:  # Beyond 64 bits, or written as 12.0.
                return columnize([int(cell.split(self.decimal)[0]) for cell in cells.to_pylist()])
        if self.decimal != ".":
            cells = pc.replace_substring(cells, self.decimal, ".")
        return column_of(cells.cast(pa.float64() if self.kind is float else pa.bool_()))

    def misfit(self, name: str, cell: str) -> str:
        origin = "as types= says" if self.declared else "going by a sample"
        floats = CellType(float, decimal=self.decimal).pattern
        wider = "float" if self.kind is int and re.fullmatch(floats, cell.strip()) else "str"
        return (
            f"column {name!r} holds {self.kind.__name__}s, {origin}, but here it is "
            f"{excerpt(cell)}. Pass types={{{name!r}: {wider}}} or, if this marks a missing "
            "value, list it in null_values=."
        )


def learn_types(
    sample: Mapping[str, ArrowArray],
    declared: Mapping[str, type],
    nulls: Sequence[str],
    decimal: str | None,
) -> tuple[dict[str, CellType], list[str]]:
    """Each column's type, and those of `nulls` that were seen where they cannot be text.

    With no `decimal`, the numbers themselves have to tell.
    """
    null_set = pa.array(["", *nulls, None], pa.large_string())
    values, absent = {}, {}
    for name, cells in sample.items():
        if declared.get(name) is not str:
            cells = pc.ascii_trim_whitespace(cells)
            is_null = pc.is_in(cells, null_set)
            values[name], absent[name] = cells.filter(pc.invert(is_null)), cells.filter(is_null)
    decimal = decimal or _decimal_mark(values)
    types = {
        name: CellType(
            declared.get(name) or _infer(name, values[name], decimal), name in declared, decimal
        )
        for name in sample
    }
    typed = [name for name in absent if types[name].kind is not str]
    seen = {word for name in typed for word in absent[name].unique().to_pylist()}
    return types, [word for word in nulls if word in seen]


def _infer(name: str, cells: ArrowArray, decimal: str) -> type:
    if not len(cells):
        return str
    if CellType(int).plain_numbers(cells) is not None or _all_match(cells, _INFERRED_WHOLE):
        return int
    floats = CellType(float, decimal=decimal)
    if floats.plain_numbers(cells) is not None or _all_match(cells, floats.pattern):
        return str if _rounded_by_float(cells).any() else float
    if _all_match(cells, CellType(bool).pattern):
        return bool
    numbers = _matches(cells, floats.pattern)
    # A column of ids is meant as text. One with a stray word, or in another notation, may not be.
    words = cells.filter(~numbers & ~_matches(cells, _DECLARED_WHOLE))
    if len(words) and 2 * numbers.sum() > len(cells):
        warnings.warn(
            f"Column {name!r} is read as text: most of it is numbers, but "
            f"{excerpt(words[0].as_py())} is not. Pass types={{{name!r}: float}} to make such rows "
            f"errors, null_values= to make such cells None, or types={{{name!r}: str}}.",
            stacklevel=2,
        )
    return str


def _decimal_mark(columns: Mapping[str, ArrowArray]) -> str:
    """A comma, if numbers have one that cannot be grouping thousands, and none has a point."""
    found: dict[str, dict[str, ArrowArray]] = {".": {}, ",": {}}
    for name, cells in columns.items():
        for mark, marked in found.items():
            if _all_match(cells, CellType(float, decimal=mark).pattern):
                marked[name] = cells.filter(pc.match_substring(cells, mark))
    commas = {name: cells for name, cells in found[","].items() if len(cells)}
    if not commas:
        return "."
    thousands = r"-?[1-9]\d{0,2}[.,]\d{3}"
    proved = {
        mark: any(not _all_match(cells, thousands) for cells in marked.values())
        for mark, marked in found.items()
    }
    if proved[","] and not proved["."]:
        return ","
    name, cells = next(iter(commas.items()))
    raise DataError(
        f"Column {name!r} holds {excerpt(cells[0].as_py())}, whose comma may or may not be a "
        'decimal mark. Pass decimal="," if it is, or decimal="." to keep such values as text.'
    )


def _rounded_by_float(numbers: ArrowArray) -> Array:
    """Which cells are whole numbers that no float holds."""
    rounded = numpy_of(pc.binary_length(numbers)) >= len(str(2**53))
    if rounded.any():
        rounded &= numpy_of(pc.ascii_is_decimal(pc.ascii_ltrim(numbers, "-")))
        wholes = map(int, numbers.filter(rounded).to_pylist())
        rounded[rounded] = np.array([float(whole) != whole for whole in wholes], bool)
    return rounded


def _matches(cells: ArrowArray, pattern: str) -> Array:
    return numpy_of(pc.match_substring_regex(cells, f"^({pattern})$"))


def _all_match(cells: ArrowArray, pattern: str) -> bool:
    """As a rule, the first few cells tell if they do not."""
    return all(_matches(some, pattern).all() for some in (cells[:100], cells))
