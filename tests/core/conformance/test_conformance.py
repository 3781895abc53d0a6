import logging
import random

import pytest

import feedline as fl
from feedline_core.simulator.cluster import Simulation
from tests.core.conformance.cases import OPS, SOURCES
from tests.core.conformance.harness import (
    ONE_BLOCK,
    PLENTY,
    at_step,
    on,
    random_faults,
    rest,
    resumed,
    simulated,
    stream,
    with_states,
)

CLUSTERS = [[1], [2], [1, 1, 1], [2, 2], [3, 2], [2, 2, 2], [4, 2, 1], [4, 4]]


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "feedline")


def pipeline(source, size, names):
    """A function that builds the dataset, and the elements that it must give."""

    def build():
        ds = SOURCES[source].build(size)
        for name in names:
            ds = OPS[name].build(ds)
        return ds

    local = stream(build())
    expected = SOURCES[source].expected(size)
    for name in names:
        if OPS[name].expected is None:
            return build, local
        expected = OPS[name].expected(expected)
    assert local == expected
    # As in tf.data, an endless repeat is taken to be infinite until it proves empty.
    assert build().cardinality() in (len(expected), fl.UNKNOWN) or not expected
    return build, expected


CASES = [
    *((source, []) for source in SOURCES),
    *(("range", [name]) for name in OPS),
    *(("from_generator", ["filter", name]) for name in OPS),
]
each_case = pytest.mark.parametrize(
    ("source", "names"), CASES, ids=[" -> ".join([s, *n]) for s, n in CASES]
)


@each_case
def test_any_cluster_gives_the_reference(source, names):
    for seed, (size, slots) in enumerate(zip([23, 0, 1, 2, 30, 9, 40, 17], CLUSTERS, strict=True)):
        build, expected = pipeline(source, size, names)
        for memory in (ONE_BLOCK, PLENTY):
            assert simulated(Simulation(slots, memory, seed), build()) == expected, (slots, memory)


@each_case
def test_a_kill_at_every_step_changes_nothing(source, names):
    build, expected = pipeline(source, 5, names)
    calm = Simulation([1, 1], PLENTY, 0)
    simulated(calm, build())
    for step in range(min(calm.steps, 150)):  # Beyond that, an endless repeat only goes round.
        simulation = Simulation([1, 1], PLENTY, 0, at_step(step, Simulation.replace_worker))
        assert simulated(simulation, build()) == expected, step


def check_restores(build, expected, rng, steps=None):
    found, states = with_states(build())
    assert found == expected
    cluster = Simulation(rng.choice(CLUSTERS), rng.choice([ONE_BLOCK, PLENTY]), rng.random())
    assert with_states(on(cluster, build())) == (expected, states)
    for step in rng.sample(range(len(states)), min(steps or len(states), len(states))):
        other = Simulation(rng.choice(CLUSTERS), rng.choice([ONE_BLOCK, PLENTY]), step)
        for ds in (build(), on(other, build())):
            elements = resumed(ds, states[step])
            assert elements.state_dict() == states[step]
            assert rest(elements) == expected[step:], step
            assert elements.state_dict() == states[-1], step


@each_case
def test_a_restore_at_every_step_changes_nothing(source, names):
    check_restores(*pipeline(source, 11, names), random.Random(0))


def random_graph(rng):
    names = [rng.choice(list(OPS)) for _ in range(rng.randint(2, 5))]
    try:
        return names, *pipeline(rng.choice(list(SOURCES)), rng.randint(0, 40), names)
    except fl.NondeterminismError as error:
        # An error that would move the members of a split ends the stream, so draw another graph.
        assert "random_split" in str(error)
        return random_graph(rng)


@pytest.mark.parametrize("seed", range(1000, 1150))
def test_random_graphs_restore(seed):
    rng = random.Random(seed)
    check_restores(*random_graph(rng)[1:], rng, steps=3)


@pytest.mark.parametrize("seed", range(300))
def test_random_graphs_under_random_faults(seed):
    rng = random.Random(seed)
    names, build, expected = random_graph(rng)
    memory = rng.choice([ONE_BLOCK, 1 << 20, PLENTY])
    simulation = Simulation(rng.choice(CLUSTERS), memory, seed, random_faults)
    assert simulated(simulation, build()) == expected, names


def test_every_op_is_in_the_table():
    elsewhere = {"distribute", "list_files", "parse_example", "reduce"}
    not_ops = {"as_tf_dataset", "cardinality", "element_spec", "explain", "set_epoch"}
    used = set()
    for case in (*SOURCES.values(), *OPS.values()):
        used.update(case.build.__code__.co_names)
    assert {name for name in dir(fl.Dataset) if name[0] != "_"} - used == elsewhere | not_ops
