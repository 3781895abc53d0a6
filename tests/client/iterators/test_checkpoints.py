import json
import sys

import numpy as np
import pytest

import feedline as fl
from feedline import Dataset
from tests.client.iterators.support import (
    first,
    language_input,
    resumed,
    state_after,
    write_corpus,
)


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    write_corpus(folder := tmp_path_factory.mktemp("corpus"))
    return folder


def test_a_state_moves_between_a_process_and_any_cluster(corpus, cluster):
    places = [
        lambda ds: ds,
        lambda ds: ds.prefetch(3),
        lambda ds: ds.distribute(processes=2),
        lambda ds: ds.distribute(cluster.address, transport="grpc"),
    ]
    expected = first(language_input(corpus), 160)
    states = [state_after(place(language_input(corpus)), 140) for place in places]
    assert all(state == states[0] for state in states)
    assert len(json.dumps(states[0])) < 8192
    for place in places:
        assert first(resumed(place(language_input(corpus)), states[0]), 20) == expected[140:]


def test_ops_after_distribute_resume_without_a_replay(journal):
    def build(place):
        source = Dataset.range(3000).map(journal.passing).filter(lambda x: x % 3)
        return place(source).map(lambda x: x * 2).filter(lambda x: x % 5).batch(10).repeat(2)

    here, there = (lambda ds: ds), (lambda ds: ds.distribute(processes=2))
    expected, state = first(build(here)), state_after(build(there), 300)
    assert state == state_after(build(here), 300)
    fresh = journal.path.with_name("fresh")
    journal = type(journal)(fresh)
    assert first(resumed(build(there), state)) == expected[300:]
    assert min(map(int, journal.read())) > 2500


@pytest.mark.parametrize(
    "then",
    [
        lambda ds: ds.batch(10),
        lambda ds: ds.filter(lambda x: x % 2).shuffle(50, local=True).batch(5),
        lambda ds: ds.flat_map(lambda x: [x, x]).batch(20),
        lambda ds: ds.interleave(lambda x: iter([x] * 3), 4, 2).batch(30),
        lambda ds: ds.map(lambda x: [x] * 3).pack(6, run=50).batch(5),
        lambda ds: ds.filter(lambda x: x < 99).concatenate(ds.skip(99)).batch(10),
    ],
)
def test_a_resume_calls_no_function_on_elements_long_past(journal, then):
    ds = then(Dataset.range(5000).map(journal.passing))
    ds.set_epoch(0)
    expected = first(ds)
    ds.set_epoch(0)
    state = state_after(ds, 450)
    journal.path.write_text("")
    assert first(resumed(ds, state)) == expected[450:]
    assert min(map(int, journal.read())) > 4400


def test_a_nested_dataset_is_entered_where_it_was_left(journal):
    ds = Dataset.range(2).interleave(lambda x: Dataset.range(1000).map(journal.passing), 2)
    state = state_after(ds, 1800)
    journal.path.write_text("")
    assert first(resumed(ds, state)) == np.arange(900, 1000).repeat(2).tolist()
    assert min(map(int, journal.read())) == 899


def test_state_dict_makes_no_call(corpus):
    with fl.LocalCluster(1) as cluster:
        elements = iter(language_input(corpus).distribute(cluster.address))
        first(elements, 7)
    assert elements.state_dict() == state_after(language_input(corpus), 7)


@pytest.mark.parametrize("to_the_end", [False, True])
def test_a_state_from_the_last_step_leads_to_the_next_epoch(to_the_end):
    def build():
        return Dataset.range(50).filter(lambda x: x % 2).shuffle().batch(5)

    whole = build()
    epochs = [first(whole) for _ in range(3)]
    ds = build()
    first(ds)
    elements = iter(ds)
    first(elements, None if to_the_end else 5)
    ds = build()
    again = resumed(ds, elements.state_dict())
    assert (again.epoch, again.position, first(again)) == (1, 5, [])
    assert first(ds) == epochs[2]


def test_loading_sets_a_chosen_epoch_too():
    ds = Dataset.range(20).shuffle()
    ds.set_epoch(4)
    state = state_after(ds, 3)
    ds.set_epoch(0)
    elements = resumed(ds, state)
    assert iter(ds).epoch == 4
    first(elements)
    assert iter(ds).epoch == 5


def test_an_interrupted_iterator_goes_on_from_its_own_state():
    def interrupt_once(x, done=[]):  # noqa: B006
        if x == 30 and not done:
            done.append(x)
            raise KeyboardInterrupt
        return x

    elements, found = iter(Dataset.range(60).map(interrupt_once).filter(bool)), []
    with pytest.raises(KeyboardInterrupt):
        found.extend(elements)
    elements.load_state_dict(elements.state_dict())
    assert [*found, *elements] == list(range(1, 60))


def base(size=100, data=0, seed=None, batch=4, fn=abs):
    rows = Dataset.from_tensor_slices(np.arange(size) + data)
    return rows.shuffle(seed=seed).map(fn).batch(batch)


@pytest.mark.parametrize(
    ("other", "named"),
    [
        (base(batch=5), r"was batch\(size=4\), and is batch\(size=5\)"),
        (base(size=99), "size=100.*size=99"),
        (base(data=1), "the data of from_tensor_slices has changed"),
        (base(seed=3), "seed=3"),
        (base().with_seed(7), "seed was 0, and is 7"),
        (base().filter(len), "op 5 was absent, and is filter"),
        (Dataset.range(100).batch(4), "was from_tensor_slices.*is range"),
    ],
)
def test_another_pipeline_is_refused_by_name(other, named):
    with pytest.raises(fl.CheckpointError, match=named):
        resumed(other, state_after(base(), 3))


def test_other_code_and_other_pacing_are_accepted():
    other = base(fn=lambda x: -x).with_seed(0).prefetch(2)
    assert first(resumed(other, state_after(base(), 3))) == (-np.array(first(base())[3:])).tolist()


@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda folder: (folder / "01.txt").write_text("a\nb\nc"), "01.txt ha"),
        (lambda folder: (folder / "01b.txt").write_text("a"), "01b.txt is new"),
        (lambda folder: (folder / "01.txt").unlink(), "files have changed"),
        (lambda folder: (folder / "01.txt").rename(folder / "99.txt"), "files have changed"),
    ],
)
def test_changed_files_are_refused_by_name(tmp_path, count, change, named):
    for number in range(count):
        (tmp_path / f"{number:02}.txt").write_text("a\nb")
    state = state_after(fl.read_text(tmp_path / "*.txt"), 2)
    change(tmp_path)
    with pytest.raises(fl.CheckpointError, match=named):
        resumed(fl.read_text(tmp_path / "*.txt"), state)


def test_files_may_move_together(corpus, tmp_path):
    write_corpus(tmp_path)
    state = state_after(language_input(corpus), 5)
    assert (
        first(resumed(language_input(tmp_path), state), 3) == first(language_input(corpus), 8)[5:]
    )


def test_a_wide_pipeline_has_a_small_state():
    def build(last):
        parts = [Dataset.from_tensor_slices([at, at]).shuffle().repeat() for at in range(199)]
        return Dataset.sample_from_datasets([*parts, Dataset.from_tensor_slices([last])]).batch(9)

    state = state_after(build(0), 50)
    assert len(json.dumps(state)) < 8192
    assert first(resumed(build(0), state), 2) == first(build(0), 52)[50:]
    with pytest.raises(fl.CheckpointError, match="data of one of its sources"):
        resumed(build(1), state)


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda state: None, "Expected the dict"),
        (lambda state: json.dumps(state), "Expected the dict"),
        (lambda state: state | {"version": 99}, "format version 99"),
        (lambda state: state | {"position": 4}, "damaged"),
        (lambda state: {"version": 1}, "damaged"),
    ],
)
def test_a_damaged_state_is_refused_and_changes_nothing(damage, named):
    elements = iter(base())
    next(elements)
    with pytest.raises(fl.CheckpointError, match=named):
        elements.load_state_dict(damage(state_after(base(), 3)))
    assert first(elements) == first(base())[1:]


def mix(weights, known, size=3000):
    parts = [Dataset.range(size), Dataset.range(10_000, 10_000 + size)]
    parts = parts if known else [each.filter(lambda x: True) for each in parts]
    return Dataset.sample_from_datasets(parts, weights)


def test_new_weights_need_strict_off():
    with pytest.raises(fl.CheckpointError, match=r"were \[\[1.0, 1.0\]\].*strict=False"):
        resumed(mix([9, 1], True), state_after(mix([1, 1], True), 5))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("distributed", [False, True])
@pytest.mark.parametrize(
    "then",
    [
        lambda ds: ds.batch(7),
        lambda ds: ds.filter(lambda x: True).shuffle(90, local=True).batch(7),
        lambda ds: ds.map(lambda x: [x]).pack(1, run=50).map(lambda row: row["tokens"][0]).batch(7),
    ],
)
def test_new_weights_lose_and_repeat_nothing(known, then, distributed):
    def build(weights):
        ds = then(mix(weights, known))
        return ds.distribute(processes=2) if distributed else ds

    elements = iter(build([1, 1]))
    steps = first(elements, 47)
    elements = resumed(build([9, 1]), elements.state_dict(), strict=False)
    steps += first(elements, 150)
    assert 0.85 < np.mean(np.array(steps[-120:]) < 10_000) < 0.95
    state = json.loads(json.dumps(elements.state_dict()))
    assert first(resumed(build([9, 1]), state), 30) == first(elements, 30)
    steps += first(resumed(build([1, 4]), state, strict=False))
    assert sorted(np.concatenate(steps)) == [*range(3000), *range(10_000, 13_000)]


def test_new_weights_beneath_a_repeat_are_refused():
    state = state_after(mix([1, 1], True).repeat(), 5)
    with pytest.raises(fl.CheckpointError, match="Apply repeat to the mix's inputs"):
        resumed(mix([9, 1], True).repeat(), state, strict=False)


def test_a_new_dispatcher_goes_on_from_the_anchors(journal):
    ds = Dataset.range(60_000).map(journal.passing).filter(lambda x: x % 2).batch(50)
    with fl.LocalCluster(1) as cluster:
        elements = iter(ds.distribute(cluster.address))
        first(elements, 20)
        cluster.restart_dispatcher()
        assert np.array_equal(first(elements), np.arange(2001, 60_000, 2).reshape(-1, 50))
    assert journal.counts()["0"] == 1


def test_a_signal_handler_can_save_anywhere_in_next():
    elements, positions = iter(Dataset.range(3000).filter(bool).batch(50)), []

    def handler(frame, event, argument):
        if event == "c_return" and frame.f_code is fl.Iterator.__next__.__code__:
            positions.append(elements.state_dict()["position"])

    sys.setprofile(handler)
    try:
        assert len(list(elements)) == 60
    finally:
        sys.setprofile(None)
    assert positions


def test_a_list_of_paths_in_another_order_is_refused(tmp_path):
    samples = [(tmp_path / name, 0) for name in "abc"]
    state = state_after(Dataset.from_sequence(samples), 1)
    assert next(resumed(Dataset.from_sequence(list(samples)), state)) == samples[1]
    with pytest.raises(fl.CheckpointError, match="has changed"):
        resumed(Dataset.from_sequence(samples[::-1]), state)


def test_a_registered_dataset_takes_no_new_weights(cluster):
    def mix(weights):
        return Dataset.sample_from_datasets([Dataset.counter(), Dataset.counter()], weights)

    ds = fl.from_dataset_id(cluster.address, fl.register_dataset(cluster.address, mix([3, 1])))
    with pytest.raises(fl.CheckpointError, match="own code"):
        resumed(ds, state_after(mix([1, 1]), 1), strict=False)


def test_what_decides_the_records_is_compared(tmp_path):
    (path := tmp_path / "rows.csv").write_text("a\nb\nc\nd\n")
    with pytest.raises(fl.CheckpointError, match=r"header=True.*header=False"):
        resumed(fl.read_csv(path, header=False), state_after(fl.read_csv(path, header=True), 1))
    state = state_after(Dataset.from_generator(range, args=(5,)), 1)
    with pytest.raises(fl.CheckpointError, match="from_generator"):
        resumed(Dataset.from_generator(range, args=(6,)), state)
    state = state_after(fl.read_text(Dataset.from_tensor_slices([str(path)])), 1)
    path.write_text("new\na\nb\nc\nd\n")
    with pytest.raises(fl.CheckpointError, match="had 8 bytes and has 12"):
        resumed(fl.read_text(Dataset.from_tensor_slices([str(path)])), state)
