"""One CSV file as UTF-8 text, whatever its encoding and compression."""

import codecs
from collections.abc import Generator, Iterator
from contextlib import closing

from feedline_core.errors import DataError
from feedline_core.formats.base import Piece
from feedline_core.formats.storage import Storage, read_chunks
from feedline_core.formats.tables.csv_layout import CsvOptions, Layout, find_layout
from feedline_core.formats.tables.csv_records import Records, Splitter
from feedline_core.formats.text_encoding import HEAD_BYTES, Spelling
from feedline_core.formats.window import ENDLESS

_CHUNK_BYTES = 1 << 20
_OVERHANG_BYTES = 4096  # Enough, as a rule, to finish a piece's last record in the same read.
_HEAD_LINES = 50
_MAX_HEAD_BYTES = 16 << 20
# A byte that cannot be decoded leaves invalid UTF-8 in its place, which fails its row alone.
_MARK_UNDECODABLE = "feedline.mark_undecodable"
codecs.register_error(_MARK_UNDECODABLE, lambda error: ("\udcff", error.end))


class CsvFile:
    def __init__(self, storage: Storage, path: str, size: int, options: CsvOptions) -> None:
        self._storage = storage
        self._path = path
        self._size = size
        with storage.open_decompressed(path, size) as file:
            head = next(read_chunks(file, HEAD_BYTES), b"")
        self._encoding = Spelling.of(head, path, options.encoding, "\n").encoding
        self._splittable = self._encoding == "utf-8" and not storage.compression_of(path, size)
        self.layout = self._find_layout(options)

    def records(self, splitter: Splitter, data_start: int, piece: Piece) -> Iterator[Records]:
        if self._splittable:
            with self._storage.open(self._path, self._size) as file:
                at, stop = splitter.look_back(file, data_start, piece.start), piece.stop
        else:
            at, stop = data_start, 0 if piece.start else ENDLESS
        if at < stop:
            with closing(self._text(at, min(stop - at + _OVERHANG_BYTES, _CHUNK_BYTES))) as chunks:
                yield from splitter.split(chunks, at, piece.start, stop)

    def _find_layout(self, options: CsvOptions) -> Layout | None:
        head, lines, whole = bytearray(), 0, False
        wanted = _HEAD_LINES + (options.skip_rows or 0)
        with closing(self._text(0, HEAD_BYTES)) as chunks:
            try:
                while not whole and (lines < wanted or len(head) < HEAD_BYTES):
                    head += (chunk := next(chunks, b""))
                    lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
                    whole = not chunk
                    if len(head) > _MAX_HEAD_BYTES and not options.skip_rows:
                        break
            except DataError:  # Reading meets it again, after the rows before it.
                if lines < 2:
                    raise
        layout = find_layout(self._path, bytes(head), whole, options)
        if layout is None and not whole:
            raise DataError(
                f"{self._path} has no header in its first {len(head)} bytes. If it is a CSV file, "
                "pass skip_rows= to say where the table starts."
            )
        return layout

    def _text(self, skip: int, chunk_bytes: int) -> Generator[bytes]:
        with self._storage.open_decompressed(self._path, self._size) as file:
            if self._splittable:
                skip -= file.seek(skip)
            chunks = read_chunks(file, chunk_bytes)
            if self._encoding != "utf-8":
                decoded = codecs.iterdecode(chunks, self._encoding, _MARK_UNDECODABLE)
                chunks = (text.encode(errors="surrogateescape") for text in decoded)
            for chunk in chunks:
                if skip < len(chunk):
                    yield chunk[skip:]
                skip = max(skip - len(chunk), 0)
