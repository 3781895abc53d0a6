"""Tells, without running it, whether code might draw from a generator that has to be seeded.

When in doubt, as with torch or with too much to follow, the answer is yes.
"""

import sys
import types
from collections.abc import Iterable
from typing import Any

from feedline_core.object_search import ObjectSearch, PendingImport
from feedline_core.randomness.generators import is_generator
from feedline_core.user_modules import FEEDLINE_PACKAGES

_MAX_OBJECTS = 20_000
_DRAWING_PREFIXES = ("random.", "numpy.random.", "torch.")
_HARMLESS_PACKAGES = (
    sys.stdlib_module_names | FEEDLINE_PACKAGES | {"numpy", "PIL", "cv2", "simplejpeg"}
)


def may_draw(roots: Iterable[Any]) -> bool:
    """Whether the functions among `roots` can reach a global generator, or one of their own."""
    search = ObjectSearch(
        _is_drawing,
        is_code_searched=lambda name: name.partition(".")[0] not in _HARMLESS_PACKAGES,
        max_objects=_MAX_OBJECTS,
    )
    return bool(search.run(roots)) or not search.is_complete


def _is_drawing(value: Any, owner: Any) -> bool:
    cls = type(value)
    if cls is PendingImport or is_generator(value):
        return True
    if cls is types.ModuleType:
        module_name = value.__name__
    else:
        module_name = (value if issubclass(cls, type | types.FunctionType) else cls).__module__
    return f"{module_name}.".startswith(_DRAWING_PREFIXES)
