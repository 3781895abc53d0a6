"""The signature by which ranks are compared. It leaves out what decides no element.

Ranks differ in their configuration: the rank, the device, a seed, an output directory. Such a
setting counts only if reached code reads its name, and a method counts only if that code may call
it. Environment variables and modification times never count.
"""

import argparse
import collections
import functools
import pathlib
import re
import types
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import ModuleSpec
from typing import Any, NamedTuple

import numpy as np

from feedline.shipping.pickling import Pickled
from feedline.shipping.reach import CONSTRUCTOR_NAMES, READS_ATTRIBUTES_BY_NAME, Reach
from feedline.shipping.signature import CanonicalPickler, Signer
from feedline_core.bytecode import summarize_code
from feedline_core.mapped_arrays import open_mapped
from feedline_core.object_search import get_attributes
from feedline_core.ops.files import Files
from feedline_core.ownership import IMMUTABLE
from feedline_core.user_modules import is_user_module
from feedline_wire.trainer_state import Path, get_type_name

# In a dict or a library's object, only these keys are settings. Others may be data.
_RANK_NAME = re.compile(
    r"(\w+_)?(rank|process_index|(device|gpu)(_id)?|is_main\w*|is_master|master_process)"
)
_READS_ALL_ATTRIBUTES = READS_ATTRIBUTES_BY_NAME - {"hasattr"} | {"asdict", "astuple"}
_NAMESPACE_TYPES = (argparse.Namespace, types.SimpleNamespace)
_MAX_KEY_COUNT = 1000  # A larger dict is a table.
_MAX_COPY_COUNT = 4  # More objects with the same keys are records.


class _Setting(NamedTuple):
    owner_keys: tuple[Any, ...]
    name: str
    text: str


class RankSigner(Signer):
    """Signs one value, without the settings that its code does not read."""

    def __init__(self, py_modules: Mapping[str, ModuleSpec]) -> None:
        super().__init__(py_modules)
        self.instantiated_classes: set[type] = set()
        self.read_names: set[str] = set()
        self._settings: list[_Setting] = []
        self._owner_counts: collections.Counter[tuple[Any, ...]] = collections.Counter()

    def remove_settings(self, items: dict[Any, Any], *, is_any_name: bool) -> dict[Any, Any]:
        """Returns `items` without those that are signed only if they turn out to be read."""
        if len(items) > _MAX_KEY_COUNT:
            return items
        keys = tuple(key for key in items if type(key) is str)
        self._owner_counts[keys] += 1
        if self._owner_counts[keys] > _MAX_COPY_COUNT:
            return items
        names = [
            key
            for key in keys
            if (is_any_name or _RANK_NAME.fullmatch(key)) and _is_scalar(items[key])
        ]
        self._settings += (_Setting(keys, name, repr(items[name])) for name in names)
        return {key: item for key, item in items.items() if key not in names} if names else items

    def _build_pickler(self) -> CanonicalPickler:
        return _RankPickler(self)

    def _find_reach(self, root: Pickled) -> Reach:
        return _CalledReach(
            [root], self._pickle_variable, self._py_modules, self.instantiated_classes
        )

    def _list_further_parts(self, reach: Reach) -> list[str]:
        # A dataclass's generated `__eq__` and `__repr__` name every field.
        for code in (code for code in reach.codes.values() if code.co_filename != "<string>"):
            summary = summarize_code(code)
            parameter_names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            self.read_names.update(summary.read_names, summary.strings, parameter_names)
        reads_all = reach.uses_any_name(_READS_ALL_ATTRIBUTES)
        return [
            f"{setting.name}={setting.text}"
            for setting in self._settings
            if setting.name in self.read_names
            or self._owner_counts[setting.owner_keys] > _MAX_COPY_COUNT
            or (reads_all and not _RANK_NAME.fullmatch(setting.name))
        ]


class _CalledReach(Reach):
    """Follows only the methods that may be called, also in the classes of a script."""

    def __init__(
        self,
        roots: Iterable[Pickled],
        pickle_variable: Callable[[Path, Any], Pickled],
        py_modules: Mapping[str, ModuleSpec],
        instantiated_classes: set[type],
    ) -> None:
        self._instantiated_classes = instantiated_classes
        super().__init__(roots, pickle_variable, py_modules)

    def _is_shipped(self, module_name: Any) -> bool:
        return module_name == "__main__" or super()._is_shipped(module_name)

    def _may_call_method(self, cls: type, name: str) -> bool:
        if name in CONSTRUCTOR_NAMES:
            is_named = self.uses_any_name(frozenset({"__init__", cls.__name__}))
            return is_named or cls not in self._instantiated_classes
        library_bases = (base for base in cls.__mro__ if not is_user_module(base.__module__))
        is_hook = name.startswith("__") or any(hasattr(base, name) for base in library_bases)
        return is_hook or self.uses_any_name(_READS_ALL_ATTRIBUTES | {name})


class _RankPickler(CanonicalPickler):
    def __init__(self, signer: RankSigner) -> None:
        super().__init__()
        self._signer = signer
        self._transparent_classes: dict[type, bool] = {}

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not dict:
            return super().persistent_id(value)
        items = self._signer.remove_settings(value, is_any_name=False)
        return None if items is value else items

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if issubclass(cls, type) and value.__module__ == "__main__":
            self._add_definition(value, value.__module__)
            return tuple, (value.__qualname__,)
        if cls is Files:
            return tuple, (cls,), (value.paths, value.sizes)
        if cls not in self._transparent_classes:
            self._transparent_classes[cls] = _is_transparent(cls)
            self._signer.instantiated_classes.update(cls.__mro__)
        is_transparent = self._transparent_classes[cls]
        if not is_transparent:
            self._signer.read_names.update(_list_names_read_by_library(value))
        reduced = super().reducer_override(value)
        if not isinstance(reduced, tuple):
            return reduced
        if reduced[0] is open_mapped:
            path, size, _modification_time, *layout = reduced[1]
            return tuple, (path, size, *layout)
        if issubclass(cls, dict) and len(reduced) > 4 and reduced[4] is not None:
            return tuple, (cls,), [reduced[2], dict(reduced[4])]
        if len(reduced) > 2 and is_transparent:
            return *reduced[:2], self._remove_attributes(reduced[2]), *reduced[3:]
        return reduced

    def _remove_attributes(self, state: Any) -> Any:
        if type(state) is tuple:  # An object's `__dict__`, and its slots.
            return tuple(map(self._remove_attributes, state))
        if type(state) is dict:
            return list(self._signer.remove_settings(state, is_any_name=True).items())
        return state


def _is_scalar(value: Any) -> bool:
    is_device = get_type_name(value) == "torch.device"
    return type(value) in IMMUTABLE or isinstance(value, pathlib.PurePath) or is_device


def _is_transparent(cls: type) -> bool:
    """Whether no library's method reads the attributes of an instance."""
    return cls in _NAMESPACE_TYPES or (
        is_user_module(cls.__module__)
        and all(
            is_user_module(base.__module__) or "__init__" not in vars(base)
            for base in cls.__mro__[:-1]
        )
    )


def _list_names_read_by_library(value: Any) -> Iterable[str]:
    """Returns the attribute names of a library's transform or sampler, whose code is not signed."""
    cls = type(value)
    if cls is functools.partial:
        return list(value.keywords)
    if issubclass(cls, type | Mapping | np.ndarray):
        return ()
    is_code = any(hasattr(cls, name) for name in ("__iter__", "__getitem__")) or callable(value)
    return get_attributes(value) if is_code else ()
