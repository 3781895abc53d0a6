"""What a dispatcher keeps through a restart: graphs, names and cursors, but no ledgers.

Each write is committed before the answer that depends on it is sent.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feedline_core.errors import StorageError

# Version 2 has the tables of version 1. Its graphs have fields that version 1 would not apply.
VERSION = 2

_SCHEMA = f"""
    BEGIN;
    CREATE TABLE graphs (id TEXT PRIMARY KEY, graph BLOB NOT NULL);
    CREATE TABLE graph_blobs (graph TEXT, digest TEXT, PRIMARY KEY (graph, digest));
    CREATE TABLE frames (digest TEXT, number INTEGER, data BLOB, PRIMARY KEY (digest, number));
    CREATE TABLE records (kind TEXT, id TEXT, graph TEXT, data BLOB, PRIMARY KEY (kind, id));
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_COLLECT = (
    "DELETE FROM graphs WHERE id NOT IN (SELECT graph FROM records)",
    "DELETE FROM graph_blobs WHERE graph NOT IN (SELECT id FROM graphs)",
    "DELETE FROM frames WHERE digest NOT IN (SELECT digest FROM graph_blobs)",
)


class State:
    """A record is a registered dataset, a shared name or a cursor. It keeps its graph stored."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "dispatcher.sqlite"
        with self._explained():
            # Graphs hold users' code, and any credentials in their storage options.
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._path.touch(mode=0o600)
            self._db = db = sqlite3.connect(self._path, timeout=2)
            for setting in (
                "locking_mode = EXCLUSIVE",
                "journal_mode = WAL",
                "synchronous = NORMAL",
            ):
                db.execute(f"PRAGMA {setting}")
            db.executescript("BEGIN EXCLUSIVE; COMMIT")
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if not version:
                db.executescript(_SCHEMA)
            elif version == 1:
                db.execute(f"PRAGMA user_version = {VERSION}")
            elif version != VERSION:
                raise StorageError(
                    f"{self._path} has format version {version}, and this Feedline reads "
                    f"versions 1 to {VERSION}. Upgrade Feedline."
                )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise StorageError(
                f"The dispatcher cannot use {self._path}: {error}. Its --state-dir needs free "
                "space, and no other dispatcher may be using it."
            ) from None

    def save(
        self, kind: str, id_: str, data: bytes, graph_id: str = "", graph: bytes = b"",
        blobs: Mapping[str, list[bytes]] | None = None,
    ) -> None:  # fmt: skip
        with self._explained(), self._db as db:
            before = db.execute(
                "SELECT graph FROM records WHERE kind = ? AND id = ?", (kind, id_)
            ).fetchone()
            db.execute("REPLACE INTO records VALUES (?, ?, ?, ?)", (kind, id_, graph_id, data))
            if before == (graph_id,):
                return
            db.execute("INSERT OR IGNORE INTO graphs VALUES (?, ?)", (graph_id, graph))
            for digest, frames in (blobs or {}).items():
                db.execute("INSERT OR IGNORE INTO graph_blobs VALUES (?, ?)", (graph_id, digest))
                rows = ((digest, number, frame) for number, frame in enumerate(frames))
                db.executemany("INSERT OR IGNORE INTO frames VALUES (?, ?, ?)", rows)
            self._collect()

    def delete(self, kind: str, id_: str) -> None:
        with self._explained(), self._db as db:
            db.execute("DELETE FROM records WHERE kind = ? AND id = ?", (kind, id_))
            self._collect()

    def _collect(self) -> None:
        for statement in _COLLECT:
            self._db.execute(statement)

    def records(self, kind: str) -> list[tuple[str, str, bytes]]:
        """Each one's id, its graph's id and its data."""
        return self._rows("SELECT id, graph, data FROM records WHERE kind = ?", kind)

    def graph(self, id_: str) -> bytes:
        return bytes(self._rows("SELECT graph FROM graphs WHERE id = ?", id_)[0][0])

    def frames(self, digest: str) -> Iterable[bytes]:
        query = "SELECT data FROM frames WHERE digest = ? ORDER BY number"
        return (data for (data,) in self._rows(query, digest))

    def _rows(self, query: str, key: str) -> list[Any]:
        with self._explained():
            return self._db.execute(query, (key,)).fetchall()

    def close(self) -> None:
        self._db.close()
