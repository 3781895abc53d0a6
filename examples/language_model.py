"""Input for a language model: two sources mixed, tokenized, packed and shared out among ranks.

    torchrun --standalone --nproc-per-node 2 examples/language_model.py web.jsonl code.jsonl run

Each line of the two files has a "text". In place of training, each rank saves its batches in the
folder. `--steps 20 --resume run/state-10.json` goes on from there, with any number of ranks.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import feedline as fl

END_OF_TEXT = 50256

parser = argparse.ArgumentParser()
parser.add_argument("web")
parser.add_argument("code")
parser.add_argument("folder", type=Path)
parser.add_argument("--steps", type=int, default=10, help="the step to stop at")
parser.add_argument("--resume", type=Path, help="a state that an earlier run saved")
options = parser.parse_args()
rank, world_size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


class Tokenize:
    """`map` builds a class once in each process that runs it."""

    def __init__(self, name):
        self.tokenizer = Tokenizer.from_pretrained(name).compile()

    def __call__(self, row):
        return np.array(self.tokenizer.encode(row["text"]).ids, np.int32)


sources = [
    fl.read_jsonl(path, columns=["text"]).shuffle().repeat() for path in (options.web, options.code)
]
ds = (
    fl.Dataset.sample_from_datasets(sources, [0.75, 0.25])
    .map(Tokenize, init_args=("openai-community/gpt2",))
    .pack(128, eos_id=END_OF_TEXT)
    .batch(12)
    .distribute(rank=rank, world_size=world_size)
)

options.folder.mkdir(exist_ok=True)
with iter(ds) as batches:
    if options.resume:
        batches.load_state_dict(json.loads(options.resume.read_text()))
    while (step := batches.position) < options.steps:
        batch = next(batches)  # It has "tokens", "segment_ids" and "positions".
        np.savez(options.folder / f"step-{step:06}-rank-{rank}.npz", **batch)
    if rank == 0:  # Every rank has the same state.
        (options.folder / f"state-{step}.json").write_text(json.dumps(batches.state_dict()))
