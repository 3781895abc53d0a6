"""Keys: 64-bit hashes from which every random choice is computed."""

import hashlib

import numpy as np

from feedline_core.arrays import Array, Keys

_STEP = np.uint64(0x9E3779B97F4A7C15)
_ROUNDS = (
    (np.uint64(30), np.uint64(0xBF58476D1CE4E5B9)),
    (np.uint64(27), np.uint64(0x94D049BB133111EB)),
)
_LAST_SHIFT = np.uint64(31)


def key_of(*parts: int | str) -> int:
    text = repr(tuple(part if isinstance(part, str) else int(part) for part in parts))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def as_keys(*keys: int) -> Keys:
    return np.array(keys, np.uint64)


def scramble(words: Keys) -> Keys:
    """SplitMix64's finalizer, in place: a bijection in which every bit affects every other."""
    for shift, multiplier in _ROUNDS:
        words ^= words >> shift
        words *= multiplier
    words ^= words >> _LAST_SHIFT
    return words


def fold(keys: Keys, counters: Array) -> Keys:
    """A new key for each pair. Either side may be a single value."""
    return scramble(keys + (counters.astype(np.uint64) + np.uint64(1)) * _STEP)


def epoch_pass(epoch: int) -> int:
    """The pass id at the root of a graph. Each `repeat` folds its pass number into it."""
    return key_of("epoch", epoch)


def pass_of(pass_ids: Keys, repetition: int) -> Keys:
    return fold(pass_ids, as_keys(repetition))
