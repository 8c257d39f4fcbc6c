"""The values that formulas get from NVML: power, clocks, temperature, throttling, utilisation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from perfctr.analysis.measured import POLLED
from perfctr.analysis.share.energy.draw import column
from perfctr.analysis.share.energy.power import NO_LOAD, Power
from perfctr.analysis.share.energy.utilization import DIPPED, UNDIPPED, Rate, Share
from perfctr.groups.model import GPM_FLOP_NAMES, GPM_TOTAL_NAMES, MEMORY_NAMES, UTILIZATION_NAMES
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, unavailable
from perfctr.nvidia.nvml import POWER_LIMIT
from perfctr.recording.sensors import CardLog

# NVML's bits for the reasons why a clock is held down.
THROTTLES = {
    "the power limit": POWER_LIMIT,
    "an external power brake": 0x80,
    "temperature": 0x20 | 0x40,
    "the card's hardware protection": 0x08,
}
NOT_OFFERED = "NVML does not report it on this card"
NOT_POLLED = "none of NVML's readings, one every 100 ms, fell inside the region. Use a longer one"
ROW_REACH = 0.07


class _Level:
    """Read at moments, of which only those inside a region, or within `reach` of it, count."""

    def __init__(self, times: Array, values: Array, reach: float) -> None:
        self.times, self.values, self.reach = times, values, reach

    def mean(self, starts: Array, ends: Array) -> Value:
        low, high = np.searchsorted(self.times, [starts[0] - self.reach, ends[-1] + self.reach])
        times = self.times[low:high]
        before = np.maximum(np.searchsorted(starts, times + self.reach) - 1, 0)
        if not len(inside := self.values[low:high][times <= ends[before] + self.reach]):
            return unavailable(NOT_POLLED if len(self.values) else NOT_OFFERED)
        unseen = np.ptp(self.values[max(low - 1, 0) : high + 1]) / (len(inside) + 1)
        error = 2 * inside.std() / np.sqrt(len(inside)) + unseen
        return estimated(round(float(inside.mean()), 6), round(float(error), 6))


class Sensors:
    """One card's. `regions` and `load` are as for Power, and `names` the values that are wanted.

    With no regions, as in a timeline, a short time takes the readings next to it.
    """

    def __init__(
        self,
        log: CardLog,
        names: set[str],
        regions: Sequence[tuple[Array, Array]] = (),
        load: Array = NO_LOAD,
    ) -> None:
        self.log, self.names, self._rows = log, names, not regions
        self.power = Power(log, regions, load)
        self._memory = column(log.states, "memory")
        reach = 0 if regions else ROW_REACH
        for_flops = {DIPPED, UNDIPPED} if names & GPM_FLOP_NAMES else set()
        self._signals: dict[str, _Level | Share] = {
            name: Rate(name, log.utilization, bool(regions))
            if name in GPM_TOTAL_NAMES
            else Share(*column(log.utilization, name), bool(regions))
            for name in (names & UTILIZATION_NAMES) | for_flops
        }
        for name in names & {"sm_clock", "memory_clock", "temperature"}:
            self._signals[name] = _Level(*column(log.states, name), reach)
        times, bits = column(log.states, "reasons")
        held = {reason: bits.astype(np.int64) & mask > 0 for reason, mask in THROTTLES.items()}
        self._throttled = _Level(times, 100.0 * np.any(list(held.values()), axis=0), reach)
        self._throttles = {
            r: _Level(times, 1.0 * mask, reach) for r, mask in held.items() if mask.any()
        }

    @property
    def most_processes(self) -> int:
        return int(column(self.log.states, "processes")[1].max(initial=0))

    def _throttling(self, starts: Array, ends: Array) -> Value:
        share = self._throttled.mean(starts, ends)
        reasons = [r for r, level in self._throttles.items() if level.mean(starts, ends).value]
        why = f"the clock was held down by {' and '.join(reasons)}"
        return replace(share, reason=why) if reasons else share

    def _memory_in_row(self, start: float, end: float) -> dict[str, Value]:
        """Each reading holds until the next, so the rows' growths add up to the whole's."""
        times, levels = self._memory
        first, last = np.maximum(np.searchsorted(times, [start, end], "right") - 1, 0)
        if not len(held := levels[first : last + 1]):
            return dict.fromkeys(MEMORY_NAMES, unavailable(NOT_OFFERED))
        numbers = {"gpu_memory_peak": held.max(), "gpu_memory_growth": held[-1] - held[0]}
        return {name: estimated(number, 0, reason=POLLED) for name, number in numbers.items()}

    def values(
        self, starts: Array, ends: Array, call_starts: Array | None = None
    ) -> dict[str, Value]:
        """For times that are a `union`. Energy and idle power are left to the caller."""
        values = {
            name: signal.mean(starts, ends)
            or unavailable(NOT_POLLED if len(signal.values) else NOT_OFFERED)
            for name, signal in self._signals.items()
        }
        values["mean_power"] = self.power.mean(starts, ends, call_starts)
        if "peak_power" in self.names:
            values["peak_power"] = self.power.peak(starts, ends)
        if self._rows and self.names & MEMORY_NAMES:
            values |= self._memory_in_row(starts[0], ends[-1])
        if "throttled" in self.names:
            values["throttled"] = self._throttling(starts, ends)
        if self.log.error:
            failed = unavailable(f"NVML failed: {self.log.error}")
            values |= {
                k: failed for k, v in values.items() if v.reason in (NOT_OFFERED, NOT_POLLED)
            }
        return values
