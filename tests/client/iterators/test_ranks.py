import contextlib
import json
import random
from pathlib import Path

import numpy as np
import psutil
import pytest

import feedline as fl
from feedline import Dataset
from feedline_core.graph import node_of
from feedline_core.ranks import cut_for
from feedline_core.simulator.cluster import Simulation
from tests.client.iterators.support import (
    first,
    language_input,
    resumed,
    state_after,
    write_corpus,
)
from tests.core.conformance.harness import ONE_BLOCK, PLENTY, on, random_faults

ROOT = str(Path(__file__).parents[3])


def ranks_of(ds, count, *address, **options):
    return [ds.distribute(*address, rank=at, world_size=count, **options) for at in range(count)]


def cut(ds, count):
    """The ranks' graphs, to be read in this process."""
    return [Dataset(cut_for(node_of(ds), rank, count)) for rank in range(count)]


def joined(ranks):
    steps = zip(*map(first, ranks), strict=True)
    return [[row for part in step for row in part] for step in steps]


def odd(count):
    return Dataset.range(2 * count).filter(lambda x: x % 2)


@pytest.mark.parametrize("source", [Dataset.range, odd])
@pytest.mark.parametrize("count", [2, 3, 4])
def test_each_step_is_the_global_batch_and_a_short_last_one_joins(source, count):
    for rows in range(4, 26):
        ds = source(rows).shuffle().batch(7)
        steps = first(ds)
        if len(steps[-1]) < count:
            steps[-2:] = [steps[-2] + steps[-1]]
        for rank, own in enumerate(cut(ds, count)):
            assert first(own) == [np.array_split(step, count)[rank].tolist() for step in steps]
            assert own.cardinality() in (len(steps), fl.UNKNOWN)


@pytest.mark.parametrize(
    "build",
    [
        lambda ds: ds.batch(6, True).repeat(2).shuffle(3).skip(1),
        lambda ds: ds.batch(9).rebatch([4, 5], True),
        lambda ds: ds.batch(6, collate_fn=np.array).take(5),
        lambda ds: ds.batch(5, True).cache().repeat(2),
        lambda ds: ds.sliding_window_batch(5, 3),
        lambda ds: ds.batch(12, True).rebatch(num_workers=2),
        lambda ds: ds.batch(5, True).concatenate(ds.batch(4, True)),
        lambda ds: ds.map(lambda x: [x] * (x % 5)).bucket_by_sequence_length(
            len, [3], [4, 6], drop_remainder=True
        ),
    ],
)
def test_ranks_share_the_batches_of_any_batching_op(build):
    assert joined(cut(build(odd(50)), 3)) == first(build(odd(50)))


def test_what_follows_the_batch_sees_only_the_ranks_rows():
    rows = Dataset.range(1, 5).map(lambda x: [1] * x)
    assert [np.shape(first(ds)) for ds in cut(rows.padded_batch(4), 2)] == [(1, 2, 2), (1, 2, 4)]
    assert [first(ds) for ds in cut(rows.batch(4, collate_fn=len), 3)] == [[2], [1], [1]]


def test_a_padded_remainder_keeps_every_ranks_size():
    ranks = cut(Dataset.range(7).batch(6, pad_remainder=True), 3)
    assert [first(ds)[1] for ds in ranks] == [
        [[6, 6], [True, False]], [[6, 6], [False, False]], [[6, 6], [False, False]]
    ]  # fmt: skip
    assert ranks[0].element_spec == (fl.TensorSpec([2], np.int64), fl.TensorSpec([2], bool))


def test_len_and_spec_are_the_ranks_own():
    ds = Dataset.range(17).batch(8).distribute(rank=1, world_size=3)
    assert (len(ds), ds[-1].tolist()) == (2, [11, 12, 13])
    ds = Dataset.range(17).batch(8, True).distribute(rank=2, world_size=3)
    assert ds.element_spec == fl.TensorSpec([2], np.int64)


@pytest.mark.parametrize(
    ("ds", "advice"),
    [
        (Dataset.range(20), "never batched"),
        (odd(20).map(abs), "never batched"),
        (Dataset.range(20).batch(4).filter(len), "filter.* comes after the last batch"),
        (Dataset.range(20).batch(4).unbatch(), "unbatch comes after the last batch"),
        (Dataset.range(20).batch(2), "the batch size is the global one"),
        (Dataset.range(20).sliding_window_batch(2), "sliding_window_batch makes batches of 2"),
        (Dataset.range(20).batch(8).rebatch(num_workers=4), "makes batches of 2"),
        (odd(20).bucket_by_sequence_length(int, [5], [8, 2]), "length makes batches of 2"),
    ],
)
def test_what_ranks_cannot_share_is_refused(ds, advice):
    with pytest.raises(fl.InvalidArgumentError, match=advice):
        ds.distribute(rank=0, world_size=3)


@pytest.mark.parametrize("source", [Dataset.range, odd])
def test_a_joined_last_step_resumes_at_any_world_size(source):
    ds = source(17).batch(8)
    four, one = (lambda: ranks_of(ds, 4)[0]), (lambda: ds.distribute())
    assert first(resumed(one(), state_after(four(), 2))) == []
    assert first(resumed(four(), state_after(four(), 2))) == []
    assert first(resumed(four(), state_after(one(), 3))) == []
    assert len(first(resumed(four(), state_after(one(), 1)))[0]) == 3
    last_step = [first(resumed(rank, state_after(one(), 2))) for rank in ranks_of(ds, 4)]
    assert last_step == [first(ds)[2:], [[]], [[]], [[]]]


def test_steps_that_the_trainer_regroups_pin_the_world_size():
    def build(count):
        return ranks_of(Dataset.range(99).batch(6), count)[0].filter(lambda rows: rows[0] % 4)

    with pytest.raises(fl.CheckpointError, match="world_size, which was 2 and is 3"):
        resumed(build(3), state_after(build(2), 2))


@pytest.mark.parametrize("seed", range(40))
def test_ranks_that_start_lag_and_die_at_random_get_their_rows(seed):
    rng = random.Random(seed)
    lanes = odd(60).interleave(lambda x: iter(range(x % 5)), 3).shuffle(10).repeat(2)
    ranks = cut(Dataset.sample_from_datasets([lanes, odd(40)]).batch(6, True), 3)
    memory = rng.choice([ONE_BLOCK, 1 << 18, PLENTY])
    simulation = Simulation([2, 1], memory, seed, random_faults)
    left = {rank: first(ds)[: rng.choice([9, 99])] for rank, ds in enumerate(ranks)}
    readers = {rank: iter(on(simulation.as_rank(rank, 3), ranks[rank])) for rank in left}
    while left:
        rank = rng.choice(list(left))
        count = min(rng.choice([1, 2, 30]), len(left[rank]))
        assert first(readers[rank], count) == left[rank][:count]
        if not (remaining := left[rank][count:]):
            readers[rank].close()
            del left[rank]
        else:
            left[rank] = remaining
    simulation.settle()
    assert not simulation.scheduler.jobs
    assert not any(worker.chunks for worker in simulation.workers.values())


def test_a_stalled_rank_blocks_nobody_and_pins_no_memory():
    ranks = cut(odd(3000).batch(4), 2)
    simulation = Simulation([2], 1 << 18, 0)
    fast, slow = (iter(on(simulation.as_rank(at, 2), ds)) for at, ds in enumerate(ranks))
    steps = first(slow, 1)
    assert len(first(fast)) == 750
    assert simulation.evictions and simulation.peak_chunks < 25
    assert steps + first(slow) == first(ranks[1])


@pytest.mark.parametrize("in_turn", [False, True])
def test_each_sample_is_computed_once_for_the_job(cluster, journal, in_turn):
    after = type(journal)(journal.path.with_name("after"))
    ds = Dataset.range(900).map(journal.passing).filter(lambda x: x < 600).map(after.passing)
    ranks = ranks_of(ds.shuffle(50).batch(12), 3, cluster.address, job=f"once {in_turn}")
    assert len(joined(ranks) if in_turn else list(zip(*ranks, strict=True))) == 50
    assert journal.has_each_once(900) and after.has_each_once(600)


def test_pipelines_that_differ_in_a_captured_value_raise(cluster):
    def rank(at, factor):
        ds = Dataset.range(8).map(lambda x: x * factor).filter(lambda x: True).batch(2)
        return ds.distribute(cluster.address, job="captured", rank=at, world_size=2)

    with pytest.raises(fl.RankError, match="other code or values on rank 1"):
        list(zip(rank(0, 1), rank(1, 100), strict=True))


def test_a_launcher_needs_the_rank(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(fl.RankError, match="Pass rank= and world_size="):
        Dataset.range(8).batch(4).distribute()
    assert len(first(Dataset.range(8).distribute(rank=0, world_size=1))) == 8


@pytest.mark.parametrize(
    "options", [{"rank": 0}, {"world_size": 2}, {"rank": 2, "world_size": 2}, {"job": ""}]
)
def test_a_wrong_place_is_refused(options):
    with pytest.raises(fl.InvalidArgumentError):
        Dataset.range(8).batch(4).distribute(**options)


@pytest.mark.parametrize("source", [Dataset.range, odd])
class TestMistakes:
    @pytest.fixture
    def ranks(self, cluster, source, request):
        return ranks_of(source(4000).batch(4), 2, cluster.address, job=request.node.name)

    def test_ranks_on_different_epochs(self, ranks):
        ranks[1].set_epoch(1)
        next(ahead := iter(ranks[1]))
        with pytest.raises(fl.RankError, match="rank 0 is on epoch 0 and rank 1 is on epoch 1"):
            next(iter(ranks[0]))
        assert ahead.position == 1

    def test_a_look_at_one_batch_on_one_rank(self, ranks):
        next(iter(ranks[0]))
        next(ahead := iter(ranks[0]))
        with pytest.raises(fl.RankError, match="set_epoch"):
            first(ranks[1])
        assert ahead.epoch == 1

    @pytest.mark.parametrize("steps", [None, 30])
    def test_but_a_rank_may_reach_the_next_epoch_first(self, ranks, steps):
        expected = len(first(ranks[0], steps))
        next(ahead := iter(ranks[0]))
        assert (ahead.epoch, len(first(ranks[1], steps))) == (1, expected)

    def test_one_job_with_two_pipelines(self, cluster, ranks, source, request):
        next(reading := iter(ranks[0]))
        other = ranks_of(source(4000).batch(8), 2, cluster.address, job=request.node.name)[1]
        with pytest.raises(fl.RankError, match="another pipeline"):
            next(iter(other))
        reading.close()
        assert len(next(iter(other))) == 4


RANK = """
    import json, os, sys
    sys.path.append(sys.argv[1])
    import feedline as fl
    from tests.client.iterators.support import first, language_input

    folder, address, state = sys.argv[2], sys.argv[3] or None, json.loads(sys.argv[4])
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    elements = iter(language_input(folder).distribute(address, **place))
    if state:
        elements.load_state_dict(state)
    print(json.dumps([first(elements, 60), elements.state_dict()]), flush=True)
    input()
    """


@pytest.fixture
def launch(start, monkeypatch):
    def launch(count, script, *args):
        monkeypatch.setenv("TORCHELASTIC_RUN_ID", str(script))
        monkeypatch.setenv("WORLD_SIZE", str(count))
        for rank in range(count):
            monkeypatch.setenv("RANK", str(rank))
            yield start(script, *args)

    return lambda *args: list(launch(*args))


@pytest.mark.parametrize("embedded", [True, False])
def test_four_ranks_are_killed_and_three_go_on(launch, write, tmp_path, cluster, embedded):
    write_corpus(tmp_path)
    script, steps, state = write("rank.py", RANK), [], None
    for count in (4, 3):
        address = "" if embedded else cluster.address
        ranks = launch(count, script, ROOT, tmp_path, address, json.dumps(state))
        parts, states = zip(*(json.loads(rank.stdout.readline()) for rank in ranks), strict=True)
        for rank in ranks:
            rank.kill()
            rank.wait()
        state = states[0]
        assert all(each == state for each in states)
        steps += (
            {key: [row for part in step for row in part[key]] for key in step[0]}
            for step in zip(*parts, strict=True)
        )
    assert steps == first(language_input(tmp_path), 120)


SHARING = """
    import os, sys, feedline as fl

    class Noting:
        words = {"a", "set", "whose", "order", "differs", "between", "processes"}

        def __call__(self, x):
            with open(path, "a") as file:
                file.write(f"{x}\\n")
            return x + 0 * len(self.words)

    path, rank = sys.argv[1], int(os.environ["RANK"])
    ds = fl.Dataset.range(400).map(Noting).filter(lambda x: x % 2).batch(4)
    ds = ds.with_seed(rank * int(sys.argv[2])).distribute(rank=rank, world_size=2)
    print(next(elements := iter(ds)), flush=True)
    input()
    print(len(list(elements)))
    """


def test_the_ranks_of_a_host_share_one_embedded_cluster(launch, write, journal, eventually):
    ranks = launch(2, write("rank.py", SHARING), journal.path, 0)
    assert [rank.stdout.readline() for rank in ranks] == ["[1 3]\n", "[5 7]\n"]
    children = [psutil.Process(rank.pid).children(recursive=True) for rank in ranks]
    assert sorted(map(bool, children)) == [False, True]
    if children[1]:
        ranks.reverse()
    print(file=ranks[0].stdin, flush=True)
    assert (ranks[0].stdout.readline(), ranks[0].wait()) == ("49\n", 0)
    assert ranks[1].communicate("\n") == ("49\n", "")
    assert journal.has_each_once(400)
    for child in max(children, key=len):
        with contextlib.suppress(psutil.NoSuchProcess):
            eventually(lambda child=child: child.status() == psutil.STATUS_ZOMBIE)


def test_a_seed_for_each_rank_is_found_out(launch, write, journal):
    ranks = launch(2, write("rank.py", SHARING), journal.path, 1)
    (refused,) = [rank for rank in ranks if not rank.stdout.readline()]
    assert any("with the same seed" in line for line in refused.stderr)
