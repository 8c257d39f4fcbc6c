"""Predicts the unmeasured members of one series of like units, and how wrong their sum may be.

Each takes the value of the nearest sample. That follows drift, and stays right when samples are
dense early in a run and sparse later. Few samples say little about how much units differ, but
nearly every unit's time is known, so times guide the error, and the value where they explain it.
"""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.statistics import half_width
from perfctr.model.intervals import Array

FEW_SAMPLES = 8  # with fewer, that they are all equal may be chance
ASSUMED_SPREAD = 0.05  # between like units, when nothing shows how much they differ
NEIGHBOURS = 8  # at most, on each side, in a local mean of times
START_DELAY = 90e-6  # the most that a window, or an idle GPU, adds to a unit's time
MOST_FIXED = 200e-6  # of a unit's time, whatever its work


@dataclass
class Prediction:
    values: Array
    variance: float
    instability: float  # variance squared over degrees of freedom, for Satterthwaite's formula

    @property
    def half_width(self) -> float:
        return float(half_width(np.array(self.variance), np.array(self.instability)))


def nearest(marks: Array, positions: Array) -> Array:
    """For each position, the index of the nearest of the sorted marks."""
    indices: Array = np.searchsorted((marks[1:] + marks[:-1]) / 2, positions)
    return indices


class Series:
    """`loans` says how many unmeasured units each position stands for; `at` where samples are."""

    def __init__(self, loans: Array, at: Array, samples: Array, unlike: bool = False) -> None:
        self.loans, self.at, self.samples, self.unlike = loans, at, samples, unlike
        self.nearest = nearest(at, np.arange(len(loans)))
        lent = np.bincount(self.nearest, loans, len(at))
        self.exposure = lent * (lent + 1)

    def _predict(self, values: Array, residuals: Array, floor: float, bias: float) -> Prediction:
        """Scatter comes from successive differences, which a slow drift does not inflate."""
        count = len(residuals)
        scatter = float(np.mean(np.diff(residuals) ** 2)) / 2 if count > 1 else 0
        sampled = scatter * float(self.exposure.sum())
        freedom = max((count - 1) * 2 / 3, 3 if floor else 1)  # a floor is knowledge too
        excess = max(sampled - floor, 0)
        return Prediction(values, floor + excess + bias**2, excess**2 / freedom)

    def unguided(self, convincing: int = 2) -> Prediction:
        """It takes that many samples to show that the units do not differ."""
        samples = self.samples
        spread = 1 if self.unlike else ASSUMED_SPREAD * (len(samples) < convincing)
        floor = float((spread * samples) ** 2 @ self.exposure)
        return self._predict(samples[self.nearest], samples, floor, 0)

    def guided(self, times: Array, own_times: Array) -> Prediction:
        """`times` are those of undisturbed units and `own_times` the samples', NaN if unknown."""
        times = np.where(times > 0, times, np.nan)  # two events can complete at one moment
        known = np.flatnonzero(~np.isnan(times))
        if len(known) > 2 and not known[0]:  # a first unit's time speaks only for itself
            known = known[1:]
        if len(known) < 2 or not self.samples.any():
            return self.unguided(FEW_SAMPLES)
        samples, nearest = self.samples, self.nearest
        level, wobble = _local_mean_and_variance(times[known], known, len(times))
        times = np.where(np.isnan(times), level, times)
        equal, few = samples.min() == samples.max(), len(samples) < FEW_SAMPLES or self.unlike

        # A few samples may all have been short units, which would hide the true work per second.
        typical = level[self.at]
        shortest = np.maximum(typical - few * np.sqrt(wobble[self.at]), typical / 5)
        rate = float(samples.sum() / shortest.sum())
        noise = rate**2 * float(wobble[self.at] @ self.exposure)
        drift = rate * float((times - typical[nearest]) @ self.loans)
        # A sample about as short as any unit may be nearly all fixed cost, so far longer units may
        # do far more.
        fixed = min(2 * float(times[known].min()), MOST_FIXED)
        fastest = float(samples.sum() / np.maximum(typical - fixed, typical / 100).sum())
        beyond = float(np.maximum(level - 2 * typical[nearest], 0) @ self.loans)
        unseen = max(fastest - rate, 0) * beyond / 2
        drift = abs(drift) + unseen
        plain = self._predict(samples[nearest], samples, noise * (few or not equal), drift)
        # Samples that agree say more than times that only scatter.
        if equal or (samples.std() < ASSUMED_SPREAD * samples.mean() and drift**2 < 9 * noise):
            return plain

        timed = not np.isnan(own_times).any()
        sample_times = own_times if timed else typical
        rate = float(samples.sum() / sample_times.sum())
        shift = rate * (times - sample_times[nearest])
        residuals = samples - rate * sample_times
        doubt = max(float(residuals.std() / samples.std()), 1.5 / len(samples) * few)
        bias = min(doubt, 1) * abs(float(shift @ self.loans)) + unseen
        bias += timed * rate * START_DELAY / 3 * float(self.loans.sum())
        values = np.maximum(samples[nearest] + shift, 0)
        scaled = self._predict(values, residuals, 0 if timed else noise, bias)
        return min(plain, scaled, key=lambda prediction: prediction.half_width)


def _local_mean_and_variance(values: Array, positions: Array, length: int) -> tuple[Array, Array]:
    """At every position. The variance is the larger of the local and the overall one."""
    index, reach = np.arange(len(values)), min(max(len(values) // 16, 1), NEIGHBOURS)
    low, high = np.maximum(index - reach, 0), np.minimum(index + reach + 1, len(values))

    def smooth(column: Array) -> Array:
        sums = np.concatenate([[0], np.cumsum(column)])
        means: Array = (sums[high] - sums[low]) / (high - low)
        return means

    mean = smooth(values)
    squares = (values - mean) ** 2 * (high - low) / (high - low - 1)
    everywhere = np.arange(length)
    variance = np.maximum(smooth(squares), squares.mean())
    return np.interp(everywhere, positions, mean), np.interp(everywhere, positions, variance)
