"""Trains on scikit-learn's digits with Lightning, which saves and restores the loader by itself.

python examples/lightning_digits.py checkpoints
python examples/lightning_digits.py checkpoints --resume checkpoints/step=40.ckpt
"""

import argparse

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits

import feedline as fl
from feedline.torch import Loader

parser = argparse.ArgumentParser()
parser.add_argument("folder", help="where checkpoints go")
parser.add_argument("--resume", help="a checkpoint to go on from")
options = parser.parse_args()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(64, 32), torch.nn.ReLU(), torch.nn.Linear(32, 10)
        )

    def training_step(self, batch):
        pixels, labels = batch
        return torch.nn.functional.cross_entropy(self.layers(pixels), labels)

    def validation_step(self, batch):
        pixels, labels = batch
        self.log("accuracy", (self.layers(pixels).argmax(1) == labels).float().mean())

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1, momentum=0.9)


pixels, labels = load_digits(return_X_y=True)
digits = fl.Dataset.from_tensor_slices(((pixels / 16).astype(np.float32), labels))
train, held_out = digits.random_split([0.9, 0.1])

torch.manual_seed(0)
trainer = lightning.Trainer(
    max_epochs=3,
    devices=1,
    logger=False,
    callbacks=ModelCheckpoint(options.folder, "{step}", every_n_train_steps=20, save_top_k=-1),
)
trainer.fit(
    Classifier(),
    Loader(train.shuffle().batch(64).distribute()),
    Loader(held_out.batch(64)),
    ckpt_path=options.resume,
)
trainer.save_checkpoint(f"{options.folder}/final.ckpt")
print(f"\naccuracy {trainer.callback_metrics['accuracy']:.3f}")
