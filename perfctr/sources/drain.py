"""The thread that empties a GPU's hardware buffer. It does nothing else, so nothing holds it up."""

import threading
import time
from collections.abc import Iterator
from queue import Empty, SimpleQueue

from perfctr.nvidia.sampling import Batch, Sampler

DRAIN_PERIOD = 0.05
# Each drain has a cost of its own, so longer samples are drained in batches of so many.
BATCH, LONGEST_DRAIN_PERIOD = 100, 0.2


class Drain(threading.Thread):
    """While `keep` is false, samples are dropped without the cost of reading them."""

    def __init__(self, sampler: Sampler, period: float) -> None:
        super().__init__(daemon=True)
        self._sampler, self._period = sampler, period
        self._batches: SimpleQueue[Batch | Exception] = SimpleQueue()
        self._hurry, self._ending, self._abandoned = threading.Event(), False, False
        self.keep = False
        self.every = min(max(BATCH * period, DRAIN_PERIOD), LONGEST_DRAIN_PERIOD)

    def run(self) -> None:
        try:
            while not self._abandoned:
                due, last = time.monotonic() + self.every, self._ending
                self._hurry.clear()
                self._batches.put(self._sampler.drain(self.keep))
                if last:
                    return
                time.sleep(self._period)
                if not self._ending:
                    self._hurry.wait(due - time.monotonic())
        except Exception as error:
            self._batches.put(error)

    def hurry(self) -> None:
        self._hurry.set()

    def batches(self, wait: float = 0) -> Iterator[Batch]:
        """Those that have come, or the next within `wait` seconds. Raises what the thread met."""
        while True:
            try:
                batch = self._batches.get(timeout=wait)
            except Empty:
                return
            if isinstance(batch, Exception):
                raise batch
            yield batch
            wait = 0

    def finish(self, lagging: bool) -> None:
        """After one more drain, unless that would take longer than its samples cover."""
        self._ending, self._abandoned = True, lagging
        self._hurry.set()
        self.join()
