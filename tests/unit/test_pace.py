"""The sampler's period follows the regions and its own lag."""

from perfctr.nvidia.sampling import Batch
from perfctr.sources.pace import FIRST_RETRY, STEADY, Pace

FINEST, COARSEST = 250e-6, 16e-3


def run(pace, now, seconds, each, decoding=0.1):
    """A host that takes `each` seconds to read a sample. Returns the time afterwards."""
    end, waiting = now + seconds, 0.05
    while now < end:
        count = round(waiting / pace.period)
        took = count * each + decoding * waiting
        waiting = max(took, 0.05)
        now += waiting
        pace.note(Batch([None] * count, False, took, took - count * each), now)
        if pace.change(FINEST, now):
            waiting = 0.05
    return now


def test_a_host_that_keeps_up_has_the_finest_samples():
    pace = Pace(FINEST, COARSEST, 0)
    run(pace, 0, 20, 100e-6)
    assert pace.period == FINEST


def test_a_slower_host_gets_longer_samples_within_seconds():
    periods = []
    for each in (300e-6, 1e-3):
        pace = Pace(FINEST, COARSEST, 0)
        run(pace, 0, 3, each)
        periods.append(pace.period)
    assert periods == [2e-3, 4e-3]


def test_a_host_that_barely_keeps_up_loses_no_samples_of_a_short_run_to_a_new_period():
    pace = Pace(FINEST, COARSEST, 0)
    now = run(pace, 0, 5, 227e-6)
    assert pace.period == FINEST
    run(pace, now, STEADY, 227e-6)
    assert pace.period == 1e-3


def test_the_finest_period_is_tried_again_once_the_host_is_free():
    pace = Pace(FINEST, COARSEST, 0)
    now = run(pace, 0, 3, 1e-3)
    now = run(pace, now, FIRST_RETRY / 2, 50e-6)
    assert pace.period > FINEST
    run(pace, now, FIRST_RETRY, 50e-6)
    assert pace.period == FINEST


def test_catching_up_after_a_stall_is_no_lag():
    pace = Pace(FINEST, COARSEST, 0)
    pace.note(Batch([None] * 200, False, 4, 0), 4)
    pace.note(Batch([None] * 5000, True, 0.5, 0.1), 4.5)
    assert not pace.change(FINEST, run(pace, 4.5, 2, 50e-6))
    assert not pace.is_lagging(6)


def test_a_longer_period_waits_until_its_gap_is_small_and_a_shorter_one_does_not():
    pace = Pace(FINEST, COARSEST, 0)
    assert not pace.change(3e-3, STEADY / 2)
    assert pace.change(3e-3, STEADY + 1)
    assert pace.period == 2e-3
    assert pace.change(FINEST, STEADY + 2)
