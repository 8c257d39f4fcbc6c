"""What a chunk of samples is folded into. docs/formats.md describes the stored form."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.counters.fit import REPLICATES
from perfctr.model.intervals import Array

# The kinds of row: work of several kernels; of the only kernel so far; with counted instructions.
MIXED, SOLE, PATCHED = range(3)


def row_type(counters: int) -> np.dtype[np.void]:
    """One process's work of one kind, in the regions that were open in `visit`.

    A counter that does not add up is summed over `seconds`.
    """
    return np.dtype(
        [
            ("process", "<i4"),
            ("visit", "<i8"),
            ("kind", "u1"),
            ("seconds", "<f8"),  # that samples cover, idle ones too
            ("busy", "<f8"),  # of those, the seconds of spans with launches
            ("counts", "<f8", (counters,)),
            ("doubt", "<f8", (counters,)),
            ("foreign", "<f8", (counters,)),  # the counts that may be a stranger's
            ("replicates", "<f4", (counters, REPLICATES)),
        ]
    )


def kernel_row_type(counters: int) -> np.dtype[np.void]:
    """One kernel's traced launches in one burst, in those regions. Only pipes have counts."""
    return np.dtype(
        [
            ("process", "<i4"),
            ("visit", "<i8"),
            ("symbol", "<u4"),
            ("burst", "<u4"),
            ("odds", "<f8"),
            ("counts", "<f8", (counters,)),
            ("replicates", "<f4", (counters, REPLICATES)),
        ]
    )


@dataclass
class Chunk:
    until: float
    offset: float  # from the events' clock to the samples'
    journals: list[str]  # by process
    rows: Array = field(default_factory=lambda: np.empty(0, row_type(0)))
    kernel_rows: Array = field(default_factory=lambda: np.empty(0, kernel_row_type(0)))

    def as_arrays(self) -> dict[str, Array]:
        return {name: np.asarray(value) for name, value in vars(self).items()}

    @staticmethod
    def from_arrays(arrays: dict[str, Array]) -> Chunk:
        until, offset, journals = (arrays[key].tolist() for key in ("until", "offset", "journals"))
        return Chunk(until, offset, journals, arrays["rows"], arrays["kernel_rows"])
