"""The PM sampler's process. It has a thread for each GPU that the program uses.

A GPU has room for one sampler. Whichever run gets it writes the samples into the folder of every
run that wants the same counters there, and stays until the last of those has ended.
"""

import contextlib
import itertools
import os
import sys
import threading
import time
from array import array
from pathlib import Path

from perfctr.nvidia import nvml
from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import find_libraries, find_nvml
from perfctr.nvidia.sampling import Sample, Sampler
from perfctr.recording.mailbox import Mailbox, Order, hex_digits

POLL_PERIOD, DRAIN_PERIOD, PROCESS_PERIOD = 0.005, 0.05, 0.5
FILE_SECONDS = 2.0
SILENCE = 2.0  # another run's sampler needs up to 0.9 s to start


class _Card(threading.Thread):
    def __init__(self, own: Mailbox, order: Order, gpu: str, cupti: Cupti, index: int) -> None:
        super().__init__(daemon=True)
        self.own, self.order, self.gpu, self.cupti, self.index = own, order, gpu, cupti, index
        self.serves_others = False
        self._files: dict[Mailbox, tuple[float, Path]] = {}
        self._processes, self._processes_due = -1, 0.0
        self._card: nvml.Card | None = None

    def _subscribers(self) -> list[Mailbox]:
        wanted = self.order.counters[self.gpu], self.order.period
        return [
            box
            for box in self.own.neighbours(self.gpu)
            if (order := box.order())
            and (order.counters.get(self.gpu), order.period) == wanted
            and box.is_open()
        ]

    def _count_processes(self) -> int:
        """-1 if NVML does not say."""
        if time.monotonic() > self._processes_due:
            self._processes_due = time.monotonic() + PROCESS_PERIOD
            with contextlib.suppress(VendorError):
                cards = [self._card] if self._card else nvml.open_cards(find_nvml())
                self._card = next((c for c in cards if hex_digits(c.uuid) == self.gpu), None)
            count = self._card.processes() if self._card else None
            self._processes = -1 if count is None else count
        return self._processes

    def _deliver(self, samples: list[Sample], subscribers: list[Mailbox]) -> None:
        rows, start = array("d"), samples[0].start
        for sample in samples:
            rows.extend((sample.start, sample.end, self._processes, *sample.values))
        for box in subscribers:
            began, path = self._files.get(box, (-FILE_SECONDS, Path()))
            if start - began > FILE_SECONDS:
                self._files[box] = began, path = start, box.sample_file(self.gpu, start)
            try:
                with path.open("ab") as file:
                    rows.tofile(file)
            except OSError:  # a gap. The next file begins with a whole row
                del self._files[box]
            if not box.has(self.gpu, "ready"):
                box.set(self.gpu, "ready")
        for box, other in itertools.permutations(subscribers, 2):
            box.link_journals_of(other)
        self._count_processes()

    def _sample(self) -> None:
        counters, period = self.order.counters[self.gpu], self.order.period
        served: list[Mailbox] = []
        with Sampler(self.cupti, counters).running(self.index, period) as sampler:
            while (subscribers := self._subscribers()) or self.own.is_open():
                served = subscribers
                self.serves_others = any(box != self.own for box in subscribers)
                due = time.monotonic() + DRAIN_PERIOD
                if samples := sampler.drain(keep=bool(subscribers)):
                    self._deliver(samples, subscribers)
                while time.monotonic() < due and not self._own_is_waiting():
                    time.sleep(POLL_PERIOD)
                time.sleep(period)
            # A launcher waits for the last samples before it ends its run, unless it is killed.
            killed = [box for box in served if not box.has("all", "ended")]
            if killed and (samples := sampler.drain()):
                self._deliver(samples, killed)

    def _own_is_waiting(self) -> bool:
        return self.own.has(self.gpu, "wanted") and not self.own.has(self.gpu, "ready")

    def _last_delivery(self) -> float:
        with contextlib.suppress(OSError, IndexError):
            return self.own.sample_files(self.gpu)[-1].stat().st_mtime
        return 0

    def _await_neighbour(self) -> bool:
        """Returns once no other run's sampler serves this one, and says if one has."""
        while not self.own.has(self.gpu, "wanted") and self.own.is_open():
            time.sleep(POLL_PERIOD)
        began = time.time()
        while self.own.is_open() and time.time() < max(began, self._last_delivery()) + SILENCE:
            if not self._last_delivery() and not self._has_neighbour():
                break
            time.sleep(DRAIN_PERIOD)
        return self._last_delivery() > began

    def _has_neighbour(self) -> bool:
        """Another run that has ordered the same may be sampling before its program asks."""
        orders = (box.order() for box in self.own.neighbours() if box != self.own)
        wanted = self.order.counters[self.gpu]
        return any(order and order.counters.get(self.gpu) == wanted for order in orders)

    def run(self) -> None:
        served = True
        while self.own.is_open():
            try:
                return self._sample()
            except VendorError as failure:
                if not (failure.busy and served):
                    return self.own.set(self.gpu, "failed", failure.as_json())
                served = self._await_neighbour()


def _serve(own: Mailbox, order: Order) -> None:
    libraries = find_libraries()
    cupti: list[Cupti] = []
    loader = threading.Thread(target=lambda: cupti.append(Cupti(libraries.cupti.path or "")))
    loader.start()  # each of these takes a quarter of a second
    gpus = Driver(libraries.driver.path or "").gpus()
    loader.join()
    waiting = {hex_digits(gpu.uuid): gpu.index for gpu in gpus}
    cards = []
    while own.is_open():
        for gpu in [gpu for gpu in order.counters if gpu in waiting]:
            if len(order.counters) == 1 or own.has(gpu, "wanted"):
                cards.append(_Card(own, order, gpu, cupti[0], waiting.pop(gpu)))
                cards[-1].start()
        for path in own.path.glob("*.wanted"):
            if path.stem not in order.counters and not own.has(path.stem, "failed"):
                own.set(path.stem, "failed")
        time.sleep(POLL_PERIOD if len(cards) < len(order.counters) else DRAIN_PERIOD / 2)
    for card in cards:
        while card.is_alive() and not card.serves_others:
            card.join(POLL_PERIOD)
    os.close(1)  # tells the launcher that it need not wait any longer
    for card in cards:
        card.join()


def main() -> None:
    own = Mailbox(Path(sys.argv[1]))
    try:
        if order := own.order():
            _serve(own, order)
    except VendorError as failure:
        own.set("all", "failed", failure.as_json())
    os._exit(0)
