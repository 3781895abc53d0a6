"""Decodes, with Pillow, everything that the JPEG decoder does not."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from feedline.image.source import Box, Pixels, check_pixel_count, undecodable
from feedline_core.errors import DataError, FeedlineError
from feedline_core.extras import require

# Each group is named after a plugin. `Image.open` would print a warning before we could refuse
# a large image, and would try every plugin, including one that runs Ghostscript.
_SIGNATURE = re.compile(
    rb"(?P<Png>\x89PNG)|(?P<WebP>RIFF....WEBP)|(?P<Gif>GIF8)|(?P<Bmp>BM)"
    rb"|(?P<Tiff>II\*\x00|MM\x00\*)|(?P<Jpeg>\xff\xd8\xff)",
    re.DOTALL,
)


class PillowSource:
    def __init__(self, encoded: bytes) -> None:
        image_file = _plugin_class(encoded)
        with _as_data_error():
            self._image = image_file(io.BytesIO(encoded))
            check_pixel_count(self._image.height, self._image.width)
            # Loading alone skips a PNG's checksums, and verifying uses an image up.
            if self._image.format == "PNG":
                image_file(io.BytesIO(encoded)).verify()
            self._image.load()  # A TIFF's size may change as it loads.
        self.width, self.height = self._image.size

    def read(self) -> Pixels:
        return _to_rgb(self._image)

    def read_region(self, box: Box, size: tuple[int, int]) -> Pixels:
        return _to_rgb(self._image.crop((box.left, box.top, box.right, box.bottom)))


def _plugin_class(encoded: bytes) -> Any:
    signature = _SIGNATURE.match(encoded)
    if signature is None:
        raise DataError(
            f"These {len(encoded)} bytes, starting {encoded[:16]!r}, are not a JPEG, PNG, WebP, "
            "GIF, BMP or TIFF image. Pass the contents of such a file, or skip this one with "
            "ignore_errors()."
        )
    plugin = require(f"PIL.{signature.lastgroup}ImagePlugin", "image")
    return getattr(plugin, f"{signature.lastgroup}ImageFile")


@contextmanager
def _as_data_error() -> Iterator[None]:
    try:
        yield
    except FeedlineError, MemoryError:
        raise
    except Exception as error:  # Pillow reports bad files with a dozen unrelated types.
        raise undecodable(error) from error


def _to_rgb(image: Any) -> Pixels:
    if image.mode in ("I", "F"):
        raise DataError(
            "The image has signed, 32-bit or floating-point samples, which have no fixed range to "
            "scale to 8 bits. Decode it with a library of your own inside the map."
        )
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips these at 255.
        grey = (np.asarray(image) >> 8).astype(np.uint8)
        return np.repeat(grey[..., np.newaxis], 3, axis=2)
    image.info.pop("transparency", None)  # Dropping a palette's alpha would warn.
    with _as_data_error():
        return np.array(image if image.mode == "RGB" else image.convert("RGB"))
