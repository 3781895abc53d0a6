"""Seeded data, written as files that every system reads."""

import io
import json
import string
import tarfile
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np

# The scalar features of a tf.Example.
FEATURES = {f"i{n}": np.int64 for n in range(20)} | {f"f{n}": np.float32 for n in range(20)}
_DISTINCT = 1000  # Readers do not notice that records recur, and making each anew is slow.


def words() -> list[str]:
    rng = np.random.default_rng(0)
    letters = "".join(rng.choice(list(string.ascii_lowercase), 100_000))
    return [letters[10 * at : 10 * at + size] for at, size in enumerate(rng.integers(2, 9, 10_000))]


def lines(count: int) -> list[str]:
    """Sentences of 10 to 30 words, with Zipf's frequencies."""
    rng = np.random.default_rng(1)
    picks = np.array(words(), object)[rng.zipf(1.2, (count, 30)) % 10_000]
    sizes = rng.integers(10, 31, count)
    return [" ".join(row[:size]).capitalize() for row, size in zip(picks, sizes, strict=True)]


def examples(count: int) -> list[bytes]:
    from tensorflow import train

    rng = np.random.default_rng(2)

    def feature(dtype: type) -> Any:
        if dtype is np.int64:
            return {"int64_list": {"value": [int(rng.integers(100_000))]}}
        return {"float_list": {"value": [rng.random()]}}

    def example() -> bytes:
        features = {name: feature(dtype) for name, dtype in FEATURES.items()}
        return train.Example(features={"feature": features}).SerializeToString()

    return _recurring([example() for _ in range(_DISTINCT)], count)


def rows(count: int) -> list[dict[str, Any]]:
    rng, names = np.random.default_rng(3), words()
    numbers = enumerate(rng.random((_DISTINCT, 2)).round(6).tolist())
    return _recurring([{"id": n, "x": x, "y": y, "name": names[n]} for n, (x, y) in numbers], count)


def _recurring(items: list[Any], count: int) -> list[Any]:
    return list(islice(cycle(items), count))


def write_text(path: Path, count: int) -> None:
    path.write_text("\n".join(lines(count)) + "\n")


def write_tfrecord(path: Path, count: int) -> None:
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(path), "GZIP" if path.suffix == ".gz" else "") as writer:
        for record in examples(count):
            writer.write(record)


def write_csv(path: Path, count: int) -> None:
    body = "".join("{id},{x},{y},{name}\n".format_map(row) for row in rows(count))
    path.write_text(f"id,x,y,name\n{body}")


def write_jsonl(path: Path, count: int) -> None:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows(count)))


def write_parquet(path: Path, count: int) -> None:
    import pyarrow as pa
    from pyarrow import parquet

    parquet.write_table(pa.Table.from_pylist(rows(count)), path)


def write_webdataset(path: Path, count: int) -> None:
    members = {"bin": np.random.default_rng(4).bytes(1000), "cls": b"7"}
    with tarfile.open(path, "w") as tar:
        for number in range(count):
            for extension, contents in members.items():
                member = tarfile.TarInfo(f"{number:08}.{extension}")
                member.size = len(contents)
                tar.addfile(member, io.BytesIO(contents))


def write_empty_files(path: Path, count: int) -> None:
    path.mkdir()
    for number in range(count):
        (path / f"{number:08}").touch()


WRITERS: dict[str, Callable[[Path, int], None]] = {
    "txt": write_text,
    "tfrecord": write_tfrecord,
    "tfrecord.gz": write_tfrecord,
    "csv": write_csv,
    "jsonl": write_jsonl,
    "parquet": write_parquet,
    "tar": write_webdataset,
    "folder": write_empty_files,
}


def file_of(folder: Path, kind: str, count: int) -> str:
    """The path of a file of `count` elements, which is written at the first call."""
    path = folder / f"{count}.{kind}"
    if not path.exists():
        WRITERS[kind](path, count)
    return str(path)
