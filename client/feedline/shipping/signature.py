"""Signatures: digests of code and values that are equal in any process that has equal ones.

A pickle will not do. It holds file names, line numbers, random ids and the order of sets. A
signature also covers the module variables and the functions that a value's code can reach.
"""

import enum
import hashlib
import types
from collections.abc import Mapping
from importlib.machinery import ModuleSpec
from typing import Any

from feedline.shipping.environment import find_named_variables
from feedline.shipping.pickling import Pickled, RecordingPickler, is_pickled_wrongly
from feedline.shipping.reach import ANNOTATIONS_NAME, Reach
from feedline_core.formats.storage import Storage
from feedline_core.ops.files import Files
from feedline_core.ops.measuring import Measure
from feedline_core.ownership import is_torch_tensor
from feedline_core.randomness.generators import is_generator
from feedline_wire.environment import is_rank_variable
from feedline_wire.trainer_state import Path, get_type_name

_FUNCTION_STATE_KEYS = ("__globals__", "__closure__", "__defaults__", "__kwdefaults__")
# These hold random ids, counters or connections, and nothing that decides an element.
_STATELESS_TYPE_NAMES = frozenset(
    {"LocalShelf", "ThreadPool", "StatsAggregator", "Epochs", "Remote"}
)


def compute_signature(value: Any, py_modules: Mapping[str, ModuleSpec] = {}) -> str:
    """Returns the signature of `value`, which need not be picklable.

    Args:
        value: A function, or any other object.
        py_modules: Packages that count as the user's, although they may be installed.
    """
    return Signer(py_modules).sign(value)


class Signer:
    """Signs one value."""

    def __init__(self, py_modules: Mapping[str, ModuleSpec]) -> None:
        self._py_modules = py_modules
        self._pickles: dict[Path, Pickled] = {}

    def sign(self, value: Any) -> str:
        root = self._build_pickler().pickle(value)
        reach = self._find_reach(root)
        parts = [root.blob.digest, *sorted(map(_sign_code, reach.codes.values()))]
        parts += sorted(f"{path} {each.blob.digest}" for path, each in self._pickles.items())
        parts += sorted(
            f"{path} {CanonicalPickler().pickle(_get_class_layout(cls)).blob.digest}"
            for path, cls in reach.classes.items()
        )
        parts += self._list_further_parts(reach)
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def _build_pickler(self) -> CanonicalPickler:
        return CanonicalPickler()

    def _find_reach(self, root: Pickled) -> Reach:
        return Reach([root], self._pickle_variable, self._py_modules)

    def _list_further_parts(self, reach: Reach) -> list[str]:
        variables = find_named_variables(reach).items()
        return sorted(f"{name}={text}" for name, text in variables if not is_rank_variable(name))

    def _pickle_variable(self, path: Path, value: Any) -> Pickled:
        if path not in self._pickles:
            self._pickles[path] = self._build_pickler().pickle(value)
        return self._pickles[path]


class CanonicalPickler(RecordingPickler):
    """Its output is never loaded, so `tuple` stands for each constructor."""

    def persistent_id(self, value: Any) -> Any:
        cls = type(value)
        if cls is str:  # Equal strings may or may not be one object, which the memo would show.
            return value.encode(errors="surrogatepass")
        if cls is set or cls is frozenset:
            return sorted(value, key=_get_sort_key)
        return None

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            return tuple, (_sign_code(value),)
        if (state := self._get_significant_state(value)) is not NotImplemented:
            return tuple, (type(value),), state
        reduced = super().reducer_override(value)
        if isinstance(value, types.FunctionType | type):
            return _strip_definition(value, reduced)
        if reduced is NotImplemented and type(value) not in self.dispatch_table:
            try:
                return value.__reduce_ex__(5)
            except Exception:  # A lock, say.
                return tuple, (get_type_name(value),)
        return reduced

    def _get_significant_state(self, value: Any) -> Any:
        cls = type(value)
        is_feedlines = cls.__module__.startswith("feedline")
        if is_feedlines and cls.__name__ in _STATELESS_TYPE_NAMES:
            return None
        if is_generator(value) or is_pickled_wrongly(value):  # A generator is seeded anew.
            return None
        if cls is Storage:  # Its options are credentials.
            return value.compression
        if cls is Files:
            return value.paths, value.sizes, value.version
        if isinstance(value, Measure):
            return value.tag
        if is_torch_tensor(value):  # Its pickle holds its address.
            dense = value.detach().to_dense().cpu()
            array = (dense.float() if dense.itemsize < 4 else dense).numpy(force=True)
            return array, str(value.dtype), vars(value)
        return NotImplemented


def _get_sort_key(item: Any) -> bytes:
    if type(item) in (str, bytes, int):
        return ascii(item).encode()
    return CanonicalPickler().pickle(item).data


def _get_class_layout(cls: type) -> list[Any]:
    """Returns the members of an enum, and the fields of a dataclass or a named tuple."""
    members: Mapping[str, Any] = cls.__members__ if isinstance(cls, enum.EnumType) else {}
    values = {name: member.value for name, member in members.items()}
    return [values, vars(cls).get("__match_args__"), vars(cls).get("_field_defaults")]


def _strip_definition(value: Any, reduced: Any) -> Any:
    """Leaves names, files, documentation and annotations out of a function or a class."""
    if reduced is NotImplemented or len(reduced) < 3:
        return reduced
    attributes, slots = reduced[2]
    if isinstance(value, type):
        kept = {
            name: attribute
            for name, attribute in attributes.items()
            if not name.startswith("__")
            or (isinstance(attribute, types.FunctionType) and name != ANNOTATIONS_NAME)
        }
        return tuple, (value.__bases__,), [kept, _get_class_layout(value)]
    return tuple, (), [attributes, *map(slots.get, _FUNCTION_STATE_KEYS), value.__code__]


def _sign_code(code: types.CodeType) -> str:
    parts = [code.co_code, code.co_names, code.co_varnames, code.co_exceptiontable]
    return hashlib.sha256(repr((parts, _spell_constant(code.co_consts))).encode()).hexdigest()


def _spell_constant(constant: Any) -> Any:
    if isinstance(constant, types.CodeType):
        return _sign_code(constant)
    if isinstance(constant, tuple):
        return list(map(_spell_constant, constant))
    return sorted(map(repr, constant)) if isinstance(constant, frozenset) else repr(constant)
