"""Remote pieces are read at once, and neighbours share a request."""

import threading
import time
from contextlib import ExitStack, closing

import fsspec
import pytest
from fsspec.spec import AbstractBufferedFile

from feedline_core.errors import StorageError
from feedline_core.formats.base import Piece
from feedline_core.formats.read_ahead import ReadAhead
from feedline_core.formats.storage import Storage

CONTENTS = bytes(range(256)) * 8192


class Recording(fsspec.AbstractFileSystem):
    protocol = "recording"

    def info(self, path, **_):
        if "missing" in path:
            raise FileNotFoundError(path)
        return {"name": path, "type": "file", "size": len(CONTENTS)}

    def _open(self, path, mode, **options):
        return RecordingFile(self, path, mode, **options)


class RecordingFile(AbstractBufferedFile):
    def _fetch_range(self, start, end):
        self.fs.on_request()
        return CONTENTS[start:end]


fsspec.register_implementation(Recording.protocol, Recording, clobber=True)


def read(piece):
    with Storage().open(piece.path, piece.size) as file:
        file.seek(piece.start)
        yield file.read(piece.stop - piece.start)


def piece(name, number):
    return Piece(f"recording://{name}", len(CONTENTS), number * 50_001, (number + 1) * 50_001)


def assert_read_whole(pieces):
    with closing(ReadAhead(pieces, read, joins=True)) as ahead:
        for at, each in enumerate(pieces):
            assert list(ahead.take(at)) == [CONTENTS[each.start : each.stop]]


def test_the_requests_of_a_task_overlap(monkeypatch):
    all_asked = threading.Barrier(12, timeout=30)
    monkeypatch.setattr(Recording, "on_request", all_asked.wait, raising=False)
    assert_read_whole([piece(name, 3) for name in range(12)])


def test_neighbours_share_a_request(monkeypatch):
    requests = []
    monkeypatch.setattr(Recording, "on_request", lambda _: requests.append(1), raising=False)
    assert_read_whole([piece("a", number) for number in range(2, 30)])
    assert len(requests) == 1


def test_a_failure_waits_for_its_piece(monkeypatch):
    monkeypatch.setattr(Recording, "on_request", lambda _: None, raising=False)
    with closing(ReadAhead([piece("a", 0), piece("missing", 0)], read, joins=True)) as ahead:
        ahead.wait()
        assert list(ahead.take(0)) == [CONTENTS[:50_001]]
        with pytest.raises(StorageError, match="missing"):
            list(ahead.take(1))


def test_a_connection_serves_one_thread_at_a_time(monkeypatch):
    """fsspec gives each thread its own FTP connection, but a piece moves between threads."""
    busy, clashes = set(), []

    def request(fs):
        clashes.append(id(fs) in busy)
        busy.add(id(fs))
        time.sleep(0.05)
        busy.discard(id(fs))

    def read_next(file):
        yield file.read(100)

    monkeypatch.setattr(Recording, "on_request", request, raising=False)
    pieces = [piece(name, 0) for name in range(4)]
    with ExitStack() as stack:
        files = {each: stack.enter_context(Storage().open(each.path, each.size)) for each in pieces}
        with closing(ReadAhead(pieces, lambda each: read_next(files[each]), joins=False)) as ahead:
            assert [list(ahead.take(at)) for at in range(4)] == [[CONTENTS[:100]]] * 4
    assert clashes == [False] * 4
