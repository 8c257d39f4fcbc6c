"""A card's power over a region's GPU-side times, from whichever sensor the card has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from perfctr.analysis.energy.attribution import Attribution, Samples
from perfctr.analysis.energy.response import H100, SAME_SAMPLE, on_the_beat
from perfctr.analysis.energy.steps import Steps
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, unavailable
from perfctr.recording.sensors import CardLog

# For each sensor: its name, its relative error, and how far its periods may be misplaced.
SENSORS = {
    "samples": ("NVML's power samples", 0.01, 0.005),
    "counter": ("NVML's energy counter", 0.01, 0.03),
    "instant": ("NVML's instant power", 0.05, 0.1),
}
COUNTER_TICK = 0.1
FEWEST_IN_STEP = 8
BLURRED = 0.15  # from this relative error on, a value names the remedy

NO_SAMPLES = "the card gave no power readings while the region ran"
TOO_SHORT = "the power sensor's period is longer than this. Use a longer region or -t"
NEVER_IDLE = "the card was never seen unused. Let it rest for a second before the run"
BLENDED = "the power sensor cannot tell these calls from the work around them"
ALIASED = "the calls keep step with the power sensor, which may miss a part of each"
INSEPARABLE = f"{BLENDED}. Use the enclosing region. In a fixed loop, --pauses and more calls help"
IN_STEP = f"{ALIASED}. Use --pauses"
DESPITE_PAUSES = {
    INSEPARABLE: f"{BLENDED}. Use the enclosing region, or more calls",
    IN_STEP: f"{ALIASED}. Use more calls",
}
SLOW_SENSOR = "the power sensor is too slow for so short a time. Use a longer region or -t"


def _beats_and_watts(log: CardLog) -> tuple[Array, Array]:
    """The first sample only marks where the second begins."""
    if log.sensor == "counter":
        ticks = np.array(log.ticks, np.float64).reshape(-1, 2)
        beats = on_the_beat(ticks[:, 0])
        watts = np.diff(ticks[:, 1]) / np.maximum(np.diff(beats), 1e-3)
        return beats, np.concatenate([watts[:1], watts]) if len(watts) else np.zeros(len(beats))
    samples = np.array(sorted(log.samples), np.float64).reshape(-1, 2)
    samples = samples[np.diff(samples[:, 0], prepend=-np.inf) > SAME_SAMPLE]
    beats = on_the_beat(samples[:, 0]) if log.sensor == "samples" else samples[:, 0]
    return beats, samples[:, 1]


class Power:
    """With `regions`, the times of all that ran on the card, samples are shared out by a fit."""

    def __init__(self, log: CardLog, regions: Sequence[tuple[Array, Array]] = ()) -> None:
        self.log = log
        self.name, self.accuracy, self.blur = SENSORS[log.sensor or "samples"]
        beats, self.watts = _beats_and_watts(log)
        steps = self.steps = Steps(beats)
        steps.valid &= self.watts[1:] > 0
        seen = self.watts[1:][steps.valid] if steps.valid.any() else np.zeros(1)
        self.highest = max(float(seen.max()), log.limit or 0)
        self.lowest = min(float(seen.min()), self.highest / 10)

        self.attribution = None
        self.fresh = self.watts[1:]
        if log.sensor == "samples" and steps.valid.any():
            if regions := [region for region in regions if len(region[0])]:
                samples = Samples(beats, self.watts, steps, self.lowest, self.highest)
                self.attribution = Attribution(samples, regions)
            response = self.attribution.response if self.attribution else H100
            self.fresh = response.fresh(self.watts, steps.period)
            steps.edges = beats - response.delay(steps.period)
        self.disagreement = self._disagreement()
        self.accuracy = max(self.accuracy, abs(self.disagreement or 0))
        self.idle = self._idle()

    def __str__(self) -> str:
        beat = f" every {self.steps.period * 1e3:.0f} ms" if self.steps.period else ""
        return self.name + beat + (f", {self.attribution.response}" if self.attribution else "")

    def readings(self, began: float, ended: float) -> tuple[Array, Array]:
        """The ends and the watts of the periods that end in that time."""
        ends = self.steps.edges[1:]
        inside = self.steps.valid & (ends > began) & (ends <= ended)
        return ends[inside], self.watts[1:][inside]

    def _plain(self, starts: Array, ends: Array) -> tuple[float, float] | None:
        return self.steps.mean(self.watts[1:], starts, ends, (self.lowest, self.highest), self.blur)

    def _disagreement(self) -> float | None:
        """The samples' excess over the energy counter, if the counter's tick cannot explain it."""
        if len(self.log.counter) < 2:
            return None
        (began, first), (ended, last) = self.log.counter[0], self.log.counter[-1]
        found = self.steps.overlap(np.array([began]), np.array([ended]))
        if last <= first or not found or found[1].sum() < 0.99 * (ended - began):
            return None
        joules, counted = float(found[1] @ self.watts[1:][found[0]]), last - first
        ages = np.array([[began], [ended]]) - self.steps.edges
        uncounted = (
            COUNTER_TICK * ((np.abs(ages) < 2 * COUNTER_TICK) * self.watts).max(axis=1).sum()
        )
        slack = 2 * self.accuracy * counted + uncounted
        return joules / counted - 1 if abs(joules - counted) > slack else None

    def _idle(self) -> Value:
        """The least power drawn at a moment when NVML showed the card unused."""
        states = self.log.states
        unused = [s["time"] for s in states if 0 in (s.get("busy"), s.get("processes"))]
        at = np.searchsorted(self.steps.edges, unused) - 1
        at = at[(at >= 0) & (at < len(self.steps.valid))]
        if not len(at := at[self.steps.valid[at]]):
            return unavailable(NEVER_IDLE)
        return self._extreme(self.watts[1:][at].min())

    def _missing(self) -> Value:
        return unavailable(f"NVML failed: {self.log.failure}" if self.log.failure else NO_SAMPLES)

    def _aliasing(self, moments: Array) -> float:
        """The worst error if work that begins at these moments is always sampled at one phase."""
        if not self.attribution or len(moments) < FEWEST_IN_STEP:
            return 0
        edges, period = self.steps.edges, self.steps.period
        turns = (moments - edges[np.maximum(np.searchsorted(edges, moments) - 1, 0)]) / period
        harmonics = np.arange(1, 5)
        locking = np.abs(np.exp(2j * np.pi * np.outer(harmonics, turns)).mean(axis=1))
        locking *= locking > 2.7 / np.sqrt(len(moments))  # less is chance
        memory = self.attribution.response.memory
        passed = bool(memory) / np.hypot(1, 2 * np.pi * harmonics * memory / period)
        return float((locking * passed).max() * 2 / np.pi * (self.highest - self.lowest))

    def mean(self, starts: Array, ends: Array, call_starts: Array | None = None) -> Value:
        found = None
        if not self.attribution:
            found = self._plain(starts, ends)
        elif self.steps.overlap(starts, ends):
            found = self.attribution.mean_power(starts, ends)
        if not found:
            return self._missing()
        watts, error = found
        error = max(error, 2 * (watts - self.highest))  # the excess is a neighbour's
        aliasing = self._aliasing(starts if call_starts is None else call_starts)
        value = estimated(watts, error + aliasing + self.accuracy * watts)
        if error > BLURRED * watts:
            return replace(value, reason=INSEPARABLE if self.attribution else SLOW_SENSOR)
        return replace(value, reason=IN_STEP) if aliasing > error + self.accuracy * watts else value

    def _extreme(self, watts: float, doubt: float = 0) -> Value:
        """A polled counter's periods are uneven, and the least and most of them show that."""
        jitter = self.blur / self.steps.period if self.log.sensor == "counter" else 0
        return estimated(watts, (2 * self.accuracy + jitter) * watts + doubt)

    def peak(self, starts: Array, ends: Array) -> Value:
        """Of the periods that lie inside the region."""
        if not (found := self.steps.overlap(starts, ends)):
            return self._missing()
        at, own = found
        if not (inside := own > 0.95 * self.steps.widths[at]).any():
            return unavailable(TOO_SHORT)
        # A sample still shows some of what came before it. `fresh` does not, but is noisier.
        fresh = self.fresh[at][inside]
        surely = np.minimum(fresh, self.watts[1:][at][inside]).max()
        return self._extreme(surely, 2 * (fresh.max() - surely))
