"""Gets each sample's values from CUPTI, which is half of what the sampler costs the host.

A peak rate takes twice as long as a count, and changes only with its unit's clock. So peaks are
evaluated now and then. The SMs' clock can fall by a fifth from one sample to the next, and their
peaks follow it in between.
"""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

from perfctr.groups.counters import adds_up, counts_in_sms, follows_the_clock, is_peak
from perfctr.nvidia.calls import Call, texts

SM_CLOCK = "sm__cycles_elapsed.avg.per_second"
PEAKS_LAST = 0.01  # seconds


def _follows_the_sms(name: str) -> bool:
    return counts_in_sms(name) and name.endswith(".per_second")


class Evaluator:
    """Gives values in the order of its `counters`, which has the peaks last."""

    def __init__(self, counters: Sequence[str]) -> None:
        peaks = [
            name
            for name in counters
            if is_peak(name)
            and follows_the_clock(name)
            and not adds_up(name)
            and (SM_CLOCK in counters or not _follows_the_sms(name))
        ]
        self.counters = [name for name in counters if name not in peaks] + peaks
        self._others, self._scaled = len(counters) - len(peaks), list(map(_follows_the_sms, peaks))
        self._clock_at = self.counters.index(SM_CLOCK) if any(self._scaled) else None
        self.names, self._values = texts(self.counters), (ctypes.c_double * len(counters))()
        self._peaks: list[float] = [math.nan] * len(peaks)
        self._clock, self._good_until = 1.0, -math.inf

    def open(self, library: Any, host: int, image: dict[str, Any]) -> None:
        self._call = Call(
            library,
            "cuptiProfilerHostEvaluateToGpuValues",
            pHostObject=host,
            **image,
            ppMetricNames=self.names,
            pMetricValues=ctypes.addressof(self._values),
        )

    def values(self, index: int, time: float = -math.inf) -> list[float]:
        """Of the image's sample that ends at that time. Part of a sample has no time."""
        anew, params = time > self._good_until, self._call.params
        params.rangeIndex, params.numMetrics = index, len(self.counters) if anew else self._others
        self._call()
        values: list[float] = self._values[: params.numMetrics]
        clock = 1 if self._clock_at is None else values[self._clock_at]
        if anew:
            if clock > 0 and not math.isnan(sum(peaks := values[self._others :])):
                self._peaks, self._clock, self._good_until = peaks, clock, time + PEAKS_LAST
            return values
        pairs = zip(self._peaks, self._scaled, strict=True)
        return values + [peak * clock / self._clock if scaled else peak for peak, scaled in pairs]
