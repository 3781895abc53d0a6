"""Finds the generators that a function holds: in attributes, closures, arguments or globals.

A generator is seeded by the order in which the search finds it, and never by its own state, which
may come from the operating system. Generators whose states are equal are meant to draw alike, as
for an image and its mask, so they get equal seeds.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from feedline_core.errors import InvalidArgumentError
from feedline_core.object_search import ObjectSearch
from feedline_core.randomness.generators import (
    GeneratorHandle,
    Handles,
    build_handle,
    get_global_generators,
    get_global_handles,
    is_generator,
)
from feedline_core.randomness.keys import key_of
from feedline_core.randomness.opencv import is_opencv

_MAX_GENERATORS = 1024
# A search is repeated after each block that took this many times as long as the search.
_MIN_BLOCK_TO_SEARCH_RATIO = 50


class HeldGenerators:
    """The generators that `roots` can reach, apart from the global ones."""

    def __init__(self, roots: Sequence[Any] = ()) -> None:
        self.uses_opencv = False
        self._roots = roots
        self._handles: dict[str, GeneratorHandle] = {}
        self._block_count = 0
        self._search_seconds = 0.0
        if roots:
            self._search()

    def get_all_handles(self) -> Handles:
        """Returns the handles of these generators, and those of the global ones."""
        return {**get_global_handles(), **self._handles}

    def find_new_generators(self, *, block_seconds: float) -> bool:
        """Called after each block. Returns whether it made a generator, as on first use."""
        self._block_count += 1
        is_cheap = block_seconds > _MIN_BLOCK_TO_SEARCH_RATIO * self._search_seconds
        if not (is_cheap or self._block_count.bit_count() == 1):
            return False
        generator_count, used_opencv = len(self._handles), self.uses_opencv
        self._search()
        return len(self._handles) > generator_count or (self.uses_opencv and not used_opencv)

    def _search(self) -> None:
        start_time = time.perf_counter()
        matches = ObjectSearch(_is_match).run(self._roots)
        self.uses_opencv = any(map(is_opencv, matches))
        global_ids = set(map(id, get_global_generators().values()))
        generators = [each for each in matches if is_generator(each) and id(each) not in global_ids]
        if len(generators) > _MAX_GENERATORS:
            raise InvalidArgumentError(
                f"A function holds {len(generators)} random generators, and at most "
                f"{_MAX_GENERATORS} can be seeded for each element. Use random_map and its rng."
            )
        self._handles = {}
        first_indices: dict[Any, int] = {}  # By state.
        for index, handle in enumerate(map(build_handle, generators)):
            first_index = first_indices.setdefault(handle.get(), index)
            self._handles[f"held {index}"] = _salt_seeds(handle, key_of("held", first_index))
        self._search_seconds = time.perf_counter() - start_time


def _salt_seeds(handle: GeneratorHandle, salt: int) -> GeneratorHandle:
    return replace(handle, seed=lambda key: handle.seed(key ^ salt))


def _is_match(value: Any, owner: Any) -> bool:
    if is_generator(value):
        # A Hugging Face stream draws only from copies, which it derives from its seed and epoch.
        return not type(owner).__module__.startswith("datasets.")
    return is_opencv(value)
