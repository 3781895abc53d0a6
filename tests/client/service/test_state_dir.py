import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from tests.client.ops.support import lists


def test_registered_datasets_and_names_outlive_the_dispatcher(tmp_path, start):
    def named(name, size):
        return Dataset.range(size).filter(bool).materialize(name)

    with fl.LocalCluster(1, state_dir=tmp_path / "state") as cluster:
        address, table = cluster.address, np.arange(200_000)
        kept, ended = (
            fl.register_dataset(address, Dataset.from_tensor_slices(table).skip(199_998 + at))
            for at in range(2)
        )
        fl.unregister_dataset(address, ended)
        for name in ("kept", "ended"):
            ds = f"fl.Dataset.range(3).filter(bool).materialize({name!r}).distribute({address!r})"
            assert start("-c", f"import feedline as fl; list({ds})").wait() == 0
        fl.unshare(address, "ended")
        cluster.kill_worker()
        cluster.restart_dispatcher()
        cluster.add_worker()
        assert lists(fl.from_dataset_id(address, kept)) == [199_998, 199_999]
        with pytest.raises(fl.UnknownDatasetError):
            fl.from_dataset_id(address, ended)
        with pytest.raises(fl.InvalidArgumentError, match="materialized as 'kept'"):
            list(named("kept", 4).distribute(address))
        assert lists(named("ended", 4).distribute(address)) == [1, 2, 3]
        assert not any(path.stat().st_mode & 0o077 for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("width", [1, 20_000])
def test_each_element_goes_to_one_holder_whenever_the_dispatcher_is_killed(
    tmp_path, eventually, width
):
    ds = Dataset.range(900).filter(lambda x: x % 3).shuffle(50).map(lambda x: np.full(width, x))
    found = []
    with fl.LocalCluster(1, state_dir=tmp_path) as cluster, ThreadPoolExecutor(3) as pool:
        owner = iter(ds.distribute(cluster.address))
        holders = [fl.Iterator.from_string_handle(owner.string_handle()) for _ in range(3)]
        readings = [pool.submit(found.extend, (x[0] for x in holder)) for holder in holders]
        for count in (20, 150, 300):
            eventually(lambda count=count: len(found) >= count)
            cluster.restart_dispatcher()
        assert [reading.result() for reading in readings] == [None] * 3
        owner.initialize()
        assert (len(next(holders[0])), holders[0].epoch) == (width, 1)
    assert sorted(found) == [x for x in range(900) if x % 3]


def test_a_folder_in_use_or_of_a_later_version_is_refused(tmp_path):
    with (
        fl.LocalCluster(0, state_dir=tmp_path),
        pytest.raises(fl.ServiceError, match="no other dispatcher"),
    ):
        fl.LocalCluster(0, state_dir=tmp_path)
    with closing(sqlite3.connect(tmp_path / "dispatcher.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(fl.ServiceError, match="format version 99"):
        fl.LocalCluster(0, state_dir=tmp_path)
