"""The readers through the engine, with the pieces that it cuts."""

import gzip
import random
import subprocess
import sys

import pytest

import feedline as fl
from feedline.readers.records import read_text, read_tfrecord, read_webdataset
from tests.core.formats.record_files import flipped, framed, tarred


def test_every_way_to_name_files(tmp_path):
    a, b = tmp_path / "a.txt", tmp_path / "b.txt.gz"
    lines = [f"line {n}" for n in range(30_000)]
    a.write_text("\n".join(lines[:-2]))
    b.write_bytes(gzip.compress("\n".join(lines[-2:]).encode()))
    listed = fl.Dataset.list_files(tmp_path / "*")
    for paths in (
        tmp_path / "*",
        f"{tmp_path}/*",
        [a, bytes(b)],
        iter((a, b)),
        listed,
        listed.map(str),
        fl.Dataset.from_tensor_slices([f"{tmp_path}/a.*", str(b)]),
    ):
        assert list(read_text(paths)) == lines


@pytest.mark.parametrize("paths", [[], 3, [None], sys.stdin])
def test_what_names_no_file_is_refused(paths):
    with pytest.raises(fl.InvalidArgumentError):
        read_text(paths)


def test_a_big_tfrecord_file_is_shuffled_and_batched(tmp_path):
    rng = random.Random(0)
    records = [rng.randbytes(rng.choice([8, 300, 9000])) for _ in range(2000)]
    (tmp_path / "r").write_bytes(framed(records))
    dataset = read_tfrecord(tmp_path / "r")
    assert dataset.element_spec == fl.TensorSpec((), bytes)
    assert list(dataset) == records
    shuffled = [record for batch in dataset.shuffle().batch(64) for record in batch]
    assert shuffled != records
    assert sorted(shuffled) == sorted(records)


def test_a_bad_record_is_raised_in_its_place(tmp_path):
    (tmp_path / "r").write_bytes(flipped(framed([b"a", b"b", b"c"]), 17 + 12))
    iterator = iter(read_tfrecord(tmp_path / "r"))
    assert next(iterator) == b"a"
    with pytest.raises(fl.DataError, match="byte 17"):
        next(iterator)
    assert list(iterator) == [b"c"]


def test_webdataset_samples_are_batched(tmp_path):
    members = [(f"{n}.{part}", b"%d" % n) for n in range(3000) for part in ("ab", "ba")[n % 2]]
    (tmp_path / "s.tar").write_bytes(tarred(members))
    batches = list(read_webdataset(tmp_path / "s.tar").batch(1000))
    assert [key for batch in batches for key in batch["__key__"]] == list(map(str, range(3000)))
    assert batches[2]["b"][5] == b"2005"


def test_local_text_needs_no_optional_dependency(tmp_path):
    (tmp_path / "t").write_text("line")
    code = (
        "import sys; from feedline.readers.records import read_text; "
        "assert list(read_text(sys.argv[1])) == ['line']; "
        "assert not {'fsspec', 'crc32c', 'numba', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "t"], check=True)
