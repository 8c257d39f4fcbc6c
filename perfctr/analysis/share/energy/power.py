"""A card's power over a region's GPU-side times, from whichever sensor the card has."""

from collections.abc import Sequence

import numpy as np

from perfctr.analysis.share.energy.counter import CounterCheck
from perfctr.analysis.share.energy.draw import added_power
from perfctr.analysis.share.energy.response import H100, SAME_SAMPLE, on_the_beat
from perfctr.analysis.share.energy.steps import Steps, sharing_error
from perfctr.analysis.state.energy import NEVER_IDLE
from perfctr.analysis.state.samples import LOAD
from perfctr.model.intervals import Array, Times, covered_until
from perfctr.model.value import Value, estimated, unavailable
from perfctr.recording.mailbox import Draw
from perfctr.recording.sensors import CardLog

# For each sensor: its name, its relative error, and how far its periods may be misplaced.
SENSORS = {
    "samples": ("NVML's power samples", 0.01, 0.005),
    "counter": ("NVML's energy counter", 0.01, 0.03),
    "instant": ("NVML's instant power", 0.05, 0.1),
}
NO_LOAD = np.empty(0, LOAD)
FEWEST_IN_STEP = 8
BLURRED = 0.15  # from this relative error on, a value names the remedy

NO_SAMPLES = "the card gave no power readings while the region ran"
TOO_SHORT = "the power sensor's period is longer than this. Use a longer region or -t"
BLENDED = "the power sensor cannot tell these calls from the work around them"
ALIASED = "the calls keep step with the power sensor, which may miss a part of each"
INSEPARABLE = f"{BLENDED}. Use the enclosing region. In a fixed loop, --pauses and more calls help"
IN_STEP = f"{ALIASED}. Use --pauses"
DESPITE_PAUSES = {
    INSEPARABLE: f"{BLENDED}. Use the enclosing region, or more calls",
    IN_STEP: f"{ALIASED}. Use more calls",
}
DISAGREES = f"the energy counter differs from the power samples here. Perhaps {ALIASED}"
BRIDGED = "some power samples were lost, and the energy counter gave the total of that time"
PEAK_UNSEEN = "some power samples were lost, and the peak may have been among them"
DRAW_UNKNOWN = (
    "counting makes the card draw more, which could not be measured in this run. The interval "
    "allows for it, and ENERGY alone is free of it"
)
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
    """With `regions`, the times of all that ran on the card, samples are shared out by a fit.
    That also uses the `load`, if the counter sampler ran."""

    def __init__(
        self, log: CardLog, regions: Sequence[tuple[Array, Array]] = (), load: Array = NO_LOAD
    ) -> None:
        self.log = log
        self.name, self.accuracy, self.blur = SENSORS[log.sensor or "samples"]
        beats, read = _beats_and_watts(log)
        steps = self.steps = Steps(beats)
        steps.valid &= read[1:] > 0
        added, self._added_error = added_power(log, beats, read)
        self.watts = np.maximum(read - added, 0)
        draws = (Draw(*draw) for draw in log.draws)
        self._draw = max((draw.watts + draw.lasting for draw in draws), default=0)  # as measured
        seen = self.watts[1:][steps.valid] if steps.valid.any() else np.zeros(1)
        self.highest = max(float(seen.max()), log.limit or 0)
        self.lowest = min(float(seen.min()), self.highest / 10)
        self._bridged = np.array(log.bridged, np.float64).reshape(-1, 3).T
        edges = np.searchsorted(self._bridged[:2].T.ravel(), beats[1:] - steps.widths / 2)
        gaps = (edges + 1) // 2 * (edges % 2)
        self._measured = steps.valid & (gaps == 0)

        self.attribution = None
        self.fresh = self.watts[1:]
        regions = [region for region in regions if len(region[0])]
        if log.sensor == "samples" and steps.valid.any():
            if regions:  # the fit needs SciPy, which is slow to load
                from perfctr.analysis.share.energy.attribution import Attribution, Samples

                samples = Samples(beats, self.watts, steps, self.lowest, self.highest, gaps, load)
                self.attribution = Attribution(samples, regions)
            response = self.attribution.response if self.attribution else H100
            self.fresh = response.fresh(self.watts, steps.period)
            steps.edges = beats - response.delay(steps.period)
        self._check = CounterCheck(log, steps, read[1:], regions)
        self.disagreement = self._check.disagreement(self.highest)
        self.idle = self._idle()

    def __str__(self) -> str:
        beat = f" every {self.steps.period * 1e3:.0f} ms" if self.steps.period else ""
        response = f", {self.attribution.response}" if self.attribution else ""
        draw = f", less the {self._draw:.0f} W that counting adds" if self._draw else ""
        return self.name + beat + response + draw

    def readings(self, began: float, ended: float) -> tuple[Array, Array]:
        """The ends and the watts of the periods that end in that time."""
        ends = self.steps.edges[1:]
        inside = self.steps.valid & (ends > began) & (ends <= ended)
        return ends[inside], self.watts[1:][inside]

    def _plain(self, starts: Array, ends: Array) -> tuple[float, float] | None:
        return self.steps.mean(self.watts[1:], starts, ends, (self.lowest, self.highest), self.blur)

    def _idle(self) -> Value:
        """The least power drawn at a moment when NVML showed the card unused."""
        states = self.log.states
        unused = [s["time"] for s in states if 0 in (s.get("busy"), s.get("processes"))]
        at = np.searchsorted(self.steps.edges, unused) - 1
        at = at[(at >= 0) & (at < len(self.steps.valid))]
        if not len(at := at[self._measured[at]]):
            return unavailable(NEVER_IDLE)
        least = 1 + at[self.watts[1:][at].argmin()]
        return self._extreme(self.watts[least], self._added_error[least])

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

    def _bridging_error(self, times: Times) -> float:
        """In joules."""
        starts, ends, errors = self._bridged
        own = covered_until(times, ends) - covered_until(times, starts)
        if not own.any():
            return 0
        means = np.interp((starts + ends) / 2, self.steps.edges, self.watts)
        sharing = sharing_error(means, ends - starts, own, self.lowest, self.highest)
        return sharing + float(own @ errors)

    def mean(self, starts: Array, ends: Array, call_starts: Array | None = None) -> Value:
        """Over the part of those times that has readings. `coverage` says how much that is."""
        if not (overlap := self.steps.overlap(starts, ends)):
            return self._missing()
        fit = self.attribution
        if not (found := fit.mean_power(starts, ends) if fit else self._plain(starts, ends)):
            return self._missing()
        (watts, error), (at, own) = found, overlap
        error = max(error, 2 * (watts - self.highest))  # the excess is a neighbour's
        usual = error + self.accuracy * watts
        doubt = own @ self._added_error[1:][at] / own.sum()
        causes = {
            IN_STEP: self._aliasing(starts if call_starts is None else call_starts),
            DISAGREES: self._check.error((starts, ends)),
            BRIDGED: self._bridging_error((starts, ends)) / own.sum(),
        }
        causes[DRAW_UNKNOWN], usual = (0, usual + doubt) if self._draw else (doubt, usual)
        reason = next((why for why, size in causes.items() if size > usual), None)
        if error > BLURRED * watts:
            reason = INSEPARABLE if fit else SLOW_SENSOR
        # The counter measures the very error that calls in step may have, so it counts only once.
        error = usual + sum(causes.values()) - min(causes[IN_STEP], causes[DISAGREES])
        return estimated(watts, error, self.steps.coverage(starts, ends), reason)

    def _extreme(self, watts: float, doubt: float = 0) -> Value:
        """A polled counter's periods are uneven, and the least and most of them show that."""
        jitter = self.blur / self.steps.period if self.log.sensor == "counter" else 0
        return estimated(watts, (2 * self.accuracy + jitter) * watts + doubt)

    def peak(self, starts: Array, ends: Array) -> Value:
        """Of the periods that lie inside the region."""
        if not (found := self.steps.overlap(starts, ends)):
            return self._missing()
        at, own = found
        if not (inside := (own > 0.95 * self.steps.widths[at]) & self._measured[at]).any():
            return unavailable(TOO_SHORT)
        # A sample still shows some of what came before it. `fresh` does not, but is noisier.
        fresh = self.fresh[at][inside]
        surely = np.minimum(fresh, self.watts[1:][at][inside]).max()
        added = self._added_error[1:][at][inside].max()
        doubt = 2 * (fresh.max() - surely) + added
        seen = float(own @ self._measured[at] / (ends - starts).sum())
        if (own * ~self._measured[at]).any() or self.steps.coverage(starts, ends):
            return estimated(surely, max(doubt, self.highest - surely), seen, PEAK_UNSEEN)
        return self._extreme(surely, doubt)
