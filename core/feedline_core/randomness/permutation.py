"""Permutations that are computed, so that any position's image costs the same at any length."""

import numpy as np

from feedline_core.arrays import Ints, Keys
from feedline_core.randomness.keys import fold, scramble

# Up to this length a Feistel network has too few states to be uniform, and sorting is cheap.
_SORTED_UP_TO = 64
_ROUNDS = np.arange(6)[:, None]


def permute(positions: Ints, length: int, keys: Keys) -> Ints:
    """Where each position goes under the permutation of `range(length)` that its key selects.

    `keys` holds one key for all positions, or one for each.
    """
    if length <= _SORTED_UP_TO:
        distinct, which = np.unique(keys, return_inverse=True)
        orders = np.argsort(fold(distinct[:, None], np.arange(length)), axis=1, kind="stable")
        return orders[which, positions]
    round_keys = fold(keys, _ROUNDS)
    images = _encrypt(positions.astype(np.uint64), length, round_keys)
    # The network's domain is a little larger than the length: go on until back inside it.
    outside = np.flatnonzero(images >= length)
    while len(outside):
        own_keys = round_keys if len(keys) == 1 else round_keys[:, outside]
        images[outside] = _encrypt(images[outside], length, own_keys)
        outside = outside[images[outside] >= length]
    return images.astype(np.int64)


def invert_permutation(images: Ints, length: int, key: Keys) -> Ints:
    """Returns the positions that `permute` maps to `images`. `key` holds one key."""
    if length <= _SORTED_UP_TO:
        return np.argsort(permute(np.arange(length), length, key))[images]
    round_keys = fold(key, _ROUNDS)
    positions = _decrypt(images.astype(np.uint64), length, round_keys)
    while len(outside := np.flatnonzero(positions >= length)):
        positions[outside] = _decrypt(positions[outside], length, round_keys)
    return positions.astype(np.int64)


def _encrypt(words: Keys, length: int, round_keys: Keys) -> Keys:
    """A Feistel network over a grid that is `2 ** bits` wide and just tall enough."""
    bits = (length - 1).bit_length() // 2
    shift, mask, half = np.uint64(bits), np.uint64((1 << bits) - 1), np.uint64(32)
    height = np.uint64(((length - 1) >> bits) + 1)
    high, low = words >> shift, words & mask
    for first, second in zip(round_keys[::2], round_keys[1::2], strict=True):
        high += ((scramble(low + first) >> half) * height) >> half
        np.minimum(high, high - height, out=high)  # Modulo: the difference wraps when negative.
        low += scramble(high + second)
        low &= mask
    joined: Keys = (high << shift) | low
    return joined


def _decrypt(words: Keys, length: int, round_keys: Keys) -> Keys:
    """The inverse of `_encrypt`."""
    bits = (length - 1).bit_length() // 2
    shift, mask, half = np.uint64(bits), np.uint64((1 << bits) - 1), np.uint64(32)
    height = np.uint64(((length - 1) >> bits) + 1)
    high, low = words >> shift, words & mask
    for first, second in zip(round_keys[-2::-2], round_keys[::-2], strict=True):
        low -= scramble(high + second)
        low &= mask
        high += height - (((scramble(low + first) >> half) * height) >> half)
        high %= height
    joined: Keys = (high << shift) | low
    return joined
