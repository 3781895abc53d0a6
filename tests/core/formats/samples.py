"""For each reader, a file of several pieces in which one record is bad."""

import io
import json
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

import feedline as fl
from tests.core.formats.record_files import flipped, framed, tarred

COUNT, BAD = 600, 421
WORDS = [f"{n}-é-{random.Random(n).randbytes(150 + n % 200).hex()}" for n in range(COUNT)]
ROWS = [{"n": n, "word": word} for n, word in enumerate(WORDS)]


def _lines(lines: list[str], bad: bytes) -> bytes:
    encoded = [line.encode() for line in lines]
    return b"\n".join([*encoded[:BAD], bad, *encoded[BAD + 1 :]])


def _tfrecord() -> tuple[bytes, list[Any]]:
    records = [word.encode() for word in WORDS]
    return flipped(framed(records), len(framed(records[:BAD])) + 20), records


def _text() -> tuple[bytes, list[Any]]:
    return _lines([word + "\r" for word in WORDS], b"\xff") + b"\n", WORDS


def _jsonl() -> tuple[bytes, list[Any]]:
    lines = [json.dumps(row) + "\n" * (row["n"] % 50 == 7) for row in ROWS]
    return _lines(lines, b'{"n": 1,'), ROWS


def _csv() -> tuple[bytes, list[Any]]:
    return b"n,word\n" + _lines([f"{n},{word}" for n, word in enumerate(WORDS)], b"1,a,b"), ROWS


def _parquet() -> tuple[bytes, list[Any]]:
    out = io.BytesIO()
    table = pa.Table.from_pylist(ROWS)
    with pq.ParquetWriter(
        out, table.schema, compression="none", write_statistics=False, write_page_checksum=True
    ) as writer:
        for part in (table[:BAD], table[BAD : BAD + 1], table[BAD + 1 :]):
            writer.write_table(part, row_group_size=100)
    data = out.getvalue()
    return flipped(data, data.index(WORDS[BAD].encode())), ROWS


def _webdataset() -> tuple[bytes, list[Any]]:
    # Every third name is too long for a header of its own.
    keys = [f"{'folder/' * 20 * (n % 3 == 0)}{n}" for n in range(COUNT)]
    members = []
    for n, (key, word) in enumerate(zip(keys, WORDS, strict=True)):
        members += [(f"{key}.txt", word.encode()), ("README", b"passed over")][: 1 + (n % 7 == 0)]
        members.append((f"{key}.{'txt' if n == BAD else 'cls'}", b"%d" % n))
    samples = [
        {"__key__": key, "txt": word.encode(), "cls": b"%d" % n}
        for n, (key, word) in enumerate(zip(keys, WORDS, strict=True))
    ]
    return tarred(members), samples


WRITERS: dict[str, Callable[[], tuple[bytes, list[Any]]]] = {
    "tfrecord": _tfrecord,
    "text": _text,
    "jsonl": _jsonl,
    "csv": _csv,
    "parquet": _parquet,
    "webdataset": _webdataset,
}


class Sample(NamedTuple):
    path: Path
    dataset: fl.Dataset
    good: list[Any]


def sample_of(kind: str, folder: Path) -> Sample:
    data, records = WRITERS[kind]()
    assert len(data) > 4 * (64 << 10)
    path = folder / f"data.{kind}"
    path.write_bytes(data)
    return Sample(path, getattr(fl, f"read_{kind}")(path), records[:BAD] + records[BAD + 1 :])
