"""Parses a column of records into a column of dicts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from feedline_core.blocks.columns import Column, Mixed, Nones, Struct
from feedline_core.errors import DataError, InvalidArgumentError, InvalidTypeError
from feedline_core.example import features as kinds
from feedline_core.example.dense import Fixed, Padded
from feedline_core.example.elements import Elements
from feedline_core.example.output import Output
from feedline_core.example.ragged import Ragged
from feedline_core.example.records import WANTED, find_records
from feedline_core.example.scanner import Scanner
from feedline_core.example.slots import BYTES, BadRecords, Slot
from feedline_core.example.sparse import Sparse, VarLen
from feedline_core.nest import Container
from feedline_core.specs import Spec, TensorSpec

_OUTPUTS: dict[type, Any] = {
    kinds.FixedLenFeature: Fixed,
    kinds.FixedLenSequenceFeature: Padded,
    kinds.VarLenFeature: VarLen,
    kinds.SparseFeature: Sparse,
    kinds.RaggedFeature: Ragged,
}


def outputs_of(features: Mapping[str, kinds.Feature]) -> dict[str, Output]:
    """Checks the features. The result shares nothing with them that could change."""
    if not isinstance(features, Mapping) or not all(isinstance(name, str) for name in features):
        raise InvalidTypeError(f"features must be a dict from names to features; got {features!r}.")
    if not features:
        raise InvalidArgumentError("features is empty. Name at least one feature to parse.")
    outputs = {name: _output_of(name, feature) for name, feature in features.items()}
    _slots_of(outputs)
    return outputs


def _output_of(name: str, feature: kinds.Feature) -> Output:
    cls = next((cls for kind, cls in _OUTPUTS.items() if isinstance(feature, kind)), None)
    if cls is None:
        names = ", ".join(f"fl.{kind.__name__}" for kind in _OUTPUTS)
        raise InvalidTypeError(f"features[{name!r}] must be one of {names}; got {feature!r}.")
    try:
        output: Output = cls(name, feature)
    except InvalidArgumentError as error:
        raise type(error)(f"features[{name!r}]: {error}") from None
    return output


def _slots_of(outputs: Mapping[str, Output]) -> list[Slot]:
    """One slot for each key, which several sparse features, or several ragged ones, may share."""
    readers: dict[str, tuple[str, Slot]] = {}
    for name, output in outputs.items():
        for slot in output.slots:
            first_name, first = readers.setdefault(slot.key, (name, slot))
            if (first.family, first.kind) != (slot.family, slot.kind):
                raise InvalidArgumentError(
                    f"features[{first_name!r}] reads key {slot.key!r} as {first.family} "
                    f"{first.kind.name}, and features[{name!r}] as {slot.family} {slot.kind.name}. "
                    "Read it in one way, and derive the other in a map."
                )
    return [slot for _, slot in readers.values()]


def spec_of_parsed(outputs: Mapping[str, Output], records: Any) -> Any:
    """The spec of what parsing gives, or `NotImplemented` if the records' rank is unknown."""
    if (
        not isinstance(records, TensorSpec)
        or records.dtype not in (BYTES.dtype, object)
        or len(records.shape or ()) > 1
    ):
        raise InvalidArgumentError(f"{WANTED}; its input is {records}.")
    if records.shape is None:
        return NotImplemented
    specs: dict[str, Spec] = {name: output.spec(records.shape) for name, output in outputs.items()}
    return specs


class Parser:
    def __init__(self, outputs: Mapping[str, Output]) -> None:
        self._outputs = outputs
        self._container = Container("dict", tuple(outputs))
        self._scanner = Scanner(_slots_of(outputs))

    def parse(self, column: Column) -> tuple[Column, dict[int, DataError]]:
        """A dict for each element, and apart from them, by row, the elements that make none."""
        groups, errors = find_records(column)
        parts, tags = [], np.full(len(column), -1)
        for rows, elements in groups:
            # A bad record is rare. Starting again without its element keeps all the rest simple.
            while len(rows):
                try:
                    parts.append(self._parse(elements))
                except BadRecords as bad:
                    failed = _errors_of(elements, bad.reasons)
                    errors.update({int(rows[at]): error for at, error in failed.items()})
                    kept = np.delete(np.arange(len(rows)), list(failed))
                    rows, elements = rows[kept], elements.take(kept)
                else:
                    tags[rows] = len(parts) - 1
                    break
        if len(parts) > 1:
            return Mixed(parts, tags[tags >= 0]), errors
        return (parts[0] if parts else Nones(0)), errors

    def _parse(self, elements: Elements) -> Column:
        scan = self._scanner.scan(elements.records, elements.batched)
        children = [output.build(scan, elements) for output in self._outputs.values()]
        return Struct(self._container, children, len(elements))


def _errors_of(elements: Elements, reasons: dict[int, str]) -> dict[int, DataError]:
    """For each element that has a bad record, the error of its first."""
    records = np.array(sorted(reasons))
    owners = np.searchsorted(elements.offsets, records, "right") - 1
    owners, firsts = np.unique(owners, return_index=True)
    errors = {}
    for owner, record in zip(owners.tolist(), records[firsts].tolist(), strict=True):
        index = record - elements.offsets[owner]
        subject = f"The record at index {index} of the batch" if elements.batched else "The record"
        errors[owner] = DataError(f"{subject} {reasons[record]}")
    return errors
