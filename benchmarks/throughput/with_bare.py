"""The limit: loops that do only the essential work, and hand nothing to a trainer.

Each runs in as many processes as the others have workers, and their rates are summed.
"""

import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain, count, cycle, repeat
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.throughput import workloads
from benchmarks.throughput.workloads import BATCH, SIDE, files

_FRAME_BYTES = 1 << 20


def images(folder: Path) -> Iterator[np.ndarray]:
    """With a full decode."""
    import cv2
    import simplejpeg

    cv2.setNumThreads(0)
    batch = np.empty((BATCH["images"], SIDE, SIDE, 3), np.uint8)
    paths = cycle(files(folder, "jpg"))
    while True:
        for row, path in zip(batch, paths, strict=False):
            image = simplejpeg.decode_jpeg(Path(path).read_bytes(), fastupsample=True)
            left, top, right, bottom = workloads.random_box(image.shape[1], image.shape[0])
            cv2.resize(image[top:bottom, left:right], (SIDE, SIDE), row)
        yield batch


def large(folder: Path) -> Iterator[np.ndarray]:
    rows, size = workloads.large_arrays(), BATCH["large"]
    batch = rows[:size].copy()
    for start in cycle(range(0, len(rows), size)):
        batch[...] = rows[start : start + size]
        yield batch


def remote(folder: Path) -> Iterator[np.ndarray]:
    """One gRPC stream of ready-made frames, with default options, that nobody puts together."""
    import grpc

    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    context.Process(target=_serve_frames, args=(ports,), daemon=True).start()
    address = f"127.0.0.1:{ports.get()}"
    channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
    batch, received = np.empty((BATCH["large"], SIDE, SIDE, 3), np.uint8), 0
    for frame in channel.unary_stream("/Bare/Frames")(b""):
        batches, received = divmod(received + len(frame), batch.nbytes)
        yield from repeat(batch, batches)


def _serve_frames(ports: Any) -> None:
    import grpc

    frames = grpc.unary_stream_rpc_method_handler(lambda *_: repeat(bytes(_FRAME_BYTES)))
    handler = grpc.method_handlers_generic_handler("Bare", {"Frames": frames})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    ports.put(port)
    server.wait_for_termination()


def small(folder: Path) -> Iterator[int]:
    return map(workloads.increment, count())


def arrays(folder: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    features, labels = workloads.labelled_rows()
    for rows in workloads.shuffled_batches(len(labels)):
        yield features.take(rows, axis=0), labels.take(rows)


def records(folder: Path) -> Iterator[dict[str, np.ndarray]]:
    """Feedline's own parser, on records that are in memory and have been checked."""
    import feedline as fl

    batches = fl.read_tfrecord(files(folder, "tfrecord")[0]).batch(BATCH["records"], True)
    return iter(batches.cache().repeat().parse_example(workloads.scalar_features()))


def python(folder: Path) -> Iterator[np.ndarray]:
    lines = chain.from_iterable(map(open, cycle(files(folder, "txt"))))
    return map(np.array, batched(map(workloads.tokenize, lines), BATCH["python"], strict=False))
