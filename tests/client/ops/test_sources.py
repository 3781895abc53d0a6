"""Slices of arrays, and the sources that run a user's code in order."""

import gc
import itertools
import logging
import os
import re
from collections import namedtuple

import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import lists, marked, outcomes

Pair = namedtuple("Pair", "left right")


def test_slices_of_any_nest(run):
    sparse = fl.SparseTensor([[0, 1], [2, 0], [2, 3]], [1.0, 2.0, 3.0], [3, 4])
    ragged = fl.RaggedTensor([1, 2, 3], [0, 2, 2, 3])
    nest = {"pair": Pair(np.arange(6).reshape(3, 2), ["a", "b", "c"]), "more": (sparse, ragged)}
    rows = list(run(fl.Dataset.from_tensor_slices(nest)))
    assert [type(row["pair"]) for row in rows] == [Pair] * 3
    assert [row["pair"].left.tolist() for row in rows] == [[0, 1], [2, 3], [4, 5]]
    assert [row["pair"].right for row in rows] == ["a", "b", "c"]
    assert [row["more"][0].to_dense().tolist() for row in rows] == sparse.to_dense().tolist()
    assert [row["more"][1].tolist() for row in rows] == [[1, 2], [], [3]]


@pytest.mark.parametrize(
    ("nest", "named"),
    [
        ({}, "at least one"),
        ((), "at least one"),
        ({"x": [1, 2], "y": (np.arange(2), 7)}, "tensors['y'][1]"),
        ({"x": [1, 2], "y": Pair([1, 2], [1, 2, 3])}, "tensors['y'].right"),
        ({"x": [[1, 2], [3]]}, "tensors['x']"),
    ],
)
def test_slices_refuse_a_nest_and_name_the_leaf(nest, named):
    with pytest.raises(fl.InvalidArgumentError, match=re.escape(named)):
        fl.Dataset.from_tensor_slices(nest)


def test_slices_of_a_big_array(run):
    array = np.arange(2_000_000, dtype=np.int32).reshape(2000, 1000)
    batches = list(run(fl.Dataset.from_tensor_slices(array).batch(300)))
    assert np.array_equal(np.concatenate(batches), array)


def test_a_mapped_array_travels_as_its_path(run, tmp_path):
    np.save(tmp_path / "rows.npy", np.zeros((4, 2), np.int64))
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r+")
    dataset = run(fl.Dataset.from_tensor_slices(mapped[1:]))
    assert lists(dataset) == [[0, 0]] * 3
    mapped[2] = 7
    assert lists(dataset) == [[0, 0], [7, 7], [0, 0]]


def from_functions(journal, count):
    def init():
        journal.write("init")
        return itertools.islice(itertools.count(), count)

    return fl.Dataset.from_functions(init, next, lambda state: journal.write("finalize"))


def from_generator(journal, count):
    def numbers():
        journal.write("init")
        try:
            yield from itertools.islice(itertools.count(), count)
        finally:
            journal.write("finalize")

    return fl.Dataset.from_generator(numbers)


@pytest.fixture(params=[from_functions, from_generator])
def source(request, journal):
    return lambda count=None: request.param(journal, count)


def test_init_waits_for_the_first_read(run, source, journal):
    dataset = run(source(3))
    unread = iter(dataset)
    unread.close()
    iterator = iter(dataset)
    assert list(run(fl.Dataset.range(2))) == [0, 1]  # Whatever was sent before has arrived.
    assert journal.read() == []
    assert next(iterator) == 0
    assert journal.counts()["init"] == 1


def test_finalize_runs_once_at_the_end_of_each_epoch(run, source, journal):
    dataset = run(source(5000))
    for epochs in (1, 2):
        with iter(dataset) as iterator:
            assert list(iterator) == list(range(5000))
            assert journal.read() == ["init", "finalize"] * epochs
    assert journal.read() == ["init", "finalize"] * 2


def test_finalize_runs_once_for_each_pass(run, source, journal):
    assert list(run(source(2).repeat(3))) == [0, 1] * 3
    assert journal.counts() == {"init": 3, "finalize": 3}


@pytest.mark.parametrize(
    ("ending", "prefetch"), [("close", 0), ("close", 2), ("drop", 0), ("cycle", 2)]
)
def test_finalize_runs_when_reading_stops(run, source, journal, eventually, ending, prefetch):
    dataset = run(source().prefetch(prefetch))
    iterator = iter(dataset)
    assert [next(iterator) for _ in range(50)] == list(range(50))
    assert journal.read() == ["init"]
    if ending == "close":
        iterator.close()
        iterator.close()
    elif ending == "drop":
        del iterator
    else:
        cycle = [iterator]
        cycle.append(cycle)
        del iterator, cycle
        gc.collect()
    eventually(lambda: journal.read() == ["init", "finalize"])


def test_finalize_runs_when_take_ends_the_stream(run, source, journal, eventually):
    iterator = iter(run(source().take(3)))
    assert list(iterator) == [0, 1, 2]
    eventually(lambda: journal.read() == ["init", "finalize"])


def test_finalize_runs_for_each_inner_dataset(run, journal, eventually):
    dataset = fl.Dataset.range(3).interleave(lambda _: from_functions(journal, None), 3)
    assert list(run(dataset.take(6))) == [0, 0, 0, 1, 1, 1]
    eventually(lambda: journal.counts() == {"init": 3, "finalize": 3})


def test_inferring_the_spec_finalizes_too(run, source, journal):
    assert run(source()).element_spec == fl.TensorSpec((), np.int64)
    assert journal.read() == ["init", "finalize"]


def failing_finalize(count):
    def finalize(state):
        raise OSError("the socket was closed already")

    return fl.Dataset.from_functions(
        lambda: itertools.islice(itertools.count(), count), next, finalize
    )


def test_an_error_in_finalize_at_the_end_is_logged(run, caplog):
    with caplog.at_level(logging.WARNING, "feedline"):
        assert list(run(failing_finalize(3))) == [0, 1, 2]
    assert "the socket was closed already" in caplog.text


def test_an_error_in_finalize_on_close_is_logged(caplog):
    with iter(failing_finalize(None)) as iterator:
        next(iterator)
    assert "the socket was closed already" in caplog.text


def test_a_failed_init_is_raised_and_not_finalized(run, journal):
    dataset = fl.Dataset.from_functions(lambda: 1 / 0, next, journal.write)
    (error,) = outcomes(run(dataset))
    assert error.original_type == "ZeroDivisionError"
    assert journal.read() == []


def test_from_functions_goes_on_after_an_error_in_next(run):
    def read(state):
        number = next(state)
        if number == 2:
            raise ValueError("a bad record")
        return number

    dataset = fl.Dataset.from_functions(lambda: iter(range(5)), read, lambda state: None)
    assert marked(run(dataset)) == [0, 1, "error", 3, 4]


def test_a_generator_ends_with_its_exception(run):
    def numbers():
        yield from (0, 1)
        raise ValueError("a bad record")

    assert marked(run(fl.Dataset.from_generator(numbers))) == [0, 1, "error"]


def test_a_generator_goes_on_after_an_element_that_misses_its_spec(run):
    dataset = fl.Dataset.from_generator(
        lambda: iter([[0], [1, 1], [2], [3]]), fl.TensorSpec([1], np.int64)
    )
    assert marked(run(dataset)) == [[0], "error", [2], [3]]


def test_a_generator_runs_once_in_one_process(run):
    def numbers(count):
        yield from ((number, os.getpid()) for number in range(count))

    rows = list(run(fl.Dataset.from_generator(numbers, args=(20_000,))))
    assert [number for number, _ in rows] == list(range(20_000))
    assert len({pid for _, pid in rows}) == 1


def test_a_generator_that_is_used_up_is_not_an_empty_epoch():
    once = (number for number in range(3))
    dataset = fl.Dataset.from_generator(lambda: once)
    assert list(dataset) == [0, 1, 2]
    with pytest.raises(fl.UserFunctionError, match="already used up"):
        list(dataset)


def test_arguments_and_patterns_may_be_any_iterable(tmp_path):
    assert list(fl.Dataset.from_generator(range, args=np.array([1, 3]))) == [1, 2]
    (path := tmp_path / "a.txt").touch()
    for patterns in (tmp_path.glob("*"), np.array([str(path)]), {path}):
        assert list(fl.Dataset.list_files(patterns)) == [str(path)]


def test_a_memory_mapped_array_is_a_sequence(run, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(6).reshape(3, 2))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert lists(run(fl.Dataset.from_sequence(rows[1:]))) == [[2, 3], [4, 5]]


def test_a_generator_is_not_drawn_beyond_what_is_taken(run, journal):
    ds = fl.Dataset.from_generator(lambda: map(journal.passing, range(999)))
    assert lists(run(ds.map(abs).batch(2).take(3))) == [[0, 1], [2, 3], [4, 5]]
    assert journal.has_each_once(6)
