"""What managed memory's page faults and migrations are folded into."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.tables import no_rows
from perfctr.model.intervals import Array

# What an amount is of. Times are in nanoseconds.
PAGE_FAULTS, FAULT_TIME, BYTES_TO_GPU, BYTES_TO_HOST, GAP = range(5)

PAGE_EVENT = np.dtype([("time", "<i8"), ("what", "u1"), ("amount", "<f8")])
# A span or a kernel. The set of a span that was `lost` is not known.
PAGED_STRETCH = np.dtype([("start", "<i8"), ("end", "<i8"), ("set", "<i4"), ("lost", "?")])
# `whole` is all that fell into a set's time, and `early` and `late` the same with the clocks apart.
# Kernels that run at once each get a part of it as their `amount`, and none of it as `alone`.
PAGING_SUM = np.dtype(
    [
        ("set", "<i4"),
        ("what", "u1"),
        *((name, "<f8") for name in ("amount", "alone", "whole", "early", "late")),
    ]
)


@dataclass
class Paging:
    waiting: Array = no_rows(PAGE_EVENT)  # for their stretches
    stretches: Array = no_rows(PAGED_STRETCH)  # the latest, for events that come late
    sums: Array = no_rows(PAGING_SUM)
    forgotten: int = 0  # the end of the stretches that have been dropped
    reported: bool = False  # there has been an event
    misplaced: bool = False  # and one whose stretch is not known
