"""Image decoding and augmentation: plain functions, to call inside a map."""

from feedline.image.functions import decode, random_resized_crop
from feedline.image.source import MAX_PIXELS

__all__ = ["MAX_PIXELS", "decode", "random_resized_crop"]
