"""The global settings of libraries that change what users' functions compute."""

import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class _Setting:
    module_name: str
    default: Any
    get: Callable[[Any], Any]  # Each is given the module.
    set: Callable[[Any, Any], object]


def _build_attribute_setting(module_name: str, attribute: str, default: Any) -> _Setting:
    return _Setting(
        module_name,
        default,
        get=lambda module: vars(module).get(attribute, default),
        set=lambda module, value: setattr(module, attribute, value),
    )


# The keys are stored in a dispatcher's state.
_SETTINGS = {
    "pillow_truncated_images": _build_attribute_setting(
        "PIL.ImageFile", "LOAD_TRUNCATED_IMAGES", False
    ),
    "pillow_max_pixels": _build_attribute_setting("PIL.Image", "MAX_IMAGE_PIXELS", (1 << 28) // 3),
    "pillow_max_text": _build_attribute_setting("PIL.PngImagePlugin", "MAX_TEXT_CHUNK", 1 << 20),
    "torch_dtype": _Setting(
        "torch",
        "float32",
        get=lambda torch: str(torch.get_default_dtype()).removeprefix("torch."),
        set=lambda torch, name: torch.set_default_dtype(getattr(torch, name)),
    ),
    "numpy_errors": _Setting(
        "numpy",
        {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"},
        get=lambda numpy: numpy.geterr(),
        set=lambda numpy, modes: numpy.seterr(**modes),
    ),
    "csv_field_size": _Setting(
        "csv",
        1 << 17,
        get=lambda csv: csv.field_size_limit(),
        set=lambda csv, size: csv.field_size_limit(size),
    ),
}


def get_changed_settings() -> dict[str, Any]:
    """Returns the settings that differ from their defaults in this process."""
    return {
        key: value
        for key, setting in _SETTINGS.items()
        if (module := sys.modules.get(setting.module_name))
        and (value := setting.get(module)) != setting.default
    }


def apply_settings(changed_settings: Mapping[str, Any]) -> None:
    """Sets these, and puts all others back to their defaults."""
    for key, setting in _SETTINGS.items():
        package_name = setting.module_name.partition(".")[0]
        if key in changed_settings and importlib.util.find_spec(package_name):
            setting.set(importlib.import_module(setting.module_name), changed_settings[key])
        elif module := sys.modules.get(setting.module_name):
            setting.set(module, setting.default)
