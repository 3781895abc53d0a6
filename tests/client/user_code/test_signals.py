"""An exception of a signal handler is no element's error."""

import functools
import signal
import sys

import pytest

import feedline as fl
from feedline import Dataset


def raise_signal_at_3(x, number=signal.SIGUSR1):
    if x == 3:
        signal.raise_signal(number)
    return x


def exit_and_uninstall(number, frame):
    signal.signal(number, signal.SIG_IGN)
    sys.exit(143)


def exit_without_arguments(number, frame):
    del number, frame
    sys.exit(143)


PIPELINES = {
    "map": lambda: Dataset.range(9).map(raise_signal_at_3),
    "flat_map": lambda: Dataset.range(9).flat_map(lambda x: [raise_signal_at_3(x)]),
    "generator": lambda: Dataset.from_generator(lambda: map(raise_signal_at_3, range(9))),
    "scan": lambda: Dataset.range(9).scan(0, lambda state, x: (state, raise_signal_at_3(x))),
    "nested": lambda: Dataset.range(1).flat_map(lambda _: PIPELINES["map"]().ignore_errors()),
}
HANDLERS = [lambda *_: sys.exit(143), exit_and_uninstall, exit_without_arguments]


@pytest.fixture
def set_handler(request):
    def set_until_teardown(number, handler):
        previous = signal.signal(number, handler)
        request.addfinalizer(lambda: signal.signal(number, previous))

    return set_until_teardown


@pytest.mark.parametrize("build", PIPELINES.values(), ids=PIPELINES)
@pytest.mark.parametrize("handler", HANDLERS)
def test_exit_of_handler_reaches_training_loop(set_handler, build, handler):
    set_handler(signal.SIGUSR1, handler)
    iterator, rows = iter(build().ignore_errors()), []
    with pytest.raises(SystemExit, match="143"):
        rows += iterator
    assert iterator.state_dict()["position"] == len(rows)


def test_exit_of_function_is_an_elements_error(distribute):
    ds = Dataset.range(3).map(lambda x: sys.exit(1) if x == 1 else x)
    assert list(distribute(ds.ignore_errors())) == [0, 2]


def test_timeout_of_timer_signal_is_an_elements_error(set_handler):
    def raise_timeout(*_):
        raise TimeoutError

    set_handler(signal.SIGVTALRM, raise_timeout)
    ds = fl.Dataset.range(5).map(functools.partial(raise_signal_at_3, number=signal.SIGVTALRM))
    assert list(ds.ignore_errors()) == [0, 1, 2, 4]
