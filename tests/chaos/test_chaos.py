import logging

from tests.chaos.rounds import FAULTS, freeze_worker, run_round


def test_a_short_round(caplog):
    caplog.set_level(logging.ERROR, "feedline")
    quick = {fault: 1 for fault in FAULTS if fault is not freeze_worker}
    assert run_round(0, 6, quick)
