"""Instances of `numpy.ndarray` subclasses keep their class and attributes, or raise."""

import enum
import pathlib

import numpy as np
import pytest

import feedline as fl


class Unit(enum.Enum):
    VOLT = "V"


class Signal(np.ndarray):
    """It has no `__array_finalize__`, so NumPy's own copies and pickles lose its attributes."""


def build_signal(index, length=2, **attributes):
    signal = np.full(length, index).view(Signal)
    vars(signal).update({"unit": Unit.VOLT, "rate": (8, [0.5])} | attributes)
    return signal


def summarize(signal):
    return type(signal), signal.tolist(), vars(signal)


@pytest.mark.parametrize(
    "apply",
    [
        lambda ds: ds,
        lambda ds: ds.map(lambda signal: signal).cache(),
        lambda ds: ds.batch(2).filter(len).unbatch(),
        lambda ds: ds.padded_batch(2).unbatch(),
        lambda ds: ds.batch(4).rebatch(num_workers=2).unbatch(),
        lambda ds: ds.map(lambda signal: signal, output_spec=fl.TensorSpec([2], np.int32)),
    ],
    ids=["source", "cache", "batch", "padded_batch", "split_batch", "output_spec"],
)
def test_subclass_keeps_class_and_attributes(run, apply):
    signals = run(apply(fl.Dataset.range(4).map(build_signal)))
    assert list(map(summarize, signals)) == [summarize(build_signal(n)) for n in range(4)]


@pytest.mark.parametrize(
    "build_source",
    [
        lambda signal: fl.Dataset.from_sequence([signal]),
        fl.Dataset.from_tensors,
        lambda signal: fl.Dataset.from_tensor_slices([signal]),
        lambda signal: fl.Dataset.from_tensor_slices(signal).batch(2),
    ],
    ids=["from_sequence", "from_tensors", "sliced_list", "sliced_array"],
)
def test_source_keeps_class_and_attributes(run, build_source):
    (signal,) = run(build_source(build_signal(1)))
    assert summarize(signal) == summarize(build_signal(1))


def test_subclass_attributes_belong_to_their_element():
    first, second = fl.Dataset.range(2).map(build_signal).batch(2).unbatch()
    first.rate[1].clear()
    assert second.rate == (8, [0.5])


def test_attribute_that_is_no_plain_data_is_named_by_service():
    path = pathlib.Path("a.wav")
    dataset = fl.Dataset.range(1).map(lambda n: {"x": build_signal(n, files=[path])})
    assert next(iter(dataset))["x"].files == [path]
    with pytest.raises(fl.SerializationError, match=r"element\['x'\]\.files\[0\] is a pathlib"):
        list(dataset.distribute(processes=2))


@pytest.mark.parametrize("method", ["batch", "padded_batch"])
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda n: build_signal(n, rate=int(n)), r"element\.rate is 0 in one element and 1 in"),
        (lambda n: build_signal(n, gain=2) if n else build_signal(n), r"\.gain is not set in one"),
        (lambda n: build_signal(n) if n else np.zeros(2, int), "Signal"),
        (lambda n: np.matrix([[n, n]]), "class matrix, which an array of rank 3"),
    ],
    ids=["value", "missing", "class", "matrix"],
)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_batch_that_cannot_keep_class_and_attributes_raises(method, build, expected):
    with pytest.raises(fl.DataError, match=expected):
        list(getattr(fl.Dataset.range(2).map(build), method)(2))


def test_ragged_batch_and_pack_refuse_subclass():
    signals = fl.Dataset.range(1, 3).map(lambda n: build_signal(n, length=n))
    for dataset in (signals.ragged_batch(2), signals.pack(4)):
        with pytest.raises(fl.DataError, match=r"Signal.*np\.asarray"):
            list(dataset)


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_matrix_and_record_array_keep_class(run):
    element = np.matrix([[1, 2]]), np.rec.array([(1, 2.5)], names="a,b")
    ((matrix, records),) = run(fl.Dataset.from_sequence([element]))
    assert (type(matrix), matrix.tolist()) == (np.matrix, [[1, 2]])
    assert (type(records), records.b.tolist()) == (np.recarray, [2.5])


@pytest.mark.filterwarnings("ignore:the matrix subclass")
def test_from_tensor_slices_refuses_matrix():
    with pytest.raises(fl.InvalidArgumentError, match=r"np\.matrix.*np\.asarray"):
        fl.Dataset.from_tensor_slices(np.matrix([[1, 2]]))
