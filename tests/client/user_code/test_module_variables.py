"""Workers see the values that the user's modules have in the trainer."""

import os

import pytest


def test_globals_of_any_type_have_trainer_values_in_each_epoch(write, run_script):
    write(
        "config.py",
        """
        import argparse, dataclasses, enum, pathlib, typing
        import numpy as np

        class Mode(enum.Enum):
            TRAIN = 1
            TEST = 2

        class Pair(typing.NamedTuple):
            left: int = 0

        @dataclasses.dataclass(frozen=True)
        class Frozen:
            size: int = 1

        class AttributeDict(dict):
            __getattr__ = dict.__getitem__

        class Crop:
            side = 10
            _margin = 0
            def compute_size(self): return self.side + self._margin + type(self).added

        SIZE = int("1")
        MODE = Mode.TRAIN
        MEAN = np.zeros(2)
        ROOT = pathlib.Path("old")
        arguments = argparse.Namespace(size=1)
        frozen = Frozen()
        tree = AttributeDict(model=AttributeDict(size=1))
        tree.model.__dict__["source"] = "file"
        """,
    )
    write(
        "steps.py",
        """
        import config
        from config import arguments, SIZE

        def read_late():
            from config import LATE
            return LATE

        def load_sample(_, arguments=arguments):
            return {
                "scalars": [config.SIZE, config.MODE.value, config.Pair().left, read_late()],
                "objects": [arguments.size, config.frozen.size, config.tree.model.size],
                "class": config.Crop().compute_size(),
                "array": config.MEAN.tolist(),
                "path": config.ROOT.name,
                "imported_before": SIZE,
            }
        """,
    )
    epochs = run_script("""
        import pathlib, config, steps
        reader = Everywhere(fl.Dataset.range(1).map(steps.load_sample))
        for size in (2, 3, 2):
            config.SIZE = config.LATE = config.arguments.size = config.tree.model["size"] = size
            config.Crop.side = config.Crop._margin = config.Crop.added = config.MEAN[0] = size
            config.MODE, config.frozen = config.Mode.TEST, config.Frozen(size)
            config.ROOT = pathlib.Path(f"root{size}")
            report(reader.read_epoch()[0])
        """)
    assert epochs == [
        {
            "scalars": [size, 2, 0, size],
            "objects": [size] * 3,
            "class": 3 * size,
            "array": [size, 0],
            "path": f"root{size}",
            "imported_before": 1,
        }
        for size in (2, 3, 2)
    ]


def test_registries_decorators_and_patches_reach_workers(write, run_script):
    write("app/__init__.py", "")
    write(
        "app/registry.py",
        """
        TRANSFORMS, NAMES = {}, []
        def register(cls):
            assert cls.__name__ not in TRANSFORMS
            TRANSFORMS[cls.__name__] = cls
            NAMES.append(cls.__name__)
            return cls
        """,
    )
    write("app/settings.py", "GAIN = OFFSET = DYNAMIC = LAZY = DISPATCHED = CACHED = 0")
    write("app/lazy.py", "from . import settings\nVALUE = settings.LAZY")
    write("app/plugin.py", "VALUE = 0\ndef get_value(): return VALUE")
    write(
        "app/transforms.py",
        """
        import functools, importlib
        from . import settings
        from .registry import register

        def add_offset(function):
            @functools.wraps(function)
            def wrapper(*arguments): return function(*arguments) + settings.OFFSET
            return wrapper

        @register
        class Scale:
            @property
            def gain(self): return settings.GAIN
            @add_offset
            def __call__(self, x): return x * self.gain
            @staticmethod
            def get_name(): return "original"

        @functools.singledispatch
        def dispatch(x): return 0
        @dispatch.register(int)
        def _(x): return settings.DISPATCHED

        @functools.cache
        def get_cached(): return settings.CACHED

        def replaceable(): return "original"
        def read_dynamic(name): return getattr(settings, name)
        def read_plugin(name): return importlib.import_module(f"app.{name}").get_value()
        def read_lazy():
            from . import lazy
            return lazy.VALUE
        """,
    )
    write(
        "app/pipeline.py",
        """
        from . import registry, transforms
        def load_sample(x, name, plugin):
            return (
                [int(registry.TRANSFORMS[name]()(x)) for name in registry.NAMES],
                [transforms.replaceable(), transforms.Scale.get_name()],
                [transforms.read_dynamic(name), transforms.read_plugin(plugin)],
                [transforms.dispatch(1), transforms.get_cached(), transforms.read_lazy()],
            )
        """,
    )
    first, second = run_script("""
        import functools
        from app import pipeline, plugin, registry, settings, transforms

        @registry.register
        class Negate:
            def __call__(self, x): return -x

        settings.GAIN, settings.OFFSET, settings.DYNAMIC, plugin.VALUE = 10, 1, 2, 3
        settings.DISPATCHED, settings.CACHED, settings.LAZY = 4, 5, 6
        transforms.replaceable = lambda: "patched"
        transforms.Scale.get_name = staticmethod(lambda: "patched")
        name = "dynamic".upper()
        load_sample = functools.partial(pipeline.load_sample, name=name, plugin="plugin")
        reader = Everywhere(fl.Dataset.range(2, 3).map(load_sample))
        report(reader.read_epoch()[0])
        settings.CACHED = 50
        transforms.get_cached.cache_clear()
        report(reader.read_epoch()[0])
        """)
    assert first == [[21, -2], ["patched", "patched"], [2, 3], [4, 5, 6]]
    assert second[3] == [4, 50, 6]


def test_locks_handles_and_loggers_stay_as_importing_makes_them(write, run_script, tmp_path):
    write("data.txt", "abc")
    write(
        "resources.py",
        """
        import logging, sqlite3, threading

        class Settings:
            def __init__(self):
                self.size, self.lock, self.file = 1, threading.Lock(), open("data.txt", "rb")
                self.get_size = self.read_size
            def read_size(self): return self.size

        LOCK, LOGGER, LOG_FILE = threading.Lock(), logging.getLogger("resources"), None
        OPTIONS = {"size": 1, "database": sqlite3.connect(":memory:")}
        settings, replaced = Settings(), None
        FILES, _connection, _is_connected = {}, None, False

        def connect():
            global _connection, _is_connected
            if not _is_connected:
                _connection, _is_connected = sqlite3.connect(":memory:"), True
            return _connection

        def load_sample(_):
            with LOCK, settings.lock, replaced["lock"]:
                LOGGER.debug("loading")
                if LOG_FILE:
                    LOG_FILE.write("loading")
                if "data" not in FILES:
                    FILES["data"] = open("data.txt")
                queries = [each.execute("SELECT 7") for each in (connect(), OPTIONS["database"])]
                sizes = [OPTIONS["size"], settings.get_size(), replaced["size"]]
                return sizes, [query.fetchone()[0] for query in queries], FILES["data"].name
        """,
    )
    epochs = run_script("""
        import threading, resources
        resources.LOG_FILE = open("log.txt", "w")
        reader = Everywhere(fl.Dataset.range(1).map(resources.load_sample))
        for size in (2, 3):
            resources.OPTIONS["size"] = resources.settings.size = size
            resources.replaced = {"size": size, "lock": threading.Lock()}
            report(reader.read_epoch()[0])
        """)
    assert epochs == [[[size] * 3, [7, 7], "data.txt"] for size in (2, 3)]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("steps.SOURCE = (x for x in [1])", "steps.SOURCE, which the trainer has set to"),
        ("steps.step = functools.wraps(steps.step)(lambda x: 5)", "has wrapped steps.step"),
    ],
)
def test_change_that_cannot_be_sent_raises(write, run_script, change, expected):
    write("steps.py", "SOURCE = None\ndef step(x): return next(SOURCE) if SOURCE else 0")
    (message,) = run_script(f"""
        import functools, steps
        {change}
        try:
            list(fl.Dataset.range(2).map(steps.step).ignore_errors().distribute(ADDRESS))
        except fl.SerializationError as error:
            report(str(error))
        """)
    assert expected in message


def test_object_shared_by_script_and_module_stays_one_object(write, run_script):
    write(
        "shared.py",
        """
        import numpy as np
        MISSING, RNG = object(), np.random.default_rng()
        def is_missing(value): return value is MISSING
        def draw(): return RNG.random()
        """,
    )
    (rows,) = run_script("""
        from shared import MISSING, RNG, draw, is_missing
        ds = fl.Dataset.range(50).map(lambda _: (is_missing(MISSING), RNG.random(), draw()))
        report(Everywhere(ds).read_epoch())
        """)
    assert all(is_same for is_same, _, _ in rows)
    assert len({number for _, *numbers in rows for number in numbers}) == 100


def test_large_value_is_mapped_and_unreached_one_is_not_sent(write, run_script):
    write(
        "tables.py",
        """
        TABLE = UNREACHED = None
        EPOCH = 0
        def load_sample(_): return int(TABLE[-1]) + EPOCH, TABLE.flags.owndata
        """,
    )
    *epochs, blob_counts = run_script("""
        import numpy as np, tables
        from feedline.service.attendance import Attendance

        class Refusing:
            def __reduce__(self): sys.exit("An unreached variable was pickled.")

        blob_counts, put = [], Attendance.put
        Attendance.put = lambda *args: blob_counts.append(len(args[2])) or put(*args)
        tables.TABLE, tables.UNREACHED = np.arange(1_000_000), Refusing()
        ds = fl.Dataset.range(1).map(tables.load_sample).distribute(ADDRESS)
        for tables.EPOCH in range(3):
            report(list(ds)[0])
        report(blob_counts)
        """)
    assert epochs == [[999_999 + epoch, False] for epoch in range(3)]
    assert blob_counts == [1]


@pytest.mark.parametrize("seed", ["random", "0", "7"])
def test_set_order_and_text_hashes_are_the_trainers(write, run_script, seed):
    write(
        "labels.py",
        """
        CLASSES = list({"cat", "dog", "fox", "owl", "bee", "elk"})
        def encode(name): return CLASSES.index(name)
        """,
    )
    script = """
        import labels
        names = fl.Dataset.from_sequence(["cat", "dog", "fox"])
        report([labels.CLASSES[x] for x in Everywhere(names.map(labels.encode)).read_epoch()])
        texts = ["", "a", "exactly8", "a longer text" * 30, "é", "€", "😀", b"bytes"]
        ds = fl.Dataset.from_sequence(texts).map(lambda text: (hash(text), hash((text, 1))))
        report(len(Everywhere(ds).read_epoch()))
        try:
            report(len(list(ds.batch(4).distribute(ADDRESS, rank=0, world_size=2))))
        except fl.SerializationError as error:
            report("PYTHONHASHSEED=0" in str(error))
        """
    names, count, on_ranks = run_script(script, env=os.environ | {"PYTHONHASHSEED": seed})
    assert (names, count) == (["cat", "dog", "fox"], 8)
    assert on_ranks is True if seed == "random" else on_ranks == 2
