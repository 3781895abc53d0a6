"""Scripts run in folders that the workers cannot import from."""

import functools
import os
import threading

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from feedline.shipping.modules import find_packages
from feedline.shipping.pickling import pack


def output_of(process):
    out, errors = process.communicate()
    assert process.returncode == 0, errors
    return out.strip()


def test_a_script_with_no_guard_and_its_own_modules(cluster, write, start):
    write("project/pkg/__init__.py", "")
    write(
        "project/pkg/steps.py",
        "from .base import ONE\ndef step(x):\n    import late\n    return x + ONE + late.TEN",
    )
    write("project/pkg/base.py", "ONE = 1")
    write("project/late.py", "TEN = 10")
    write("project/inner.py", "C = 100")
    write("elsewhere/dynamic.py", "M = 1000")
    script = write(
        "project/train.py",
        f"""
        import importlib, feedline as fl
        from pkg.steps import step

        class Scale:
            def __init__(self, by): self.by = by
            def __call__(self, x):
                import inner
                return int(x * self.by + inner.C + importlib.import_module("dynamic").M)

        ds = fl.Dataset.range(3).map(step).map(Scale, init_args=(2,))
        print(list(ds.distribute("{cluster.address}", py_modules=["../elsewhere/dynamic.py"])))
        """,
    )
    assert output_of(start(script, cwd=script.parent)) == "[1122, 1124, 1126]"


def test_two_jobs_use_two_versions_of_a_module(cluster, write, start):
    jobs = []
    for version in ("one", "two"):
        write(
            f"{version}/labels.py",
            f"def label(_): return NAME\nNAME = '{version}'",
        )
        script = f"""
            import feedline as fl, labels
            ds = fl.Dataset.range(100).map(labels.label).distribute("{cluster.address}")
            while True:
                print(set(ds), flush=True)
                input()
            """
        jobs.append(start(write(f"{version}/train.py", script)))
    for _ in range(3):
        assert [job.stdout.readline() for job in jobs] == ["{'one'}\n", "{'two'}\n"]
        for job in jobs:
            print(file=job.stdin, flush=True)


def test_workers_run_the_code_that_was_imported_until_it_is_reloaded(cluster, write, start):
    write("steps.py", "def step(x): return 1")
    script = f"""
        import importlib, pathlib, feedline as fl, steps
        def read(): print(*fl.Dataset.range(1).map(steps.step).distribute("{cluster.address}"))
        read()
        pathlib.Path(steps.__file__).write_text("def step(x): return 22")
        read()
        importlib.reload(steps)
        read()
        """
    assert output_of(start(write("train.py", script))).split() == ["1", "1", "22"]


def test_a_missing_package_is_refused_before_data_flows(cluster, write, start, tmp_path):
    env = os.environ | {"PYTHONUSERBASE": str(tmp_path / "user")}
    script = f"""
        import pathlib, site, sys, feedline as fl
        installed = pathlib.Path(site.getusersitepackages())
        installed.mkdir(parents=True)
        (installed / "rare.py").touch()
        sys.path.append(str(installed))
        def step(x):
            import rare
        list(fl.Dataset.range(3).map(step).ignore_errors().distribute("{cluster.address}"))
        """
    errors = start(write("train.py", script), env=env).communicate()[1]
    assert "ServiceError: The pipeline imports rare, which worker" in errors


def test_a_package_installed_in_a_folder_of_its_own_is_not_sent(tmp_path, monkeypatch):
    (tmp_path / "vendored").mkdir()
    (tmp_path / "vendored-1.dist-info").mkdir()
    (tmp_path / "vendored-1.dist-info/RECORD").write_text("vendored/__init__.py,,\n")
    for name in ("vendored/__init__.py", "beside_it.py"):
        (tmp_path / name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    packages = find_packages({"vendored": False, "beside_it": False}, {})
    assert packages["vendored"] is None and packages["beside_it"]


def test_another_python_version_is_refused(cluster, monkeypatch):
    monkeypatch.setattr("feedline.service.session.PYTHON", "3.99")
    with pytest.raises(fl.ServiceError, match=r"runs Python 3\.99"):
        next(iter(Dataset.range(3).distribute(cluster.address)))


def test_a_capture_that_cannot_be_pickled_is_named(cluster):
    guard, settings = threading.Lock(), {"log": [threading.Lock()]}

    class Model:
        def __init__(self):
            self.mutex = guard

        def __call__(self, x):
            return x

    for fn, name in [
        (lambda x: guard and x, "the variable guard is a lock"),
        (lambda x: settings and x, r"the variable settings\['log'\]\[0\]"),
        (lambda x, held=guard: x, "the default of held"),
        (functools.partial(max, key=guard), "the argument key"),
        (Model(), r"fn\.mutex"),
    ]:
        with pytest.raises(fl.SerializationError, match=name):
            list(Dataset.range(3).map(fn).distribute(cluster.address))


def test_each_epoch_sees_what_is_captured_as_it_is_then(cluster):
    scale = np.ones(100_000)
    ds = Dataset.range(2).map(lambda x: scale[-1] * x).distribute(cluster.address)
    assert list(ds) == [0, 1]
    scale *= 5
    assert list(ds) == [0, 5]


def test_a_class_is_built_once_for_all_epochs():
    class Stamp:
        def __init__(self):
            self.stamp = os.urandom(8)

        def __call__(self, _):
            return self.stamp

    ds = Dataset.range(20).map(Stamp).distribute(processes=1)
    assert len({*ds, *ds, *ds}) == 1


def test_a_memory_map_travels_as_its_path(cluster, tmp_path):
    np.save(tmp_path / "rows.npy", np.arange(300_000).reshape(-1, 3))
    rows = np.load(tmp_path / "rows.npy", mmap_mode="r")[::-2, 1:]
    ds = Dataset.from_tensor_slices(rows).batch(len(rows))
    assert np.array_equal(next(iter(ds.distribute(cluster.address))), rows)
    assert pack(rows, "rows").blob.size < 1000


def test_embedded_executors_share_the_trainers_folder_and_environment(tmp_path, monkeypatch):
    ds = (
        Dataset.range(1)
        .map(lambda _: (os.getcwd(), os.environ.get("SPLIT")))
        .distribute(processes=1)
    )
    assert list(ds) == [(os.getcwd(), None)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPLIT", "train")
    assert list(ds) == [(str(tmp_path), "train")]


def test_workers_see_module_variables_as_the_trainer_has_set_them(cluster, write, start):
    write(
        "config.py",
        """
        import enum, typing
        SIZE = 1
        VOCAB: dict = {}
        _options = None
        _opened = False
        _handle = None

        class Crop:
            side = 10

        class Mode(enum.Enum):
            TRAIN = 1

        class Pair(typing.NamedTuple):
            left: int = 0

        def configure(options):
            global _options
            _options = options

        def handle():
            global _opened, _handle
            if not _opened:
                _opened, _handle = True, open(__file__)
            return _handle
        """,
    )
    write(
        "steps.py",
        """
        import config
        from config import SIZE, VOCAB

        def step(_):
            changed = config.SIZE, len(VOCAB), config.Crop.side, config._options.gain
            return *changed, SIZE, config.Mode.TRAIN.value, config.handle().closed
        """,
    )
    script = f"""
        import argparse, feedline as fl, config, steps
        ds = fl.Dataset.range(1).map(steps.step)
        for number in (2, 3):
            config.SIZE = config.Crop.side = config.VOCAB[number] = number
            config.configure(argparse.Namespace(gain=number))
            local = list(ds)
            assert list(ds.distribute("{cluster.address}")) == local
            print(*local[0])
        """
    assert output_of(start(write("train.py", script))) == "2 1 2 2 1 1 False\n3 2 3 3 1 1 False"


def test_a_module_that_parses_the_command_line_sees_the_trainers(cluster, write, start):
    write(
        "options.py",
        """
        import argparse
        def parse():
            parser = argparse.ArgumentParser()
            parser.add_argument("--gain", type=int, default=1)
            return parser.parse_args()
        args = parse()
        def step(_): return args.gain
        """,
    )
    script = f"""
        import feedline as fl, options
        print(*fl.Dataset.range(1).map(options.step).distribute("{cluster.address}"))
        """
    assert output_of(start(write("train.py", script), "--gain", 3)) == "3"


def test_a_cached_function_of_the_script_is_sent(cluster, write, start):
    script = f"""
        import functools, feedline as fl

        @functools.cache
        def fibonacci(n): return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

        ds = fl.Dataset.range(80, 81).map(lambda n: fibonacci(int(n)))
        print(*ds.distribute("{cluster.address}"))
        """
    assert output_of(start(write("train.py", script))) == "23416728348467685"


def test_a_module_that_reads_a_dataset_as_it_is_imported_runs_once(cluster, write, start):
    module = f"""
        import sys, feedline as fl
        assert "feedline_worker.shipped" not in sys.modules
        def double(x): return 2 * int(x)
        TOTAL = sum(fl.Dataset.range(4).map(double).distribute("{cluster.address}"))
        """
    write("totals.py", module)
    assert output_of(start(write("train.py", "import totals; print(totals.TOTAL)"))) == "12"


def test_an_edit_between_the_import_and_the_first_read_is_reported(cluster, write, start):
    write("steps.py", "def step(x): return 1")
    script = f"""
        import os, pathlib, sys, feedline as fl
        sys.dont_write_bytecode = False
        import steps
        os.utime(steps.__spec__.cached, (0, 0))  # File times are coarse.
        pathlib.Path(steps.__file__).write_text("def step(x): return 22")
        list(fl.Dataset.range(1).map(steps.step).distribute("{cluster.address}"))
        """
    assert "steps.py was edited after" in start(write("train.py", script)).communicate()[1]


def test_slices_and_annotations_that_only_a_type_checker_can_read(cluster, write, start):
    script = write(
        "train.py",
        f"""
        import dataclasses, typing, feedline as fl

        if typing.TYPE_CHECKING:
            from absent import Thing

        @dataclasses.dataclass
        class Box:
            item: Thing | None

        class Middle:
            def __call__(self, box: Thing) -> Thing:
                return box.item[1:-1]

        def boxed(x: Thing) -> Box:
            return Box(f"<{{x}}>")

        print(*fl.Dataset.range(3).map(boxed).map(Middle).distribute("{cluster.address}"))
        Thing = int
        print(boxed.__annotations__["x"].__name__)
        """,
    )
    assert output_of(start(script)) == "0 1 2\nint"
