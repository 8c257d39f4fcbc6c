"""The power that counting adds to a card's, and the time that it adds at the power limit."""

import numpy as np

from perfctr.analysis.measured import NOTICEABLE
from perfctr.model.intervals import Array
from perfctr.model.value import Value, widened, within
from perfctr.nvidia.nvml import POWER_LIMIT
from perfctr.recording.mailbox import Draw
from perfctr.recording.sensors import CardLog, Record

# Power grows about as the cube of the clock, so the 41 W that counting has taken of a limit of
# 700 W cost up to this share of the speed. Matrix products on an H200 took 0.5 to 1.2% longer.
MOST_SLOWDOWN = 0.02
# What counting adds, as a multiple of what it adds to a card with no work, by the card's power as a
# multiple of that card's. The slightest work wakes units that counting then keeps clocked. Under
# load they would be clocked anyway.
LOADS, ADDED_BY_LOAD = (1, 1.012, 2), (1, 1.06, 0.82)
# The same for what a card's first use of counters adds for good: 8 W idle and 13 W under load on an
# H100, and 17 W under load on an H200. The error is a share of what is taken out.
LASTING_BY_LOAD, LASTING_ERROR = (1, 1, 1.6), 0.25
SLOWED = "the card was at its power limit, where the power that counting draws lowers its clock"


def column(records: list[Record], key: str) -> tuple[Array, Array]:
    """The times and values of those that have the key."""
    pairs = np.array([(r["time"], r[key]) for r in records if key in r], np.float64).reshape(-1, 2)
    return pairs[:, 0], pairs[:, 1]


def added_power(log: CardLog, moments: Array, readings: Array) -> tuple[Array, Array]:
    """The watts to take out of the reading at each moment, and their error.

    The added power grows with the clock, by between its first and its third power. At the limit
    the card draws the same with and without counting, unless it was just below that.
    """
    draws = np.array([Draw(-np.inf), *sorted(Draw(*draw) for draw in log.draws)])
    latest = np.searchsorted(draws[:, 0], moments, "right") - 1
    _, watts, error, measured_at, idle, lasting = draws[latest].T
    loads = readings / np.maximum(idle, 1)
    lasting = lasting * np.interp(loads, LOADS, LASTING_BY_LOAD)
    watts = watts * np.interp(loads, LOADS, ADDED_BY_LOAD) + lasting
    error = error + LASTING_ERROR * lasting
    times, clocks = column(log.states, "sm_clock")
    clock = np.interp(moments, times, clocks) if len(times) else measured_at
    speed = np.divide(clock, measured_at, out=np.ones(len(moments)), where=measured_at > 0)
    times, reasons = column(log.states, "reasons")
    held = reasons.astype(np.int64) & POWER_LIMIT > 0
    limited = np.interp(moments, times, held) if len(times) else 0
    likely = watts * speed**2
    error = error * speed**2 + watts * np.abs(speed - speed**2) + likely * limited
    return likely * (1 - limited), error


def allow_for_limit(time: Value, limited_seconds: float) -> Value:
    """Of a region on a card that spent that long at its power limit while it was sampled."""
    if not time.value or not limited_seconds:
        return time
    doubt = MOST_SLOWDOWN * min(time.value, limited_seconds)
    reason = time.reason or (SLOWED if doubt > NOTICEABLE * time.value else None)
    return within(widened(time, doubt, doubt, reason), least=0)
