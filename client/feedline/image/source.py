"""What the decoders have in common."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from feedline_core.errors import DataError

Pixels = NDArray[np.uint8]

# Pillow's default limit, 256 MiB of RGB, so no image that it opens quietly is refused.
MAX_PIXELS = 89_478_485


class Box(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    def cut(self, pixels: Pixels) -> Pixels:
        return pixels[self.top : self.bottom, self.left : self.right]


class Source(Protocol):
    """An encoded image whose header has been read."""

    height: int
    width: int

    def read(self) -> Pixels:
        """The whole image in RGB, at full quality."""

    def read_region(self, box: Box, size: tuple[int, int]) -> Pixels:
        """A region in RGB. It is about to be resized to `size`, so it may come reduced."""


def check_pixel_count(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise DataError(
            f"The image's header declares {width}x{height} pixels, and the limit is 1 to "
            f"{MAX_PIXELS:,}. Store it smaller, or skip it with ignore_errors()."
        )


def undecodable(cause: object) -> DataError:
    return DataError(
        f"Cannot decode the image: {cause}. If it is truncated or corrupt, replace the file, "
        "or skip it with ignore_errors()."
    )
