"""WebDataset: a tar in which consecutive files with one name, up to its first dot, are a sample.

A piece cannot see what lies before it: neither how the sample that it starts in began, nor the
long name of its first member. So the cut at an offset falls later, where both neighbours can find
it: pass one member, note the key of the next that has one, and cut where the key changes.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from feedline_core.blocks.columns import Column, Mixed, Struct
from feedline_core.blocks.segments import Text
from feedline_core.errors import DataError
from feedline_core.formats.base import Fetched, Indexable, Located, Piece
from feedline_core.formats.chain import Survey
from feedline_core.formats.storage import Storage
from feedline_core.formats.webdataset_tar import Member, TarChain
from feedline_core.formats.window import CHUNK_BYTES, ENDLESS, Window
from feedline_core.nest import Container

KEY = "__key__"
_METADATA = re.compile(r"__[^/]*__($|/)")


@dataclass(slots=True)
class _Sample:
    key: str
    start: int  # Where the member before it ends, which takes in a preface with its name.
    stop: int = 0
    parts: dict[str, memoryview] = field(default_factory=dict)
    error: DataError | None = None


class WebDataset(Indexable[bool]):
    def __init__(self, storage: Storage, nested: bool = False) -> None:
        self.storage = storage
        self._nested = nested
        self._surveys: dict[tuple[str, int], Survey] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return WebDataset, (self.storage, self._nested)

    def scan(self, piece: Piece) -> Iterator[Located | DataError]:
        file = piece.path, piece.size
        if piece.start and self.storage.compression_of(*file):
            return
        with Window.open(self.storage, *file) as window:
            chain = TarChain(window)
            if window.size is None or not piece.size:
                window.horizon = ENDLESS
                yield from _lots(_samples(chain, chain.members(0), 0, ENDLESS))
                return
            if file not in self._surveys:
                survey = Survey(walked=True) if self._nested else Survey.of(chain, piece.size)
                self._surveys[file] = survey
            survey = self._surveys[file]
            offset = survey.first_boundary(chain, piece)
            if offset < piece.stop:
                members = _checking_cut(chain, survey, piece, offset)
                yield from _lots(_samples(chain, members, piece.start, piece.stop))

    def dialect(self, path: str, size: int) -> bool | None:
        return None if self.storage.compression_of(path, size) else True

    def decode(self, fetched: Fetched, dialect: bool) -> Column | None:
        chain = TarChain(Window.over(fetched.data))
        samples = []
        for start, stop in itertools.pairwise(fetched.bounds.tolist()):
            try:
                found = list(_samples(chain, chain.members(start, stop), 0, ENDLESS))
            except DataError:
                return None
            if len(found) != 1 or found[0].error or found[0].stop != stop:
                return None
            samples += found
        return _column_of(samples)


def _checking_cut(chain: TarChain, survey: Survey, piece: Piece, offset: int) -> Iterator[Member]:
    """The members from `offset` on. On reaching the piece's stop, it checks the next pieces."""
    members = chain.members(offset)
    for member in members:
        if member.end >= piece.stop:
            survey.check_later_pieces(chain, piece, offset, chain.follow(offset, piece.stop))
            yield member
            break
        offset = member.offset
        yield member
    yield from members


def _split_name(member: Member) -> tuple[str, str] | None:
    """A member's key and extension, or `None` if it is no part of a sample."""
    name = member.name
    base = name.rfind("/") + 1
    dot = name.find(".", base)
    # Names that start with a dot include the "._" files that macOS puts between a sample's own.
    if dot <= base or member.kind == "other" or (name[0] == "_" and _METADATA.match(name)):
        return None
    return name[:dot], name[dot + 1 :].lower()


def _samples(
    chain: TarChain, members: Iterator[Member], start: int, stop: int
) -> Iterator[_Sample]:
    """Those from the cut at `start` to the cut at `stop`."""
    owning = not start
    sample: _Sample | None = None
    key: str | None = None
    beyond_stop = 0  # How many members have been seen there.
    last_sample = False
    end = 0
    try:
        for number, member in enumerate(members):
            beyond_stop += member.offset >= stop
            end_before, end = end, member.end
            if (start and not number) or (parts := _split_name(member)) is None:
                continue
            if parts[0] != key:
                if sample:
                    yield sample
                    sample = None
                if last_sample:
                    return
                owning = owning or key is not None
                key = parts[0]
                sample = _Sample(key, end_before) if owning else None
            last_sample = beyond_stop > 1
            if sample:
                sample.stop = end
                _add(chain, sample, parts[1], member)
    except DataError:
        if owning:  # If not, an earlier piece reads this far, and reports it.
            raise
    else:
        if sample:
            yield sample


def _add(chain: TarChain, sample: _Sample, extension: str, member: Member) -> None:
    if member.kind != "file":
        fault = (
            f"is a {member.kind}, which holds no plain data. Pack the files again with "
            "tar --dereference --hard-dereference, and without --sparse."
        )
    elif extension in sample.parts or extension == KEY:
        fault = f"is the second {extension!r} of its sample. Give each sample its own name."
    else:
        sample.parts[extension] = chain.data(member.offset, member.size)
        return
    place = f"{member.name!r}, at {chain.window.place(member.offset)} of {chain.window.path},"
    sample.error = sample.error or DataError(f"{place} {fault}")


def _lots(samples: Iterator[_Sample]) -> Iterator[Located | DataError]:
    held: list[_Sample] = []
    try:
        for sample in samples:
            if held and (sample.error or sample.start - held[0].start >= CHUNK_BYTES // 2):
                yield _located(held)
                held = []
            if sample.error:
                yield sample.error
            else:
                held.append(sample)
    except DataError:
        if held:
            yield _located(held)
        raise
    if held:
        yield _located(held)


def _located(samples: list[_Sample]) -> Located:
    starts, stops = np.array([(sample.start, sample.stop) for sample in samples], np.int64).T
    return Located(_column_of(samples), starts, stops)


def _column_of(samples: list[_Sample]) -> Column:
    by_extensions: dict[tuple[str, ...], list[int]] = {}
    for row, sample in enumerate(samples):
        by_extensions.setdefault(tuple(sample.parts), []).append(row)
    tags = np.empty(len(samples), np.int64)
    structs: list[Column] = []
    for extensions, rows in by_extensions.items():
        tags[rows] = len(structs)
        alike = [samples[row] for row in rows]
        columns = [Text.of([sample.key for sample in alike], "str")]
        columns += [Text.of([each.parts[name] for each in alike], "bytes") for name in extensions]
        structs.append(Struct(Container("dict", (KEY, *extensions)), columns, len(rows)))
    return structs[0] if len(structs) == 1 else Mixed(structs, tags)
