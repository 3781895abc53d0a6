"""A source with its own `set_epoch` gets the epoch."""

import pytest

from feedline import Dataset


class Stream:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        yield self.epoch

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.epoch


BUILDERS = {
    "method": lambda stream: Dataset.from_generator(stream.__iter__),
    "closure": lambda stream: Dataset.from_generator(lambda: iter(stream)),
    "argument": lambda stream: Dataset.from_generator(iter, args=(stream,)),
    "sequence": Dataset.from_sequence,
}


@pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)
def test_source_gets_each_epoch(distribute, build):
    ds = distribute(build(Stream()))
    assert [*ds, *ds] == [0, 1]
    ds.set_epoch(7)
    resumed = iter(distribute(build(Stream())))
    resumed.load_state_dict(iter(ds).state_dict())
    assert [*ds, *resumed] == [7, 7]


def test_epoch_that_the_user_has_set_is_kept(distribute):
    stream = Stream()
    for epoch in range(3):
        stream.set_epoch(epoch)
        assert list(distribute(Dataset.from_generator(stream.__iter__))) == [epoch]


def test_source_beneath_a_cache_gets_epoch_0(distribute):
    ds = distribute(Dataset.from_sequence(Stream()).cache())
    ds.set_epoch(3)
    assert list(ds) == [0]


class Curriculum:
    stage = 0

    def set_epoch(self, number):
        self.stage = number

    def __iter__(self):
        yield self.stage


def test_epoch_that_the_user_has_set_is_kept_under_any_attribute_name(distribute):
    source = Curriculum()
    ds = distribute(Dataset.from_generator(source.__iter__))
    for epoch in (1, 2, 7):
        source.set_epoch(epoch)
        assert list(ds) == [epoch]
