"""How the kernel is compiled and cached, and the machine operations that numba does not offer.

With `NUMBA_BOUNDSCHECK=1`, every access to an array is checked, those made here included.
"""

import zlib
from collections.abc import Callable
from importlib import resources
from typing import Any, cast

import numpy as np

from feedline_core.arrays import Array
from feedline_core.extras import require

numba = require("numba", "example")
_intrinsic = require("numba.extending", "example").intrinsic
_raw_memcpy = require("numba.core.cgutils", "example").raw_memcpy


_COMPILED_FILES = "kernel.py", "native.py", "table.py", "wire.py"
_CHECKED = bool(numba.config.BOUNDSCHECK)
# Nothing compiled allocates, and counting references to arrays would cost more than the parsing.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def inlined[F: Callable[..., Any]](function: F) -> F:
    """Compiles a function that only compiled code calls."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry_point[F: Callable[..., Any]](*arguments: Any) -> Callable[[F], F]:
    """Compiles a function of these types for Python to call, or loads it from disk."""

    def build(function: F) -> F:
        options = {"nogil": True, **_OPTIONS}
        try:
            # numba finds cached code by this name, and watches only the function's own file.
            function.__qualname__ += f"_{_version():08x}"
            return cast(F, numba.njit([arguments], cache=not _CHECKED, **options)(function))
        except Exception:  # No folder can be written, or the cache is damaged.
            return cast(F, numba.njit([arguments], **options)(function))

    return build


def _version() -> int:
    folder = resources.files(__package__)
    return zlib.crc32(b"".join((folder / name).read_bytes() for name in _COMPILED_FILES))


def _address(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [at])


def _define_load(_: Any, data: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(numba.int64).as_pointer()
        address = _address(context, builder, data, *arguments)
        return builder.load(builder.bitcast(address, pointer), align=1)

    return numba.int64(data, numba.int64), emit


def _define_store(_: Any, out: Any, to: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = context.get_value_type(numba.int64).as_pointer()
        address = _address(context, builder, out, *arguments[:2])
        builder.store(arguments[2], builder.bitcast(address, pointer), align=1)

    return numba.void(out, numba.int64, numba.int64), emit


def _define_copy(_: Any, out: Any, to: Any, data: Any, at: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        target = _address(context, builder, out, *arguments[:2])
        source = _address(context, builder, data, *arguments[2:4])
        _raw_memcpy(builder, target, source, arguments[4], 1)

    return numba.void(out, numba.int64, data, numba.int64, numba.int64), emit


_load, _store, _copy = map(_intrinsic, (_define_load, _define_store, _define_copy))
_bits = require("numba.cpython.unsafe.numbers", "example")
leading_zeros: Callable[[int], int] = _bits.leading_zeros
trailing_zeros: Callable[[int], int] = _bits.trailing_zeros


@inlined
def _check(array: Array, at: int, size: int) -> None:
    if _CHECKED and (at < 0 or size < 0 or size > len(array) - at):
        raise IndexError("An access is out of bounds.")


@inlined
def item(array: Array, at: int) -> Any:
    """`array[at]`, without the test for an index that counts from the end."""
    return array[np.uint64(at)]


@inlined
def byte(data: Array, at: int) -> int:
    return np.int64(item(data, at))  # type: ignore[return-value]


@inlined
def load(data: Array, at: int) -> int:
    """Eight bytes as a little-endian number."""
    _check(data, at, 8)
    return _load(data, at)  # type: ignore[no-any-return]


@inlined
def store(out: Array, to: int, value: int) -> None:
    _check(out, to, 8)
    _store(out, to, value)


@inlined
def copy(out: Array, to: int, data: Array, at: int, size: int) -> None:
    _check(out, to, size)
    _check(data, at, size)
    _copy(out, to, data, at, size)
