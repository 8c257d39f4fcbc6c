"""Polls NVML while the program runs. docs/formats.md describes the lines that come of it."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence

from perfctr.groups.model import POWER_NAMES, UTILIZATION_NAMES, Group, sensors_needed
from perfctr.model.errors import CannotMeasure
from perfctr.nvidia.clock import unix_offset_ns
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.gpm import LAG, NO_GPM, Gpm
from perfctr.nvidia.nvml import Card
from perfctr.recording.sensors import Line

SLOW, FAST = 0.1, 0.03  # FAST is for sensors whose ticks can only be timed by watching them
PROCESS_PERIOD = 0.5
COUNTER_PERIOD = 20.0  # the energy counter only checks the samples, and is slow to read
FINAL_WAIT = 0.3


class _Watch:
    """One card. Times are on the journals' monotonic clock."""

    def __init__(self, card: Card, names: set[str]) -> None:
        self.card = card
        self.failure: VendorError | None = None
        self.sensor = self.gpm = None
        if names & POWER_NAMES:
            try:
                self.sensor = card.best_power_sensor()
            except VendorError as failure:
                self.failure = failure
        if names & UTILIZATION_NAMES:
            self.gpm = Gpm.open(card)
        self.newest_us = 0
        self.joules: float | None = None
        self.due = {"state": 0.0, "processes": 0.0, "counter": 0.0}
        self.covered: dict[str, float] = {}  # how far each sensor has reported

    @property
    def fast(self) -> bool:
        return self.gpm is not None or self.sensor == "counter"

    def heading(self) -> Line:
        card = self.card
        line = {"sensor": self.sensor, "limit": card.power_limit(), "instances": card.mig_uuids()}
        return {**line, **({"failure": str(self.failure)} if self.failure else {})}

    def _is_due(self, what: str, period: float) -> bool:
        due = time.monotonic() >= self.due[what]
        if due:
            self.due[what] = time.monotonic() + 0.9 * period
        return due

    def _samples(self) -> Line:
        offset = unix_offset_ns() / 1e9
        try:
            samples = self.card.power_samples(self.newest_us)
        except VendorError as failure:
            return {"failure": str(failure)}
        if not samples:
            return {}
        self.newest_us = samples[-1][0]
        self.covered["power"] = self.newest_us / 1e6 - offset
        return {"samples": [[round(us / 1e6 - offset, 6), watts] for us, watts in samples]}

    def _tick(self) -> Line:
        before, self.joules = self.joules, self.card.energy_counter()
        if before is None or self.joules in (None, before):
            return {}
        self.covered["power"] = time.monotonic()
        return {"tick": [self.covered["power"], self.joules]}

    def poll(self, with_counter: bool) -> Line:
        card = self.card
        line: Line = {}
        if self.sensor == "samples":
            due = self._is_due("counter", COUNTER_PERIOD)
            if (due or with_counter) and (joules := card.energy_counter()) is not None:
                line["counter"] = [time.monotonic(), joules]
            line |= self._samples()
        elif self.sensor == "counter":
            line |= self._tick()
        now = round(time.monotonic(), 6)
        if self.gpm:
            self.covered.setdefault("utilization", 0)
            if shares := self.gpm.read():
                self.covered["utilization"] = round(now - LAG, 6)
                line["utilization"] = {"time": self.covered["utilization"], **shares}
        if self._is_due("state", SLOW):
            line["state"] = {"time": now, **card.state(self._is_due("processes", PROCESS_PERIOD))}
            if self.sensor == "instant" and (watts := card.instant_power()) is not None:
                self.covered["power"], line["samples"] = now, [[now, watts]]
        if card.error:
            line["error"], card.error = card.error, None
        return line


class Poller:
    """Raises VendorError or CannotMeasure if no card has what the groups need.

    `joining` gives any more cards that are to be polled from now on.
    """

    def __init__(
        self,
        cards: Sequence[Card],
        groups: Sequence[Group],
        write: Callable[[Line], None],
        joining: Callable[[], Sequence[Card]] = list,
    ) -> None:
        names = self._names = sensors_needed(groups)
        self._watches, self._write = [_Watch(card, names) for card in cards], write
        self._joining = joining
        failures = [watch.failure for watch in self._watches if watch.failure]
        if len(failures) == len(cards):
            raise failures[0]
        if names & UTILIZATION_NAMES and not any(watch.gpm for watch in self._watches):
            needy = ", ".join(g.name for g in groups if g.sensor_names & UTILIZATION_NAMES)
            raise CannotMeasure(
                f"cannot measure {needy}: {NO_GPM}. OCCUPANCY and MEM read the like from counters."
            )

    def _poll(self, with_counter: bool = False) -> None:
        for card in self._joining():
            self._watches.append(_Watch(card, self._names))
            self._write({"uuid": card.uuid, **self._watches[-1].heading()})
        for watch in self._watches:
            if line := watch.poll(with_counter):
                self._write({"uuid": watch.card.uuid, **line})

    def _poll_until_covered(self, moment: float, sensors: Callable[[_Watch], list[float]]) -> None:
        while time.monotonic() < moment + FINAL_WAIT and any(
            covered < moment for watch in self._watches for covered in sensors(watch)
        ):
            time.sleep(0.01)
            self._poll()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Waits at both ends for readings that enclose the block."""
        for watch in self._watches:
            self._write({"uuid": watch.card.uuid, **watch.heading()})
        self._poll(with_counter=True)
        self._poll_until_covered(time.monotonic(), _first_ticks)
        period = FAST if any(watch.fast for watch in self._watches) else SLOW
        done = threading.Event()

        def keep_polling() -> None:
            while not done.wait(period):
                self._poll()

        thread = threading.Thread(target=keep_polling, name="perfctr sensors", daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended = time.monotonic() + 0.01
            done.set()
            thread.join()
            self._poll(with_counter=True)
            self._poll_until_covered(ended, lambda watch: list(watch.covered.values()))


def _first_ticks(watch: _Watch) -> list[float]:
    """Only the samples have a history. The other sensors start at their next tick."""
    waiting = {"power": watch.sensor == "counter", "utilization": watch.gpm is not None}
    return [watch.covered.get(name, 0) for name, waits in waiting.items() if waits]
