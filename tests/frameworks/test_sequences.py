"""Real torch and Hugging Face datasets run unchanged through `from_sequence`."""

import random

import datasets
import ml_dtypes
import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils import data

import feedline as fl


def comparable(value):
    """A nest that `==` can compare, dtypes included."""
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(comparable, value))
    if isinstance(value, np.ndarray | np.generic):
        return str(value.dtype), value.shape, value.tolist()
    return value


def same_everywhere(dataset, epoch=0):
    """The distributed stream, which has to be the in-process one."""
    dataset.set_epoch(epoch)
    found = list(dataset.distribute(processes=2))
    assert comparable(found) == comparable(list(dataset))
    return found


class Pictures(data.Dataset):
    def __init__(self, transform=torch.nn.Identity):
        self.pictures = torch.arange(60 * 12, dtype=torch.float32).reshape(60, 3, 4)
        self.transform = transform()

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, index):
        return self.transform(self.pictures[index]), index


class Jitter(torch.nn.Module):
    def forward(self, picture):
        flipped = picture.flip(-1) if random.random() < 0.5 else picture
        return flipped + torch.rand(())


def test_batches_are_those_of_a_data_loader():
    found = same_everywhere(fl.Dataset.from_sequence(Pictures()).batch(8))
    expected = [(x.numpy(), y.numpy()) for x, y in data.DataLoader(Pictures(), batch_size=8)]
    assert comparable(found) == comparable(expected)


def test_torchs_own_datasets_compose():
    parts = [data.TensorDataset(torch.arange(start, start + 10)) for start in (0, 100)]
    subset = data.Subset(data.ConcatDataset(parts), range(5, 15))
    found = same_everywhere(fl.Dataset.from_sequence(subset).shuffle())
    assert sorted(int(x) for (x,) in found) == [*range(5, 10), *range(100, 105)]


def test_bfloat16_survives():
    values = torch.linspace(-3, 3, 40).reshape(20, 2).to(torch.bfloat16)
    ((batch,),) = same_everywhere(fl.Dataset.from_sequence(data.TensorDataset(values)).batch(20))
    assert batch.dtype == ml_dtypes.bfloat16
    assert np.array_equal(batch.view(np.int16), values.view(torch.int16).numpy())


def test_functions_get_tensors_of_their_own():
    pictures = Pictures()
    dataset = fl.Dataset.from_sequence(pictures).filter(lambda x, y: y % 2).cache().repeat(2)
    found = same_everywhere(dataset.map(lambda x, y: x.add_(1).sum()))
    assert found == [(x + 1).sum().item() for x in Pictures().pictures[1::2]] * 2
    assert torch.equal(pictures.pictures, Pictures().pictures)


@pytest.mark.parametrize("prefetch", [0, 2])
def test_a_transform_may_draw_from_torchs_generator(prefetch):
    dataset = fl.Dataset.from_sequence(Pictures(Jitter)).shuffle().prefetch(prefetch)
    before = torch.get_rng_state()
    epochs = [same_everywhere(dataset, epoch) for epoch in (0, 1)]
    assert torch.equal(torch.get_rng_state(), before)
    plain = Pictures().pictures.numpy()
    shifts = {float(x.min() - plain[y].min()) for epoch in epochs for x, y in epoch}
    assert len(shifts) > 110
    torch.manual_seed(123)
    assert comparable(same_everywhere(dataset)) == comparable(epochs[0])


def test_default_collate_as_collate_fn():
    rows = [{"x": torch.full((2,), n / 2), "y": n, "name": str(n)} for n in range(10)]
    found = same_everywhere(
        fl.Dataset.from_sequence(rows).batch(4, collate_fn=data.default_collate)
    )
    expected = [
        {"x": batch["x"].numpy(), "y": batch["y"].numpy(), "name": batch["name"]}
        for batch in data.DataLoader(rows, batch_size=4)
    ]
    assert comparable(found) == comparable(expected)


def test_default_collate_of_tuples_gives_a_list_of_arrays():
    dataset = fl.Dataset.from_sequence(Pictures()).batch(8, collate_fn=data.default_collate)
    expected = [[x.numpy(), y.numpy()] for x, y in data.DataLoader(Pictures(), batch_size=8)]
    assert comparable(same_everywhere(dataset)) == comparable(expected)


def test_a_map_after_default_collate_gets_tensors():
    dataset = fl.Dataset.from_sequence(Pictures()).batch(30, collate_fn=data.default_collate)
    found = same_everywhere(dataset.map(lambda batch: batch[1].float().mean()))
    assert found == [14.5, 44.5]


COLUMNS = {
    "text": [f"row {n}" for n in range(50)],
    "label": list(range(50)),
    "ids": [list(range(1, 2 + n % 5)) for n in range(50)],
    "point": [[n / 2, 1.0] for n in range(50)],
}


@pytest.fixture(params=["in memory", "on disk"])
def stored(request, tmp_path):
    def store(table):
        if request.param == "in memory":
            return table
        table.save_to_disk(tmp_path / "table", num_shards=2)
        return datasets.load_from_disk(tmp_path / "table")

    return store


@pytest.fixture
def table(stored):
    return stored(datasets.Dataset.from_dict(COLUMNS))


def test_rows_are_the_tables_own(table):
    assert same_everywhere(fl.Dataset.from_sequence(table)) == table.to_list()


def test_a_selection_of_rows(table):
    chosen = table.shuffle(seed=1).select(range(20)).remove_columns("point")
    assert same_everywhere(fl.Dataset.from_sequence(chosen)) == list(chosen)


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_formats(table, format):
    rows = fl.Dataset.from_sequence(table.with_format(format))
    (batch,) = same_everywhere(rows.padded_batch(50))
    assert batch["text"].tolist() == COLUMNS["text"]
    assert batch["label"].tolist() == COLUMNS["label"]
    assert batch["point"].tolist() == COLUMNS["point"]
    assert [row[row > 0].tolist() for row in batch["ids"]] == COLUMNS["ids"]
    assert batch["point"].dtype == (np.float32 if format else np.float64)


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_tokens_are_packed(table, format):
    rows = fl.Dataset.from_sequence(table.with_format(format, columns=["ids"])).shuffle()
    packed = np.concatenate([row["ids"] for row in same_everywhere(rows.pack(16))])
    assert sorted(packed[packed > 0]) == sorted(token for ids in COLUMNS["ids"] for token in ids)


def test_a_transform_of_a_table_may_draw(table):
    noisy = table.with_transform(lambda rows: {"noise": torch.rand(len(rows["label"]), 2)})
    found = same_everywhere(fl.Dataset.from_sequence(noisy))
    assert len({row["noise"].tobytes() for row in found}) == 50


def test_images_pass_between_functions(stored):
    images = [Image.new("RGB", (4, 3), (n, 0, 0)) for n in range(12)]
    rows = fl.Dataset.from_sequence(stored(datasets.Dataset.from_dict({"image": images})))
    (batch,) = same_everywhere(rows.map(lambda row: np.asarray(row["image"])).batch(12))
    assert batch.shape == (12, 3, 4, 3)
    assert batch[:, 0, 0, 0].tolist() == list(range(12))
