"""Turns one GPU's samples and sensor readings into rows, as soon as all of them have come."""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from perfctr.analysis.energy.sensors import Sensors
from perfctr.groups.evaluate import Evaluator
from perfctr.groups.model import sensors_needed
from perfctr.model.result import TIMES, Region, Row
from perfctr.model.value import Value, combine, exact, unavailable
from perfctr.nvidia.driver import Gpu
from perfctr.nvidia.sampling import Sample
from perfctr.recording.selection import WHOLE_RUN
from perfctr.recording.sensors import CardLog
from perfctr.timeline.counters import Sums

SENSOR_DELAY = 0.3  # by then the slowest has reported
HISTORY = 1.0
NO_CALLS = "a timeline has no calls"


class Track:
    """With counters, rows end where samples do, so that their counts are exact."""

    def __init__(
        self, gpu: Gpu, evaluator: Evaluator, counters: Sequence[str], interval: float | None
    ) -> None:
        self.gpu, self.log = gpu, CardLog()
        self._evaluator, self._counters = evaluator, counters
        self._interval = interval or math.inf
        self._names = sensors_needed(evaluator.groups)
        self._raw = [
            n for g in evaluator.forms(gpu.chip) if not g.metrics for n in g.events.values()
        ]
        metrics = [item for group in evaluator.groups for item in group.metrics.items()]
        self._per_call = {key for key, metric in metrics if "calls" in metric.formula.names}
        self._waiting: deque[tuple[float, float, Sums]] = deque()
        self._sums, self._all = Sums(counters), Sums(counters)
        self._idle: Value | None = None
        self.began = self._opened = self.reached = math.nan
        self.until = math.inf

    @property
    def lost_samples(self) -> bool:
        return not self._all.whole

    def begin(self, moment: float) -> None:
        self.began = self._opened = self.reached = moment

    def _close_row(self) -> None:
        if self.reached > self._opened + 1e-6:
            self._waiting.append((self._opened, self.reached, self._sums))
        self._opened, self._sums = self.reached, Sums(self._counters)

    def add(self, sample: Sample) -> None:
        if sample.start + sample.end > 2 * self.until and self.reached > self.began:
            return
        self._sums.add(sample)
        self._all.add(sample)
        self.reached = sample.end
        if self.reached - self._opened >= self._interval - (sample.end - sample.start) / 2:
            self._close_row()

    def advance(self, moment: float) -> None:
        """Without counters, the clock makes the rows."""
        moment = min(moment, self.until)
        while self._opened + self._interval <= moment:
            self.reached = self._opened + self._interval
            self._close_row()
        self.reached = moment

    def rows(self, now: float, origin: float) -> Iterator[Row]:
        """Those that are complete. A `now` of infinity ends the last."""
        if now == math.inf and self._interval < math.inf:
            self._close_row()
        sensors = None
        while self._waiting and self._waiting[0][1] <= now - SENSOR_DELAY * bool(self._names):
            start, end, sums = self._waiting.popleft()
            sensors = sensors or self._sensors(self.log.since(start - HISTORY))
            region = self._region(start, end, sums, sensors)
            kept = {key: value for key, value in region.metrics.items() if key not in TIMES}
            kept |= {name: region.events[name] for name in self._raw if name in region.events}
            yield Row(self.gpu.index, round(start - origin, 6), round(end - origin, 6), kept)

    def total(self) -> tuple[Region, Sensors | None]:
        sensors = self._sensors(self.log)
        return self._region(self.began, self.reached, self._all, sensors), sensors

    def _sensors(self, log: CardLog) -> Sensors | None:
        """Rows see only recent readings, so the least idle power so far is carried along."""
        if not self._names:
            return None
        sensors = Sensors(log, self._names)
        seen = [idle for idle in (self._idle, sensors.power.idle) if idle and idle.value]
        if seen:
            sensors.power.idle = self._idle = min(seen, key=lambda idle: idle.value or 0)
        return sensors

    def _region(self, start: float, end: float, sums: Sums, sensors: Sensors | None) -> Region:
        seconds = exact(round(end - start, 9))
        built_in = {"calls": unavailable(NO_CALLS), **dict.fromkeys(TIMES, seconds)}
        if sensors:
            built_in |= sensors.values(np.array([start]), np.array([end]))
            built_in["energy"] = combine(lambda w, s: w * s, built_in["mean_power"], seconds)
        region = Region(WHOLE_RUN, self.gpu.index, calls=1)
        self._evaluator.fill(region, self.gpu.chip, built_in, sums.values())
        region.metrics = {k: v for k, v in region.metrics.items() if k not in self._per_call}
        return region
