"""An embedded cluster's first executors are forks of one process."""

import os
import time

import numpy as np

import feedline as fl


def test_forks_draw_different_numbers_where_nothing_seeds_them(tmp_path):
    def draw(_):
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 30
        while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        return os.getpid(), np.random.rand()

    ds = fl.Dataset.range(64).map(draw, num_parallel_calls=2).distribute(processes=2)
    pids, numbers = zip(*ds, strict=True)
    assert len(set(pids)) == 2
    assert len(set(numbers)) == 64
