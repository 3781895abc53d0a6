"""The results that a function under `functools.cache` holds, and a function that has them too.

A cached function with few results usually builds shared objects, such as settings or a tokenizer,
which the trainer may then change.
"""

import functools
import gc
import itertools
from typing import Any

from feedline_core.ownership import IMMUTABLE

CachedFunction = functools._lru_cache_wrapper

# A call's arguments, then its keyword arguments as alternating names and values.
type CallKey = tuple[tuple[Any, ...], tuple[Any, ...]]

_MAX_RESULT_COUNT = 16  # More results are a memo of data, which each process fills for itself.


def get_cached_results(function: CachedFunction[Any]) -> dict[CallKey, Any]:
    """Returns the non-scalar results of calls with scalar arguments, unless there are many."""
    info = function.cache_info()
    if not 0 < info.currsize <= _MAX_RESULT_COUNT:
        return {}
    # Only the garbage collector's view shows a cache. The last two dicts are it and `__dict__`.
    referents = gc.get_referents(function)
    *_, cache, _ = (referent for referent in referents if type(referent) is dict)
    if info.maxsize is not None:  # Its values are links. A link shows its key, then its result.
        triples = itertools.batched(referents[1 : 1 + 3 * info.currsize], 3, strict=True)
        cache = {key: result for key, result, _ in triples}
    is_typed = function.cache_parameters()["typed"]
    results = {_parse_key(key, is_typed=is_typed): result for key, result in cache.items()}
    return {
        key: result
        for key, result in results.items()
        if type(result) not in IMMUTABLE
        and all(type(argument) in IMMUTABLE for argument in itertools.chain(*key))
    }


def _parse_key(key: Any, *, is_typed: bool) -> CallKey:
    """A cache's key is one argument, or the arguments, a marker, the keywords, and any types."""
    parts = key if type(key) is tuple else (key,)
    parts = tuple(part for part in parts if not (is_typed and isinstance(part, type)))
    marker_index = next((i for i, part in enumerate(parts) if type(part) is object), len(parts))
    return parts[:marker_index], parts[marker_index + 1 :]


class RestoredCache:
    """Stands for a cached function, and answers first from another process's results."""

    def __init__(self, function: CachedFunction[Any]) -> None:
        self._function = function
        self._results: dict[CallKey, Any] = {}
        self.cache_info = function.cache_info
        functools.update_wrapper(self, function)

    def __setstate__(self, results: dict[CallKey, Any]) -> None:
        self._results = results

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        key = args, tuple(itertools.chain(*kwargs.items()))
        return self._results[key] if key in self._results else self._function(*args, **kwargs)

    def cache_clear(self) -> None:
        self._results = {}
        self._function.cache_clear()
