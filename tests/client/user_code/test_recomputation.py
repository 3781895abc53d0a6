"""Caches and resumes never mix two versions of the data."""

import dataclasses
import functools
import operator
import os
import pathlib

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset


@pytest.mark.parametrize("fault", ["kill_worker", "restart_dispatcher"])
@pytest.mark.parametrize("is_changed", [False, True])
def test_cache_filled_again_after_fault_raises_if_it_differs(tmp_path, fault, is_changed):
    path = tmp_path / "version"
    path.write_text("old")
    versions = Dataset.range(200).sleep(1000).map(lambda x: (x, path.read_text() if x > 5 else ""))
    expected = list(versions)
    with fl.LocalCluster(workers=1) as cluster:
        ds = versions.cache().sleep(20_000).distribute(cluster.address)
        iterator = iter(ds)
        rows = [next(iterator) for _ in range(20)]
        path.write_text("new" if is_changed else "old")
        getattr(cluster, fault)()
        cluster.add_worker()
        if is_changed:
            with pytest.raises(fl.NondeterminismError, match="cache"):
                rows += iterator
        else:
            rows += iterator
            assert len(rows) == 200
        assert rows == expected[: len(rows)]


def test_partly_filled_cache_holds_one_version(distribute):
    settings = {"version": 1}
    ds = distribute(Dataset.range(3000).sleep(100).map(lambda _: settings["version"]).cache())
    with iter(ds) as iterator:
        next(iterator)
    settings["version"] = 2
    assert len({*ds, *ds}) == 1


def test_partly_filled_cache_of_function_that_changes_its_state_is_continued():
    calls = []
    ds = Dataset.range(500).map(lambda x: calls.append(int(x)) or x).cache()
    next(iter(ds))
    assert list(ds) == calls == list(range(500))


class Scale:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor


FACTOR = 0


def scale_by_global(x):
    return x * FACTOR


def build_from_global(version, _):
    globals()["FACTOR"] = version
    return Dataset.range(1, 2).map(scale_by_global)


def write_version(version, directory):
    path = directory / "labels.txt"
    if not path.exists() or path.read_text() != f"{version}\n":
        path.write_text(f"{version}\n")
        os.utime(path, (version, version))  # File times are coarse.
    return path


def read_number(path):
    return int(pathlib.Path(path).read_text())


NAMED_INPUTS = {
    "file": lambda *arguments: fl.read_text(write_version(*arguments)).map(int),
    "listed file": lambda *arguments: Dataset.list_files(write_version(*arguments)).map(
        read_number
    ),
    "path item": lambda *args: Dataset.from_sequence([write_version(*args)]).map(read_number),
    "code": lambda version, _: Dataset.range(1).map([lambda _: 1, lambda _: 2][version - 1]),
    "partial": lambda version, _: Dataset.range(1, 2).map(functools.partial(operator.mul, version)),
    "init_args": lambda version, _: Dataset.range(1, 2).map(Scale, init_args=(version,)),
    "args": lambda version, _: Dataset.from_generator(range, args=(version, version + 1)),
    "items": lambda version, _: Dataset.from_sequence([version]),
    "global": build_from_global,
}


@pytest.mark.parametrize("name", NAMED_INPUTS)
def test_named_cache_is_shared_only_with_equal_input(cluster, tmp_path, name):
    def read(version):
        ds = NAMED_INPUTS[name](version, tmp_path).materialize(name)
        return list(ds.distribute(cluster.address))

    assert read(1) == read(1) == [1]
    with pytest.raises(fl.InvalidArgumentError, match="other ops, code, arguments or files"):
        read(2)


def test_named_cache_is_shared_by_scripts_at_other_paths(run_script, journal):
    script = f"""
        import numpy as np

        class Tokenize:
            stop_words, rng = {{"a", "the", "of", "in"}}, np.random.default_rng()
            def __call__(self, x):
                with open({str(journal.path)!r}, "a") as file:
                    print(x, file=file)
                return int(x) + len(self.stop_words)

        report(list(fl.Dataset.range(3).map(Tokenize).materialize("tokens").distribute(ADDRESS)))
        """
    assert run_script(script, name="a/train.py") == [[4, 5, 6]]
    assert run_script("\n\n" + script, name="b/sweep.py") == [[4, 5, 6]]
    assert journal.has_each_once(3)


@dataclasses.dataclass
class Sample:
    path: str


class Images:
    def __init__(self, samples):
        self.samples, self.loaded = samples, [None] * len(samples)

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        self.loaded[index] = True
        return self.samples[index]


SOURCES = {
    "list": Dataset.from_sequence,
    "tuples": lambda samples: Dataset.from_sequence([(each,) for each in samples]),
    "slices": lambda samples: Dataset.from_tensor_slices(np.array(samples, object)),
    "dataset object": lambda samples: Dataset.from_sequence(Images(samples)),
    "wrapped object": lambda samples: Dataset.from_sequence(Images(Images(samples))),
}


@pytest.mark.parametrize("build_source", SOURCES.values(), ids=SOURCES)
def test_resume_refuses_reordered_objects_and_accepts_moved_files(distribute, build_source):
    def build(directory, indices):
        samples = [Sample(f"{directory}/{index}.jpg") for index in indices]
        return iter(distribute(build_source(samples).map(lambda sample: sample.path)))

    iterator = build("old", [0, 1, 2, 3])
    next(iterator)
    with pytest.raises(fl.CheckpointError, match="order"):
        build("old", [0, 2, 1, 3]).load_state_dict(iterator.state_dict())
    resumed = build("new", [0, 1, 2, 3])
    resumed.load_state_dict(iterator.state_dict())
    assert list(resumed) == ["new/1.jpg", "new/2.jpg", "new/3.jpg"]


FOLLOWING_OPS = {
    "nothing": lambda ds: ds,
    "batch": lambda ds: ds.filter(lambda _: True).batch(4).map(np.sum),
    "shuffle": lambda ds: ds.shuffle(16),
    "scan": lambda ds: ds.scan(0, lambda state, x: (state, x)),
}


@pytest.mark.parametrize("add_ops", FOLLOWING_OPS.values(), ids=FOLLOWING_OPS)
@pytest.mark.parametrize("change", ["swap", "shorten"])
def test_resume_raises_if_generator_replays_differently(distribute, add_ops, change):
    numbers = list(range(1000))
    ds = distribute(add_ops(Dataset.from_generator(lambda: iter(numbers))))
    iterator = iter(ds)
    for _ in range(100):
        next(iterator)
    state, expected = iterator.state_dict(), list(iterator)
    assert list(fl.Iterator.resuming(ds, state)) == expected
    numbers[41:] = [42, 41, *numbers[43:]] if change == "swap" else []
    with pytest.raises(fl.NondeterminismError, match="run again to resume"):
        next(fl.Iterator.resuming(ds, state))


def test_named_materialize_refuses_changed_enum_value(write, run_script):
    script = """
        import labels
        try:
            ds = fl.Dataset.range(1).map(labels.get_label).materialize("labels")
            report(list(ds.distribute(ADDRESS)))
        except fl.InvalidArgumentError:
            report("refused")
        """
    outputs = []
    for value in (0, 70):
        source = f"import enum\nclass Label(enum.Enum): CAT = {value}\n"
        write("labels.py", source + "def get_label(_): return Label.CAT.value")
        outputs += run_script(script)
    assert outputs == [[0], "refused"]


@pytest.mark.parametrize("change", [np.flipud, np.fliplr, lambda image: image + (image == 40_000)])
def test_resume_raises_if_generator_replays_another_large_array(change):
    images = [np.arange(224 * 224).reshape(224, 224)] * 3
    ds = Dataset.from_generator(lambda: iter(images))
    iterator = iter(ds)
    next(iterator)
    state = iterator.state_dict()
    images[0] = change(images[0])
    with pytest.raises(fl.NondeterminismError, match="run again to resume"):
        next(fl.Iterator.resuming(ds, state))
