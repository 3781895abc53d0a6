"""Resizes and mirrors pixels, in integer arithmetic so that workers' processors agree."""

import numpy as np

from feedline.image.source import Pixels
from feedline_core.extras import require

# Beyond this, interpolating between two neighbours skips enough pixels to alias visibly.
_MAX_SHRINK_WITHOUT_ANTIALIASING = 2.5


def resize(pixels: Pixels, size: tuple[int, int], mirror: bool) -> Pixels:
    # OpenCV's thread count is process-wide, so it is left to the host. Outputs of up to about
    # 300x300 stay on the calling thread whatever it is.
    cv2 = require("cv2", "image")
    height, width = size
    resized: Pixels
    if max(pixels.shape[0] / height, pixels.shape[1] / width) <= _MAX_SHRINK_WITHOUT_ANTIALIASING:
        resized = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_LINEAR)
    else:
        pillow = require("PIL.Image", "image")
        resized = np.array(pillow.fromarray(pixels).resize((width, height), pillow.BILINEAR))
    if mirror:
        resized = cv2.flip(resized, 1)
    return resized
