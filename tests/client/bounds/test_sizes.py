"""Many paths, many kept batches, large elements and wide nests."""

import os
import pathlib
import tracemalloc

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline.shipping.pickling import pack
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.columns import Dense
from feedline_core.formats.listing import find_files
from feedline_core.run.store import LocalStore
from feedline_wire.blobs import open_blob
from feedline_worker.store import Store
from tests.client.bounds.support import MIB, linux_only, output_of, private_bytes, with_mount

pytestmark = linux_only


@pytest.fixture(scope="module")
def cluster():
    with fl.LocalCluster(workers=1, memory=8 * MIB) as cluster:
        yield cluster


def linked_files(root, folders, files):
    """A pattern that matches `folders * files` long paths, at the cost of a few files."""
    (real := root / "real").mkdir()
    for number in range(files):
        (real / f"{number:0200}.jpg").touch()
    for number in range(folders):
        (root / f"n{number:0200}").symlink_to(real)
    return f"{root}/n*/*.jpg"


@pytest.mark.parametrize("source", ["list_files", "from_tensor_slices", "from_sequence"])
def test_an_executor_has_no_copy_of_the_paths(cluster, tmp_path, source):
    def executor_bytes(ds):
        found = ds.shuffle().take(20).map(lambda path: (path, os.getpid()))
        elements = list(found := found.distribute(cluster.address))  # It holds its graph.
        assert elements[0][0] == next(iter(ds.shuffle().take(1)))
        return private_bytes(elements[0][1])

    before = executor_bytes(Dataset.from_sequence(["a"]))
    if source == "list_files":
        ds = Dataset.list_files(linked_files(tmp_path, 200, 200))
    else:
        ds = getattr(Dataset, source)([f"/data/{n:0450}.jpg" for n in range(40_000)])
    assert executor_bytes(ds) - before < 12 * MIB  # The paths take 18 MB.


@pytest.mark.parametrize("item", [str, lambda n: (pathlib.Path(str(n)), n), lambda n: [n]])
def test_a_long_list_gives_the_same_items_on_workers(item):
    items = list(map(item, range(10_000)))
    data = b"".join(pack(items.__getitem__, "a list").blob.pieces)
    sent = open_blob(np.frombuffer(data, np.uint8))
    for index in (0, np.int64(9_999), -1, slice(5, 50, 7)):
        assert sent(index) == items[index]
    with pytest.raises(IndexError):
        sent(10_000)


def test_listing_takes_little_more_memory_than_its_paths(tmp_path):
    pattern = linked_files(tmp_path, 50, 100)
    tracemalloc.start()
    try:
        paths, _ = find_files([pattern])
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert len(paths) == 5000
    assert peak < 1.5 * kept


def test_kept_batches_need_no_descriptors_and_no_dev_shm(write):
    script = """
        import resource, numpy as np, feedline as fl
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        ds = fl.Dataset.range(600).map(lambda x: np.full(1 << 14, x)).batch(1)
        for transport in ("auto", "grpc"):
            kept = list(ds.distribute(processes=1, transport=transport))
            print([batch[0, -1] for batch in kept] == list(range(600)))
        """
    within = with_mount("/dev/shm", "size=1m")
    assert output_of(write("train.py", script), within=within) == "True\nTrue\n"


def test_spilled_blocks_share_their_mappings():
    def mappings():
        return len(pathlib.Path("/proc/self/maps").read_text().splitlines())

    store, before = LocalStore(0), mappings()
    for chunk in range(1000):
        store.put(chunk, 0, Block(Dense(np.full(3, chunk)), origins.none(3)), 24)
    assert mappings() - before < 100
    store.close()
    assert [store.get(chunk).values.to_list()[2] for chunk in range(1000)] == list(range(1000))


@pytest.mark.parametrize("transport", ["auto", "grpc"])
def test_an_element_larger_than_the_workers_memory(cluster, transport):
    size = 40_000_000
    ds = Dataset.range(1).map(lambda _: np.resize(np.arange(251, dtype=np.uint8), size))
    (element,) = ds.filter(len).shuffle().distribute(cluster.address, transport=transport)
    assert (len(element), element[-1]) == (size, (size - 1) % 251)


def test_a_leaf_beyond_two_gibibytes_keeps_its_place():
    """Only its ends are written, so the memory stays sparse."""

    class Hollow(Dense):
        def write(self, out):
            out[0, [0, -1]] = 1, 2

    size = (2 << 30) + 1000
    encoding = Encoding(Block(Hollow(np.broadcast_to(np.uint8(0), (1, size))), origins.none(1)))
    store = Store(0)
    store.arena._populate = False
    stored = store.written(store.reserve(0), encoding.nbytes)
    encoding.write(stored.array())
    (element,) = decode(stored.array()).values.to_list()
    assert (len(element), element[0], element[-1]) == (size, 1, 2)


def test_a_nest_of_200_leaves(cluster):
    def wide(x):
        return {f"k{n}": {"a": np.full(3, x + n), "b": (str(x), x / 2, None)} for n in range(50)}

    ds = Dataset.range(16).map(wide).filter(len).shuffle(4).batch(8)
    here = list(ds.with_seed(1))
    np.testing.assert_equal(list(ds.with_seed(1).distribute(cluster.address)), here)
    assert here[0]["k49"]["a"].shape == (8, 3)
