"""Measures how much more power a card draws while the sampler is enabled.

That is the step in its power as the sampler is switched on, while the program waits with an idle
context. It takes half a second, so it is remembered until the next boot. The first use of a card's
counters also adds about 8 W that stay. So the first run switches the sampler on and off beforehand,
and the second measures again in case that was too brief.
"""

import contextlib
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from perfctr.nvidia import nvml
from perfctr.nvidia.failure import VendorError
from perfctr.recording.cache import cache_folder
from perfctr.recording.liveness import boot_id
from perfctr.recording.mailbox import Draw, write_whole

READINGS = 4  # in a row, of 20 ms each, that must agree
STEADY = 0.01  # how closely, as a share of the power
LONGEST_WAIT, POLL_PERIOD = 0.5, 0.01
SENSOR_LAG = 0.04  # a reading still shows some of the power this long before it
# An H100's power rests 2 to 5 W short of its new level for that long, and seems steady there.
SETTLING = 0.2
# Of the step. Under load, H100s and H200s drew from 0.7 to 1.15 times what they did when idle.
LOAD_ERROR = 0.25
# The most that counting has been seen to add is 41 W, on a card with a limit of 700 W.
MOST_OF_LIMIT, USUAL_LIMIT = 0.06, 700.0


def unmeasured(card: nvml.Card | None) -> Draw:
    """Nothing is taken out, and the interval allows for the most that it may be."""
    return Draw(0, error=MOST_OF_LIMIT * ((card and card.power_limit()) or USUAL_LIMIT))


def _steady_power(card: nvml.Card, after: float) -> list[float]:
    """Readings after that Unix time, or none if the power does not settle."""
    deadline = time.monotonic() + LONGEST_WAIT
    with contextlib.suppress(VendorError):
        while time.monotonic() < deadline:
            watts = [each for _, each in card.power_samples(round(after * 1e6))[-READINGS:]]
            if len(watts) == READINGS and max(watts) - min(watts) < STEADY * max(watts):
                return watts
            time.sleep(POLL_PERIOD)
    return []


class DrawMeter:
    """`before` and `after` enclose the sampler's first start."""

    def __init__(self, card: nvml.Card | None) -> None:
        self._card = card
        self._known: Draw | None = None
        self._baseline: list[float] = []
        self._clock = self._lasting = 0.0
        self._times = 0  # that it has been measured since the boot
        with contextlib.suppress(OSError, ValueError, TypeError):
            boot, times, draw = json.loads(self._entry().read_bytes())
            if boot == boot_id():
                self._times, self._known = int(times), Draw(*draw)

    def _entry(self) -> Path:
        uuid = self._card.uuid if self._card else ""
        return cache_folder() / f"{uuid}-{nvml.driver_version()}.draw"

    @property
    def can_measure(self) -> bool:
        return bool(self._card and self._times < 2)

    def _clock_if_suitable(self) -> float:
        """With no context the clock is low, and at a limit the power cannot rise."""
        state = self._card.state(with_processes=True) if self._card else {}
        held_down = int(state.get("reasons", 0)) & nvml.POWER_LIMIT
        return state.get("sm_clock", 0) if state.get("processes") and not held_down else 0

    def _read_baseline(self) -> None:
        self._baseline = []
        if self._card and self._clock_if_suitable():
            self._baseline = _steady_power(self._card, time.time() - SENSOR_LAG)
            self._clock = self._clock_if_suitable()

    def before(self, use_briefly: Callable[[], None]) -> None:
        """That function switches the sampler on and off."""
        self._read_baseline()
        if self._times or not (unused := self._baseline):
            return
        clock = self._clock
        use_briefly()
        time.sleep(SETTLING + SENSOR_LAG)
        self._read_baseline()
        if self._baseline and self._clock == clock:
            rise = statistics.median(self._baseline) - statistics.median(unused)
            self._lasting = rise if 0 < rise < unmeasured(self._card).error else 0

    def after(self) -> None:
        before, self._baseline = self._baseline, []
        if not self._card or not before or not self._clock:
            return
        time.sleep(SETTLING)
        after = _steady_power(self._card, time.time())
        if not after or self._clock_if_suitable() != self._clock:
            return
        idle = statistics.median(after)
        step = idle - statistics.median(before)
        noise = max(before) - min(before) + max(after) - min(after)
        if -noise <= step <= 2 * unmeasured(self._card).error:  # or some work began or ended
            self._known = Draw(0, step, noise + LOAD_ERROR * abs(step), self._clock, idle)
            with contextlib.suppress(OSError):
                self._entry().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                entry = boot_id(), self._times + 1, self._known
                write_whole(self._entry(), [json.dumps(entry).encode()])

    def draw(self, since: float) -> Draw:
        if not self._known:
            return unmeasured(self._card)._replace(since=since)
        return self._known._replace(since=since, lasting=self._lasting)
