"""Every reader, over the files that generate_inputs.py describes.

Never change a pipeline, a function name or a name within a lambda: see catalog.py.
"""

import os
from functools import partial

import numpy as np

import feedline as fl
from feedline import Dataset, RaggedFeature
from tests.compatibility.pipelines.case import Case
from tests.compatibility.pipelines.randomness import draw_pair

READERS = {
    "txt": fl.read_text,
    "tfrecord": fl.read_tfrecord,
    "tar": fl.read_webdataset,
    "csv": fl.read_csv,
    "jsonl": fl.read_jsonl,
    "parquet": fl.read_parquet,
}
PARTITIONS = {
    "row_splits": RaggedFeature.RowSplits("splits"),
    "row_lengths": RaggedFeature.RowLengths("lengths"),
    "row_starts": RaggedFeature.RowStarts("starts"),
    "row_limits": RaggedFeature.RowLimits("limits"),
    "value_row_ids": RaggedFeature.ValueRowIds("row_ids"),
    "uniform_row_length": RaggedFeature.UniformRowLength(2),
}
FEATURES = {
    "id": fl.FixedLenFeature((), np.int64),
    "name": fl.FixedLenFeature([1], bytes),
    "optional": fl.FixedLenFeature((), np.int64, default_value=-1),
    "tokens": fl.FixedLenSequenceFeature([2], np.int64, allow_missing=True, default_value=-2),
    "pair": fl.VarLenFeature(np.float32),
    "sparse": fl.SparseFeature(["rows", "columns"], "weights", np.float32, [4, 5]),
    "ragged": RaggedFeature(np.int64, "values", row_splits_dtype=np.int64, validate=True),
    **{name: RaggedFeature(np.int64, "values", [value]) for name, value in PARTITIONS.items()},
}
CSV_OPTIONS = {
    "columns": ["name", "score", "count"],
    "types": {"count": float},
    "null_values": ["missing", ""],
    "delimiter": ";",
    "quote": "'",
    "decimal": ",",
    "header": False,
    "names": ["id", "score", "count", "name"],
    "skip_rows": 1,
    "keep_empty_rows": True,
    "max_quoted_bytes": 4096,
    "encoding": "latin-1",
    "compression": "none",
}
JSONL_OPTIONS = {
    "columns": ["tokens", "name", "extra"],
    "types": {"tokens": list[float], "extra": object},
    "encoding": "latin-1",
}


def attach_noise(record):
    """Exposes each record's random key, which derives from its file and its offset."""
    return draw_pair(), record


def build_sequential(extension):
    paths = [f"small-{{0..1}}.{extension}", f"compressed.{extension}.gz", f"large.{extension}"]
    return READERS[extension](paths).map(attach_noise)


def build_shuffled(extension):
    return build_sequential(extension).shuffle(20, seed=2)


def build_materialized(extension):
    records = READERS[extension]([f"small-*.{extension}", f"large.{extension}"])
    return records.materialize().shuffle().map(attach_noise)


def build_from_path_elements(extension):
    paths = Dataset.list_files([f"small-*.{extension}", f"large.{extension}"], shuffle=True)
    return READERS[extension](paths).shuffle(20).map(attach_noise)


CASES = {
    f"{READERS[extension].__name__}_{name}": Case(partial(build, extension), position=83)
    for extension in READERS
    for name, build in {
        "sequential": build_sequential,
        "shuffled": build_shuffled,
        "materialized": build_materialized,
        "from_path_elements": build_from_path_elements,
    }.items()
} | {
    "read_text_huge_file": Case(
        lambda: fl.read_text("huge.txt").map(lambda line: line[:5]).shuffle(10), position=83
    ),
    "read_text_many_files": Case(lambda: fl.read_text(["small-*.txt"] * 10).shuffle(50).take(90)),
    "read_text_detected_compression": Case(
        lambda: fl.read_text([f"compressed.txt.{name}" for name in ("gz", "bz2", "xz", "zst")]),
        position=55,
    ),
    "read_text_zlib": Case(lambda: fl.read_text("compressed.txt.zlib", compression="zlib")),
    "read_text_compressed_materialized": Case(
        lambda: fl.read_text("compressed.txt.gz").materialize().shuffle()
    ),
    "read_text_options": Case(
        lambda: fl.read_text("latin-1.txt", encoding="latin-1", newline="\r")
    ),
    "read_text_byte_order_mark": Case(lambda: fl.read_text("utf-16.txt")),
    "read_text_url": Case(
        lambda: fl.read_text(
            f"local://{os.getcwd()}/small-*.txt", storage_options={"auto_mkdir": False}
        ).shuffle(8)
    ),
    "read_text_from_path_slices": Case(
        lambda: fl.read_text(Dataset.from_tensor_slices(["small-1.txt", "small-0.txt"]))
    ),
    "read_text_in_interleave": Case(
        lambda: Dataset.list_files("small-*.txt").interleave(fl.read_text, 2, 3)
    ),
    "read_tfrecord_options": Case(
        lambda: fl.read_tfrecord("compressed.tfrecord.gz", compression="GZIP", nested=True)
    ),
    "read_webdataset_options": Case(
        lambda: fl.read_webdataset("large.tar", compression="none", nested=True).shuffle(8)
    ),
    "read_csv_options": Case(lambda: fl.read_csv("dialect.csv", **CSV_OPTIONS)),
    "read_jsonl_options": Case(lambda: fl.read_jsonl("latin-1.jsonl", **JSONL_OPTIONS)),
    "read_parquet_options": Case(
        lambda: fl.read_parquet(
            "compressed.parquet.gz", columns=["tokens", "id"], arrays=True, compression="gzip"
        )
    ),
    "parse_example_single": Case(
        lambda: fl.read_tfrecord("small-*.tfrecord").parse_example(FEATURES)
    ),
    "parse_example_batched": Case(
        lambda: fl.read_tfrecord("small-*.tfrecord").shuffle(8).batch(3).parse_example(FEATURES)
    ),
    "list_files": Case(
        lambda: Dataset.list_files(["small-*", "large.*"], shuffle=True, seed=3).map(
            os.path.basename
        )
    ),
}
