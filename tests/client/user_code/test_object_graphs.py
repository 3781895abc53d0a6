"""Workers see the trainer's objects with their identity, however the code reaches them."""

import pytest

# Each case has a module, the trainer's statements, and the value of the module's `compute(1)`.
CASES = {
    "library sentinel": (
        """
        import dataclasses
        from dataclasses import MISSING
        Row = dataclasses.make_dataclass("Row", ["label"])
        def compute(_): return dataclasses.fields(Row)[0].default is MISSING
        """,
        "",
        True,
    ),
    "class sentinel": (
        """
        class Crop:
            UNSET = object()
            def __init__(self): self.size = self.UNSET
            def __call__(self, _): return self.size is self.UNSET
        compute = Crop()
        """,
        "",
        True,
    ),
    "cycle": (
        """
        import threading
        class Node: pass
        ROOT, LEAF = Node(), Node()
        ROOT.child, LEAF.parent, ROOT.lock = LEAF, ROOT, threading.Lock()
        def compute(_):
            with LEAF.parent.lock:
                return [ROOT.child is LEAF, LEAF.parent is ROOT, ROOT.child.size]
        """,
        "steps.LEAF.size = 5",
        [True, True, 5],
    ),
    "objects as keys": (
        """
        class Label: pass
        LABELS = [Label(), Label(), Label()]
        INDICES = {}
        def compute(index): return INDICES.get(LABELS[index])
        """,
        "steps.INDICES.update(zip(steps.LABELS, (7, 8, 9)))",
        8,
    ),
    "subclass factory": (
        """
        class Transform: pass
        class Scale(Transform): factor = 1
        def compute(_): return Transform.__subclasses__()[0].factor
        """,
        "steps.Scale.factor = 3",
        3,
    ),
    "module as argument": (
        """
        import settings
        def look_up(module, key): return getattr(module, key.upper())
        def compute(_): return look_up(settings, "scale")
        """,
        "settings.SCALE = 3",
        3,
    ),
    "enum attribute": (
        """
        import enum
        class Split(enum.Enum): TRAIN = 1
        def compute(_): return Split.TRAIN.weight
        """,
        "steps.Split.TRAIN.weight = 3",
        3,
    ),
    "vocabularies": (
        """
        import collections, itertools
        WORDS = collections.defaultdict(itertools.count().__next__)
        TAGS = collections.defaultdict()
        TAGS.default_factory = TAGS.__len__
        def compute(_): return [WORDS["c"], TAGS["c"]]
        """,
        "[(steps.WORDS[word], steps.TAGS[word]) for word in 'abc']",
        [2, 2],
    ),
    "cached results": (
        """
        import functools, sqlite3, types
        @functools.cache
        def get_settings(): return types.SimpleNamespace(scale=1)
        @functools.lru_cache(typed=True)
        def load_tokenizer(name, *, size): return types.SimpleNamespace(pad_id=0)
        @functools.cache
        def connect(): return sqlite3.connect(":memory:")
        def compute(_):
            (number,) = connect().execute("SELECT 4").fetchone()
            pad_ids = [load_tokenizer(name, size=2).pad_id for name in "ab"]
            return [get_settings().scale, *pad_ids, number]
        """,
        "steps.get_settings().scale = 3; steps.load_tokenizer('a', size=2).pad_id = 9; "
        "steps.connect()",
        [3, 9, 0, 4],
    ),
    "lazy handle in the trainer's object": (
        """
        import sqlite3
        class Store:
            def __init__(self, number): self.number, self.connection = number, None
            def read(self):
                self.connection = self.connection or sqlite3.connect(":memory:")
                return self.connection.execute("SELECT ?", [self.number]).fetchone()[0]
        STORE = None
        def compute(_): return STORE and STORE.read()
        """,
        "steps.STORE = steps.Store(9); steps.STORE.read()",
        9,
    ),
    "setting beside a handle": (
        """
        import sqlite3
        CONNECTION, SCALE = None, 1
        def connect(factor=1):
            global CONNECTION, SCALE
            CONNECTION = CONNECTION or sqlite3.connect(":memory:")
            SCALE *= factor
            return CONNECTION
        def compute(_): return connect().execute("SELECT ?", [SCALE]).fetchone()[0]
        """,
        "steps.connect(5)",
        5,
    ),
    "settings that the import also sets": (
        """
        import os, numpy as np
        from os import environ
        os.environ["DATA_MODE"] = "import"
        np.seterr(divide="ignore")
        def compute(_): return [environ["DATA_MODE"], os.environ is environ, np.geterr()["divide"]]
        """,
        "steps.environ['DATA_MODE'] = 'trainer'; steps.np.seterr(divide='raise')",
        ["trainer", True, "raise"],
    ),
}


@pytest.mark.parametrize(("module", "statements", "expected"), CASES.values(), ids=CASES)
def test_function_computes_what_it_does_in_trainer(write, run_script, module, statements, expected):
    write("settings.py", "SCALE = 1")
    write("steps.py", module)
    epochs = run_script(f"""
        import settings, steps
        {statements}
        reader = Everywhere(fl.Dataset.range(1, 2).map(steps.compute))
        report(reader.read_epoch())
        report(reader.read_epoch())
        """)
    assert epochs == [[expected]] * 2


def test_import_in_one_thread_leaves_values_bound_for_others(write, run_script):
    write("helper.py", "import time\ntime.sleep(0.05)  # A slow import.")
    write(
        "steps.py",
        """
        SCALE = 1
        def get_scale(_):
            scale = SCALE
            import helper
            return scale
        """,
    )
    (scales,) = run_script("""
        import helper, steps
        steps.SCALE = 10
        ds = fl.Dataset.range(200).map(steps.get_scale, num_parallel_calls=8)
        report(Everywhere(ds).read_epoch())
        """)
    assert scales == [10] * 200


def test_unavailable_value_is_neither_formatted_nor_skipped(write, run_script):
    write("steps.py", 'NAMES = None\ndef describe(_): return f"{NAMES}"')
    (message,) = run_script("""
        import steps
        steps.NAMES = (name for name in "ab")
        try:
            list(fl.Dataset.range(2).map(steps.describe).ignore_errors().distribute(ADDRESS))
        except fl.SerializationError as error:
            report(str(error))
        """)
    assert "steps.NAMES" in message


def test_subclass_that_workers_would_lack_is_refused(run_script):
    (message,) = run_script("""
        class Transform: pass
        class Flip(Transform): pass
        try:
            ds = fl.Dataset.range(1).map(lambda _: len(Transform.__subclasses__()))
            list(ds.distribute(ADDRESS))
        except fl.SerializationError as error:
            report(str(error))
        """)
    assert "would lack Flip" in message
