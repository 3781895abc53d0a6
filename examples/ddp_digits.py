"""Trains on scikit-learn's digits with DistributedDataParallel, and resumes where it stopped.

    torchrun --standalone --nproc-per-node 2 examples/ddp_digits.py run.pt --crash-at 40
    torchrun --standalone --nproc-per-node 2 examples/ddp_digits.py run.pt

The second run ends with the weights that a run with no crash would have.
"""

import argparse
import os
import signal
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from sklearn.datasets import load_digits

import feedline as fl
from feedline.torch import Loader

parser = argparse.ArgumentParser()
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--crash-at", type=int, help="a step after which the ranks kill themselves")
options = parser.parse_args()


def add_noise(pixels, label, rng):
    return pixels + rng.normal(0, 0.05, pixels.shape).astype(np.float32), label


def save(checkpoint):
    partial = options.checkpoint.with_suffix(".partial")
    torch.save(checkpoint, partial)
    partial.replace(options.checkpoint)  # A kill leaves the old file or the new one.


dist.init_process_group("gloo")
rank = dist.get_rank()

pixels, labels = load_digits(return_X_y=True)
pixels = (pixels / 16).astype(np.float32)
ds = fl.Dataset.from_tensor_slices((pixels, labels)).shuffle().random_map(add_noise)
# 64 is the global batch: each rank gets its rows of it.
loader = Loader(ds.batch(64).distribute(rank=rank, world_size=dist.get_world_size()))

torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

step = first_epoch = 0
if options.checkpoint.exists():
    saved = torch.load(options.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    loader.load_state_dict(saved["data"])
    step, first_epoch = saved["step"], saved["data"]["epoch"]
    if rank == 0:
        print(f"resumed after step {step}")

parallel = torch.nn.parallel.DistributedDataParallel(model)
for epoch in range(first_epoch, options.epochs):
    loader.set_epoch(epoch)
    for x, y in loader:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(parallel(x), y).backward()
        optimizer.step()
        step += 1
        # The loader's state is the same on every rank, so one of them saves it.
        if rank == 0 and (step % 12 == 0 or step == options.epochs * len(loader)):
            parts = {"model": model, "optimizer": optimizer, "data": loader}
            save({"step": step} | {name: part.state_dict() for name, part in parts.items()})
        if step == options.crash_at:
            os.kill(os.getpid(), signal.SIGKILL)

if rank == 0:
    guesses = model(torch.from_numpy(pixels)).argmax(1).numpy()
    print(f"accuracy {(guesses == labels).mean():.3f}")
dist.destroy_process_group()
