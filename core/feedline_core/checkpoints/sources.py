"""Sums up a source's data in a few numbers, and names what differs between two such summaries."""

import os
import zlib
from pathlib import PurePath
from typing import Any
from weakref import WeakKeyDictionary

import msgpack
import numpy as np

from feedline_core.arrays import Ints, Keys
from feedline_core.blocks.columns import Column, Dense, Struct, Values
from feedline_core.blocks.digest import describe_array
from feedline_core.blocks.infer import settle
from feedline_core.blocks.instances import Instances
from feedline_core.checkpoints.objects import spread_indices
from feedline_core.graph import Blob, Op
from feedline_core.nest import container_of, map_leaves
from feedline_core.ops.files import Files, ListFiles
from feedline_core.ops.iterables import Generate
from feedline_core.ops.sources import Items, Slices
from feedline_core.randomness.keys import scramble

# Beyond these, evenly spaced rows stand for the whole, so that saving and loading stay quick.
_HASHED_BYTES = 64 << 20
_HASHED_OBJECTS = 16_384
_NAMES_KEPT = 16

Summary = dict[str, Any]

_known: WeakKeyDictionary[Blob[Any], Summary] = WeakKeyDictionary()


def summary_of(op: Op) -> Summary | None:
    if isinstance(op, ListFiles):
        return _known.get(op.files) or _known.setdefault(op.files, _of_files(op.files.value))
    if isinstance(op, Slices):
        return _known.get(op.data) or _known.setdefault(op.data, {"data": _crc(op.data.value[0])})
    if isinstance(op, Generate) and op.args.value:
        args = Values([map_leaves(_spelled, op.args.value)], borrowed=True)
        return _known.get(op.args) or _known.setdefault(op.args, {"data": _crc(args)})
    if isinstance(op, Items):
        sequence = getattr(op.function.value.fn, "__self__", None)
        plain = type(sequence) in (list, tuple, range, np.ndarray)
        if op.function not in _known:
            rows = spread_indices(op.size, _HASHED_OBJECTS // 16).tolist() if plain else []
            picked = [map_leaves(_spelled, sequence[row]) for row in rows]  # type: ignore[index]
            items = Values(picked, borrowed=True)
            _known[op.function] = {"data": _crc(items) if rows else 0}
        return _known[op.function]
    return None


def _spelled(_: str, leaf: Any) -> Any:
    """A digest sees only the type of an object, and a folder's listing can come in any order."""
    return str(leaf) if isinstance(leaf, PurePath) else leaf


def _crc(column: Column, crc: int = 0) -> int:
    if isinstance(column, Instances):
        return _crc(column.data, crc)
    if isinstance(column, Struct):
        for child in column.children:
            crc = _crc(child, crc)
        return crc
    if isinstance(column, Dense) and not column.dtype.hasobject:
        if column.nbytes > _HASHED_BYTES:
            column = column.take(
                spread_indices(len(column), len(column) * _HASHED_BYTES // column.nbytes)
            )
        assert isinstance(column, Dense)
        return zlib.crc32(np.ascontiguousarray(column.array()).view(np.uint8).ravel().data, crc)
    rows = column.take(spread_indices(len(column), _HASHED_OBJECTS))
    values = settle(rows, plain=True).to_list()
    packer = msgpack.Packer(default=_describe_data, unicode_errors="surrogatepass")
    header = packer.pack_array_header(len(values))
    return zlib.crc32(memoryview(packer.pack(values))[len(header) :], crc)


def _describe_data(value: Any) -> Any:
    """Of an object, only the type counts here. `checkpoints.objects` covers its attributes."""
    if (description := describe_array(value, zlib.crc32)) is not None:
        return description
    if container := container_of(value, tensors=True):
        return list(container.children(value))
    return format(value, "x") if isinstance(value, int) else type(value).__name__


def _names(files: Files) -> tuple[list[str], Keys]:
    """Without their common folder, which may move, and a URL's query, which may be secret."""
    paths = [each.partition("?")[0] if "://" in each else each for each in files.paths.to_list()]
    folder = os.path.commonprefix(paths).rfind("/") + 1  # noqa: RUF071 - they may be URLs
    names = [path[folder:] for path in paths]
    crcs = np.fromiter(map(zlib.crc32, map(os.fsencode, names)), np.uint64, len(names))
    return names, scramble(crcs) >> np.uint64(16)


def _sums(hashes: Keys, sizes: Ints) -> list[int]:
    """From a change in these, a single file that was added or resized can be found."""
    weights = (1, sizes.astype(np.uint64), np.arange(len(sizes), dtype=np.uint64))
    return [int((hashes * each).sum() % np.uint64(1 << 48)) for each in weights]


def _of_files(files: Files) -> Summary:
    names, hashes = _names(files)
    summary: Summary = {
        "files": len(names), "bytes": int(files.sizes.sum()), "sums": _sums(hashes, files.sizes)
    }  # fmt: skip
    if len(names) <= _NAMES_KEPT:
        summary["sizes"] = dict(zip(names, files.sizes.tolist(), strict=True))
    return summary


def essence(summary: Summary) -> Summary:
    """Without what only serves to name a difference."""
    return {key: value for key, value in summary.items() if key != "sizes"}


def difference(saved: Summary, now: Summary, op: Op | None) -> str:
    if "files" not in now or "files" not in saved:
        return f"the data of {op.label if op else 'a source'} has changed"
    counts = (
        f"there were {saved['files']} files of {saved['bytes']} bytes, and there are "
        f"{now['files']} of {now['bytes']}"
    )
    culprit = _culprit(saved, now, op.files.value) if isinstance(op, ListFiles) else None
    return f"the files have changed: {culprit or 'their names, sizes or order differ'} ({counts})"


def _culprit(saved: Summary, now: Summary, files: Files) -> str | None:
    names, hashes = _names(files)
    if before := saved.get("sizes"):
        sizes = dict(zip(names, files.sizes.tolist(), strict=True))
        found = [f"{name} is gone" for name in before if name not in sizes]
        found += [f"{name} is new" for name in sizes if name not in before]
        found += [
            f"{name} had {size} bytes and has {sizes[name]}"
            for name, size in before.items()
            if sizes.get(name, size) != size
        ]
        return ", ".join(found[:3]) + (", and more" if found[3:] else "")
    named, sized = (
        (a - b) % (1 << 48) for a, b in zip(now["sums"][:2], saved["sums"], strict=False)
    )
    grown = np.uint64((now["bytes"] - saved["bytes"]) % (1 << 48))
    if named:
        rows, what = np.flatnonzero(hashes == named), "is new"
    else:
        rows, what = (
            np.flatnonzero(hashes * grown % np.uint64(1 << 48) == sized),
            "has another size",
        )
    return f"{names[rows[0]]} {what}" if len(rows) == 1 else None
