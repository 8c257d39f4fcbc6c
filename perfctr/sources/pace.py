"""Chooses the sampler's period: as long as the regions allow, and long enough to keep up.

Periods are the shortest one times a power of two. Each change costs a gap of about 0.2 s.
"""

import math

from perfctr.nvidia.sampling import Batch

# A longer period only saves the host work, so it waits until its gap is under 1% of the run.
STEADY = 20.0
WINDOW = 0.25  # seconds over which lag is judged
# The sampler lags if it falls behind in two windows in a row, as one may be a stall that has
# passed. A backlog alone loses nothing, so it must also have lost samples, or have needed this many
# seconds for one drain. The hardware's buffer holds 1.5 s of the finest samples.
LONG_DRAIN = 0.4
BUSY_SHARE = 0.8  # of the time. Such a host gets longer samples too, once the gap is worth it
# It then takes at least twice the period, and one at which reading the samples needs no more than
# the first share. The rest of a drain follows the GPU's work, so below the second nothing is won.
READING_SHARE, LEAST_READING_SHARE = 0.3, 0.05
FIRST_RETRY = 60.0  # seconds until a shorter period is tried again, which double with each lag


class Pace:
    def __init__(self, shortest: float, longest: float, now: float) -> None:
        self._shortest, self._longest = shortest, max(longest, shortest)
        self.period, self._changed = shortest, now
        self._affordable, self._lagged_at, self._retry = shortest, -math.inf, FIRST_RETRY / 2
        self._lagging_windows = 0
        self._begin_window(now)

    def _begin_window(self, now: float) -> None:
        self._began, self._draining, self._reading, self._lost = now, 0.0, 0.0, False
        self._samples = 0

    def _rounded_down(self, period: float) -> float:
        doublings = math.floor(math.log2(max(period / self._shortest, 1)) + 1e-9)
        return min(self._shortest * 2.0**doublings, self._longest)

    def _lengthen(self, period: float, now: float) -> None:
        self._retry *= 1 if self.is_lagging(now) else 2
        self._affordable, self._lagged_at = self._rounded_down(period), now
        self._lagging_windows = 0

    def note(self, batch: Batch, now: float) -> None:
        self._draining += batch.seconds
        self._reading += batch.seconds - batch.decoding
        self._lost |= batch.lost
        self._samples += len(batch.samples)
        if (length := now - self._began) < WINDOW:
            return
        behind = 0 < self._samples * self.period < length
        busy = self._draining > BUSY_SHARE * length and now > self._changed + STEADY
        lagging = behind and (self._lost or batch.seconds > LONG_DRAIN or busy)
        self._lagging_windows = self._lagging_windows + 1 if lagging else 0
        each = self._reading / max(self._samples, 1)
        if self._lagging_windows >= 2 and each > LEAST_READING_SHARE * self.period:
            self._lengthen(2 * max(self.period, each / READING_SHARE), now)
        self._begin_window(now)

    def note_overflow(self, now: float) -> None:
        """Where the hardware cannot keep the latest samples, that is all that shows of a lag."""
        self._lagging_windows += 1
        if self._lagging_windows >= 2:
            self._lengthen(4 * self.period, now)
        self._begin_window(now)

    def is_lagging(self, now: float) -> bool:
        return now < self._lagged_at + self._retry

    def change(self, suitable: float, now: float) -> bool:
        """Whether there is a new period. The regions allow one as long as `suitable`."""
        least = self._affordable if self.is_lagging(now) else self._shortest
        best = max(self._rounded_down(suitable), least)
        may_wait = least <= self.period < best and now < self._changed + STEADY
        if best == self.period or may_wait:
            return False
        self.period, self._changed = best, now
        self._begin_window(now)
        return True
