"""What managed memory's page faults and migrations are folded into."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.tables import no_rows
from perfctr.model.intervals import Array

# What an amount is of. Times are in nanoseconds.
PAGE_FAULTS, FAULT_TIME, BYTES_TO_GPU, BYTES_TO_HOST = range(4)

# What came between two times: probably that `amount`, and at least what is `sure`.
PAGE_EVENT = np.dtype(
    [("start", "<i8"), ("end", "<i8"), ("what", "u1"), ("amount", "<f8"), ("sure", "<f8")]
)
# A span or a kernel. The set of a span that was `lost` is not known.
PAGED_STRETCH = np.dtype([("start", "<i8"), ("end", "<i8"), ("set", "<i4"), ("lost", "?")])
# An event that is not in one stretch alone is shared by time, and is only in the `most` of each.
PAGING_SUM = np.dtype(
    [("set", "<i4"), ("what", "u1"), *((name, "<f8") for name in ("amount", "least", "most"))]
)


@dataclass
class Paging:
    waiting: Array = no_rows(PAGE_EVENT)  # for their stretches
    stretches: Array = no_rows(PAGED_STRETCH)  # the latest, for events that come late
    sums: Array = no_rows(PAGING_SUM)
    forgotten: int = 0  # the end of the stretches that have been dropped
    misplaced: bool = False  # there has been an event whose stretch is not known
