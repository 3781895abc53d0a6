"""What one job or dataset leaves in an executor reaches no other."""

import os

import pytest

import feedline as fl


@pytest.fixture(scope="module")
def cluster():
    """It has one executor, which every dataset has to share."""
    with fl.LocalCluster(workers=1, processes=1) as cluster:
        yield cluster


def test_later_job_imports_modules_again(write, run_script):
    write(
        "labels.py",
        """
        import functools
        FILE = open("labels.txt")
        @functools.cache
        def read_label(): return FILE.read()
        def encode(_): return read_label()
        """,
    )
    for label in ("first", "second"):
        write("labels.txt.new", label).replace(write("labels.txt", ""))
        script = (
            "import labels; report(*fl.Dataset.range(1).map(labels.encode).distribute(ADDRESS))"
        )
        assert run_script(script) == [label]


def test_datasets_read_in_turn_keep_their_own_state_and_stay_warm(write, run_script):
    write(
        "state.py",
        """
        import os
        SPLIT, CALLS = None, []
        def count_calls(_):
            CALLS.append(1)
            return SPLIT, len(CALLS), os.getpid()
        """,
    )
    train, test, train_again = run_script("""
        import state

        class Counter:
            total = 0
            def __init__(self): self.count = 0
            def __call__(self, *row):
                self.count += 1
                Counter.total += 1
                return *row, self.count, Counter.total

        def build(): return fl.Dataset.range(2).map(state.count_calls).map(Counter)
        train, test = build(), build()
        for state.SPLIT, ds in (("train", train), ("test", test), ("train", train)):
            report(list(ds.distribute(ADDRESS))[-1])
        """)
    process_id = train[2]
    assert train == ["train", 2, process_id, 2, 2]
    assert test == ["test", 2, process_id, 2, 2]
    assert train_again == ["train", 4, process_id, 4, 4]


def test_open_iterators_keep_the_values_of_their_epochs_start(write, run_script):
    write("config.py", "VALUE = 0\ndef get_value(): return VALUE")
    (pairs,) = run_script("""
        import config

        class Settings:
            value = 0

        ds = fl.Dataset.range(60).sleep(10_000).map(lambda _: config.get_value() + Settings.value)
        ds, iterators = ds.distribute(ADDRESS), []
        for config.VALUE, Settings.value in ((1, 10), (2, 20)):
            iterators.append(iter(ds))
            next(iterators[-1])
        report(sorted(set(zip(*iterators))))
        """)
    assert pairs == [[11, 22]]


def test_module_that_can_be_imported_once_gets_new_process(write, run_script):
    write(
        "plugin.py",
        """
        import builtins
        assert not hasattr(builtins, "registered_plugin"), "It is registered already."
        builtins.registered_plugin = True
        def double(x): return 2 * int(x)
        """,
    )
    assert run_script("""
        import plugin
        def import_and_double(x):
            import plugin
            return plugin.double(x)
        functions = plugin.double, import_and_double, plugin.double
        datasets = [fl.Dataset.range(3).map(each).distribute(ADDRESS) for each in functions]
        report([list(ds) for ds in datasets * 2])
        """) == [[[0, 2, 4]] * 6]


def test_missing_directory_is_not_replaced_by_another_jobs(cluster, tmp_path, monkeypatch):
    def read_labels():
        ds = fl.Dataset.range(1).map(lambda _: os.path.exists("labels.txt"))
        return list(ds.distribute(cluster.address))

    (tmp_path / "labels.txt").touch()
    monkeypatch.chdir(tmp_path)
    assert read_labels() == [True]
    monkeypatch.setattr(os, "getcwdb", lambda: b"/only/on/the/trainers/host")
    assert read_labels() == [False]


def test_directory_and_environment_that_a_function_changes_are_reset(cluster):
    def change_process(_):
        os.chdir("/tmp")
        os.environ["LEFT_BEHIND"] = "1"

    list(fl.Dataset.range(1).map(change_process).distribute(cluster.address))
    ds = fl.Dataset.range(1).map(lambda _: (os.getcwd(), os.getenv("LEFT_BEHIND")))
    assert list(ds.distribute(cluster.address)) == [(os.getcwd(), None)]


def test_mapped_class_is_built_again_only_after_a_change(distribute, journal):
    class Scale:
        def __init__(self, config):
            journal.write(f"{os.getpid()}:{config['factor']}")
            self.factor = config["factor"]

        def __call__(self, x):
            return int(x) * self.factor

    config = {"factor": 1}
    ds = distribute(fl.Dataset.range(3).map(Scale, init_args=(config,)))
    assert list(ds) == list(ds) == [0, 1, 2]
    config["factor"] = 10
    assert list(ds) == list(ds) == [0, 10, 20]
    assert set(journal.counts().values()) == {1}
