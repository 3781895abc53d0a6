"""Wherever Lightning saves a checkpoint, the resumed run trains on the batches that were left."""

import json
import sys

import lightning
import numpy as np
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

import feedline as fl
from feedline.torch import Loader
from tests.examples.support import torchrun

pytestmark = pytest.mark.filterwarnings("ignore")
each_length = pytest.mark.parametrize("known", [True, False], ids=["known", "unknown"])


def numbers(known):
    ds = fl.Dataset.range(1, 13).shuffle()
    return (ds if known else ds.filter(np.any)).batch(3)


def stream(known, steps=4):
    ds = numbers(known)
    return [batch.tolist() for _ in range(3) for batch in list(ds)[:steps]]


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(())), []

    def training_step(self, batch):
        self.seen.append(batch.tolist())
        return self.weight * batch.sum()

    def validation_step(self, batch):
        assert len(batch) == 3

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def fit(known, resume=None, validates=False, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 3, "enable_checkpointing": "callbacks" in options} | options
    trainer = lightning.Trainer(accelerator="cpu", **quiet, **options)
    held_out = Loader(numbers(known)) if validates else None
    trainer.fit(model := Recorder(), Loader(numbers(known)), held_out, ckpt_path=resume)
    return trainer, model.seen


@each_length
def test_lightnings_epochs_are_the_datasets(known):
    trainer, seen = fit(known)
    assert seen == stream(known)
    assert trainer.num_training_batches == (4 if known else float("inf"))


@each_length
@pytest.mark.parametrize("validates", [False, True], ids=["", "validating"])
@pytest.mark.parametrize("limit", [1.0, 3])
@pytest.mark.parametrize("when", ["every_n_train_steps", "every_n_epochs"])
def test_every_checkpoint_resumes_exactly(known, validates, limit, when, tmp_path):
    options = {"validates": validates, "limit_train_batches": limit}
    saving = ModelCheckpoint(tmp_path, "{step}", save_top_k=-1, **{when: 1})
    _, whole = fit(known, callbacks=saving, **options)
    assert whole == stream(known, 3 if limit == 3 else 4)
    saved = {int(path.stem.removeprefix("step=")): path for path in tmp_path.iterdir()}
    assert len(saved) >= 3
    found = {step: fit(known, path, **options)[1] for step, path in saved.items()}
    assert found == {step: whole[step:] for step in saved}


@each_length
@pytest.mark.parametrize("stops", [(2, 7), (4, 5), (5, 8)])
def test_runs_that_end_at_max_steps_join_up(known, stops, tmp_path):
    seen, path = [], None
    for stop in (*stops, 12):
        trainer, part = fit(known, path, max_steps=stop, max_epochs=-1)
        trainer.save_checkpoint(path := tmp_path / f"{stop}.ckpt")
        seen += part
    assert seen == stream(known)


@each_length
def test_predictions_come_in_order(known):
    class Echo(Recorder):
        def predict_step(self, batch):
            return batch

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    found = trainer.predict(Echo(), Loader(numbers(known)))
    assert [batch.tolist() for batch in found] == stream(known)[:4]


RANK = """
import json, sys
import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from feedline.torch import Loader
from tests.frameworks.test_lightning import Recorder, numbers

class Rank(Recorder):
    def train_dataloader(self):
        place = {"rank": self.trainer.global_rank, "world_size": self.trainer.world_size}
        return Loader(numbers(True).distribute(processes=1, **place))

folder, runs = sys.argv[1], []
for resume in (None, f"{folder}/step=5.ckpt"):
    saving = ModelCheckpoint(folder, "{step}", every_n_train_steps=5, save_top_k=-1)
    trainer = lightning.Trainer(
        accelerator="cpu", devices=2, max_epochs=3, logger=False, callbacks=saving
    )
    trainer.fit(model := Rank(), ckpt_path=resume)
    runs.append(model.seen)
with open(f"{folder}/{trainer.global_rank}.json", "w") as file:
    json.dump(runs, file)
"""


def test_ranks_share_each_batch_and_resume_together(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.chdir(pytestconfig.rootpath)
    torchrun(2, "--no-python", sys.executable, "-c", RANK, tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    runs = zip(*ranks, strict=True)
    whole, resumed = ([a + b for a, b in zip(*run, strict=True)] for run in runs)
    assert (whole, resumed) == (stream(True), stream(True)[5:])
