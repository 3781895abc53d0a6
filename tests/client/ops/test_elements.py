"""What an element may hold, who owns it, its spec, and errors in its place."""

import dataclasses
import logging
import re
from collections import OrderedDict, namedtuple

import ml_dtypes
import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import lists, marked, outcomes, unsized

Dataset = fl.Dataset
Pair = namedtuple("Pair", "left right")


@dataclasses.dataclass
class Box:
    items: list


LEAVES = [
    np.arange(6, dtype=np.uint8).reshape(2, 3), np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2)),
    np.array(3), np.float16(1.5), np.array([1.5, -2], ml_dtypes.bfloat16), 7, 2**80, 0.5, True, 1j,
    b"a\0\0", "é\0", "", None, [1, "a", [None]], [], Pair(1, (2, {"x": 3})), OrderedDict(b=1, a=2),
    fl.SparseTensor([[1]], [2.0], [3]), fl.RaggedTensor([1, 2, 3], [0, 1, 3]),
]  # fmt: skip


def test_every_kind_of_leaf_arrives_as_it_was(run):
    found = list(run(Dataset.from_sequence(LEAVES)))
    assert [type(each) for each in found] == [type(each) for each in LEAVES]
    assert [repr(each) for each in found] == [repr(each) for each in LEAVES]


def test_any_object_passes_between_functions(run):
    boxes = Dataset.range(50).map(lambda x: Box([int(x)])).filter(lambda box: box.items[0] % 2)
    assert sorted(run(boxes.shuffle().cache().map(lambda box: box.items[0]))) == [*range(1, 50, 2)]


def test_an_object_cannot_reach_the_trainer_through_the_service():
    dataset = Dataset.range(3).map(lambda x: {"a": (x, Box([]) if x == 1 else None)})
    first, error, last = outcomes(dataset.distribute(processes=2))
    assert (first, last) == ({"a": (0, None)}, {"a": (2, None)})
    assert isinstance(error, fl.SerializationError)
    assert "element['a'][1]" in str(error)


def test_only_a_plain_tuple_is_unpacked(run):
    dataset = Dataset.from_sequence([(1, 2), [1, 2], Pair(1, 2), {"a": 1, "b": 2}])
    assert list(run(dataset.map(lambda *args: len(args)))) == [2, 1, 1, 1]


def test_batching_stacks_leaves(run):
    row = {"int": 1, "list": [0.5, 1.5], "bytes": b"a\0", "str": "b", "half": ml_dtypes.bfloat16(2)}
    (batch,) = run(Dataset.from_sequence([row] * 3).batch(3))
    assert {key: (leaf.shape, leaf.dtype) for key, leaf in batch.items()} == {
        "int": ((3,), np.int64), "list": ((3, 2), np.float64), "bytes": ((3,), object),
        "str": ((3,), object), "half": ((3,), ml_dtypes.bfloat16),
    }  # fmt: skip
    assert (batch["bytes"][0], batch["str"][0]) == (b"a\0", "b")


def spoil(value):
    """Changes every part of it in place. Returns the least number that it held before."""
    if isinstance(value, tuple):
        return min(map(spoil, value))
    before = value.min()
    value[...] = -1
    return before


READ_TWICE = {
    "repeat": lambda ds: ds.repeat(2),
    "cache": lambda ds: ds.cache().repeat(2),
    "materialize": lambda ds: unsized(ds).materialize().shuffle(seed=1).repeat(2),
    "zip": lambda ds: Dataset.zip(*[unsized(ds).cache()] * 2),
    "windows": lambda ds: ds.sliding_window_batch(3),
    "batches": lambda ds: ds.batch(2).cache().rebatch(num_workers=2).repeat(2),
    "unbatch": lambda ds: ds.batch(2).cache().unbatch().repeat(2),
    "flat_map": lambda ds: ds.flat_map(lambda x: [x, x]),
    "twice in a tuple": lambda ds: ds.map(lambda x: (x, x)),
}


SOURCES = {
    "slices": (Dataset.from_tensor_slices, 2),
    "large items": (lambda array: Dataset.from_sequence(list(array)), 20_000),
}


@pytest.mark.parametrize(("source", "width"), SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("arrange", READ_TWICE.values(), ids=READ_TWICE)
def test_changing_an_array_changes_nothing_else(run, arrange, source, width):
    array = np.arange(6)[:, None] * np.ones(width, np.int64)
    dataset = arrange(source(array))
    assert min(run(dataset.map(lambda *leaves: spoil(leaves)))) == 0
    assert min(map(spoil, run(dataset.repeat(2)))) == 0
    assert array.min() == 0


@pytest.mark.parametrize(
    "arrange",
    [lambda ds: ds, Dataset.cache, lambda ds: ds.window(2, 1).flat_map(lambda each: each)],
    ids=["plain", "cache", "window"],
)
def test_changing_an_object_changes_nothing_else(run, arrange):
    def grow(box):
        box.items.append(0)
        return len(box.items)

    boxes = [Box([]) for _ in range(4)]
    assert set(run(arrange(Dataset.from_sequence(boxes)).repeat(2).map(grow))) == {1}
    assert boxes == [Box([])] * 4


def test_a_predicate_cannot_change_the_element(run):
    dataset = Dataset.from_tensor_slices(np.ones((3, 2), int))
    assert lists(run(dataset.filter(spoil).take_while(spoil))) == [[1, 1]] * 3


def test_a_function_may_use_its_buffer_again(run):
    buffer = np.zeros(2, int)

    def fill(x):
        buffer[:] = x
        return buffer

    expected = [[n, n] for n in range(100)]
    assert lists(run(Dataset.range(100).map(fill))) == expected
    assert lists(run(Dataset.from_generator(lambda: map(fill, range(100))))) == expected
    assert lists(run(Dataset.range(1).flat_map(lambda _: map(fill, range(100))))) == expected


def test_slices_do_not_see_later_changes_to_the_array(run):
    array = np.arange(3)
    dataset = run(Dataset.from_tensor_slices(array))
    array[:] = -1
    assert list(dataset) == [0, 1, 2]


def test_every_batch_can_be_kept(run):
    dataset = run(Dataset.range(400).map(lambda x: np.full(8192, x)).batch(4))
    kept = [batch[1:, ::2] for batch in dataset]
    list(dataset)
    del dataset
    list(run(Dataset.range(400).map(lambda x: np.full(8192, -1)).batch(4)))
    assert all((4 * at + np.arange(1, 4) == rows.T).all() for at, rows in enumerate(kept))


def test_a_spec_is_inferred_on_request_and_claims_no_size(run, journal):
    def load(x):
        return {"image": np.zeros((1 + journal.passing(x), 3), np.uint8), "name": "a", "y": 1}

    dataset = run(Dataset.range(9).map(load).batch(1, drop_remainder=True))
    assert len(dataset) == 9
    assert journal.read() == []
    assert dataset.element_spec == {
        "image": fl.TensorSpec([1, None, None], np.uint8),
        "name": fl.TensorSpec([1], str),
        "y": fl.TensorSpec([1], np.int64),
    }
    assert iter(dataset).element_spec == dataset.element_spec
    assert journal.read() == ["0"]


def test_output_spec_converts_and_checks(run):
    spec = fl.TensorSpec([2], np.int32)
    dataset = Dataset.from_sequence([[1, 2], [1], [0.5, 1], [3, 4]]).map(list, output_spec=spec)
    assert run(dataset).element_spec == spec
    assert marked(run(dataset)) == [[1, 2], "error", "error", [3, 4]]
    assert next(iter(run(dataset))).dtype == np.int32


def test_cardinality_length_and_indexing(run):
    dataset = run(Dataset.range(10).shuffle().batch(3))
    assert len(dataset) == dataset.cardinality() == 4
    for _ in range(2):
        assert lists(dataset) == [dataset[at].tolist() for at in range(-4, 0)]
    with pytest.raises(IndexError):
        dataset[4]
    for other, count in ((dataset.repeat(), fl.INFINITE), (unsized(dataset), fl.UNKNOWN)):
        assert other.cardinality() == count
        with pytest.raises(TypeError):
            len(other)


class BadRecord(Exception):
    def __init__(self, number, why):
        super().__init__(f"record {number} is {why}")


def check(x):
    if x % 100 == 3:
        raise BadRecord(x, "torn")
    return x


FAILING = {
    "map": lambda ds: ds.map(check),
    "threads": lambda ds: ds.map(check, 4),
    "random_map": lambda ds: ds.random_map(lambda x, rng: check(x)),
    "filter": lambda ds: ds.filter(lambda x: check(x) >= 0),
    "flat_map": lambda ds: ds.flat_map(lambda x: [check(x)]),
    "inner map": lambda ds: ds.batch(50).flat_map(lambda x: Dataset.from_sequence(x).map(check)),
    "scan": lambda ds: ds.scan(0, lambda state, x: (state, check(x))),
    "take_while": lambda ds: ds.take_while(lambda x: check(x) >= 0),
    "through other ops": lambda ds: unsized(ds.map(check)).unique().map(int).prefetch(4),
}


@pytest.mark.parametrize("fail", FAILING.values(), ids=FAILING)
def test_an_error_takes_its_elements_place(run, fail):
    assert marked(run(fail(Dataset.range(500)))) == [
        "error" if x % 100 == 3 else x for x in range(500)
    ]


def test_an_error_says_what_was_raised_and_where(run):
    errors = outcomes(run(Dataset.range(100, 110).shuffle().map(check)))
    (error,) = (each for each in errors if isinstance(each, fl.UserFunctionError))
    assert (error.original_type, error.original_message) == ("BadRecord", "record 103 is torn")
    assert error.op == "map(check)"
    assert re.search(r"\b3\b.*range", error.origin)
    assert 'raise BadRecord(x, "torn")' in error.traceback


@pytest.mark.parametrize("raised", [StopIteration, SystemExit])
def test_no_exception_passes_for_the_end(run, raised):
    def stop(x):
        if x == 1:
            raise raised
        return x

    assert marked(run(Dataset.range(3).map(stop))) == [0, "error", 2]


def test_an_error_costs_its_batch(run):
    assert marked(run(Dataset.range(6).map(check).batch(2))) == [[0, 1], "error", [4, 5]]


def test_ignored_errors_are_counted_and_logged(run, caplog):
    with caplog.at_level(logging.WARNING, "feedline"):
        iterator = iter(run(Dataset.range(300).map(check).ignore_errors().batch(99)))
        assert np.concatenate(list(iterator)).tolist() == [x for x in range(300) if x % 100 != 3]
    assert iterator.stats().skipped == len(caplog.records) == 3
    assert "element 203 of range" in caplog.text


def test_errors_beyond_max_errors_are_raised(run):
    found = marked(run(Dataset.range(400).map(check).ignore_errors(2)))
    assert found == ["error" if x % 100 == 3 else x for x in range(400) if x not in (3, 103)]


def test_integers_beyond_64_bits_batch_exactly(run):
    (batch,) = run(Dataset.from_sequence([(2**70, [2**70]), (1, [-1])]).batch(2))
    assert [leaf.tolist() for leaf in batch] == [[2**70, 1], [[2**70], [-1]]]


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 has no StringDType")
def test_variable_width_strings_arrive_as_objects(run):
    words = Dataset.from_sequence([np.array(["a", "bc"], "T")] * 2)
    assert lists(run(words)) == [["a", "bc"]] * 2
    (batch,) = run(words.batch(2))
    assert batch.dtype == object and batch.tolist() == [["a", "bc"]] * 2


def test_a_batch_of_records_that_hold_objects_is_refused_by_the_service():
    records = Dataset.from_sequence([np.zeros(1, [("name", object)])] * 2).batch(2)
    with pytest.raises(fl.SerializationError, match="element has the dtype"):
        list(records.distribute(processes=2))


def test_a_mask_is_never_dropped(run):
    hidden = np.ma.array([1, -999], mask=[False, True])
    arrays = Dataset.from_sequence([hidden, hidden])
    for joined in (arrays.batch(2), arrays.padded_batch(2), arrays.ragged_batch(2)):
        with pytest.raises(fl.DataError, match="masked array"):
            list(run(joined))
    with pytest.raises(fl.DataError, match=r"\['x'\] is a masked array"):
        Dataset.from_tensor_slices({"x": hidden})
    assert lists(run(Dataset.from_sequence([np.ma.array([1, 2])]).batch(1))) == [[[1, 2]]]
