"""What the scheduler promises besides the right stream."""

import itertools

import pytest

import feedline as fl
from feedline import Dataset
from feedline_core.simulator.cluster import Simulation
from tests.core.conformance.harness import ONE_BLOCK, PLENTY, at_step, on, simulated, stream


def endless(calls):
    def odd(x):
        calls.append(x)
        return x % 2

    return Dataset.counter().filter(odd).shuffle(8, local=True).batch(4)


@pytest.mark.parametrize("memory", [ONE_BLOCK, PLENTY])
def test_work_stops_when_the_consumer_does(memory):
    simulation = Simulation([2, 2], memory, 0)
    elements = iter(on(simulation, endless([])))
    next(elements)
    simulation.settle()  # It would never return if read-ahead had no end.
    assert simulation.steps < 500
    elements.close()
    simulation.settle()
    assert not any(worker.chunks for worker in simulation.workers.values())


def test_chunks_and_ledgers_do_not_pile_up_over_many_passes():
    simulation, ledgers = Simulation([2, 2], PLENTY, 0), 0
    for _ in on(simulation, Dataset.range(9).filter(lambda x: x % 2).repeat(300)):
        ledgers = max(ledgers, *(len(job.ledgers) for job in simulation.scheduler.jobs.values()))
    assert ledgers < 60
    assert simulation.peak_chunks < 60


def outcomes_of_kills(build, fault=Simulation.replace_worker):
    """For a kill at each of the first steps: the stream, or the error that ended it."""
    for step in range(120):
        simulation = Simulation([1], PLENTY, step, at_step(step, fault))
        try:
            yield stream(on(simulation, build()))
        except fl.NondeterminismError as error:
            yield error


def test_a_filter_that_changes_its_mind_raises():
    def build():
        seen = set()
        return Dataset.range(40).filter(lambda x: x in seen or seen.add(x) or x % 2).batch(40)

    errors = [each for each in outcomes_of_kills(build) if isinstance(each, Exception)]
    assert errors
    assert all("filter(<lambda>)" in str(error) for error in errors)


def test_a_new_scheduler_does_not_let_a_filter_shift_the_stream():
    def build():
        seen = set()
        kept = Dataset.range(90).filter(lambda x: x in seen or seen.add(x) or x % 2)
        return kept.shuffle(20, local=True)

    outcomes = list(outcomes_of_kills(build, Simulation.restart_scheduler))
    assert any(isinstance(each, Exception) for each in outcomes)
    assert all(isinstance(each, Exception) or len(set(each)) == len(each) for each in outcomes)


@pytest.mark.parametrize("fault", [Simulation.replace_worker, Simulation.restart_scheduler])
def test_a_generator_that_gives_other_elements_raises_rather_than_mixing_them(fault):
    def build():
        runs = itertools.count()
        return Dataset.from_generator(lambda: [next(runs)] * 60)

    outcomes = list(outcomes_of_kills(build, fault))
    assert any(isinstance(each, Exception) for each in outcomes)
    assert all(isinstance(each, Exception) or len(set(each)) == 1 for each in outcomes)


def test_what_was_skipped_stays_skipped():
    def build():
        failed = set()

        def flaky(x):
            if x % 3 == 0 and x not in failed:
                failed.add(x)
                raise OSError
            return x

        return Dataset.range(30).map(flaky).ignore_errors().batch(30)

    for outcome in outcomes_of_kills(build):
        found = outcome[0].tolist()
        assert found == sorted(set(found))
        assert {x for x in range(30) if x % 3} <= set(found)


def test_a_cache_is_computed_once_for_all_jobs():
    calls, simulation = [], Simulation([2, 1], PLENTY, 0)
    cached = Dataset.range(50).map(lambda x: calls.append(x) or x).filter(bool).cache()
    assert len(stream(on(simulation, cached.take(10)))) == 10
    together = zip(on(simulation, cached), on(simulation, cached.batch(1)), strict=True)
    assert [(x, *batch) for x, batch in together] == [(x, x) for x in range(1, 50)]
    assert sorted(simulated(simulation, cached.shuffle())) == list(range(1, 50))
    assert sorted(calls) == list(range(50))


def test_the_input_of_a_long_lane_is_computed_once():
    calls = []
    ds = Dataset.range(2).map(lambda x: calls.append(x) or x).flat_map(lambda _: iter(range(30)))
    for seed in range(4):
        calls.clear()
        assert len(simulated(Simulation([1], ONE_BLOCK, seed), ds)) == 60
        assert calls == [0, 1]
