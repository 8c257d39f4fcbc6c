"""Keeps the SMs' counters right when a kernel of any process faults, as with an illegal address.

The driver then resets the SMs, and a running sampler reads 0 for them from then on. The first
context after that sets them up anew, and a sampler that began before it sees only half of them.
"""

import contextlib
from collections.abc import Sequence

from perfctr.groups.counters import adds_up, counts_in_sms, follows_the_clock
from perfctr.nvidia import nvml
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.sampling import Sample


class FaultWatch:
    def __init__(
        self, card: nvml.Card | None, driver: Driver, index: int, counters: Sequence[str]
    ) -> None:
        self._driver, self._index = driver, index
        in_sms = [
            at
            for at, name in enumerate(counters)
            if counts_in_sms(name) and not follows_the_clock(name)
        ]
        self._sums = [at for at in in_sms if adds_up(counters[at])]
        self._card = card if in_sms else None
        self._faults = self._card.watch_faults() if self._card else None
        self.needs_restart = False

    def _poll(self) -> None:
        self.needs_restart |= bool(self._faults and self._faults.have_come())

    def prepare(self) -> None:
        """Before each start of the sampler. NVML does not tell of faults before this process began,
        so a card with no context may have had one."""
        self._poll()
        if self._card and (self.needs_restart or self._card.processes() == 0):
            with contextlib.suppress(VendorError):
                self._driver.make_a_brief_context(self._index)
        self.needs_restart = False

    def trustworthy(self, samples: list[Sample]) -> list[Sample]:
        """After a fault, those up to the last in which the SMs counted anything."""
        self._poll()
        if not self.needs_restart:
            return samples
        counted = (
            n for n, own in enumerate(samples, 1) if any(own.values[at] > 0 for at in self._sums)
        )
        return samples[: max(counted, default=0)]
