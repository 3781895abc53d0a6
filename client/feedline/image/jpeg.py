"""Decodes JPEG with libjpeg-turbo, doing no more of the work than a crop needs."""

import re

import numpy as np

from feedline.image.jpeg_header import END_OF_IMAGE, read_and_mend_header
from feedline.image.source import Box, Pixels, check_pixel_count, undecodable
from feedline_core.extras import require

# The other eighths have no SIMD code, and are slower than decoding at full size.
_REDUCTIONS = (8, 4, 2)
_UNREAD_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0xd9")
_MAX_PADDING = 256


class JpegSource:
    """Good for one read, which may edit the header of its private copy of the file."""

    def __init__(self, encoded: bytes) -> None:
        self._simplejpeg = require("simplejpeg", "image")
        self._data = bytearray(encoded)
        self._header = read_and_mend_header(self._data)
        self.height, self.width = self._header.height, self._header.width
        check_pixel_count(self.height, self.width)

    def is_supported(self) -> bool:
        """False for lossless files and for chroma layouts that TurboJPEG has no name for."""
        try:
            self._simplejpeg.decode_jpeg_header(self._data)
        except (KeyError, ValueError) as error:
            if isinstance(error, KeyError) or "subsampling" in str(error):
                return False
            raise undecodable(error) from error
        return self._header.is_8_bit_dct

    def read(self) -> Pixels:
        return self._read_rows(self.height, reduction=1, fast_chroma=False)

    def read_region(self, box: Box, size: tuple[int, int]) -> Pixels:
        shrink = min((box.bottom - box.top) // size[0], (box.right - box.left) // size[1])
        reduction = next((factor for factor in _REDUCTIONS if factor <= shrink), 1)
        reduced = Box(*[(edge + reduction // 2) // reduction for edge in box])
        rows = self.height
        if self._header.is_one_run:
            rows = min(rows, reduced.bottom * reduction)
        return reduced.cut(self._read_rows(rows, reduction, fast_chroma=True))

    def _read_rows(self, rows: int, reduction: int, fast_chroma: bool) -> Pixels:
        # Huffman decoding is most of the cost, and it stops at the height in the header.
        offset = self._header.height_offset
        self._data[offset : offset + 2] = rows.to_bytes(2, "big")
        height, width = -(-rows // reduction), -(-self.width // reduction)
        is_cmyk = self._header.components == 4
        pixels = np.empty((height, width, 4 if is_cmyk else 3), np.uint8)
        try:
            self._simplejpeg.decode_jpeg(
                self._data,
                "CMYK" if is_cmyk else "RGB",
                fastupsample=fast_chroma,
                min_height=height,
                min_width=width,
                buffer=pixels,
                strict=True,
            )
        except ValueError as error:
            if not self._is_harmless(error, rows):
                raise undecodable(error) from error
        return _cmyk_to_rgb(pixels) if is_cmyk else pixels

    def _is_harmless(self, warning: ValueError, rows: int) -> bool:
        """Whether every row was written, and what was left over is skipped rows or padding."""
        unread = _UNREAD_BYTES.search(str(warning))
        if not unread or not self._header.is_one_run:
            return False
        if rows < self.height:
            return True
        count = int(unread[1])
        end = self._data.find(END_OF_IMAGE, self._header.scan_offset)
        return count <= _MAX_PADDING and not any(self._data[end - count : end])


def _cmyk_to_rgb(inks: Pixels) -> Pixels:
    # JPEG stores inks inverted, so 255 is no ink.
    light = inks[..., :3].astype(np.uint16) * inks[..., 3:]
    return ((light + 127) // 255).astype(np.uint8)
