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


class Resets:
    def __init__(
        self, card: nvml.Card | None, driver: Driver, index: int, counters: Sequence[str]
    ) -> None:
        self._driver, self._index = driver, index
        at_stake = [
            at
            for at, name in enumerate(counters)
            if counts_in_sms(name) and not follows_the_clock(name)
        ]
        self._sums = [at for at in at_stake if adds_up(counters[at])]
        self._card = card if at_stake else None
        self._faults = self._card.watch_faults() if self._card else None
        self.spoilt = False  # the sampler must be started again

    def _notice(self) -> None:
        self.spoilt |= bool(self._faults and self._faults.have_come())

    def prepare(self) -> None:
        """Before each start of the sampler. NVML does not tell of faults before this process began,
        so a card with no context may have had one."""
        self._notice()
        if self._card and (self.spoilt or self._card.processes() == 0):
            with contextlib.suppress(VendorError):
                self._driver.make_a_brief_context(self._index)
        self.spoilt = False

    def sound(self, samples: list[Sample]) -> list[Sample]:
        """After a fault, those up to the last in which the SMs counted anything."""
        self._notice()
        if not self.spoilt:
            return samples
        counted = (
            n for n, own in enumerate(samples, 1) if any(own.values[at] > 0 for at in self._sums)
        )
        return samples[: max(counted, default=0)]
