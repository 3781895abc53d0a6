"""Converts between protobuf messages and the dataclasses of the same names and fields.

A message that is only a `oneof` has no dataclass: it stands for whichever value it holds.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from feedline_core.blocks.failure import Failure
from feedline_core.decoding import decoding
from feedline_core.graph_codec import NodeRecord
from feedline_core.notes import Cost, Notes, Tally
from feedline_core.places import Mark, Start
from feedline_core.schedule import messages as scheduling
from feedline_wire import feedline_pb2, limits, messages, printing, status

Convert = Callable[[Any], Any]

_CLASSES = {
    **vars(scheduling),
    **vars(messages),
    **vars(printing),
    **vars(status),
    **{cls.__name__: cls for cls in (Failure, NodeRecord, Notes, Cost, Tally, Mark, Start)},
}
_MESSAGES: Any = feedline_pb2.DESCRIPTOR.message_types_by_name


def encode(kind: str, value: Any) -> bytes:
    """`value` as the protobuf message named `kind`."""
    data: bytes = getattr(feedline_pb2, kind)(**_to_fields(kind)(value)).SerializeToString()
    limits.check_size(_MESSAGES[kind], data)
    return data


def decode(kind: str, data: bytes) -> Any:
    """Raises `SerializationError` if `data` is no such message."""
    with decoding(f"A {kind} message"):
        return _from_message(kind)(_parse(kind, data))


def _parse(kind: str, data: bytes) -> Any:
    limits.check_size(_MESSAGES[kind], data)
    return getattr(feedline_pb2, kind).FromString(data)


def encode_batch(kind: str, values: Iterable[Any]) -> bytes:
    fields = list(map(_to_fields(kind), values))
    data: bytes = getattr(feedline_pb2, f"{kind}Batch")(messages=fields).SerializeToString()
    return data


def decode_batch(kind: str, data: bytes) -> list[Any]:
    with decoding(f"A {kind} message"):
        return list(map(_from_message(kind), _parse(f"{kind}Batch", data).messages))


@functools.cache
def _to_fields(kind: str) -> Convert:
    if kind == "Ints":
        return lambda array: {"int64_little_endian": np.asarray(array, "<i8").tobytes()}
    fields = _MESSAGES[kind].fields
    if _MESSAGES[kind].oneofs:
        choices = {_CLASSES[f.message_type.name]: (f.name, _writer(f)) for f in fields}

        def chosen(value: Any) -> dict[str, Any]:
            name, write = choices[type(value)]
            return {name: write(value)}

        return chosen
    writers = [(field.name, _writer(field)) for field in fields]
    return lambda value: {
        name: write(item) for name, write in writers if (item := getattr(value, name)) is not None
    }


def _writer(field: Any) -> Convert:
    if field.message_type:
        write = _to_fields(field.message_type.name)
    elif field.type == field.TYPE_STRING:
        write = _valid_text
    else:
        return lambda value: value
    return (lambda values: list(map(write, values))) if field.is_repeated else write


def _valid_text(text: str) -> bytes:
    """An error may quote a file name that is not UTF-8, which protobuf refuses."""
    return text.encode(errors="backslashreplace")


@functools.cache
def _from_message(kind: str) -> Convert:
    if kind == "Ints":
        return lambda message: np.frombuffer(message.int64_little_endian, "<i8")
    readers = {field.name: _reader(field) for field in _MESSAGES[kind].fields}
    if _MESSAGES[kind].oneofs:
        return lambda message: readers[message.WhichOneof("kind")](message)
    cls = _CLASSES[kind]
    check = limits.CHECKS.get(kind)

    def build(message: Any) -> Any:
        value = cls(**{name: read(message) for name, read in readers.items()})
        if check and not check(value):
            raise ValueError(f"its {kind} is out of range")
        return value

    return build


def _reader(field: Any) -> Convert:
    name = field.name
    if field.message_type:
        read = _from_message(field.message_type.name)
        if field.is_repeated:
            return lambda message: list(map(read, getattr(message, name)))
        return lambda message: read(getattr(message, name)) if message.HasField(name) else None
    if field.is_repeated or field.enum_type:
        cast = list if field.is_repeated else _CLASSES[field.enum_type.name]
        return lambda message: cast(getattr(message, name))
    return lambda message: getattr(message, name)
