"""The workloads in tf.data service, with a dispatcher and workers in processes of their own."""

import functools
import multiprocessing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from benchmarks.data import FEATURES
from benchmarks.throughput import workloads
from benchmarks.throughput.workloads import BATCH, SIDE, WORKERS, files

Dataset = tf.data.Dataset
service = tf.data.experimental.service
_AUTO = tf.data.AUTOTUNE
_PARALLEL = {"num_parallel_calls": _AUTO, "deterministic": False}
_START_SECONDS = 60


def _serve(ready: Any, dispatcher: str | None) -> None:
    if dispatcher is None:
        server = service.DispatchServer()
        ready.put(server.target)
    else:
        server = service.WorkerServer(service.WorkerConfig(dispatcher.partition("://")[2]))
        ready.put(dispatcher)
    server.join()


def _start_cluster() -> str:
    # A fork spares each server the import. It is safe only before TensorFlow's first op.
    context = multiprocessing.get_context("fork")
    ready, target = context.Queue(), None
    for _ in range(1 + WORKERS):
        context.Process(target=_serve, args=(ready, target), daemon=True).start()
        target = ready.get(timeout=_START_SECONDS)
    return str(target)


def _served(build: Callable[[Path], Dataset]) -> Callable[[Path], Dataset]:
    @functools.wraps(build)
    def pipeline(folder: Path) -> Dataset:
        target = _start_cluster()
        distribute = service.distribute(service.ShardingPolicy.OFF, target, compression=None)
        return build(folder).prefetch(_AUTO).apply(distribute).prefetch(_AUTO)

    return pipeline


def _load(path: tf.Tensor) -> tf.Tensor:
    encoded = tf.io.read_file(path)
    begin, size, _ = tf.image.sample_distorted_bounding_box(
        tf.io.extract_jpeg_shape(encoded), tf.zeros([1, 0, 4]), min_object_covered=0,
        aspect_ratio_range=(3 / 4, 4 / 3), area_range=(0.08, 1), max_attempts=10,
        use_image_if_no_bounding_boxes=True,
    )  # fmt: skip
    window = tf.concat([begin[:2], size[:2]], 0)
    # Feedline does not interpolate chroma either.
    image = tf.io.decode_and_crop_jpeg(encoded, window, channels=3, fancy_upscaling=False)
    return tf.image.random_flip_left_right(tf.cast(tf.image.resize(image, (SIDE, SIDE)), tf.uint8))


@_served
def images(folder: Path) -> Dataset:
    paths = files(folder, "jpg")
    shuffled = Dataset.from_tensor_slices(paths).shuffle(len(paths)).repeat()
    return shuffled.map(_load, **_PARALLEL).batch(BATCH["images"], drop_remainder=True)


@_served
def large(folder: Path) -> Dataset:
    rows = Dataset.from_tensor_slices(workloads.large_arrays()).repeat()
    return rows.batch(BATCH["large"], drop_remainder=True, **_PARALLEL)


@_served
def arrays(folder: Path) -> Dataset:
    rows = Dataset.from_tensor_slices(workloads.labelled_rows())
    return rows.shuffle(len(rows)).repeat().batch(BATCH["arrays"], drop_remainder=True)


@_served
def records(folder: Path) -> Dataset:
    features = {name: tf.io.FixedLenFeature((), dtype) for name, dtype in FEATURES.items()}
    serialized = tf.data.TFRecordDataset(files(folder, "tfrecord")).repeat()
    batches = serialized.batch(BATCH["records"], drop_remainder=True)
    return batches.map(lambda batch: tf.io.parse_example(batch, features), **_PARALLEL)
