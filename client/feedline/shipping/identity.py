"""Tells which objects a copy cannot stand for, since code compares them by identity."""

import enum
import os
import sys
from typing import Any, NamedTuple

from feedline_core.object_search import get_attributes
from feedline_core.randomness.generators import is_generator
from feedline_core.user_modules import is_user_module


class ClassTraits(NamedTuple):
    """What holds for the instances of one class."""

    singleton_names: dict[int, str]  # By id, those that are pickled as their names.
    is_compared_by_identity: bool


def get_class_traits(instance: Any) -> ClassTraits:
    """Returns the traits of the class of `instance`."""
    cls: Any = type(instance)
    is_users = cls is object or is_user_module(cls.__module__)
    has_default_equality = cls.__eq__ is object.__eq__ and not issubclass(cls, enum.Enum)
    is_compared_by_identity = (is_users and has_default_equality) or is_generator(instance)
    return ClassTraits(_find_library_singletons(cls), is_compared_by_identity)


def _find_library_singletons(cls: type) -> dict[int, str]:
    """Returns, by id, the names of the instances of `cls` that a copy cannot stand for.

    These are `os.environ`, and the sentinels that libraries compare by identity.
    """
    if cls is type(os.environ):
        return {id(os.environ): "os:environ", id(os.environb): "os:environb"}
    module_names = list(sys.modules) if cls is object else [cls.__module__]
    return {
        id(value): f"{module_name}:{name}"
        for module_name in reversed(module_names)  # The first to have been imported defines it.
        if module_name in sys.modules and not is_user_module(module_name)
        for name, value in list(getattr(sys.modules[module_name], "__dict__", {}).items())
        if type(value) is cls and _is_stateless(value)
    }


def _is_stateless(value: Any) -> bool:
    cls: Any = type(value)
    return cls.__new__ is object.__new__ and not get_attributes(value)
