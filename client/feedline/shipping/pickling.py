"""Pickles a blob, noting the modules that it needs and the code that it holds."""

import ast
import collections
import contextlib
import functools
import io
import itertools
import logging
import mmap
import operator
import os
import pickle
import pkgutil
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import cloudpickle
import numpy as np

from feedline.shipping.identity import ClassTraits, get_class_traits
from feedline.shipping.unpicklable import find_unpicklable_part
from feedline_core.bytecode import summarize_code
from feedline_core.cached_functions import CachedFunction, RestoredCache, get_cached_results
from feedline_core.errors import SerializationError
from feedline_core.mapped_arrays import open_mapped
from feedline_core.packed_items import ItemGetter, is_worth_packing, pack_items
from feedline_core.pickling import Pickler
from feedline_core.subclasses import needs_instance_reduction
from feedline_wire.blobs import PackedBlob
from feedline_wire.trainer_state import Path

_OUT_OF_BAND_BYTES = 64 << 10
_CATCHES_IMPORTS = frozenset({"ImportError", "ModuleNotFoundError"})


@dataclass(eq=False)
class Pickled:
    """A pickle, and what it needs in order to be loaded and run."""

    data: bytes = b""
    buffers: list[memoryview] = field(default_factory=list)
    # By top-level name, whether the code can do without.
    imports: dict[str, bool] = field(default_factory=dict)
    # The modules, classes and functions that it holds only the names of.
    definitions: list[Any] = field(default_factory=list)
    copied_functions: list[types.FunctionType] = field(default_factory=list)
    copied_classes: list[type] = field(default_factory=list)
    references: dict[Path, Any] = field(default_factory=dict)  # Module variables' values.
    # The objects that it holds whose copies would not be equal to them.
    unique_objects: list[Any] = field(default_factory=list)

    @functools.cached_property
    def blob(self) -> PackedBlob:
        return PackedBlob([self.data, *self.buffers])


class _Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self._reduced = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._reduced


class RecordingPickler(Pickler):
    """Pickles one value. Large buffers are set aside."""

    sends_cached_results = True

    def __init__(self) -> None:
        self.pickled = Pickled()
        self._output = io.BytesIO()
        self._class_traits: dict[int, ClassTraits] = {}  # By id.
        set_aside = functools.partial(_set_aside, self.pickled.buffers)
        super().__init__(self._output, 5, buffer_callback=set_aside)

    def pickle(self, value: Any) -> Pickled:
        self.dump(value)
        self.pickled.data = self._output.getvalue()
        return self.pickled

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if issubclass(cls, np.ndarray) and not needs_instance_reduction(cls):
            return _as_path(value)
        if _reads_long_list(value):  # Unpickled, the list would be built in every executor.
            return ItemGetter, pack_items(value.__self__)
        if issubclass(cls, type | types.FunctionType | types.BuiltinFunctionType):
            with _by_value(get_module_being_imported(value.__module__)):
                reduced = super().reducer_override(value)
            if reduced is NotImplemented:
                self._add_definition(value, value.__module__)
            elif cls is types.FunctionType:
                self._add_copied_function(value)
            elif issubclass(cls, type):
                self.pickled.copied_classes.append(value)
            return reduced
        if not (traits := self._class_traits.get(id(cls))):
            traits = self._class_traits[id(cls)] = get_class_traits(value)
        if name := traits.singleton_names.get(id(value)):
            return pkgutil.resolve_name, (name,)
        if traits.is_compared_by_identity:
            self.pickled.unique_objects.append(value)
        if cls is collections.defaultdict:  # Its factory may be one of its own methods.
            state = None, {"default_factory": value.default_factory}
            return cls, (), state, None, iter(value.items())
        if cls is itertools.count:  # Only its repr shows its state.
            return cls, ast.literal_eval(repr(value).removeprefix("count").replace(")", ",)"))
        if issubclass(cls, types.ModuleType):
            self._add_definition(value, value.__name__)
        elif cls is CachedFunction:
            return self._reduce_cached_function(value)
        elif is_wrapper(value):  # A compiled function, say, is pickled as its name.
            self._add_definition(value, vars(value).get("__module__"), optional=True)
        return super().reducer_override(value)

    def _reduce_cached_function(self, function: Any) -> tuple[Any, ...]:
        if _has_importable_name(function):
            self._add_definition(function, function.__module__, optional=True)
            call = _Call(pkgutil.resolve_name, f"{function.__module__}:{function.__qualname__}")
        else:
            parameters = function.cache_parameters()
            decorator = _Call(functools.lru_cache, parameters["maxsize"], parameters["typed"])
            call = _Call(operator.call, decorator, function.__wrapped__)
        results = get_cached_results(function) if self.sends_cached_results else {}
        # A result that cannot be pickled is a handle, which each process opens for itself.
        results = {key: result for key, result in results.items() if can_pickle(result)}
        return (RestoredCache, (call,), results) if results else call.__reduce__()

    def _add_definition(self, value: Any, module_name: str | None, optional: bool = False) -> None:
        self.pickled.definitions.append(value)
        add_import(self.pickled.imports, module_name, optional=optional)

    def _add_copied_function(self, function: types.FunctionType) -> None:
        self.pickled.copied_functions.append(function)
        summary = summarize_code(function.__code__)
        optional = not _CATCHES_IMPORTS.isdisjoint(summary.names)
        for name in summary.imports:
            is_relative = name.startswith(".")
            module_name = function.__module__ if is_relative else name
            add_import(self.pickled.imports, module_name, optional=optional or is_relative)


def is_pickled_wrongly(value: Any) -> bool:
    """cloudpickle would send a file's contents, and a copy of a logging handler."""
    if isinstance(value, io.BytesIO | io.StringIO):
        return False
    return isinstance(value, io.IOBase | logging.Handler | logging.LoggerAdapter)


class HandleRefusingPickler(RecordingPickler):
    def reducer_override(self, value: Any) -> Any:
        if is_pickled_wrongly(value):
            raise pickle.PicklingError(f"{type(value).__name__} belongs to its process")
        return super().reducer_override(value)


def add_import(imports: dict[str, bool], module_name: str | None, *, optional: bool) -> None:
    if isinstance(module_name, str):
        name = module_name.partition(".")[0]
        imports[name] = optional and imports.get(name, True)


def is_wrapper(value: Any) -> bool:
    """Whether `value` is an object that a decorator has put in a function's place."""
    if not callable(value) or isinstance(value, type):
        return False
    with contextlib.suppress(AttributeError):
        return "__wrapped__" in object.__getattribute__(value, "__dict__")
    return False


def _reads_long_list(value: Any) -> bool:
    is_getter = type(value) is types.BuiltinMethodType and value.__name__ == "__getitem__"
    return is_getter and is_worth_packing(value.__self__)


def get_module_being_imported(name: str | None) -> types.ModuleType | None:
    """The module, or a package above it, whose top level is what reads this dataset."""
    while isinstance(name, str) and name:
        module = sys.modules.get(name)
        if getattr(getattr(module, "__spec__", None), "_initializing", False):
            return module
        name = name.rpartition(".")[0]
    return None


@contextlib.contextmanager
def _by_value(module: types.ModuleType | None) -> Iterator[None]:
    """Like a script's: a worker that imported it would read the dataset again, without end."""
    if module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value():
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _has_importable_name(value: Any) -> bool:
    module = getattr(value, "__module__", "__main__")
    if module == "__main__" or get_module_being_imported(module):
        return False
    try:
        return pkgutil.resolve_name(f"{module}:{value.__qualname__}") is value
    except ValueError, ImportError, AttributeError:
        return False


def _set_aside(buffers: list[memoryview], buffer: pickle.PickleBuffer) -> bool:
    in_band = buffer.raw().nbytes < _OUT_OF_BAND_BYTES
    if not in_band:
        buffers.append(buffer.raw())
    return in_band


def _as_path(array: Any) -> Any:
    """Reduces a view of a memory-mapped file to its place in the file."""
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    mapped = (
        isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap) and whole.mode != "c"
    )
    if not (mapped and array.size and whole.filename and os.path.isfile(whole.filename)):
        return NotImplemented
    offset = whole.offset + array.ctypes.data - whole.ctypes.data
    file = os.stat(whole.filename)
    layout = array.shape, array.dtype, offset, array.strides
    return open_mapped, (str(whole.filename), file.st_size, file.st_mtime_ns, *layout)


def pack(
    value: Any, label: str, build_pickler: Callable[[], RecordingPickler] = RecordingPickler
) -> Pickled:
    """Pickles `value`, or raises an error that names `label` and the part that is at fault."""
    try:
        return build_pickler().pickle(value)
    except Exception as error:
        location, part = find_unpicklable_part(value, can_pickle)
        raise SerializationError(
            f"{label} cannot be sent to the workers: {location or 'it'} is a "
            f"{type(part).__name__}, which cannot be pickled ({error}). Create it inside the "
            "function, or pass a class whose __init__ creates it."
        ) from error


def can_pickle(value: Any) -> bool:
    """Whether `value` can be pickled, and holds nothing that belongs to its process."""
    pickler = HandleRefusingPickler()
    pickler.sends_cached_results = False  # A result may refer to its function.
    try:
        pickler.dump(value)
    except Exception:
        return False
    return True
