"""A GPU's spans and launches, and the sums of their times."""

from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.tables import no_rows
from perfctr.model.intervals import Array

_PLACE = [("segment", "<i8"), ("label", "<u8"), ("set", "<i4")]
SPAN = np.dtype(
    [("duration", "<i8"), ("end", "<i8"), *_PLACE, ("launches", "<u4"), ("flags", "<u2")]
)
# `window` is the number of the launch that opened its window, or 0.
LAUNCH = np.dtype(
    [
        ("number", "<i8"),
        ("window", "<i8"),
        ("size", "<i8"),
        *_PLACE,
        ("symbol", "<u4"),
        ("flags", "<u2"),
    ]
)
TRACED = np.dtype(
    [
        ("start", "<i8"),
        ("end", "<i8"),
        ("odds", "<f8"),
        *_PLACE,
        ("symbol", "<u4"),
        ("burst", "<u2"),
    ]
)
REFERENCE = np.dtype([("symbol", "<u4"), ("label", "<u8"), ("size", "<i8"), ("seconds", "<f8")])


@dataclass
class LaunchTimes:
    named: Array = no_rows(LAUNCH)  # those that a later span may name
    references: Array = no_rows(REFERENCE)  # the times of single launches at full speed


TIME_COLUMNS = (
    "segments",  # in which the GPU was attached
    "timed",  # of those, the ones whose spans all came
    "captured",  # spans during a stream capture
    "uncaptured",
    "launches",  # by the spans
    "recorded",  # LAUNCH records
    # The rest are seconds.
    "clean",
    "worked",  # of spans with launches
    "patched",  # that patched launches would have taken
    "patched_error",
    "unknown",  # of patched launches with nothing to go by
    "idled",  # that windows may have added
    "delay",  # for which perfctr held the host up
    "waited",  # of that, for the program's own work
    "spared",  # that the program's own waits were shorter for it
)
TIME_SUMS = np.dtype([("set", "<i4"), *((name, "<f8") for name in TIME_COLUMNS)])
HOST_WAIT = np.dtype([("segment", "<i8"), ("seconds", "<f8")])


@dataclass
class TimeSums:
    sums: Array = no_rows(TIME_SUMS)
    waits: Array = no_rows(HOST_WAIT)  # that the program has not yet made up for
    launch_times: LaunchTimes = field(default_factory=LaunchTimes)
    lost: float = 0  # the seconds of spans that took in others, whose events failed
