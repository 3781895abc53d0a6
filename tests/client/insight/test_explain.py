import os
import pty
import termios

import pytest

from feedline import Dataset


def stages(ds):
    """For each stage, how it runs and the first word of each op."""
    found = []
    for line in ds.explain().splitlines():
        if line.startswith("Stage"):
            found.append([line.partition(": ")[2]])
        else:
            found[-1].append(line.split()[0])
    return found


def test_stages_and_which_are_serial():
    ds = Dataset.range(9).shuffle().filter(bool).scan(0, divmod).map(abs).batch(2)
    assert stages(ds.distribute("127.0.0.1:1").map(len)) == [
        ["parallel, on the workers", "range", "shuffle", "filter(bool)"],
        ["serial, on one executor", "scan(divmod)"],
        ["parallel, on the workers", "map(abs)", "batch"],
        ["in this process", "receive"],
        ["in this process", "map(len)"],
    ]


def test_it_runs_no_function_and_uses_up_no_epoch():
    ds = Dataset.from_generator(lambda: 1 / 0).cache().take(3)
    assert stages(ds)[0] == ["serial, in this process", "from_generator(<lambda>)"]
    assert repr(ds.explain()) == ds.explain()
    assert iter(ds).epoch == 0


@pytest.mark.parametrize("where", ["", ".distribute(processes=1)"])
def test_materialize_shows_progress_on_a_terminal(start, where):
    script = (
        "import time, feedline as fl\n"
        "ds = fl.Dataset.range(150).filter(lambda x: time.sleep(0.01) or True)\n"
        f"print(len(ds{where}.materialize()))"
    )
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    shown, piped = start("-c", script, stderr=terminal), start("-c", script)
    assert shown.communicate()[0] == "150\n"
    assert piped.communicate() == ("150\n", "")
    assert "materialize: 150 elements" in os.read(screen, 1 << 16).decode()
    os.close(screen)
    os.close(terminal)


def test_a_progress_bar_leaves_multiprocessing_alone(start):
    script = (
        "import multiprocessing, psutil, feedline as fl;"
        "len(fl.Dataset.range(9).filter(bool).materialize());"
        "print(psutil.Process().children(), multiprocessing.get_start_method(allow_none=True))"
    )
    assert start("-c", script).communicate() == ("[] None\n", "")
