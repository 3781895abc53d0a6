"""Chooses a random crop, by the rule of torchvision's RandomResizedCrop."""

import math

import numpy as np

from feedline.image.source import Box

_ATTEMPTS = 10


def sample_box(
    height: int,
    width: int,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    rng: np.random.Generator,
) -> Box:
    # One call is the cheapest, and leaves `rng` in a state that does not depend on the image.
    (down, across), *attempts = rng.random((1 + _ATTEMPTS, 2)).tolist()
    for area_draw, aspect_draw in attempts:
        area = height * width * (scale[0] + area_draw * (scale[1] - scale[0]))
        aspect = ratio[0] * (ratio[1] / ratio[0]) ** aspect_draw
        rows, columns = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < rows <= height and 0 < columns <= width:
            top, left = int(down * (height - rows + 1)), int(across * (width - columns + 1))
            return Box(top, left, top + rows, left + columns)
    return _largest_central_box(height, width, ratio)


def _largest_central_box(height: int, width: int, ratio: tuple[float, float]) -> Box:
    rows = max(1, min(height, round(width / ratio[0])))
    columns = max(1, min(width, round(height * ratio[1])))
    top, left = (height - rows) // 2, (width - columns) // 2
    return Box(top, left, top + rows, left + columns)
