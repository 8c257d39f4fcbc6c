"""The PM sampler's process. Each GPU that the program uses has a thread here, and one that drains.

A GPU has room for one sampler. Whichever run gets it serves every run that wants the same counters
there, and stays until the last of those has ended.
"""

import contextlib
import os
import sys
import threading
import time
from functools import cache
from pathlib import Path

from perfctr.groups.sampler import chip_table
from perfctr.nvidia import nvml
from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import find_libraries, find_nvml
from perfctr.nvidia.sampling import Batch, Sampler
from perfctr.nvidia.zero_pages import release_zero_pages
from perfctr.recording.mailbox import Mailbox, Order, hex_digits
from perfctr.sources import helper
from perfctr.sources.delivery import Delivery
from perfctr.sources.drain import DRAIN_PERIOD, Drain
from perfctr.sources.draw import DrawMeter
from perfctr.sources.gpu_faults import FaultWatch
from perfctr.sources.pace import Pace

POLL_PERIOD, STATE_PERIOD, PROCESS_PERIOD, ALIVE_PERIOD = 0.005, 0.1, 0.5, 0.5
SILENCE = 2.0  # another run's sampler needs up to 0.9 s to start
FIRST_DELAY, LONGEST_DELAY = 0.05, 2.0  # before a restart, while none gives samples

TAKEN_OVER = "this run shared the counter sampler of another, which has fallen silent."
FAULTED = "a kernel has faulted, which stops the counter sampler. It is started again."
FILLED = "The result fills the gap, and says how much was measured."


class _Card(threading.Thread):
    def __init__(
        self, own: Mailbox, order: Order, gpu: str, cupti: Cupti, driver: Driver, index: int
    ) -> None:
        super().__init__(daemon=True)
        self._own, self._order, self._gpu, self._cupti, self._index = own, order, gpu, cupti, index
        self.delivery = Delivery(own, order, gpu)
        self.alive_at = time.monotonic()
        self._pace = Pace(order.period, order.longest_period, self.alive_at)
        self._processes, self._processes_due, self._state_at = -1, 0.0, self.alive_at
        self._delay = 0.0
        self._nvml: nvml.Card | None = None
        with contextlib.suppress(VendorError):
            cards = nvml.open_cards(find_nvml())
            self._nvml = next((card for card in cards if hex_digits(card.uuid) == gpu), None)
        self._meter = DrawMeter(self._nvml)
        self._faults = FaultWatch(self._nvml, driver, index, order.counters[gpu])

    def _is_open(self) -> bool:
        return self._own.is_open(self._order)

    def _has(self, state: str) -> bool:
        return self._own.has(self._gpu, state)

    def _sleep(self, seconds: float) -> None:
        time.sleep(seconds)
        self.alive_at = time.monotonic()

    def _say(self, incident: str) -> None:
        helper.tell(helper.INCIDENT, f"GPU {self._index}: {incident}")

    def _read_state(self) -> None:
        """The number of processes is -1 if NVML does not say."""
        now = time.monotonic()
        if self._nvml and now > self._state_at + STATE_PERIOD:
            if self._nvml.is_at_power_limit():
                self.delivery.add_limited_time(now - self._state_at)
            self._state_at = now
        if self._nvml and now > self._processes_due:
            count, self._processes_due = self._nvml.processes(), now + PROCESS_PERIOD
            self._processes = -1 if count is None else count

    def _take(self, batch: Batch) -> None:
        self.alive_at = time.monotonic()
        self._pace.note(batch, self.alive_at)
        if samples := self._faults.trustworthy(batch.samples):
            self.delivery.deliver(samples, self._processes)
            self._delay = 0
        if batch.lost:
            self._say(f"the counter sampler was held up, and lost samples. {FILLED}")

    def _serve_at_one_period(self, drain: Drain) -> bool:
        """Whether to go on, after a new start."""
        while True:
            self.delivery.admit()
            drain.keep = bool(self.delivery)
            # A launcher waits for the last samples before it ends its run, unless it is killed.
            closed = self.delivery.closed()
            killed = not all(box.has("all", "ended") for box in closed)
            if not killed:
                self.delivery.dismiss(closed)
            if not self.delivery and not self._is_open():
                return False
            starting = self._is_open() and not self._has("ready")
            if closed or (starting and self.delivery):
                drain.hurry()
            if killed:
                time.sleep(2 * DRAIN_PERIOD)
            for batch in drain.batches(POLL_PERIOD if starting else 2 * drain.every):
                self._take(batch)
            if killed:
                self.delivery.dismiss(closed)
            self._read_state()
            if self._faults.needs_restart:
                self._say(f"{FAULTED} {FILLED}")
                return True
            if self.delivery and self._pace.change(self.delivery.suitable_period(), self.alive_at):
                return True

    def _sample(self) -> None:
        order, gpu = self._order, self._gpu
        chip = order.chips.get(gpu, "")
        computed = chip_table(chip, order.tested.get(chip)).computed
        with Sampler(self._cupti, order.counters[gpu], computed).prepared(self._index) as sampler:
            self._await_program()  # after a fault, counts are wrong unless its context came first
            if self._order.with_power and self._meter.can_measure and not self._has("ready"):
                self._meter.before(lambda: self._use_briefly(sampler))
            going_on = self._is_open() or bool(self.delivery)
            while going_on:
                self._faults.prepare()
                began = time.monotonic()
                with sampler.running(self._pace.period):
                    drain = Drain(sampler, self._pace.period)
                    drain.keep = bool(self.delivery)
                    drain.start()
                    try:
                        self._meter.after()
                        self.delivery.draw = self._meter.draw(began)
                        going_on = self._serve_at_one_period(drain)
                    finally:
                        drain.finish(self._pace.is_lagging(time.monotonic()))
                    for batch in drain.batches():
                        self._take(batch)
                if going_on and self._pace.is_lagging(time.monotonic()):
                    self._say(
                        "the counter sampler could not keep up on this host, and takes longer "
                        "samples for a while. Short regions get wider intervals."
                    )

    def _use_briefly(self, sampler: Sampler) -> None:
        with sampler.running(self._pace.period):
            self._sleep(POLL_PERIOD)

    def _await_program(self) -> None:
        while not self._has("wanted") and self._is_open():
            self._sleep(POLL_PERIOD)

    def _await_neighbour(self) -> bool:
        """Returns once no other run's sampler serves this one, and says if one has."""
        count, began = len(self._order.counters[self._gpu]), time.monotonic()
        while self._is_open():
            delivered = self._own.sampled_until(self._gpu, count)
            if time.monotonic() > max(began, delivered) + SILENCE:
                break
            if delivered < began and not self._knock():
                break
            self._sleep(DRAIN_PERIOD if delivered < began else SILENCE / 4)
        return self._own.sampled_until(self._gpu, count) > began

    def _knock(self) -> bool:
        """At the runs that have ordered the same, if there are any."""
        others = (box for box in self._own.neighbours() if box != self._own)
        alike = [box for box in others if self.delivery.is_like_own(box.order())]
        for box in alike:
            box.set(self._gpu, "knocked")
        return bool(alike)

    def _recover(self, failure: VendorError) -> bool:
        """Whether to try again. A program that is still waiting counts by windows instead."""
        self.delivery.switched_off()
        self._own.set(self._gpu, "failed", failure.as_json())
        if not self._has("ready") and not self.delivery.serves_others:
            return False
        if failure.overflow:
            self._pace.note_overflow(time.monotonic())
            self._pace.change(self.delivery.suitable_period(), time.monotonic())
        cause = "its hardware buffer overflowed, as it was held up" if failure.overflow else failure
        self._say(f"the counter sampler stopped: {cause}. It is started again. {FILLED}")
        self._sleep(self._delay)
        self._delay = min(max(2 * self._delay, FIRST_DELAY), LONGEST_DELAY)
        self.delivery.dismiss(self.delivery.closed())
        return True

    def run(self) -> None:
        served = True
        while self._is_open() or self.delivery:
            try:
                return self._sample()
            except VendorError as failure:
                if failure.busy and served:
                    self.delivery = Delivery(self._own, self._order, self._gpu)
                    if (served := self._await_neighbour()) and self._is_open():
                        self._say(f"{TAKEN_OVER} {FILLED}")
                elif served := self._recover(failure):
                    continue
                else:
                    return None


@cache
def _load_cupti(path: str) -> Cupti:
    cupti = Cupti(path)
    with contextlib.suppress(OSError):
        release_zero_pages("libnvperf_")
    return cupti


def _serve(own: Mailbox, order: Order) -> None:
    libraries = find_libraries()
    cupti: list[Cupti] = []
    loader = threading.Thread(target=lambda: cupti.append(_load_cupti(libraries.cupti.path or "")))
    loader.start()  # each of these takes a quarter of a second
    driver = Driver(libraries.driver.path or "")
    gpus = driver.gpus()
    loader.join()
    waiting = {hex_digits(gpu.uuid): gpu.index for gpu in gpus}
    cards: list[_Card] = []
    told = 0.0
    while own.is_open(order):
        for gpu in [gpu for gpu in order.counters if gpu in waiting]:
            if len(order.counters) == 1 or own.has(gpu, "wanted"):
                cards.append(_Card(own, order, gpu, cupti[0], driver, waiting.pop(gpu)))
                cards[-1].start()
        for path in own.path.glob("*.wanted"):
            if path.stem not in order.counters and not own.has(path.stem, "failed"):
                own.set(path.stem, "failed")
        if time.monotonic() > told + ALIVE_PERIOD and all(
            card.alive_at > told for card in cards if card.is_alive()
        ):
            helper.tell(helper.ALIVE)
            told = time.monotonic()
        if len(cards) < len(order.counters):
            time.sleep(POLL_PERIOD)
        elif sampling := [card for card in cards if card.is_alive()]:
            sampling[0].join(ALIVE_PERIOD / 2)  # it ends with the run, unless it serves another
        else:
            time.sleep(DRAIN_PERIOD / 2)
    for card in cards:
        while card.is_alive() and not card.delivery.serves_others:
            card.join(POLL_PERIOD)
    helper.tell(helper.DONE)
    for card in cards:
        card.join()


def main(may_measure_draw: bool = True) -> None:
    threading.excepthook = helper.die
    own = Mailbox(Path(sys.argv[1]))
    try:
        if order := own.order():
            order.with_power &= may_measure_draw
            _serve(own, order)
    except VendorError as failure:
        if any(own.path.glob("*.ready")):  # the supervisor tries again
            sys.exit(str(failure))
        own.set("all", "failed", failure.as_json())
    os._exit(0)


def stand_by() -> None:
    """The run before has measured what sampling draws, which can take as long as a spare saves."""
    with contextlib.suppress(VendorError):  # `main` will meet it again
        libraries = find_libraries()
        Driver(libraries.driver.path or "")
        _load_cupti(libraries.cupti.path or "").chip_of(0)
        nvml.open_cards(find_nvml())
    helper.await_arguments()
    main(may_measure_draw=False)
