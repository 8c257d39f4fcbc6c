"""Sets of times, as arrays of starts and ends."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Times = tuple[Array, Array]

TOUCHING = 1e-7  # seconds: less than this between two times is rounding


def union(starts: Array, ends: Array) -> Times:
    """The same times, as sorted intervals that do not overlap."""
    if not len(starts):
        return starts, ends
    if (starts[1:] < starts[:-1]).any():
        order = np.argsort(starts, kind="stable")
        starts, ends = starts[order], ends[order]
    reach = np.maximum.accumulate(ends)
    gaps = np.concatenate([[True], starts[1:] > reach[:-1] + TOUCHING, [True]])
    return starts[gaps[:-1]], reach[gaps[1:]]


def ranges(starts: Array, ends: Array) -> Array:
    """The whole numbers from each start up to its end, one range after another."""
    lengths = ends - starts
    numbers: Array = np.repeat(ends - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
    return numbers


def intersection(first: Times, second: Times) -> Times:
    """Of two unions. It takes time in proportion to the first, and to the result."""
    low = np.searchsorted(second[1], first[0], "right")
    high = np.maximum(np.searchsorted(second[0], first[1]), low)
    own, at = np.repeat(np.arange(len(low)), high - low), ranges(low, high)
    starts, ends = (
        np.maximum(first[0][own], second[0][at]),
        np.minimum(first[1][own], second[1][at]),
    )
    return starts[ends > starts], ends[ends > starts]


def without(first: Times, second: Times) -> Times:
    return intersection(first, (np.append(-np.inf, second[1]), np.append(second[0], np.inf)))


def covered_until(times: Times, moments: Array) -> Array:
    """How much of a union lies before each moment."""
    at = np.searchsorted(times[0], moments)
    lengths, ends = np.append(0, np.cumsum(times[1] - times[0])), np.append(0, times[1])
    covered: Array = lengths[at] - np.maximum(ends[at] - moments, 0)
    return covered
