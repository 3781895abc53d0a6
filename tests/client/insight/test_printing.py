"""What users' code prints and logs on a worker reaches the trainer."""

import logging
import os
import re
import sys
import time

import pytest

import feedline as fl
from feedline import Dataset
from feedline_wire import printing

SOURCE = r"\[worker \S+, process \d+\] "


@pytest.fixture(autouse=True)
def full_allowance(monkeypatch):
    monkeypatch.setattr(printing, "_throttle", printing.Throttle())


def talk(x):
    print("printed", x)
    print("no newline", end="", file=sys.stderr)
    os.write(1, b"native \xff\n")
    logging.getLogger("mine").info("logged %s at 100%%", x)
    logging.getLogger("mine").debug("too fine")
    return True


@pytest.mark.parametrize("transport", ["auto", "grpc"])
@pytest.mark.parametrize("op", [Dataset.map, Dataset.filter])
def test_it_has_arrived_by_the_end_with_its_source(cluster, capsys, caplog, op, transport):
    caplog.set_level(logging.INFO, "mine")
    list(op(Dataset.range(1), talk).distribute(cluster.address, transport=transport))
    out, err = capsys.readouterr()
    assert re.fullmatch(f"{SOURCE}printed 0\n{SOURCE}native \ufffd\n", out)
    assert re.fullmatch(f"{SOURCE}no newline\n", err)
    ((name, level, message),) = caplog.record_tuples
    assert (name, level) == ("mine", logging.INFO)
    assert re.fullmatch(f"{SOURCE}logged 0 at 100%", message)


def test_it_arrives_while_the_function_still_runs(cluster, capsys, tmp_path, eventually):
    def wait_for_trainer(x):
        if x:
            print("waiting")
            while not (tmp_path / "heard").exists():
                time.sleep(0.01)
        return x

    elements = iter(Dataset.range(2).map(wait_for_trainer).distribute(cluster.address))
    assert next(elements) == 0
    eventually(lambda: "waiting" in capsys.readouterr().out)
    (tmp_path / "heard").touch()
    assert list(elements) == [1]


def test_the_last_words_of_a_crash_arrive(cluster, capsys):
    def crash(x):
        print("about to fail", file=sys.stderr)
        os._exit(3)

    with pytest.raises(fl.UserFunctionError):
        list(Dataset.range(1).map(crash).distribute(cluster.address))
    assert "about to fail" in capsys.readouterr().err


def test_another_trainer_hears_nothing(cluster, start, capsys):
    mine = iter(Dataset.counter().filter(bool).distribute(cluster.address))
    next(mine)
    theirs = f"fl.Dataset.range(2).filter(print).distribute({cluster.address!r})"
    assert start("-c", f"import feedline as fl; list({theirs})").communicate()[0].count("]") == 2
    assert capsys.readouterr().out == ""


def test_a_flood_is_cut_and_that_is_said(capsys, caplog):
    with fl.LocalCluster(1) as cluster:
        ds = Dataset.range(50_000).map(lambda x: print("x" * (1 if x else 10**6)))
        assert len(list(ds.distribute(cluster.address))) == 50_000
    lines = capsys.readouterr().out.splitlines()
    assert 100 < len(lines) < 5000
    assert max(map(len, lines)) < 10_000
    assert "Output is limited to 20 lines a second" in caplog.text
