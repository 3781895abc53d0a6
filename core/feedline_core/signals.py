"""Tells an exception of a signal handler from one of the user's function that it interrupted."""

import inspect
import itertools
import signal
from types import FrameType

# Functions use these to time their own work out, so their handlers' errors are the element's.
_TIMER_SIGNALS = (signal.SIGALRM, signal.SIGVTALRM, signal.SIGPROF)


def reraise_if_from_signal_handler(error: BaseException) -> None:
    """Raises `error` again if a handler raised it, so that it takes no element's place."""
    traceback = error.__traceback__
    while traceback:
        signal_number = _get_handled_signal(traceback.tb_frame)
        is_timeout = signal_number in _TIMER_SIGNALS and not isinstance(error, SystemExit)
        if signal_number and not is_timeout:
            raise error
        traceback = traceback.tb_next


def _get_handled_signal(frame: FrameType) -> int | None:
    """A handler may have removed itself, but its arguments are a signal and a frame."""
    names = inspect.getargs(frame.f_code)
    values = frame.f_locals
    arguments = [values.get(name) for name in names.args]
    if names.varargs and isinstance(values.get(names.varargs), tuple):
        arguments += values[names.varargs]
    for number, interrupted in itertools.pairwise(arguments):
        if isinstance(number, int) and isinstance(interrupted, FrameType):
            return number
    handled_signals = (
        number
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1)
        if getattr(signal.getsignal(number), "__code__", None) is frame.f_code
    )
    return next(handled_signals, None)  # It may have deleted its unused arguments.
