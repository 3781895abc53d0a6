"""Gives users' code the trainer's `hash` of text.

Python keys that hash with a secret, which is fixed when a process starts. Executors start with
`PYTHONHASHSEED=0`, and serve many trainers.
"""

import functools
import struct
import sys
from collections.abc import Callable
from typing import Any

from feedline_core.notes import warn
from feedline_core.user_modules import is_user_module
from feedline_worker.variables import UnavailableVariable

_builtin_hash = hash
_MASK = (1 << 64) - 1
_ADVICE = "Use zlib.crc32 or hashlib, or start every trainer with PYTHONHASHSEED=0."


class _FixedHash:
    def __init__(self, value: int) -> None:
        self._value = value

    def __hash__(self) -> int:
        return self._value


@functools.lru_cache(16)
def build_hash_function(secret: bytes | None) -> Callable[[Any], int]:
    """Returns what is to stand for the built-in `hash`, given `TrainerState.hash_secret`."""
    if secret is None:
        return _builtin_hash
    warn_once = functools.cache(warn)

    def compute_hash(value: Any) -> int:
        method: Any = type(value).__hash__
        if method is tuple.__hash__:
            return _builtin_hash(tuple(_FixedHash(compute_hash(item)) for item in value))
        if not isinstance(value, str | bytes) or not value:
            return _builtin_hash(value)
        if not secret:
            raise UnavailableVariable(
                "A function calls hash() on text, which gives other values in each trainer "
                f"process, but this stream is shared by ranks or resumed. {_ADVICE}"
            )
        warn_once(f"A function calls hash() on text, which depends on PYTHONHASHSEED. {_ADVICE}")
        return _compute_siphash13(secret, _get_internal_bytes(value))

    def trainer_hash(value: Any, /) -> int:
        caller = sys._getframe(1)
        # An object has to hash as the text that it equals does in this process's own dicts.
        is_for_dict = caller.f_code.co_name == "__hash__"
        if is_for_dict or not is_user_module(caller.f_globals.get("__name__")):
            return _builtin_hash(value)
        return compute_hash(value)

    return trainer_hash


def _get_internal_bytes(text: str | bytes) -> bytes:
    if isinstance(text, bytes):
        return text
    widest = ord(max(text))
    encoding = "latin-1" if widest < 1 << 8 else "utf-16-le" if widest < 1 << 16 else "utf-32-le"
    return text.encode(encoding, "surrogatepass")


def _compute_siphash13(key: bytes, data: bytes) -> int:
    """CPython exposes no call that takes both halves of the key."""
    key0, key1 = struct.unpack("<QQ", key)
    constant0, constant1, constant2, constant3 = struct.unpack(
        ">4Q", b"somepseudorandomlygeneratedbytes"
    )
    v0, v1, v2, v3 = key0 ^ constant0, key1 ^ constant1, key0 ^ constant2, key1 ^ constant3
    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) % 256])
    for (word,) in struct.iter_unpack("<Q", padded):
        v0, v1, v2, v3 = _run_round(v0, v1, v2, v3 ^ word)
        v0 ^= word
    v2 ^= 0xFF
    for _ in range(3):
        v0, v1, v2, v3 = _run_round(v0, v1, v2, v3)
    (result,) = struct.unpack("<q", struct.pack("<Q", v0 ^ v1 ^ v2 ^ v3))
    return -2 if result == -1 else int(result)


def _run_round(v0: int, v1: int, v2: int, v3: int) -> tuple[int, int, int, int]:
    v0, v2 = (v0 + v1) & _MASK, (v2 + v3) & _MASK
    v1, v3 = _rotate(v1, 13) ^ v0, _rotate(v3, 16) ^ v2
    v0, v2 = (_rotate(v0, 32) + v3) & _MASK, (v2 + v1) & _MASK
    v1, v3 = _rotate(v1, 17) ^ v2, _rotate(v3, 21) ^ v0
    return v0, v1, _rotate(v2, 32), v3


def _rotate(word: int, bit_count: int) -> int:
    return ((word << bit_count) | (word >> (64 - bit_count))) & _MASK
