"""Picks the parts of the files that columns are learned from, by their sizes alone."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from feedline_core.errors import DataError
from feedline_core.formats.base import Piece

SAMPLE_BYTES = 8 << 20
SAMPLE_FILES = 32
_WINDOWS_PER_FILE = 4

type File = tuple[str, int]  # A path and a size.


def sampled_files(files: Sequence[File]) -> list[File]:
    """Some files, evenly spread from the first to the last."""
    picks = np.linspace(0, len(files) - 1, min(len(files), SAMPLE_FILES))
    return [files[at] for at in picks.round().astype(int)]


def sample[Item](
    files: Sequence[File], read: Callable[[Piece], Iterator[tuple[Item, int]]]
) -> Iterator[Item]:
    """What `read` finds in small files, and at the start, within and at the end of large ones.

    `read` gives each item with its size in bytes. Damage is left for iteration to report.
    """
    files = sampled_files(files)
    fits = sum(size for _, size in files) <= SAMPLE_BYTES
    share = SAMPLE_BYTES // max(len(files), 1)
    for path, size in files:
        width = size if fits or size <= share else share // _WINDOWS_PER_FILE
        starts = np.linspace(0, size - width, 1 if width == size else _WINDOWS_PER_FILE)
        for start in starts.astype(int).tolist():
            # The first piece of a compressed file would go on to its end.
            bytes_left = max(share, width)
            try:
                for item, item_bytes in read(Piece(path, size, start, start + width)):
                    yield item
                    if (bytes_left := bytes_left - item_bytes) < 0:
                        break
            except DataError:
                continue
