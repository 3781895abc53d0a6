"""Each way in which a deployment can be wrong has an error that names it."""

import os
import socket

import pytest

import feedline as fl
from feedline import Dataset
from tests.client.bounds.support import linux_only, output_of, with_mount

pytestmark = linux_only


@pytest.fixture
def dispatcher():
    with fl.LocalCluster(workers=0) as cluster:
        yield cluster.address


@pytest.fixture
def closed_port():
    """It is ours, and nothing listens there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def start_worker(start):
    def start_worker(dispatcher, *options, setup="pass"):
        main = f"{setup}; from feedline.cli import main; main()"
        return start("-c", main, "worker", "--dispatcher", dispatcher, "--processes", 1, *options)

    return start_worker


def joined(worker):
    assert "Joined" in worker.stderr.readline()


def test_no_dispatcher(closed_port):
    with pytest.raises(fl.ServiceError, match=f"No dispatcher answers at {closed_port}"):
        list(Dataset.range(3).distribute(closed_port, timeout=0.3))


def test_no_workers(dispatcher, eventually):
    def error():
        with pytest.raises(fl.ServiceError) as caught:
            list(Dataset.range(3).distribute(dispatcher, timeout=0.5))
        return str(caught.value)

    eventually(lambda: f"`feedline worker --dispatcher {dispatcher}`" in error())


def test_a_worker_that_cannot_be_reached(dispatcher, start_worker, closed_port):
    joined(start_worker(dispatcher, "--advertise", closed_port))
    with pytest.raises(
        fl.ServiceError, match=f"No worker can be reached.*{closed_port}.*advertise"
    ):
        list(Dataset.range(3).distribute(dispatcher, transport="grpc", timeout=2))


def test_a_port_in_use(dispatcher, start_worker):
    worker = start_worker(dispatcher, "--listen", dispatcher)
    assert worker.communicate()[1].startswith(f"Error: Cannot listen on {dispatcher}: the port is")
    assert worker.returncode == 1


def test_another_feedline_version(dispatcher, start_worker, monkeypatch):
    worker = start_worker(dispatcher, setup="import feedline_core as c; c.__version__ = '0.0.0'")
    assert f"It runs Feedline {fl.__version__}. Install that" in worker.communicate()[1]
    assert worker.returncode == 1
    monkeypatch.setattr("feedline_wire.rpc.__version__", "0.0.0")
    with pytest.raises(fl.ServiceError, match=f"It runs Feedline {fl.__version__}. Install that"):
        list(Dataset.range(3).distribute(dispatcher))


def test_another_python_version(dispatcher, start_worker):
    joined(start_worker(dispatcher, setup="import feedline_wire.messages as m; m.PYTHON = '3.99'"))
    with pytest.raises(fl.ServiceError, match=r"runs 3\.99\. Use one minor version"):
        list(Dataset.range(3).map(abs).distribute(dispatcher))


def test_a_limit_on_file_size(dispatcher, start_worker):
    limit = "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (1 << 30, 1 << 30))"
    joined(start_worker(dispatcher, setup=limit))
    with pytest.raises(fl.StorageError, match="ulimit -f"):
        list(Dataset.range(3).distribute(dispatcher))


def test_a_file_that_workers_cannot_see(write):
    """Only the trainer has the disk that holds them."""
    script = """
        import os, sys, numpy as np, feedline as fl
        open(text := sys.argv[2] + "/lines.txt", "w").write("line")
        np.save(array := sys.argv[2] + "/rows.npy", np.arange(5))
        mapped = fl.Dataset.from_tensor_slices(np.load(array, mmap_mode="r"))
        for ds in (fl.read_text(text), mapped):
            try:
                list(ds.ignore_errors().distribute(sys.argv[1]))
            except fl.StorageError as error:
                print(error)
        """
    (folder := (path := write("train.py", script)).parent / "data").mkdir()
    within = with_mount(folder, "size=1m")
    with fl.LocalCluster(workers=1) as cluster:
        text, array = output_of(path, cluster.address, folder, within=within).splitlines()
    assert f"{folder}/lines.txt was listed, but cannot be found from host" in text
    assert f"{folder}/rows.npy, but worker {os.uname().nodename} sees no such file" in array


@pytest.mark.parametrize("when", ["fills up", "is full"])
def test_a_full_disk(write, when):
    script = """
        import contextlib, gc, os, sys, numpy as np, feedline as fl, feedline_core.run.memo as memo
        if sys.argv[1] == "is full":
            with open(os.environ["TMPDIR"] + "/ballast", "wb", buffering=0) as ballast:
                ballast.write(bytes(2 << 20))
        memo.default_memory = lambda: 1
        cluster = fl.LocalCluster(workers=1, memory=1)
        ds = fl.Dataset.range(100).map(lambda x: np.full(1 << 14, x))
        for cached in (ds.cache(), ds.cache().distribute(cluster.address)):
            try:
                list(cached)
            except fl.StorageError as error:
                print(error)
        print(len(list(ds.distribute(cluster.address))))
        """
    (folder := (path := write("train.py", script)).parent / "disk").mkdir()
    within = with_mount(folder, "size=1m")
    *errors, count = output_of(path, when, within=within, TMPDIR=str(folder)).splitlines()
    assert [f"spill to {folder}: [Errno 28] No space left" in each for each in errors] == [True] * 2
    assert count == "100"


def test_a_read_only_disk(write):
    script = """
        import feedline as fl
        try:
            list(fl.Dataset.range(3).distribute(processes=1))
        except fl.ServiceError as error:
            print(error)
        """
    (folder := (path := write("train.py", script)).parent / "disk").mkdir()
    said = output_of(path, within=with_mount(folder, "ro"), TMPDIR=str(folder))
    assert f"cannot write in {folder}: Read-only file system. Set TMPDIR" in said
