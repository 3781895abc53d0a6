"""A trainer that forks harms nothing, and neither do its neighbours."""

import json

import psutil
import pytest

from tests.client.bounds.support import is_gone, linux_only, output_of

pytestmark = linux_only

TRAINER = """
    import json, multiprocessing, os, signal, sys, time, numpy as np, feedline as fl

    def in_fork(work):
        ours, theirs = multiprocessing.Pipe()
        if not (pid := os.fork()):
            signal.alarm(60)
            try:
                theirs.send(work())
            except fl.ServiceError as error:
                theirs.send(str(error))
            sys.exit()  # With every finalizer.
        theirs.close()
        result = ours.recv()
        assert os.waitpid(pid, 0)[1] == 0
        return result

    def firsts(batches):
        return [int(batch[0]) for batch in batches]

    def served(ds):
        if sys.argv[1] == "embedded":
            return ds.distribute(processes=1)
        return ds.distribute(sys.argv[1], transport="grpc")

    ds = served(fl.Dataset.range(600).filter(bool).map(lambda x: np.full(1 << 15, x)))
    short = served(fl.Dataset.range(3).batch(1))
    shared = iter(served(fl.Dataset.range(3).batch(1)))
    handle = shared.string_handle()
    batches = iter(ds)
    kept = next(batches)
    seen = {
        "closing": in_fork(batches.close),
        "writing": in_fork(lambda: firsts([kept.__imul__(7)])),
        "inherited": in_fork(lambda: firsts(batches)),
        "own": in_fork(lambda: firsts(short)),
        "handle": in_fork(lambda: firsts(fl.Iterator.from_string_handle(handle))),
        "threads": in_fork(lambda: len(os.listdir("/proc/self/task"))),
        "trainer": firsts([kept, *batches]),
    }
    print(json.dumps(seen))
    """


@pytest.fixture(scope="module", params=["embedded", "grpc"])
def seen(request, tmp_path_factory):
    script = tmp_path_factory.mktemp("forks") / "train.py"
    script.write_text("if True:" + TRAINER)
    where = request.getfixturevalue("cluster").address if request.param == "grpc" else "embedded"
    return json.loads(output_of(script, where))


def test_the_trainers_stream_is_whole_whatever_its_forks_do(seen):
    assert seen["writing"] == [7]
    assert seen["trainer"] == list(range(1, 600))


def test_an_inherited_iterator_is_refused(seen):
    assert "cannot be read in a fork" in seen["inherited"]


def test_a_fork_reads_datasets_and_handles_of_its_own(seen):
    assert seen["own"] == seen["handle"] == [0, 1, 2]


def test_no_grpc_thread_runs_in_a_fork(seen):
    """Those that gRPC would restart abort a few forks in a hundred."""
    assert seen["threads"] == 1


def test_eight_embedded_clusters_run_at_once(write, start, eventually):
    script = """
        import os, sys, feedline as fl
        n = int(sys.argv[1])
        ds = fl.Dataset.range(50).filter(bool).map(lambda x: (x * n, os.getppid()))
        elements = iter(ds.distribute(processes=1))
        print(next(elements)[1], flush=True)
        input()
        print(sum(x for x, _ in elements))
        """
    path = write("train.py", script)
    trainers = [start(path, n) for n in range(8)]
    supervisors = {psutil.Process(int(each.stdout.readline())) for each in trainers}
    assert len(supervisors) == 8
    for each in trainers:
        print(file=each.stdin, flush=True)
    assert [int(each.communicate()[0]) for each in trainers] == [1224 * n for n in range(8)]
    eventually(lambda: all(map(is_gone, supervisors)), timeout=5)
