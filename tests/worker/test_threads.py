"""Each executor has a core, so no library may start a pool of its own there."""

import os

import pytest

import feedline as fl


def threads_after_work(_):
    import cv2
    import numba
    import numpy as np
    import pyarrow

    before = len(os.listdir("/proc/self/task"))
    np.ones((400, 400)) @ np.ones((400, 400))
    cv2.resize(np.ones((2000, 2000), np.uint8), (1500, 1500))
    started = len(os.listdir("/proc/self/task")) - before
    pools = cv2.getNumThreads(), pyarrow.cpu_count(), numba.config.NUMBA_NUM_THREADS
    return started, pools, os.environ["TOKENIZERS_PARALLELISM"]


@pytest.mark.parametrize("embedded", [True, False])
def test_libraries_use_one_thread(embedded, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    ds = fl.Dataset.range(1).map(threads_after_work)
    if embedded:
        found = list(ds.distribute(processes=1))
    else:
        with fl.LocalCluster(workers=1, processes=1) as cluster:
            found = list(ds.distribute(cluster.address))
    assert found == [(0, (1, 1, 1), "false")]
