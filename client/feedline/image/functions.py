"""The public functions, and the checks on their arguments."""

import math
import operator
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feedline.image.crop import sample_box
from feedline.image.jpeg import JpegSource
from feedline.image.jpeg_header import START_OF_IMAGE
from feedline.image.pillow import PillowSource
from feedline.image.resize import resize
from feedline.image.source import Pixels, Source
from feedline_core.errors import InvalidArgumentError, InvalidTypeError

Encoded = bytes | bytearray | memoryview | NDArray[np.uint8]


def decode(encoded: Encoded) -> Pixels:
    """Decodes an image file's contents to a new height x width x 3 array of uint8 RGB.

    Alpha and EXIF orientation are ignored. A damaged or oversized image raises `DataError`.
    """
    return _open(encoded).read()


def random_resized_crop(
    encoded: Encoded,
    size: int | Sequence[int],
    rng: np.random.Generator,
    scale: Sequence[float] = (0.08, 1.0),
    ratio: Sequence[float] = (3 / 4, 4 / 3),
    flip: bool = True,
) -> Pixels:
    """Decodes a random region of an image, as `decode` sees it, and resizes it to `size`.

    `size` is a side or `(height, width)`. The region's share of the area is uniform over `scale`,
    and its width over its height is log-uniform over `ratio`. With `flip`, half of the results
    are mirrored left to right. All randomness comes from `rng`.
    """
    size = _checked_size(size)
    scale = _checked_range("scale", scale)
    ratio = _checked_range("ratio", ratio)
    if not isinstance(rng, np.random.Generator):
        raise InvalidTypeError(
            f"rng must be a numpy.random.Generator, not {type(rng).__name__}. Pass the one that "
            "random_map gives your function, or numpy.random.default_rng(seed)."
        )
    if not isinstance(flip, bool | np.bool_):
        raise InvalidTypeError(f"flip must be True (mirror half the time) or False, not {flip!r}.")
    source = _open(encoded)
    box = sample_box(source.height, source.width, scale, ratio, rng)
    mirror = rng.random() < 0.5  # Drawn either way, so that `flip` changes no later draw.
    return resize(source.read_region(box, size), size, mirror=flip and mirror)


def _open(encoded: Encoded) -> Source:
    data = _checked_bytes(encoded)
    if data.startswith(START_OF_IMAGE):
        jpeg = JpegSource(data)
        if jpeg.is_supported():
            return jpeg
    return PillowSource(data)


def _checked_bytes(encoded: object) -> bytes:
    if isinstance(encoded, bytes):
        return encoded
    if isinstance(encoded, bytearray | memoryview):
        return bytes(encoded)
    if isinstance(encoded, str | os.PathLike):
        raise InvalidTypeError(
            f"Expected an image file's contents, but got the path or text {str(encoded)[:200]!r}. "
            "Read the file first: pathlib.Path(path).read_bytes()."
        )
    found = type(encoded).__name__
    if isinstance(encoded, np.ndarray):
        if encoded.dtype == np.uint8 and encoded.ndim == 1:
            return encoded.tobytes()
        found = f"a {encoded.dtype} array of shape {encoded.shape}"
    raise InvalidTypeError(
        f"Expected one image file's contents, still encoded, but got {found}. "
        "Pass bytes, a bytearray, a memoryview or a 1-D uint8 array."
    )


def _checked_size(size: Any) -> tuple[int, int]:
    try:
        height, width = map(operator.index, size if hasattr(size, "__len__") else (size, size))
    except TypeError, ValueError:
        raise InvalidTypeError(f"size must be an int or (height, width), not {size!r}.") from None
    if height < 1 or width < 1 or isinstance(size, bool):
        raise InvalidArgumentError(f"size must be at least 1 pixel each way, not {size!r}.")
    return height, width


def _checked_range(name: str, bounds: Any) -> tuple[float, float]:
    try:
        low, high = bounds
        is_valid = 0 < low <= high < math.inf
    except TypeError, ValueError:
        raise InvalidTypeError(f"{name} must be two numbers, not {bounds!r}.") from None
    if not is_valid:
        raise InvalidArgumentError(
            f"{name} must be (low, high), finite, with 0 < low <= high, not {bounds!r}."
        )
    return float(low), float(high)
