import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import feedline as fl
from feedline import Dataset
from tests.client.iterators.support import first


@pytest.mark.parametrize("shared", [False, True])
def test_next_is_safe_from_threads_and_the_end_stays(cluster, shared):
    elements = iter(Dataset.range(2000).filter(bool).distribute(cluster.address))
    if shared:
        elements.string_handle()
    with ThreadPoolExecutor(4) as pool:
        found = [x for own in pool.map(first, [elements] * 4) for x in own]
    assert sorted(found) == list(range(1, 2000))
    assert not any(elements.get_next_as_optional().has_value() for _ in range(3))


def test_an_optional_tells_none_from_nothing():
    elements = iter(Dataset.from_sequence([None]))
    assert elements.get_next_as_optional().get_value() is None
    with pytest.raises(fl.InvalidArgumentError, match="has ended"):
        elements.get_next_as_optional().get_value()


def test_an_iterator_keeps_its_functions_alive():
    def double(x):
        return 2 * x

    elements, function = iter(Dataset.range(3).map(double)), weakref.ref(double)
    del double
    gc.collect()
    assert first(elements) == [0, 2, 4]
    del elements
    gc.collect()
    assert function() is None


@pytest.mark.parametrize("how", ["in-process", "distributed", "shared"])
def test_dropped_iterators_leave_nothing(how, eventually):
    with fl.LocalCluster(1) as cluster:
        ds = Dataset.counter().filter(bool).batch(2)
        ds = ds.prefetch() if how == "in-process" else ds.distribute(cluster.address)
        processes = [psutil.Process(), *map(psutil.Process, cluster.worker_pids)]

        def use(count):
            for _ in range(count):
                elements = iter(ds)
                assert how != "shared" or elements.string_handle()
                assert next(elements).tolist() == [1, 2]

        def usage():
            gc.collect()
            objects = sum("feedline" in repr(type(each)) for each in gc.get_objects())
            return objects, threading.active_count(), *(each.num_fds() for each in processes)

        use(20)
        before = usage()
        use(150)
        # Pooled buffers and messages in transit vary the object count. A leak would add 150.
        limits = [before[0] + 10, *(count + 3 for count in before[1:])]
        eventually(lambda: all(now <= limit for now, limit in zip(usage(), limits, strict=True)))
