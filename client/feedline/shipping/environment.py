"""Chooses the environment variables that executors get from the trainer."""

import functools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from feedline.shipping.reach import Reach
from feedline_core.errors import InvalidArgumentError, InvalidTypeError
from feedline_wire.environment import is_rank_variable

# By name, a value, or `None` for the value that the trainer has at the start of each epoch.
type Requested = Mapping[str, str | None]

_READS_ENVIRONMENT = frozenset({"environ", "environb", "getenv", "getenvb", "expandvars"})
_QUOTED_NAME = re.compile(rb"""(?<=["'${])\w+""")
_ENVIRONMENT_AT_IMPORT = dict(os.environ)


def validate_env_vars(env_vars: Any) -> Requested:
    """Checks the `env_vars` argument: a name, several names, or a dict of values."""
    if isinstance(env_vars, Mapping):
        requested = dict(env_vars)
    elif env_vars is None or isinstance(env_vars, Iterable):
        requested = dict.fromkeys([env_vars] if isinstance(env_vars, str) else env_vars or ())
    else:
        raise InvalidTypeError(f"env_vars must be a list of names or a dict; got {env_vars!r}.")
    for name, value in requested.items():
        if not isinstance(name, str) or not re.fullmatch(r"[^=\0]+", name):
            raise InvalidArgumentError(f"env_vars has {name!r}, which is not a variable's name.")
        if isinstance(value, os.PathLike):
            requested[name] = value = os.fsdecode(value)
        if value is not None and (not isinstance(value, str) or "\0" in value):
            raise InvalidTypeError(
                f"env_vars[{name!r}] must be a str with no NUL; got {type(value).__name__}."
            )
        if is_rank_variable(name):
            raise InvalidArgumentError(
                f"env_vars has {name}, which identifies a rank, but an executor works for every "
                "rank. Pass rank= and world_size= to distribute()."
            )
    return requested


def find_named_variables(reach: Reach) -> dict[str, str]:
    """Returns the trainer's variables that the reached code, or a value in it, names."""
    if not reach.uses_any_name(_READS_ENVIRONMENT):
        return {}
    return {name: value for name, value in os.environ.items() if reach.is_mentioned(name)}


def build_environment(
    *, requested: Requested, names: Iterable[str], sources: Iterable[bytes], is_whole: bool
) -> list[bytes]:
    """Returns the entries of `Graph.environment`.

    Args:
        requested: The user's `env_vars`.
        names: The variables that functions name.
        sources: The modules that are sent, which may read variables as they are imported.
        is_whole: Whether to send every variable, as to the trainer's own cluster.
    """
    current, initial = dict(os.environ), _get_initial_environment()
    sent_names = {name for name in {*current, *initial} if current.get(name) != initial.get(name)}
    sent_names |= current.keys() & {*names, *(n for each in sources for n in _find_names(each))}
    sent_names = {name for name in sent_names if not name.startswith("FEEDLINE_")}
    sent_names |= current.keys() if is_whole else set()
    values = {name: current.get(name) for name in (*sent_names, *requested)}
    values |= {name: value for name, value in requested.items() if value is not None}
    return [
        os.fsencode(name if value is None else f"{name}={value}")
        for name, value in sorted(values.items())
        if not is_rank_variable(name)
    ]


@functools.cache
def _get_initial_environment() -> dict[str, str]:
    """Returns what this process was started with, before its first line could set anything."""
    try:
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    except OSError:
        return _ENVIRONMENT_AT_IMPORT
    initial = dict(entry.split("=", 1) for entry in entries if "=" in entry)
    # Setting a process title, as Ray does, overwrites that file's memory.
    return initial if "PATH" in initial or "PATH" not in os.environ else _ENVIRONMENT_AT_IMPORT


@functools.lru_cache(4096)
def _find_names(source: bytes) -> frozenset[str]:
    if not any(name.encode() in source for name in _READS_ENVIRONMENT):
        return frozenset()
    return frozenset(name.decode() for name in _QUOTED_NAME.findall(source))
