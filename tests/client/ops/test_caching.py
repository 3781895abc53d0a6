"""`cache` and `materialize` compute once, are shared by name, and spill."""

import contextlib
import gc
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import feedline as fl
from tests.client.ops.support import marked, unsized

BOTH = pytest.mark.parametrize("keep", [fl.Dataset.cache, fl.Dataset.materialize])
MIB = 1 << 20


@BOTH
@pytest.mark.parametrize("hide", [lambda ds: ds, unsized], ids=["known", "unknown"])
def test_computed_once_over_epochs_and_derived_datasets(run, journal, keep, hide):
    kept = keep(hide(fl.Dataset.range(300).map(journal.passing)))
    dataset = run(kept)
    assert list(dataset) == list(dataset) == list(range(300))
    del dataset
    assert sorted(run(kept.shuffle().repeat(2))) == sorted([*range(300)] * 2)
    assert list(run(fl.Dataset.zip(kept, kept.skip(1)))) == [(n, n + 1) for n in range(299)]
    assert list(run(kept.map(lambda x: -x).with_seed(5).take(2))) == [0, -1]
    assert journal.has_each_once(300)


@BOTH
def test_an_abandoned_epoch_is_carried_on(run, journal, keep):
    dataset = run(keep(fl.Dataset.range(2000).map(journal.passing)))
    with iter(dataset) as iterator:
        next(iterator)
    assert list(dataset) == list(range(2000))
    assert journal.has_each_once(2000)


@BOTH
def test_readers_at_the_same_time_share_the_work(run, journal, keep):
    dataset = run(keep(fl.Dataset.range(500).map(journal.passing)))
    assert list(zip(dataset, dataset, strict=True)) == [(n, n) for n in range(500)]
    assert journal.has_each_once(500)


def test_a_cache_fills_as_it_is_read(run):
    assert list(run(fl.Dataset.counter().map(int).cache().take(5))) == [0, 1, 2, 3, 4]


@BOTH
def test_epoch_0_is_kept_and_what_follows_is_drawn_afresh(run, keep):
    source = fl.Dataset.range(50).shuffle().random_map(lambda x, rng: x + rng.random())
    dataset = run(keep(source).random_map(lambda x, rng: (x, rng.random())))
    dataset.set_epoch(4)
    (kept, noise), (kept_again, other_noise) = (zip(*dataset, strict=True) for _ in range(2))
    assert list(kept) == list(kept_again) == list(source)
    assert not set(noise) & set(other_noise)


@BOTH
def test_an_error_keeps_its_place(run, keep):
    dataset = run(keep(fl.Dataset.range(3).map(lambda x: 2 // (int(x) - 1))))
    assert marked(dataset) == marked(dataset) == [-2, "error", 2]


def test_materialize_gives_a_length_and_an_exact_shuffle(run, journal):
    source = fl.Dataset.range(600).map(journal.passing).filter(lambda x: x % 3 == 0)
    kept = source.materialize()
    assert journal.read() == []
    dataset = run(kept.shuffle(buffer_size=2))
    assert len(dataset) == len(kept) == 200
    found = list(dataset)
    assert sorted(found) == list(range(0, 600, 3))
    assert max(found[:20]) > 300
    assert journal.has_each_once(600)


def test_materialize_is_indexed_without_computing_again(run, journal):
    dataset = run(unsized(fl.Dataset.range(100).map(journal.passing)).materialize())
    assert (len(dataset), dataset[7], dataset[-1]) == (100, 7, 99)
    assert journal.has_each_once(100)


def test_materialize_after_distribute_fills_on_the_cluster_at_once(journal):
    dataset = fl.Dataset.range(50).map(journal.passing).distribute(processes=2).materialize()
    assert journal.has_each_once(50)
    assert list(dataset) == list(range(50))
    assert journal.has_each_once(50)


def test_what_was_materialized_here_is_sent_to_the_cluster(journal):
    kept = unsized(fl.Dataset.range(50).map(journal.passing)).materialize()
    assert len(kept) == 50
    assert list(kept.distribute(processes=2)) == list(range(50))
    assert journal.has_each_once(50)


CLIENT = """
import json, sys
import feedline as fl

address, path = sys.argv[1:]

def tokenize(x):
    with open(path, "a") as file:
        file.write(f"{x}\\n")
    return int(x)

kept = fl.Dataset.range(200).map(tokenize).filter(lambda x: x % 2).materialize("odd")
print(json.dumps(list(kept.distribute(address))))
"""


def test_clients_share_a_name_until_it_is_unshared(cluster, journal):
    def client():
        command = [sys.executable, "-c", CLIENT, cluster.address, journal.path]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    assert client() == client() == list(range(1, 200, 2))
    assert journal.has_each_once(200)
    fl.unshare(cluster.address, "odd")
    with pytest.raises(fl.InvalidArgumentError, match="odd"):
        fl.unshare(cluster.address, "odd")


def test_a_name_refuses_another_pipeline(cluster):
    assert len(list(fl.Dataset.range(5).materialize("taken").distribute(cluster.address))) == 5
    with pytest.raises(fl.FeedlineError, match="taken"):
        list(fl.Dataset.range(6).materialize("taken").distribute(cluster.address))


def spilled_bytes(pids, folder):
    """Spill files have no name, so they are found among the processes' descriptors."""
    sizes = {}
    for pid in pids:
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if link.readlink().is_relative_to(folder):
                    sizes[link.stat().st_ino] = link.stat().st_blocks * 512
    return sum(sizes.values())


def collected_and_spilled(pids, folder):
    gc.collect()
    return spilled_bytes(pids, folder)


def large(journal):
    return fl.Dataset.range(96).map(lambda x: np.full(MIB // 32, journal.passing(x), np.int64))


def check_large(dataset, journal):
    for _ in range(2):
        rows = [(row.min(), row.max()) for row in dataset]
        assert sorted(rows) == [(n, n) for n in range(96)]
    assert journal.has_each_once(96)


@BOTH
def test_spills_in_process(keep, journal, tmp_path, monkeypatch, eventually):
    (folder := tmp_path / "spill").mkdir()
    monkeypatch.setattr("feedline_core.run.memo.default_memory", lambda: 4 * MIB)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    dataset = keep(large(journal)).shuffle()
    check_large(dataset, journal)
    assert spilled_bytes(["self"], folder) >= 20 * MIB
    del dataset
    eventually(lambda: collected_and_spilled(["self"], folder) == 0)


@BOTH
def test_spills_on_workers(keep, journal, cluster, spill_folder, eventually):
    dataset = keep(large(journal)).shuffle().distribute(cluster.address)
    check_large(dataset, journal)
    assert spilled_bytes(cluster.worker_pids, spill_folder) >= 12 * MIB
    del dataset
    eventually(lambda: collected_and_spilled(cluster.worker_pids, spill_folder) < MIB)


def test_materialize_copies_no_data_of_uncompressed_record_files(tmp_path, monkeypatch):
    (tmp_path / "lines.txt").write_text("".join(f"{n:04000d}\n" for n in range(2000)))
    (folder := tmp_path / "spill").mkdir()
    monkeypatch.setattr("feedline_core.run.memo.default_memory", lambda: MIB)
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    dataset = fl.read_text(tmp_path / "lines.txt").materialize()
    assert (len(dataset), int(dataset[1234])) == (2000, 1234)
    assert spilled_bytes(["self"], folder) == 0
