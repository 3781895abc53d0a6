"""Generates inputs/files.tar.xz, and documents its contents.

The archive is committed because the bytes of Parquet, tar and compressed files depend on library
versions. Never regenerate it: put new input files in a new archive in the same directory.

Files named `large.*` exceed 64 KiB, so readers split them. `huge.txt` exceeds 4 MiB, above which
the split size depends on the file size.
"""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zlib
from compression import zstd

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.compatibility.fixture_files import INPUT_DIRECTORY
from tests.core.example.encoding import example
from tests.core.formats.record_files import framed, tarred


def join_lines(lines, newline="\n", encoding="utf-8"):
    return "".join(line + newline for line in lines).encode(encoding)


def create_text(indices, padding=0, **options):
    return join_lines((f"{i} é{'x' * (i % 7 + padding)}" for i in indices), **options)


def create_tfrecord(indices, padding=0):
    return framed(
        example(
            id=[i],
            name=[b"name-%d" % i + b"x" * padding],
            pair=[i / 2, i / 4],
            weights=[i / 8, 1.0],
            values=[i, -i],
            tokens=list(range(i, i + 2 + 2 * (i % 3))),
            rows=[3, i % 3],
            columns=[i % 5, 1],
            splits=[0, 1, 2],
            lengths=[2, 0],
            starts=[0, 1],
            limits=[1, 2],
            row_ids=[0, 2],
            **({"optional": [i]} if i % 2 else {}),
        )
        for i in indices
    )


def create_webdataset(indices):
    return tarred(
        (f"sample-{i}.{extension}", b"%s %d" % (extension.encode(), i))
        for i in indices
        for extension in ("txt", "cls")
    )


def create_csv(indices, padding=0):
    rows = (f'{i},{i / 4},{i % 2 == 0},"a,\n{i}{"x" * padding}"' for i in indices)
    return join_lines(["id,score,is_even,name", *rows])


def create_dialect_csv(indices):
    rows = (f"{i};{i},5;{'missing' if i % 4 == 0 else i};'é;{i}'" for i in indices)
    lines = ["preamble", *(";;;" if i % 9 == 8 else row for i, row in enumerate(rows))]
    return join_lines(lines, encoding="latin-1")


def create_rows(indices, padding):
    return [
        {"id": i, "name": f"é{i}{'x' * padding}", "tokens": [i] * (i % 4), "extra": {"key": i / 2}}
        for i in indices
    ]


def create_jsonl(indices, padding=0, **options):
    lines = (json.dumps(row, ensure_ascii=False) for row in create_rows(indices, padding))
    return join_lines(lines, **options)


def create_parquet(indices, padding=0):
    output = io.BytesIO()
    table = pa.Table.from_pylist(create_rows(indices, padding))
    pq.write_table(table, output, row_group_size=8, compression="none" if padding else "snappy")
    return output.getvalue()


def create_corpus_file(file_index):
    lines = (f"{file_index * 1000 + row} " * (1 + row * 7 % 9) for row in range(300))
    return "\n".join(lines).encode()


def create_files():
    files = {}
    for extension, create in {
        "txt": create_text,
        "tfrecord": create_tfrecord,
        "tar": create_webdataset,
        "csv": create_csv,
        "jsonl": create_jsonl,
        "parquet": create_parquet,
    }.items():
        files[f"small-0.{extension}"] = create(range(17))
        files[f"small-1.{extension}"] = create(range(17, 40))
        files[f"compressed.{extension}.gz"] = gzip.compress(create(range(40, 70)), mtime=0)
        padding = {} if extension == "tar" else {"padding": 2500}
        files[f"large.{extension}"] = create(range(100, 180), **padding)
    for extension, codec in {"bz2": bz2, "xz": lzma, "zst": zstd, "zlib": zlib}.items():
        files[f"compressed.txt.{extension}"] = codec.compress(create_text(range(70, 90)))
    files["huge.txt"] = create_text(range(200), padding=25_000)
    files["latin-1.txt"] = create_text(range(30), newline="\r", encoding="latin-1")
    files["utf-16.txt"] = create_text(range(30), encoding="utf-16")
    files["latin-1.jsonl"] = create_jsonl(range(30), encoding="latin-1")
    files["dialect.csv"] = create_dialect_csv(range(30))
    files["array.bin"] = np.arange(120, dtype="<i4").tobytes()
    for name, file_count in (("web", 5), ("books", 2)):
        files |= {f"{name}-{i}.txt": create_corpus_file(i) for i in range(file_count)}
    return files


if __name__ == "__main__":
    with tarfile.open(INPUT_DIRECTORY / "files.tar.xz", "x:xz") as archive:
        for name, content in create_files().items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
