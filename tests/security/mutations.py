"""Seeded damage to bytes and to nests."""

import dataclasses

import numpy as np

NUMBERS = [0, 1, -1, 2, 7, 255, 1 << 40, 1 << 62, -(1 << 62)]
ODD_VALUES = [*NUMBERS, None, True, 0.5, float("nan"), "", "x", "O", "pickle", b"x", [], [[]], {}]


def damaged_bytes(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) or 1)
        new = rng.choice([b"", b"\xff" * 4, b"\0", rng.randbytes(1), rng.randbytes(8)])
        data[at : at + rng.choice([len(new), len(new), 1, len(data)])] = new
    return bytes(data)


def damaged_nest(value, rng):
    """One part of it is replaced, dropped or repeated."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.05:
        return rng.choice(ODD_VALUES)
    value = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.9:
        value[key] = damaged_nest(value[key], rng)
    elif isinstance(value, list) and rng.random() < 0.5:
        value.append(value[key])
    else:
        del value[key]
    return value


def damaged_numbers(value, rng):
    """One number is changed and the types are kept, so that it gets past a parser."""
    if dataclasses.is_dataclass(value):
        name = rng.choice(dataclasses.fields(value)).name
        return dataclasses.replace(value, **{name: damaged_numbers(getattr(value, name), rng)})
    if isinstance(value, dict | list | np.ndarray) and len(value):
        value = value.copy()
        key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[key] = damaged_numbers(value[key], rng)
        return value
    return rng.choice(NUMBERS) if type(value) in (int, np.int64) else value
