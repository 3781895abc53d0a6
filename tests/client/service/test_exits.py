import os
import signal

import psutil
import pytest

SCRIPT = """
    import signal, sys, time, numpy as np, feedline as fl

    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    def slow(x):
        time.sleep(600 if x > 3 else 0.03)
        return np.zeros(1 << 20)

    cluster = fl.LocalCluster() if sys.argv[2] == "cluster" else None
    ds = fl.Dataset.counter().filter(bool).map(slow).distribute(cluster and cluster.address)
    for batch in ds:
        print("reading", flush=True)
        if sys.argv[1] in ("break", "raise"):
            input()
            if sys.argv[1] == "break":
                break
            raise RuntimeError("the trainer's own")
    """


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("where", ["embedded", "cluster"])
@pytest.mark.parametrize(
    ("how", "last_line"),
    [
        ("break", None),
        ("raise", "RuntimeError: the trainer's own"),
        ("SIGINT", "KeyboardInterrupt"),
        ("SIGKILL", None),
    ],
)
def test_nothing_is_left_and_nothing_is_said(write, start, eventually, where, how, last_line):
    trainer = start(write("train.py", SCRIPT), how, where, start_new_session=True)
    assert trainer.stdout.readline() == "reading\n"
    children = psutil.Process(trainer.pid).children(recursive=True)
    assert len(children) >= 2
    if how.startswith("SIG"):
        os.killpg(trainer.pid, getattr(signal, how))
    out, errors = trainer.communicate("\n", timeout=30)
    assert set(out.split()) <= {"reading"}
    unindented = [line for line in errors.splitlines() if not line.startswith(" ")]
    assert unindented == (["Traceback (most recent call last):", last_line] if last_line else [])
    eventually(lambda: all(map(is_gone, children)))


def test_importing_loads_no_optional_dependency_and_no_grpc(start):
    script = "import sys, feedline; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(start("-c", script).communicate()[0].split())
    heavy = {"grpc", "PIL", "cv2", "simplejpeg", "numba", "pyarrow", "fsspec", "crc32c", "torch"}
    assert "feedline" in loaded
    assert not loaded & heavy
