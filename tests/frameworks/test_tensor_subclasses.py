"""Instances of `torch.Tensor` subclasses keep their class and attributes."""

import enum
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import feedline as fl
from feedline.torch import Loader
from feedline_core.blocks import origins
from feedline_core.blocks.block import Block
from feedline_core.blocks.codec import Encoding, decode
from feedline_core.blocks.infer import columnize


class Side(enum.Flag):
    LEFT = 1
    RIGHT = 2


class Scan(torch.Tensor):
    __slots__ = ("spacing",)


def build_boxes(index, count=1, canvas_size=(4, 6)):
    rows = [[0.0, 1, index % 3 + 1, 3]] * count
    return tv_tensors.BoundingBoxes(rows, format="XYXY", canvas_size=canvas_size)


def build_sample(index):
    data = torch.arange(24.0).reshape(1, 4, 6) + int(index)
    scan = data.bfloat16().as_subclass(Scan)
    scan.spacing, scan.side = 0.5, Side.LEFT | Side.RIGHT
    scan.metadata = {"affine": torch.eye(2), "size": data.shape, "boxes": [build_boxes(0)]}
    return {
        "image": tv_tensors.Image(data),
        "mask": tv_tensors.Mask(data > 9),
        "video": tv_tensors.Video(data[None]),
        "boxes": build_boxes(index),
        "points": tv_tensors.KeyPoints([[1.0, 2.0]], canvas_size=(4, 6)),
        "parameter": torch.nn.Parameter(data),
        "scan": scan,
    }


def summarize(value):
    if isinstance(value, torch.Tensor):
        attributes = summarize(vars(value)), getattr(value, "spacing", None)
        return type(value), value.dtype, value.requires_grad, value.tolist(), attributes
    if isinstance(value, dict):
        return {key: summarize(item) for key, item in value.items()}
    return list(map(summarize, value)) if isinstance(value, list) else (type(value), value)


@pytest.fixture(scope="module")
def cluster():
    with fl.LocalCluster(workers=2, processes=1) as cluster:
        yield cluster


@pytest.fixture(params=["in-process", "embedded", "address"])
def distribute(request):
    if request.param == "in-process":
        return lambda dataset: dataset
    if request.param == "embedded":
        return lambda dataset: dataset.distribute(processes=1)
    address = request.getfixturevalue("cluster").address
    return lambda dataset: dataset.distribute(address)


@pytest.mark.parametrize(
    "apply",
    [
        lambda ds: ds,
        lambda ds: ds.filter(len).map(dict).cache().map(dict),
        lambda ds: ds.batch(2).filter(len).unbatch().map(dict),
        lambda ds: ds.batch(2, collate_fn=list).flat_map(list),
    ],
    ids=["source", "stages", "batch", "collate_fn"],
)
def test_subclasses_reach_consumer_unchanged(distribute, apply):
    samples = [build_sample(index) for index in range(4)]
    dataset = distribute(apply(fl.Dataset.from_sequence(samples)))
    assert summarize(list(dataset)) == summarize(samples)
    assert summarize(list(Loader(dataset))) == summarize(samples)


def test_tensor_sources_keep_class_and_attributes(distribute):
    sample = build_sample(0)
    for dataset in (
        fl.Dataset.from_tensors(sample),
        fl.Dataset.from_tensor_slices({key: [leaf] for key, leaf in sample.items()}),
        fl.Dataset.from_tensor_slices(sample).batch(1),
    ):
        assert summarize(list(distribute(dataset))) == [summarize(sample)]


def test_parameter_subclass_keeps_class_between_stages(distribute):
    class Gain(torch.nn.Parameter):
        pass

    (gain,) = distribute(fl.Dataset.from_sequence([Gain(torch.ones(1))]).filter(len))
    assert (type(gain), gain.requires_grad) == (Gain, True)


def test_flip_moves_boxes_in_function_and_in_trainer(distribute):
    flip = v2.RandomHorizontalFlip(1.0)
    dataset = fl.Dataset.range(1).map(build_boxes).filter(len).map(flip)
    (boxes,) = Loader(distribute(dataset))
    assert boxes.tolist() == [[5, 1, 6, 3]]
    assert flip(boxes).tolist() == [[0, 1, 1, 3]]


def test_loader_on_device_keeps_class_and_attributes():
    (sample,) = Loader(fl.Dataset.range(1).map(build_sample), device="meta")
    for key, expected in build_sample(0).items():
        moved = sample[key]
        assert (type(moved), moved.device.type) == (type(expected), "meta")
        assert (moved.dtype, moved.requires_grad) == (expected.dtype, expected.requires_grad)
        assert summarize(vars(moved)) == summarize(vars(expected))


def test_padded_batch_keeps_attributes_that_agree():
    (boxes,) = fl.Dataset.range(1, 3).map(lambda n: build_boxes(0, count=n)).padded_batch(2)
    assert (type(boxes), boxes.canvas_size) == (tv_tensors.BoundingBoxes, (4, 6))
    assert boxes.tolist() == [[[0, 1, 1, 3], [0, 0, 0, 0]], [[0, 1, 1, 3], [0, 1, 1, 3]]]


def test_batch_with_differing_attribute_raises():
    dataset = fl.Dataset.from_sequence([build_boxes(0, canvas_size=(n, 6)) for n in (4, 5)])
    with pytest.raises(fl.DataError, match=r"canvas_size is \(4, 6\) in one element and \(5, 6\)"):
        list(dataset.batch(2))


def test_element_spec_describes_data_of_subclass():
    spec = fl.Dataset.range(1).map(build_sample).element_spec
    assert spec["parameter"] == spec["image"] == fl.TensorSpec([None] * 3, np.float32)


def test_decoded_subclass_shares_memory_of_block():
    column = columnize([build_sample(0)["image"]], plain=True)
    memory = Encoding(Block(column, origins.none(1))).to_array()
    (image,) = decode(memory).values.to_list()
    assert np.shares_memory(image.numpy(), memory)


def test_jax_and_tensorflow_adapters_convert_subclasses():
    import tensorflow as tf

    samples = fl.Dataset.range(2).map(build_sample)
    dataset = samples.map(lambda sample: (sample["boxes"], sample["parameter"])).batch(2)
    expected = [leaf.tolist() for leaf in next(iter(dataset))]
    for batches, array_class in (
        (fl.jax.iterator(dataset, jax.devices()[0]), jax.Array),
        (dataset.as_tf_dataset(), tf.Tensor),
    ):
        (batch,) = batches
        assert all(isinstance(leaf, array_class) for leaf in batch)
        assert [np.asarray(leaf).tolist() for leaf in batch] == expected


_SCRIPT = """
import enum, sys, torch, feedline as fl

class Split(enum.Enum):
    TRAIN = 0

class Tagged(torch.Tensor):
    pass

def build_tagged(index):
    tensor = torch.full((2,), int(index)).as_subclass(Tagged)
    tensor.split = Split.TRAIN
    return tensor

def build_image(index):
    from torchvision import tv_tensors
    return tv_tensors.Image(torch.zeros(1, 2, 2))

def get_class_name(batch):
    return type(batch).__name__

tagged = fl.Dataset.range(2).map(build_tagged).filter(len).batch(2).filter(len)
(batch,) = tagged.distribute(sys.argv[1])
assert (type(batch), batch.split, batch.tolist()) == (Tagged, Split.TRAIN, [[0, 0], [1, 1]])

images = fl.Dataset.range(40).map(build_image).batch(2).filter(len)
assert set(images.map(get_class_name).distribute(sys.argv[1])) == {"Image"}
iterator = iter(images.distribute(sys.argv[1]))
for _ in range(2):
    try:
        next(iterator)
    except fl.SerializationError as error:
        print(error)
assert "torchvision" not in sys.modules
"""


def test_trainer_resolves_class_of_main_module_and_imports_none(cluster):
    command = [sys.executable, "-c", _SCRIPT, cluster.address]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Import or define Image before iterating") == 2
