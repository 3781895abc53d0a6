"""What every reader does with the files that it is given."""

import os
from collections.abc import Callable, Iterable

from feedline.dataset import Dataset
from feedline_core.blocks.segments import Text
from feedline_core.errors import InvalidArgumentError
from feedline_core.formats.base import Format
from feedline_core.formats.listing import list_files
from feedline_core.formats.storage import Storage
from feedline_core.graph import Blob, Node, Pipeline, node_of
from feedline_core.ops.files import CutFiles, Files, ListFiles, ListPieces, ReadPieces, as_path
from feedline_core.ops.sources import Slices

type Path = str | bytes | os.PathLike[str]
type Paths = Path | Iterable[Path] | Dataset
type Listing = tuple[list[str], list[int]]


def read_files(
    title: str, paths: Paths, make_format: Callable[[Listing | None], Format], storage: Storage,
    **options: object,
) -> Dataset:  # fmt: skip
    """The files' records, in order.

    `make_format` gets the files' paths and sizes, or `None` if only running `paths` can tell.
    `options` are those that decide what a record is; `None` is one that was not given.
    """
    files = _known_files(title, paths, storage)
    if isinstance(files, Node):
        pieces = Node(CutFiles(Blob(storage.options, constant=True)), (files,))
        format_ = make_format(None)
    else:
        pieces = Node(ListPieces(Blob(files, constant=True), int(files.first_pieces[-1])))
        format_ = make_format((files.paths.to_list(), files.sizes.tolist()))
    given = " ".join(f"{name}={value!r}" for name, value in options.items() if value is not None)
    return Dataset(Node(ReadPieces(title, Blob(format_, constant=True), options=given), (pieces,)))


def _known_files(title: str, paths: Paths, storage: Storage) -> Files | Node:
    if isinstance(paths, Pipeline):
        node = node_of(paths)
        if type(node.op) is ListFiles:
            return node.op.files.value
        if not (isinstance(node.op, Slices) and isinstance(node.op.data.value[0], Text)):
            return node
        paths = list(paths)  # Listed now, so that checkpoints know their sizes.
    # An open file is iterable too, but its lines are not paths.
    single = isinstance(paths, str | bytes) or hasattr(paths, "read")
    items = paths if isinstance(paths, Iterable) and not single else [paths]
    patterns = [as_path(item) for item in items]
    if not patterns:
        raise InvalidArgumentError(f"{title} was given an empty list of files.")
    return Files.from_listing(list_files(patterns, storage.options))
