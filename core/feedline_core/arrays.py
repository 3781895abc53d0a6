"""Array aliases and index arithmetic."""

import itertools
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Ints = npt.NDArray[np.int64]
Keys = npt.NDArray[np.uint64]


def offsets_of(lengths: npt.ArrayLike) -> Ints:
    """Where each of some consecutive runs starts, followed by where the last one stops."""
    sizes = np.asarray(lengths, np.int64)
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def expand_runs(starts: Ints | int, lengths: Ints) -> Ints:
    """The concatenation of `arange(start, start + length)` for each run."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


def group_rows(labels: Array) -> tuple[list[tuple[int, Ints]], Ints | None]:
    """The rows that bear each label, and the order that undoes joining those groups.

    The order is `None` when joining them already gives the rows in place.
    """
    if not len(labels):
        return [], None
    in_place = bool((labels[1:] >= labels[:-1]).all())
    rows = np.arange(len(labels)) if in_place else np.argsort(labels, kind="stable")
    ordered = labels[rows]
    cuts = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(rows)]
    groups = [(int(ordered[a]), rows[a:b]) for a, b in itertools.pairwise(cuts)]
    return groups, None if in_place else inverse_of(rows)


def inverse_of(permutation: Ints) -> Ints:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def object_array(values: list[Any]) -> Array:
    """A vector of the values themselves, which NumPy is not allowed to look into."""
    return np.fromiter(values, object, len(values))
