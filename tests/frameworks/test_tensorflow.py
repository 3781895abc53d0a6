import collections

import keras
import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import feedline as fl

Pair = collections.namedtuple("Pair", "x y")


def test_specs_and_values_cross():
    rows = {
        "pair": Pair(np.ones((4, 3), np.float32), np.arange(4)),
        "half": np.ones(4, ml_dtypes.bfloat16),
        "text": ["é", "b", "c", "d"],
        "bytes": [b"a\0", b"", b"c", b"d"],
    }
    ds = fl.Dataset.from_tensor_slices(rows).batch(2, drop_remainder=True).as_tf_dataset()
    assert ds.element_spec == {
        "pair": Pair(tf.TensorSpec([2, 3], tf.float32), tf.TensorSpec([2], tf.int64)),
        "half": tf.TensorSpec([2], tf.bfloat16),
        "text": tf.TensorSpec([2], tf.string),
        "bytes": tf.TensorSpec([2], tf.string),
    }
    first, second = ds.as_numpy_iterator()
    assert first["text"].tolist() == ["é".encode(), b"b"]
    assert first["bytes"].tolist() == [b"a\0", b""]
    assert second["pair"].y.tolist() == [2, 3]


def test_python_values_cross():
    ds = fl.Dataset.from_sequence([1, 2]).map(lambda x: (x, [0.5] * x, "a" * x, None))
    _, (number, items, text, nothing) = ds.as_tf_dataset()
    assert (number.dtype, items.numpy().tolist(), text, nothing) == (
        tf.int64,
        [0.5] * 2,
        "aa",
        None,
    )


def test_sparse_and_ragged_tensors_are_tensorflows_own():
    sparse = fl.SparseTensor([[0, 1], [2, 4]], ["a", "b"], [3, 5])
    nested = fl.RaggedTensor(fl.RaggedTensor([1, 2, 3], [0, 1, 3]), [0, 2, 2, 2])
    wide = fl.RaggedTensor(np.ones((2, 2)), np.array([0, 0, 2, 2], np.int32))
    rows = fl.Dataset.from_tensor_slices((sparse, nested, wide))
    ds = rows.batch(3).as_tf_dataset()
    assert ds.element_spec[0] == tf.SparseTensorSpec([None, 5], tf.string)
    ((got_sparse, got_nested, got_wide),) = ds
    assert got_sparse.indices.numpy().tolist() == sparse.indices.tolist()
    assert (got_nested.to_list(), got_wide.to_list()) == (nested.tolist(), wide.tolist())
    assert next(iter(rows.as_tf_dataset()))[1].to_list() == [[1], [2, 3]]
    assert list(rows.take(0).batch(3).as_tf_dataset()) == []


def test_cardinality():
    ds = fl.Dataset.range(5)
    found = [each.as_tf_dataset().cardinality() for each in (ds, ds.repeat(), ds.filter(np.any))]
    assert found == [5, tf.data.INFINITE_CARDINALITY, tf.data.UNKNOWN_CARDINALITY]
    assert list(ds.repeat().as_tf_dataset().take(6).as_numpy_iterator()) == [0, 1, 2, 3, 4, 0]


def test_tensors_are_the_delivered_memory_and_keep_it(monkeypatch):
    addresses, plain = [], fl.Iterator.__next__

    def noting(self):
        addresses.append((batch := plain(self)).ctypes.data)
        return batch

    monkeypatch.setattr(fl.Iterator, "__next__", noting)
    ds = fl.Dataset.range(60).map(lambda x: np.full(1 << 17, x)).batch(2).distribute(processes=1)
    kept = [np.from_dlpack(batch) for at, batch in enumerate(ds.as_tf_dataset()) if at % 3 == 0]
    assert [batch.ctypes.data for batch in kept] == addresses[::3]
    assert [np.unique(batch).tolist() for batch in kept] == [[at, at + 1] for at in range(0, 60, 6)]


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("chosen", [None, 5])
def test_each_epoch_of_fit_is_the_datasets_next(known, chosen):
    def build():
        ds = fl.Dataset.range(1, 13).shuffle()
        ds = (ds if known else ds.filter(np.any)).batch(4)
        if chosen:
            ds.set_epoch(chosen)
        return ds

    seen = []

    class Recorder(keras.Model):
        def call(self, batch):
            return batch

        def train_step(self, batch):
            tf.numpy_function(lambda rows: seen.append(rows.tolist()), [batch], [])
            return {}

    (model := Recorder()).compile(jit_compile=False)
    model.fit(build().as_tf_dataset(), epochs=3, shuffle=False, verbose=0)
    twin = build()
    assert seen == [batch.tolist() for _ in range(3) for batch in twin]


def test_errors_keep_their_message():
    ds = fl.Dataset.from_sequence(["1", "two"]).map(int).as_tf_dataset()
    with pytest.raises(tf.errors.OpError, match="element 1 of from_sequence"):
        list(ds)


def test_an_element_that_an_inferred_spec_cannot_hold_is_not_cast():
    ds = fl.Dataset.range(2).map(lambda x: {"a": 0.5 if x else 1}).as_tf_dataset()
    with pytest.raises(tf.errors.OpError, match=r"element\['a'\] does not fit"):
        list(ds)


@pytest.mark.parametrize(
    "ds", [fl.Dataset.range(4).window(2), fl.Dataset.range(4).map(lambda _: object())]
)
def test_what_tensorflow_cannot_hold_is_refused_at_once(ds):
    with pytest.raises(fl.InvalidTypeError, match="TensorFlow cannot take"):
        ds.as_tf_dataset()
