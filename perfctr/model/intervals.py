"""Sets of times, as arrays of starts and ends."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TOUCHING = 1e-7  # seconds: less than this between two times is rounding


def union(starts: Array, ends: Array) -> tuple[Array, Array]:
    """The same times, as sorted intervals that do not overlap."""
    if not len(starts):
        return starts, ends
    if (starts[1:] < starts[:-1]).any():
        order = np.argsort(starts, kind="stable")
        starts, ends = starts[order], ends[order]
    reach = np.maximum.accumulate(ends)
    gaps = np.concatenate([[True], starts[1:] > reach[:-1] + TOUCHING, [True]])
    return starts[gaps[:-1]], reach[gaps[1:]]
