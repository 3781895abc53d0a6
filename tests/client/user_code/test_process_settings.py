"""Executors get the trainer's environment variables and library settings."""

import io
import os
import sqlite3

import numpy as np
import pytest
from PIL import Image, ImageFile

import feedline as fl


def test_cluster_gets_set_named_and_requested_variables_only(write, run_script):
    write("paths.py", 'import os\nROOT = os.environ["AT_IMPORT"]\ndef get_root(_): return ROOT')
    names = ["IN_CODE", "IN_VALUE", "AT_IMPORT", "REQUESTED", "SECRET", "DELETED"]
    script = """
        import os, paths
        os.environ["SET_BY_TRAINER"] = "set"
        del os.environ["DELETED"]
        settings = {"variable": "in_value".upper()}

        def list_variables(_):
            values = os.getenv("IN_CODE"), os.environ[settings["variable"]]
            return [name.lower() for name in os.environ], values

        ds = fl.Dataset.range(1).map(paths.get_root).map(list_variables)
        report(*ds.distribute(ADDRESS, env_vars=["requested".upper()]))
        ds = fl.Dataset.range(1).map(lambda _: os.environ["GIVEN"])
        report([*ds.distribute(ADDRESS, env_vars={"GIVEN": "a=b"}), os.getenv("GIVEN")])
        """
    (found, values), given = run_script(script, env=os.environ | dict.fromkeys(names, "value"))
    assert {"set_by_trainer", "in_code", "in_value", "at_import", "requested"} <= set(found)
    assert not {"secret", "deleted"} & set(found)
    assert (values, given) == (["value", "value"], ["a=b", None])


def test_changed_variable_is_seen_in_next_epoch(distribute, monkeypatch):
    ds = distribute(fl.Dataset.range(1).map(lambda _: os.environ.get("DATA_SPLIT", "train")))
    assert list(ds) == ["train"]
    monkeypatch.setenv("DATA_SPLIT", "validation")
    assert list(ds) == ["validation"]
    monkeypatch.delenv("DATA_SPLIT")
    assert list(ds) == ["train"]


def test_rank_variables_reach_no_executor(monkeypatch):
    names = ["RANK", "WORLD_SIZE", "LOCAL_RANK", "SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "PMI_RANK"]
    for name in names:
        monkeypatch.setenv(name, "1")
    ds = fl.Dataset.range(1).map(lambda _: [name for name in names if name in os.environ])
    with fl.LocalCluster(workers=1) as cluster:  # It inherits them, as under srun.
        assert list(ds.distribute(cluster.address, rank=0, world_size=1)) == [[]]
    assert list(ds.distribute(processes=1, rank=0, world_size=1)) == [[]]


@pytest.mark.parametrize("env_vars", [["RANK"], {"A": 1}, ["A=B"], [1], 5, {"A": "\0"}])
def test_invalid_env_vars_are_refused(env_vars):
    with pytest.raises(fl.InvalidArgumentError, match="env_vars"):
        fl.Dataset.range(1).distribute(env_vars=env_vars)


def test_pillow_settings_apply_to_their_dataset_only(distribute, monkeypatch):
    buffer = io.BytesIO()
    pixels = np.random.default_rng(0).integers(0, 255, (64, 64, 3), np.uint8)
    Image.fromarray(pixels).save(buffer, "JPEG")

    def count_decoded():
        ds = fl.Dataset.from_sequence([buffer.getvalue(), buffer.getvalue()[:-200]])
        ds = ds.map(lambda data: np.array(Image.open(io.BytesIO(data)))).ignore_errors()
        return len(list(distribute(ds)))

    with monkeypatch.context() as patch:
        patch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        assert count_decoded() == 2
        patch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
        assert count_decoded() == 0
    assert count_decoded() == 1


@pytest.mark.parametrize("thread_count", [None, 2])
def test_numpy_error_mode_applies(distribute, thread_count):
    ds = fl.Dataset.range(200).map(lambda x: np.float64(1) / (x % 100), thread_count)
    with np.errstate(divide="raise"):
        assert len(list(distribute(ds.ignore_errors().prefetch()))) == 198


class LazyRows:
    """It opens a handle in each of the usual ways."""

    connection = None

    def __init__(self):
        self.is_open = False
        self.files = {}

    def __len__(self):
        return 2

    def __getitem__(self, index):
        if not self.is_open:
            self.connection, self.is_open = sqlite3.connect(":memory:"), True
        if "source" not in self.files:
            self.files["source"] = open(__file__, "rb")  # noqa: SIM115
        return self.connection.execute("SELECT ?", (index,)).fetchone()[0]


def test_element_spec_leaves_lazy_handles_unopened(distribute):
    rows, connection = LazyRows(), None

    def add_one(x):
        nonlocal connection
        connection = connection or sqlite3.connect(":memory:")
        return x + 1

    ds = distribute(fl.Dataset.from_sequence(rows).map(add_one).batch(2))
    assert ds.element_spec == fl.TensorSpec([None], np.int64)
    assert (vars(rows), connection) == ({"is_open": False, "files": {}}, None)
    assert [batch.tolist() for batch in ds] == [[1, 2]]


class StrictDivision:
    def __init__(self):
        os.environ["DIVISION_MODE"] = "strict"
        np.seterr(divide="raise")

    def __call__(self, _):
        return [os.getenv("DIVISION_MODE"), np.geterr()["divide"]]


def test_constructor_settings_last_for_its_dataset_only():
    strict = fl.Dataset.range(1).map(StrictDivision).distribute(processes=1)
    other = fl.Dataset.range(1).map(lambda _: StrictDivision.__call__(None, 0))
    for _ in range(2):
        assert list(strict) == [["strict", "raise"]]
        assert list(other.distribute(processes=1)) == [[None, "warn"]]
