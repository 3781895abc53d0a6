"""Gives the user's modules the values that their variables had in the trainer.

Importing a module sets its variables. The trainer's values are bound over those afterwards, and
taken off again while a further module is imported, as a script too imports before it configures.
"""

import functools
import importlib
import platform
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from types import FunctionType
from typing import Any, NoReturn

from feedline_core.arrays import Array
from feedline_core.bytecode import summarize_code
from feedline_core.unpickling import load_pickle
from feedline_wire.blobs import open_blob
from feedline_wire.trainer_state import (
    EMPTY_STATE,
    MISSING,
    Handle,
    HandleKind,
    Path,
    Reference,
    Step,
    TrainerState,
    Value,
    format_path,
    get_step,
    get_type_name,
    resolve_path,
    set_step,
)


class UnavailableVariable(BaseException):
    """It ends the stream. As an element's error, every element could be skipped."""


class _Placeholder:
    """Stands for a value that the trainer could not send."""

    def __init__(self, message: str) -> None:
        self._message = message

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnavailableVariable(self._message)

    __getattr__ = __call__ = __bool__ = __getitem__ = __iter__ = __next__ = __len__ = _refuse
    __enter__ = __exit__ = __contains__ = __setitem__ = __hash__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __str__ = __format__ = _refuse
    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = _refuse
    __rtruediv__ = __matmul__ = __rmatmul__ = __int__ = __float__ = __fspath__ = _refuse


class VariableBindings:
    """The variables of one graph.

    Args:
        state: What the trainer sent.
        get_blob: Returns a blob's bytes by its digest.
        previous: Those of the dataset's last graph, which have to be unbound. Each value of the
            same version is taken over as it is now.
    """

    def __init__(
        self,
        state: TrainerState,
        get_blob: Callable[[str], Array],
        previous: VariableBindings | None = None,
    ) -> None:
        self.state = state
        self._get_blob = get_blob
        self._values: dict[Path, Any] = {}  # By the keys of `state.values`.
        self._unique_objects: dict[Path, list[Any]] = {}  # Likewise.
        self._own_values: dict[Path, Any] = {}  # By variable, with what functions have assigned.
        self._imported_values: dict[Path, Any] = {}  # Of the variables that are bound.
        self._unbound_depth = 1
        self._lock = threading.RLock()
        if previous:
            self._take_over(previous)

    def _take_over(self, previous: VariableBindings) -> None:
        old = previous.state
        for key, value in self.state.values.items():
            if old.values.get(key) == value and key in previous._values:
                self._values[key] = previous._values[key]
                self._unique_objects[key] = previous._unique_objects.get(key, [])
        for path, key in self.state.variables.items():
            if key in self._values and old.variables.get(path) == key:
                self._own_values[path] = previous._own_values.get(path, self._values[key])

    def bind(self) -> None:
        """Undoes one `unbind`. A new object starts unbound."""
        with self._lock:
            try:
                if self._unbound_depth == 1:
                    self._load_pending_values()
            finally:
                self._unbound_depth -= 1
            if self._unbound_depth:
                return
            for path, value in self._own_values.items():
                if (owner := resolve_path(path[:-1])) is not MISSING:
                    self._imported_values[path] = get_step(owner, path[-1])
                    set_step(owner, path[-1], value)

    def unbind(self) -> None:
        """Puts back what importing has set."""
        with self._lock:
            self._unbound_depth += 1
            while self._imported_values:
                path, imported = self._imported_values.popitem()
                if (owner := resolve_path(path[:-1])) is not MISSING:
                    self._own_values[path] = get_step(owner, path[-1])
                    set_step(owner, path[-1], imported)

    @contextmanager
    def wrap_import(self, module_name: str) -> Iterator[None]:
        """A module that the trainer has yet to import would see the trainer's values there too."""
        if module_name not in self.state.loaded_modules and self.state is not EMPTY_STATE:
            yield
            return
        with self._unbound():
            yield

    def finish_loading(self) -> None:
        """Binds the variables of modules that are not shipped, whose import nothing wraps."""
        with self._unbound():
            for module_name in self.state.eager_imports:
                with suppress(Exception):  # It raises again if a function does import it.
                    importlib.import_module(module_name)

    @contextmanager
    def _unbound(self) -> Iterator[None]:
        self.unbind()
        try:
            yield
        finally:
            self.bind()

    def resolve_reference(self, reference: tuple[Any, ...]) -> Any:
        """Returns the object that a pickle refers to."""
        key, object_index = Reference(*reference)
        value = self._load_value(key)
        if object_index is None or isinstance(value, _Placeholder):
            return value
        return self._unique_objects[key][object_index]

    def _load_value(self, key: Path) -> Any:
        if key not in self._values:
            with self._unbound():
                self._values |= self._open_members(self.state.values[key])
        return self._values[key]

    def _load_pending_values(self) -> None:
        # Loading a value may import another module.
        while paths := [
            path
            for path in self.state.variables
            if path not in self._own_values and path[0] in sys.modules
        ]:
            for path in paths:
                self._own_values[path] = self._load_value(self.state.variables[path])
        for path, code_name in self.state.code_names.items():
            code = getattr(resolve_path(path), "__code__", None)
            if code and code.co_qualname != code_name:
                raise UnavailableVariable(
                    f"The trainer has wrapped {format_path(path)} in {code_name} since importing "
                    "it, so workers would run other code. Apply that decorator in the module "
                    "itself, or assign a function that does not use functools.wraps."
                )

    def _open_members(self, record: Value) -> dict[Path, Any]:
        try:
            values, objects = open_blob(self._get_blob(record.digest), self.resolve_reference)
        except Exception as error:
            return {
                key: _Placeholder(
                    f"The pipeline uses {format_path(key)}, which worker {platform.node()} cannot "
                    f"unpickle ({type(error).__name__}: {error}). Create it in a function instead."
                )
                for key in record.members
            }
        self._unique_objects[record.members[0]] = objects
        members = dict(zip(record.members, values, strict=True))
        for key in record.members:
            # Deleting a list's item moves the later ones.
            for handle in reversed(self.state.values[key].handles):
                importlib.import_module(key[0])
                members[key] = _fill_in_handle(members[key], key, handle)
        return members


def _fill_in_handle(value: Any, key: Path, handle: Handle) -> Any:
    """Returns `value` with what importing has made in place of one of its handles."""
    imported, depth = resolve_path(key), 0
    while depth < len(handle.steps) and get_type_name(imported) == handle.type_names[depth]:
        imported, depth = get_step(imported, handle.steps[depth]), depth + 1
    is_at_handle = depth == len(handle.steps)
    is_alike = is_at_handle and get_type_name(imported) == handle.type_names[-1]
    is_opened_on_use = handle.assigned_depth is not None and handle.assigned_depth <= depth
    # A dict of open files, say, is filled again by each process.
    is_new_item = imported is MISSING and depth and isinstance(handle.steps[depth - 1], tuple)
    is_optional = handle.kind is HandleKind.PER_PROCESS and is_at_handle
    if is_alike or is_opened_on_use:
        return _replace_part(value, handle.steps[:depth], imported)
    if handle.kind is HandleKind.LOCK:
        lock = threading.RLock() if "RLock" in handle.type_names[-1] else threading.Lock()
        return _replace_part(value, handle.steps, lock)
    if handle.assigned_depth is not None:  # The trainer has created the object that holds it.
        steps = handle.steps[: handle.assigned_depth]
        owner = functools.reduce(get_step, steps[:-1], value)
        return _replace_part(value, steps, None if _is_initialized(owner, steps[-1]) else MISSING)
    if is_new_item or is_optional:
        return _replace_part(value, handle.steps[:depth], imported)
    placeholder = _Placeholder(
        f"The pipeline uses {format_path((*key, *handle.steps))}, which the trainer has set to "
        f"a {handle.type_names[-1]}. That cannot be pickled, and importing {key[0]} does not "
        "make one. Create it when the module is imported, or on first use in the function."
    )
    return _replace_part(value, handle.steps, placeholder)


def _replace_part(value: Any, steps: tuple[Step, ...], part: Any) -> Any:
    if not steps:
        return part
    owner = functools.reduce(get_step, steps[:-1], value)
    if owner is not MISSING and owner is not None:  # Another handle may have replaced the owner.
        set_step(owner, steps[-1], part)
    return value


def _is_initialized(owner: Any, attribute_name: Step) -> bool:
    """Whether a constructor of `owner` assigns the attribute."""
    constructors = (vars(cls).get("__init__") for cls in type(owner).__mro__)
    codes = (each.__code__ for each in constructors if isinstance(each, FunctionType))
    return any(attribute_name in summarize_code(code).assigned_names for code in codes)


class Format1Bindings(VariableBindings):
    """Those of a graph that was stored with a dispatcher's state of format 1."""

    def __init__(self, pickles: Mapping[Path, bytes], get_blob: Callable[[str], Array]) -> None:
        super().__init__(EMPTY_STATE, get_blob=get_blob)
        self._pickles = pickles

    def _load_pending_values(self) -> None:
        for path, data in self._pickles.items():
            if path in self._own_values or path[0] not in sys.modules:
                continue
            imported, value = resolve_path(path), load_pickle(data)
            # That format does not name the other variables that hold the same container.
            if type(imported) is type(value) and type(value) in (dict, list, set):
                imported.clear()
                (imported.extend if isinstance(imported, list) else imported.update)(value)
                value = imported
            self._own_values[path] = value
