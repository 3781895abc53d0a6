"""What executors take on from the trainer, besides a graph's functions.

These classes are pickled into a dispatcher's state, so their fields keep their order.
"""

import enum
import sys
from types import ModuleType
from typing import Any, NamedTuple

# An attribute's name, a closure cell's index, or an item's key as a tuple of one.
type Step = str | int | tuple[Any]
# A module's name, then the steps from that module to a value.
type Path = tuple[Any, ...]

MISSING: Any = object()


class HandleKind(enum.Enum):
    """What stands for a handle where importing its module makes nothing like it."""

    LOCK = "lock"  # A new one.
    PER_PROCESS = "per process"  # Whatever importing has put in its place.
    REQUIRED = "required"  # A placeholder that raises when it is used.


class Handle(NamedTuple):
    """A part of a variable that cannot leave its process, such as a lock or an open file."""

    steps: tuple[Step, ...]  # From the variable.
    type_names: tuple[str, ...]  # Of the variable, and of what each step leads to.
    kind: HandleKind
    # If the pipeline's code opens it on first use: the number of steps to the outermost name that
    # this code assigns. Each process then starts without that name's value.
    assigned_depth: int | None = None


class Value(NamedTuple):
    """One object of the trainer. Several variables, and other pickles, may refer to it."""

    # Of its blob: the `members`, with `None` for each handle, and the unique objects within them.
    digest: str
    members: tuple[Path, ...]  # This value's key, and those of the values in a cycle with it.
    handles: tuple[Handle, ...]
    # Executors keep their copy, with what functions have stored in it, while this stays the same.
    version: str


class Reference(NamedTuple):
    """The persistent id of an object that another blob holds. It is pickled as a plain tuple."""

    key: Path  # Of a value.
    object_index: int | None  # Among the unique objects of that value's blob, or the value itself.


class TrainerState(NamedTuple):
    """The trainer's values at the start of an epoch."""

    values: dict[Path, Value]  # By the first variable that holds each.
    variables: dict[Path, Path]  # To a key of `values`.
    caches: dict[Path, str]  # Functions under `functools.cache`, each with a version.
    code_names: dict[Path, str]  # The `co_qualname` of functions that importing has to define.
    loaded_modules: frozenset[str]  # Those of the user's that the trainer has imported.
    eager_imports: tuple[str, ...]  # Those of them to import before any function runs.
    settings: dict[str, Any]
    hash_secret: bytes | None  # Set if the code calls `hash`. Empty if no secret would be right.


EMPTY_STATE = TrainerState({}, {}, {}, {}, frozenset(), (), {}, None)


def get_step(owner: Any, step: Step) -> Any:
    """Returns what `step` leads to, or `MISSING`."""
    try:
        if isinstance(step, int):
            return owner.__closure__[step].cell_contents
        if isinstance(step, tuple):
            return dict.__getitem__(owner, *step) if isinstance(owner, dict) else owner[step[0]]
        if isinstance(owner, type | ModuleType):
            return vars(owner)[step]
        return object.__getattribute__(owner, step)
    except LookupError, AttributeError, TypeError, ValueError:
        return MISSING


def set_step(owner: Any, step: Step, value: Any) -> None:
    """The inverse of `get_step`. It deletes what is set to `MISSING`."""
    if value is get_step(owner, step):
        return
    if isinstance(step, tuple):
        base: Any = dict if isinstance(owner, dict) else list
        if value is MISSING:
            base.__delitem__(owner, *step)
        else:
            base.__setitem__(owner, *step, value)
        return
    if isinstance(step, int):
        owner, step = owner.__closure__[step], "cell_contents"
    base = type if isinstance(owner, type) else object
    if value is MISSING:
        base.__delattr__(owner, step)
    else:
        base.__setattr__(owner, step, value)


def resolve_path(path: Path) -> Any:
    """Returns the value at `path` in the loaded modules, or `MISSING`."""
    value = sys.modules.get(path[0], MISSING)
    for step in path[1:]:
        value = get_step(value, step)
    return value


def format_path(path: Path) -> str:
    """Spells `path` as Python code would."""
    text = str(path[0])
    for step in path[1:]:
        if isinstance(step, tuple):
            text += f"[{step[0]!r}]"
        else:
            text += f".{step}" if isinstance(step, str) else f".__closure__[{step}]"
    return text


def get_type_name(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"
