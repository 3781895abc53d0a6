import json

import feedline as fl
from feedline_core.graph import Blob, Node, node_of
from feedline_core.ops.remote import Distribute

ONE_BLOCK, PLENTY = 1, 1 << 30


def on(simulation, ds):
    return fl.Dataset(Node(Distribute(Blob(simulation)), (node_of(ds),)))


def outcomes(elements):
    """Each element, or the type of the error in its place."""
    while True:
        try:
            yield next(elements)
        except fl.UserFunctionError as error:
            yield error.original_type
        except StopIteration:
            return


def rest(elements):
    return list(outcomes(elements))


def stream(ds):
    ds.set_epoch(0)
    return rest(iter(ds))


def with_states(ds):
    """Epoch 0, and the state before each element and after the last, as it comes out of JSON."""
    ds.set_epoch(0)
    elements, found = iter(ds), []
    states = [elements.state_dict()]
    for element in outcomes(elements):
        found.append(element)
        states.append(elements.state_dict())
    return found, json.loads(json.dumps(states))


def resumed(ds, state):
    elements = iter(ds)
    elements.load_state_dict(state)
    return elements


def simulated(simulation, ds):
    found = stream(on(simulation, ds))
    simulation.settle()
    assert not simulation.scheduler.jobs
    for worker in simulation.workers.values():
        assert not worker.chunks
        assert not any(executor.parked for executor in worker.executors)
    return found


def at_step(number, fault):
    """Causes the fault once."""
    due = {number}

    def on_step(simulation, step):
        if step in due:
            due.clear()
            fault(simulation)

    return on_step


def random_faults(simulation, step):
    # They thin out, so that a long serial stage can get through its replay.
    if simulation.rng.random() < 2 / (step + 50):
        faults = [simulation.replace_worker, simulation.crash_executor] * 2
        simulation.rng.choice([*faults, simulation.drain_worker, simulation.restart_scheduler])()
