"""Packs a graph's blobs together with the module variables that their code can reach.

Each variable's value is a blob of its own, so a large one is sent again only when it has changed.
Any other pickle that holds that value, or a unique object within it, refers to it, so workers too
have one object. Globals that refer to each other in a cycle share one blob.
"""

import collections
import functools
import hashlib
import logging
import sys
import types
from collections.abc import Iterable, Mapping
from importlib.machinery import ModuleSpec
from typing import Any

from feedline.shipping.first_use import FirstUseAnalysis
from feedline.shipping.handles import find_handles
from feedline.shipping.pickling import (
    HandleRefusingPickler,
    Pickled,
    RecordingPickler,
    is_wrapper,
    pack,
)
from feedline.shipping.reach import Reach, is_imported_on_workers
from feedline_core.ownership import IMMUTABLE
from feedline_wire.blobs import PackedBlob
from feedline_wire.trainer_state import Handle, Path, Reference, Value

_UNSHARED_TYPES = (tuple, frozenset, type, types.FunctionType, types.ModuleType, logging.Logger)


class _CycleFound(BaseException):
    """Unwinds the pickling of `members`, up to the value at `path`, which they refer back to."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.members: dict[Path, Any] = {}


class VariablePacker:
    """Packs the blobs of one graph, and collects the fields of its `TrainerState`."""

    def __init__(self, py_modules: Mapping[str, ModuleSpec]) -> None:
        self.loaded_modules = frozenset(
            name for name in list(sys.modules) if is_imported_on_workers(name, py_modules)
        )
        self.reaches: list[Reach] = []
        self._py_modules = py_modules
        self._global_paths = _index_globals(self.loaded_modules)
        self._value_paths = dict(self._global_paths)  # By id, for any value that has been pickled.
        self._inner_references: dict[int, Reference] = {}  # By id, for objects within values.
        self.referable_ids = set(self._global_paths)
        self._pickles: dict[Path, Pickled] = {}
        self._handles: dict[Path, list[Handle]] = {}
        self._members: dict[Path, dict[Path, Any]] = {}  # The values in each value's blob.
        self._open_blobs: list[dict[Path, Any]] = []  # The members of those being pickled.
        self._versions: collections.defaultdict[Path, set[str]] = collections.defaultdict(set)
        self._bindings: dict[Path, Path] = {}

    def pickle_blob(self, value: Any, label: str) -> tuple[Pickled, Reach]:
        """Pickles an op's blob. Raises `SerializationError` if it holds a handle of its own."""
        build_pickler = functools.partial(_ReferencingPickler, self)
        # Looking for references doubles the time.
        pickled = pack(value, label, build_pickler if self._global_paths else RecordingPickler)
        reach = self.find_reach(pickled)
        if self._has_duplicates(pickled):
            self.reaches.pop()
            pickled = pack(value, label, build_pickler)
            reach = self.find_reach(pickled)
        return pickled, reach

    def find_reach(self, pickled: Pickled) -> Reach:
        self.reaches.append(Reach([pickled], self._pickle_variable, self._py_modules))
        return self.reaches[-1]

    def add_variables(self, reach: Reach, context: object) -> str:
        """Has the reached variables sent. Returns a digest of their values and of `context`."""
        bindings = {
            path: self._get_value_path(path, value) for path, value in reach.variables.items()
        }
        self._bindings |= bindings
        referenced_paths = (path for pickled in reach.pickles for path in pickled.references)
        value_paths = dict.fromkeys([*bindings.values(), *referenced_paths])
        digests = [self._pickles[path].blob.digest for path in value_paths]
        version = _compute_digest([bindings, digests, context])
        for path in (*value_paths, *reach.cached_functions):
            self._versions[path].add(version)
        return version

    def list_blobs(self) -> list[PackedBlob]:
        """Returns those of the values."""
        return [self._pickles[path].blob for path in self._versions if path in self._pickles]

    def get_values(self) -> dict[Path, Value]:
        handles = {path: self._handles[path] for path in self._versions if path in self._pickles}
        handles = FirstUseAnalysis(self.reaches).mark_handles(handles, self._bindings)
        return {
            path: Value(
                digest=self._pickles[path].blob.digest,
                members=tuple(self._members[path]),
                handles=tuple(handles[path]),
                version=_compute_digest(sorted(self._versions[path])),
            )
            for path in handles
        }

    def get_variables(self) -> dict[Path, Path]:
        return self._bindings

    def get_caches(self) -> dict[Path, str]:
        paths = (path for reach in self.reaches for path in reach.cached_functions)
        return {path: _compute_digest(sorted(self._versions[path])) for path in paths}

    def get_code_names(self) -> dict[Path, str]:
        """A wrapper has the name of what it wraps, so only its code shows who applied it."""
        return {
            path: function.__code__.co_qualname
            for reach in self.reaches
            for path, function in reach.functions.items()
            if is_wrapper(function)
        }

    def get_reference(self, value: Any) -> Reference | None:
        """Returns where workers find `value`, unless it belongs in the current blob."""
        path = self._global_paths.get(id(value))
        if path is None:
            return self._inner_references.get(id(value))
        if self._open_blobs and path in self._open_blobs[-1]:
            return None
        if any(path in members for members in self._open_blobs):
            raise _CycleFound(path)
        self._pickle_variable(path, value)
        return Reference(path, object_index=None)

    def get_value(self, path: Path) -> Any:
        """Returns the value that has been pickled for `path`."""
        return self._members[path][path]

    def _has_duplicates(self, pickled: Pickled) -> bool:
        """Whether it holds an object that a value pickled since then holds too."""
        return not self._inner_references.keys().isdisjoint(map(id, pickled.unique_objects))

    def _get_value_path(self, path: Path, value: Any) -> Path:
        return path if type(value) in IMMUTABLE else self._value_paths.setdefault(id(value), path)

    def _pickle_variable(self, path: Path, value: Any) -> Pickled:
        path = self._get_value_path(path, value)
        members = {path: value}
        while path not in self._pickles:
            self._open_blobs.append(members)
            try:
                self._pickle_members(members)
            except _CycleFound as cycle:
                if cycle.path not in members:
                    cycle.members |= members
                    raise
                members |= cycle.members
            finally:
                self._open_blobs.pop()
        return self._pickles[path]

    def _pickle_members(self, members: dict[Path, Any]) -> None:
        pickled, handles = self._pickle_without_handles(tuple(members.values()))
        if self._has_duplicates(pickled):
            pickled, handles = self._pickle_without_handles(tuple(members.values()))
        if len(members) > 1:
            pickled.references |= members
        first_path = next(iter(members))
        # An object that holds a handle may be replaced on workers, so nothing refers into it.
        for index, value in enumerate(() if any(handles) else pickled.unique_objects):
            self._inner_references[id(value)] = Reference(first_path, object_index=index)
            self.referable_ids.add(id(value))
        for path, member_handles in zip(members, handles, strict=True):
            self._pickles[path] = pickled
            self._handles[path] = member_handles
            self._members[path] = members

    def _pickle_without_handles(
        self, values: tuple[Any, ...]
    ) -> tuple[Pickled, list[list[Handle]]]:
        if pickled := self._try_pickle(values):
            return pickled, [[] for _ in values]
        found = [
            list(find_handles(value, can_pickle=lambda part: bool(self._try_pickle(part))))
            for value in values
        ]
        handle_ids = frozenset(id(part) for pairs in found for _, part in pairs)
        if not (pickled := self._try_pickle(values, handle_ids)):
            # Each value is one handle as a whole.
            found = [list(find_handles(value, can_pickle=lambda part: True)) for value in values]
            pickled = _VariablePickler(self, frozenset()).pickle((None,) * len(values))
        return pickled, [[handle for handle, _ in pairs] for pairs in found]

    def _try_pickle(self, value: Any, handle_ids: frozenset[int] = frozenset()) -> Pickled | None:
        try:
            return _VariablePickler(self, handle_ids).pickle(value)
        except Exception:
            return None


class _ReferencingPickler(RecordingPickler):
    def __init__(self, packer: VariablePacker) -> None:
        super().__init__()
        self._packer = packer
        self._referable_ids = packer.referable_ids

    def persistent_id(self, value: Any) -> tuple[Any, ...] | None:
        if id(value) in self._referable_ids and (reference := self._packer.get_reference(value)):
            self.pickled.references[reference.key] = self._packer.get_value(reference.key)
            return tuple(reference)
        return None


class _VariablePickler(_ReferencingPickler, HandleRefusingPickler):
    def __init__(self, packer: VariablePacker, handle_ids: frozenset[int]) -> None:
        super().__init__(packer)
        self._handle_ids = handle_ids

    def pickle(self, value: Any) -> Pickled:
        # Pickling `value` fills the list, which then costs only references to the memo.
        return super().pickle((value, self.pickled.unique_objects))

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._handle_ids:
            return type(None), ()
        return super().reducer_override(value)


def _index_globals(module_names: Iterable[str]) -> dict[int, Path]:
    """Returns, by id, the first global that holds each object whose identity can matter."""
    paths: dict[int, Path] = {}
    for module_name in sorted(module_names):
        for name, value in list(vars(sys.modules[module_name]).items()):
            cls = type(value)
            is_shared = cls not in IMMUTABLE and not issubclass(cls, _UNSHARED_TYPES)
            if is_shared and not name.startswith("__") and not is_wrapper(value):
                paths.setdefault(id(value), (module_name, name))
    return paths


def _compute_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="backslashreplace")).hexdigest()
