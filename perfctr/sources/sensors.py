"""The process that polls NVML while the program runs. docs/formats.md describes its lines."""

import contextlib
import json
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path

from perfctr.groups.model import (
    GPM_FLOP_NAMES,
    GPM_TOTAL_NAMES,
    MEMORY_NAMES,
    POWER_NAMES,
    UTILIZATION_NAMES,
)
from perfctr.nvidia.clock import unix_offset_ns
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.gpm import BLUR, NO_GPM, Gpm, peaks
from perfctr.nvidia.libraries import find_nvml
from perfctr.nvidia.nvml import Card, open_cards
from perfctr.recording.mailbox import MAILBOX, Draw, Mailbox, hex_digits, used_gpus
from perfctr.recording.sensors import Line, LogWriter
from perfctr.sources import helper
from perfctr.sources.draw import unmeasured
from perfctr.sources.ticks import Ticks

SLOW, FAST = 0.1, 0.03  # FAST is for a card whose energy counter is its only sensor
PROCESS_PERIOD = 0.5
TICK_PERIOD = 1.0  # beside samples, the energy counter only checks them and bridges their gaps
FINAL_WAIT = 0.35
KEPT = 2.4  # seconds of power samples that NVML holds
HELD_UP = (
    "the reader of power and clocks was held up, and lost samples. "
    "The card's energy counter bridges the gap."
)
UNWRITTEN = "power readings cannot be written ({}), and wait in memory. Make room in TMPDIR."


class _Watch:
    """One card. Times are on the journals' monotonic clock."""

    def __init__(
        self, card: Card, names: set[str], draw: Callable[[], Draw | None], sensor: str
    ) -> None:
        self.card, self._draw = card, draw
        self.failure: VendorError | None = None
        self.sensor = self.gpm = self.ticks = None
        if names & POWER_NAMES:
            try:
                self.sensor = sensor or card.best_power_sensor()
            except VendorError as failure:
                self.failure = failure
        if names & UTILIZATION_NAMES:
            self.gpm = Gpm.open(card, with_clock=bool(names & GPM_FLOP_NAMES))
        self._peaks = {"peaks": peaks(card)} if names & GPM_TOTAL_NAMES else {}
        if self.sensor in ("samples", "counter"):  # the counter may only be failing for a moment
            self.ticks = Ticks(card, TICK_PERIOD if self.sensor == "samples" else 0)
        self._with_memory = bool(names & MEMORY_NAMES) and not card.mig_enabled()
        self._newest_us, self._asked_at = 0, math.inf
        self._logged_draw: Draw | None = None
        self._due = {"state": 0.0, "processes": 0.0}
        self.covered: dict[str, float] = {}  # how far each sensor has reported

    def heading(self) -> Line:
        card = self.card
        line = {"sensor": self.sensor, "limit": card.power_limit(), "instances": card.mig_uuids()}
        return {**line, **self._peaks, **({"failure": str(self.failure)} if self.failure else {})}

    def _is_due(self, what: str, period: float) -> bool:
        due = time.monotonic() >= self._due[what]
        if due:
            self._due[what] = time.monotonic() + 0.9 * period
        return due

    def _samples(self) -> Line:
        offset, before, self._asked_at = unix_offset_ns() / 1e9, self._asked_at, time.monotonic()
        if self._asked_at > before + KEPT:
            helper.tell(helper.INCIDENT, HELD_UP)
        try:
            samples = self.card.power_samples(self._newest_us)
        except VendorError as failure:
            return {"failure": str(failure)}
        if not samples:
            return {}
        self._newest_us = samples[-1][0]
        self.covered["power"] = self._newest_us / 1e6 - offset
        return {"samples": [[round(us / 1e6 - offset, 6), watts] for us, watts in samples]}

    def poll(self) -> Line:
        card = self.card
        line: Line = self._samples() if self.sensor == "samples" else {}
        if self.ticks and (tick := self.ticks.take()):
            self.covered["tick"], line["tick"] = tick[0], tick
        if self.sensor and (draw := self._draw()) != self._logged_draw and draw:
            line["draw"] = self._logged_draw = draw
        now = round(time.monotonic(), 6)
        if self.gpm:
            self.covered.setdefault("utilization", 0)
            if shares := self.gpm.read():
                self.covered["utilization"], line["utilization"] = shares["time"] - BLUR, shares
        if self._is_due("state", SLOW):
            used = card.used_memory() if self._with_memory else None  # first, to be of that time
            line["state"] = {"time": now, **card.state(self._is_due("processes", PROCESS_PERIOD))}
            if used is not None:
                self.covered["memory"], line["state"]["memory"] = now, used
            if self.sensor == "instant" and (watts := card.instant_power()) is not None:
                self.covered["power"], line["samples"] = now, [[now, watts]]
        if card.error:
            line["error"], card.error = card.error, None
        return line

    def first_readings(self) -> list[float]:
        """Only the samples have a history. The other sensors start at their next update, and
        utilisation's first reading is of a moment that has passed."""
        ticks = [self.covered.get("tick", 0)] * (self.sensor == "counter")
        return ticks + [math.inf if self.covered.get("utilization") else 0] * bool(self.gpm)

    def last_readings(self) -> list[float]:
        return list(self.covered.values())


class Poller:
    """Its arguments are those of launch/poller.py. Raises if no card has the sensors `names`."""

    def __init__(
        self, log: Path, step: Path, names: list[str], gpus: list[str], only: bool, counting: bool
    ) -> None:
        self._names, self._only, self._counting = set(names), only, counting
        self._step, self._log = step, LogWriter(log)
        cards = open_cards(find_nvml())
        self._left = {frozenset(map(hex_digits, [c.uuid, *c.mig_uuids()])): c for c in cards}
        self._watches: list[_Watch] = []
        self._chosen = Mailbox(step)  # a restart keeps each card's sensor, as the log has only one
        self._watch(set(gpus))
        if not self._watches and only:
            raise VendorError("nvmlDeviceGetUUID", detail="NVML does not show the chosen GPUs")
        if not self._watches:
            self._watch(set().union(*self._left))
        failures = [watch.failure for watch in self._watches if watch.failure]
        if len(failures) == len(self._watches):
            raise failures[0]
        if self._names & UTILIZATION_NAMES and not any(watch.gpm for watch in self._watches):
            raise VendorError("nvmlGpmQueryDeviceSupport", detail=NO_GPM)

    def _watch(self, gpus: set[str]) -> None:
        for card in [self._left.pop(uuids) for uuids in list(self._left) if uuids & gpus]:
            gpu = hex_digits(card.uuid)
            earlier = self._chosen.text(gpu, "sensor")
            self._watches.append(_Watch(card, self._names, self._draw_of(card), earlier))
            if sensor := self._watches[-1].sensor:
                self._chosen.set(gpu, "sensor", sensor)
            self._write(card, self._watches[-1].heading())

    def _write(self, card: Card, line: Line) -> None:
        try:
            self._log.write({"uuid": card.uuid, **line})
        except OSError as error:
            helper.tell(helper.INCIDENT, UNWRITTEN.format(error.strerror))

    def _draw_of(self, card: Card) -> Callable[[], Draw | None]:
        """The sampler says what it adds. Windows add power too, which is not measured."""
        box, otherwise = Mailbox(self._step / MAILBOX), unmeasured(card) if self._counting else None
        return lambda: box.draw(hex_digits(card.uuid)) or otherwise

    def _poll(self) -> None:
        if self._left and not self._only:  # a program may number the GPUs differently
            self._watch(used_gpus(self._step))
        for watch in self._watches:
            if line := watch.poll():
                self._write(watch.card, line)
        helper.tell(helper.ALIVE)

    def _poll_until_covered(self, moment: float, sensors: Callable[[_Watch], list[float]]) -> None:
        self._poll()
        while time.monotonic() < moment + FINAL_WAIT and any(
            covered < moment for watch in self._watches for covered in sensors(watch)
        ):
            time.sleep(0.01)
            self._poll()

    def run(self) -> None:
        self._poll_until_covered(time.monotonic(), _Watch.first_readings)
        helper.tell(helper.READY)
        fast = any(watch.sensor == "counter" for watch in self._watches)
        while not helper.dismissed_within(FAST if fast else SLOW):
            self._poll()
        for watch in self._watches:
            if watch.ticks and watch.card.energy_counter() is not None:
                watch.covered.setdefault("tick", 0)
                watch.ticks.hurry()
        self._poll_until_covered(time.monotonic() + 0.01, _Watch.last_readings)
        helper.tell(helper.DONE)


def main() -> None:
    threading.excepthook = helper.die
    log, step, task = sys.argv[1:]
    try:
        poller = Poller(Path(log), Path(step), **json.loads(task))
    except VendorError as failure:
        helper.tell(helper.REFUSED, failure.as_json())
        sys.exit(str(failure))
    poller.run()
    os._exit(0)


def stand_by() -> None:
    with contextlib.suppress(VendorError):  # `main` will meet it again
        open_cards(find_nvml())
    helper.await_arguments()
    main()
