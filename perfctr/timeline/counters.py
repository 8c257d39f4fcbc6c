"""Adds PM samples up over a row, or over a whole timeline."""

import math
from collections.abc import Sequence

from perfctr.groups.counters import adds_up
from perfctr.model.value import Value, exact, unavailable
from perfctr.nvidia.sampling import Sample

LOST = "samples were lost, as perfctr was held up for seconds. Try again on a quieter host"
NO_VALUE = "CUPTI gave no value: this GPU lacks the unit or link"


class Sums:
    def __init__(self, counters: Sequence[str]) -> None:
        self._counters = counters
        self._additive = [adds_up(counter) for counter in counters]
        self._sums = [0.0] * len(counters)
        self._seconds = 0.0
        self.whole = True

    def add(self, sample: Sample) -> None:
        seconds = sample.end - sample.start
        self._seconds += seconds
        self.whole &= sample.follows
        for index, value in enumerate(sample.values):
            self._sums[index] += value if self._additive[index] else value * seconds

    def values(self) -> dict[str, Value]:
        if not self.whole or not self._seconds:
            return dict.fromkeys(self._counters, unavailable(LOST))
        values = {}
        for counter, additive, summed in zip(
            self._counters, self._additive, self._sums, strict=True
        ):
            number = summed if additive else summed / self._seconds
            values[counter] = exact(number) if math.isfinite(number) else unavailable(NO_VALUE)
        return values
