"""Packs sequences of tokens into rows of one length."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.arrays import Array, Ints, expand_runs, offsets_of
from feedline_core.blocks.block import Block
from feedline_core.blocks.columns import Column, Dense, Struct
from feedline_core.blocks.origins import build_batch_origins
from feedline_core.blocks.pad import as_item, flatten
from feedline_core.blocks.stack import children_of
from feedline_core.errors import DataError
from feedline_core.graph import Blob
from feedline_core.nest import Container
from feedline_core.ops.kinds import Site
from feedline_core.ops.pack_fill import KeyRole, assign_roles, compute_eos_values, get_pad_value
from feedline_core.ops.runs import ByRun, in_input_order
from feedline_core.specs import TensorSpec
from feedline_core.stream_version import VersionedOp

OVERFLOWS = ("split", "truncate", "error")
_ADDED = ("segment_ids", "positions")


@dataclass(frozen=True)
class Pack(ByRun, VersionedOp):
    name = "pack"

    row_length: int = field(metadata={"key": "row_length"})
    overflow: str = field(metadata={"key": "overflow"})
    eos: Blob[Any] = field(metadata={"key": "eos"})  # Each is one value, or one for each key.
    pad: Blob[Any] = field(metadata={"key": "pad"})

    def spec(self, *inputs: Callable[[], Any]) -> Any:
        spec = inputs[0]()
        dtypes = {
            key: leaf.dtype
            for key, leaf in (spec if isinstance(spec, Mapping) else {"tokens": spec}).items()
        }
        dtypes |= dict.fromkeys(_ADDED, np.int32)
        return {key: TensorSpec((self.row_length,), dtype) for key, dtype in dtypes.items()}

    def rearrange(self, run: Block, site: Site) -> Block:
        try:
            return self._packed(run, site)
        except DataError:
            run = self._without_misfits(run, site)
        return self._packed(run, site)

    def _without_misfits(self, run: Block, site: Site) -> Block:
        """Fails each sequence that is wrong by itself, or has other keys than the first."""
        failures, origins, keys = {}, run.good_origins, None
        for at in range(len(run.values)):
            try:
                found = self._sequences(run.values.take(np.array([at])))[0].keys()
                keys = keys or found
                if found != keys:
                    raise DataError(f"It has the keys {list(found)}, and others have {list(keys)}.")
            except DataError as error:
                failures[at] = site.failure(error, origins[:, at])
        return run.failing(failures)

    def _sequences(self, column: Column) -> tuple[dict[Any, Array], Ints]:
        """Each key's tokens, and the sequences' lengths."""
        container, children = children_of(column, "element") or (None, [column])
        if container and (
            not container.is_mapping or not children or set(_ADDED) & set(container.keys)
        ):
            raise DataError(f"It is {container}. Give tokens, or a dict of them without {_ADDED}.")
        tokens, lengths = {}, None
        for key, child in zip(container.keys if container else ["tokens"], children, strict=True):
            tokens[key], shapes = flatten(child, f"element[{key!r}]", np.int64)
            if shapes.shape[1] != 1 or tokens[key].dtype.kind in "OSU":
                raise DataError(f"Its {key!r} must be a vector of numbers.")
            if lengths is not None and (shapes[:, 0] != lengths).any():
                raise DataError(f"Its {key!r} has {shapes[0, 0]} tokens, and another {lengths[0]}.")
            lengths = shapes[:, 0]
        assert lengths is not None
        if self.overflow == "error" and lengths.max() + self._has_eos > self.row_length:
            raise DataError(
                f"It needs a row of {lengths.max() + self._has_eos}, not {self.row_length}."
            )
        return tokens, lengths

    @property
    def _has_eos(self) -> bool:
        return self.eos.value is not None

    def _packed(self, run: Block, site: Site) -> Block:
        if not len(run.values):
            return run
        tokens, lengths = self._sequences(run.values)
        for name, setting in (("eos_id", self.eos.value), ("pad_id", self.pad.value)):
            if isinstance(setting, Mapping) and not setting.keys() <= tokens.keys():
                raise DataError(
                    f"pack's {name} has the keys {list(setting)}, but its input has {list(tokens)}."
                )
        width, eos = self.row_length, self._has_eos
        kept = lengths if self.overflow == "split" else np.minimum(lengths, width - eos)
        sizes = kept + eos
        starts = (
            offsets_of(sizes)[:-1] if self.overflow == "split" else _whole_in_rows(sizes, width)
        )
        count = -(-int(starts[-1] + sizes[-1]) // width)
        columns, places = [], expand_runs(starts, kept)
        roles = self._assign_roles(tokens)
        item_starts = offsets_of(lengths)[:-1]
        for key, items in tokens.items():
            path = f"element[{key!r}]"
            cells = np.full(count * width, self._get_pad_value(key, roles[key], items.dtype, path))
            cells[places] = items if kept is lengths else items[expand_runs(item_starts, kept)]
            if isinstance(self.eos.value, Mapping):
                cells[starts + kept] = as_item(self.eos.value.get(key, 0), items.dtype, path)
            elif eos:
                cells[starts + kept] = compute_eos_values(
                    roles[key],
                    self.eos.value,
                    items=items,
                    starts=item_starts,
                    lengths=kept,
                    path=path,
                )
            columns.append(cells)
        columns += _segments(starts[sizes > 0], sizes[sizes > 0], count, width)
        rows = [Dense(cells.reshape(count, width)) for cells in columns]
        row_starts = np.arange(count) * width
        first_members = np.searchsorted(starts + sizes, row_starts, "right")
        member_counts = np.searchsorted(starts, row_starts + width) - first_members
        origins = build_batch_origins(run.good_origins, starts=first_members, sizes=member_counts)
        values = Struct(Container("dict", (*tokens, *_ADDED)), rows, count)
        outputs = Block(values, origins).rekeyed(np.arange(count))
        return in_input_order(outputs, run.good_rows[first_members], run)

    def _assign_roles(self, tokens: dict[Any, Array]) -> dict[Any, KeyRole]:
        if self.stream_version == 1:
            return dict.fromkeys(tokens, KeyRole.TOKENS)
        dtypes = {key: items.dtype for key, items in tokens.items()}
        return assign_roles(dtypes, eos_id=self.eos.value, pad_id=self.pad.value)

    def _get_pad_value(self, key: Any, role: KeyRole, dtype: np.dtype[Any], path: str) -> Array:
        pad_id = self.pad.value
        if isinstance(pad_id, Mapping):
            return as_item(pad_id.get(key, 0), dtype, path)
        return as_item(get_pad_value(role, pad_id, dtype), dtype, path)


def _whole_in_rows(sizes: Ints, width: int) -> Ints:
    """Where each sequence starts if one that does not fit begins the next row."""
    offsets, starts, first, row = offsets_of(sizes), np.empty_like(sizes), 0, 0
    while first < len(sizes):
        stop = int(np.searchsorted(offsets, offsets[first] + width, "right")) - 1
        starts[first:stop] = offsets[first:stop] - offsets[first] + row * width
        first, row = stop, row + 1
    return starts


def _segments(starts: Ints, sizes: Ints, count: int, width: int) -> list[Array]:
    """The segment ids, from 1 in each row, and the positions within segments. Padding has 0."""
    edges = np.zeros(count * width + 1, np.int8)
    edges[starts] = 1
    begins = edges[:-1].reshape(count, width).astype(bool)
    begins[:, 0] = True
    edges[starts + sizes] -= 1
    filled = np.cumsum(edges[:-1], dtype=np.int8).reshape(count, width)
    along = np.arange(width, dtype=np.int32)
    positions = along - np.maximum.accumulate(begins * along, axis=1)
    return [np.cumsum(begins, axis=1, dtype=np.int32) * filled, positions * filled]
