"""What the PM sampler left in a run folder. SciPy is loaded only if it has anything."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import OTHER_PROGRAM, Counted, Counts
from perfctr.analysis.share.users import User
from perfctr.analysis.state.gpu import GpuWork
from perfctr.model.result import GpuInfo, Region
from perfctr.model.value import unavailable
from perfctr.nvidia.failure import VendorError
from perfctr.recording.mailbox import Mailbox, hex_digits

if TYPE_CHECKING:  # it needs SciPy, which is slow to load
    from perfctr.analysis.share.counters.chunks import SampleFold

SamplerOf = Callable[[str], "SampleFold | None"]  # by the GPU's UUID
UNPLANNED = (
    "this GPU was not seen before the program started. If it has been added since the last run, "
    "delete ~/.cache/perfctr"
)
NO_ORDER = "the sampler's files were removed from the run folder. Set TMPDIR to one that stays"


@dataclass
class _NoCounts(Counts):
    counters: list[str]

    def counted(self, region: int, failure: str | None) -> Counted:
        return Counted(dict.fromkeys(self.counters, unavailable(NO_ORDER)))


class SamplerRecord:
    """`blame` puts a failure into words, and has it fail the run."""

    def __init__(self, box: Mailbox, blame: Callable[[VendorError], str]) -> None:
        self._box, self._order, self._blame = box, box.order(), blame
        self._counted: set[str] = set()
        self._lost: dict[str, str] = {}  # why a GPU has no counts, or lacks some

    def _failure(self, uuid: str) -> VendorError | None:
        if (text := self._box.failure(hex_digits(uuid))) is None:
            return None
        try:
            return VendorError.from_json(text)
        except (ValueError, TypeError):
            return VendorError("the sampler", detail=UNPLANNED)

    def failure(self, work: GpuWork) -> str | None:
        """If the sampler failed, and windows did not take its place."""
        replaced = not work.sampled and work.launches
        if replaced or not (failure := self._failure(work.uuid)):
            return None
        if work.uuid not in self._lost:
            self._lost[work.uuid] = self._blame(failure)
        return self._lost[work.uuid]

    def counts(
        self, sampler_of: SamplerOf, counters: list[str], user: User, times: GpuTimes
    ) -> Counts | None:
        """If the sampler counted that work."""
        if user.work.sampled and not self._order:
            return _NoCounts(counters)
        if not user.work.sampled or not (sampler := sampler_of(user.work.uuid)):
            return None
        from perfctr.analysis.share.counters.continuous import ContinuousCounts

        self._counted.add(user.work.uuid)
        kernels = sampler.kernels(user)
        return ContinuousCounts(user.work.samples, times, counters, sampler.sampled, kernels)

    def way(self, uuid: str, why_windows: str | None) -> tuple[str, str]:
        """How that GPU was counted, and why."""
        if uuid in self._counted or uuid in self._lost:
            order = self._order
            if order and order.chips.get(hex_digits(uuid)) in order.tested:
                return "continuous", "this model of GPU has passed the self-test of its counters"
            return "continuous", "the PM sampler has all of the counters"
        cause = self._failure(uuid) or "it gave no sample in time"
        return "windows", why_windows or f"the sampler did not start: {cause}"

    def warnings(self, gpus: Iterable[GpuInfo], regions: list[Region]) -> Iterator[str]:
        for gpu in gpus:
            if gpu.uuid in self._lost:
                yield f"cannot read GPU counters: {self._lost[gpu.uuid]}."
            elif gpu.counting == "windows" and self._order and self._failure(gpu.uuid):
                yield f"GPU {gpu.index} was counted by windows, as {gpu.counting_reason}."
            values = (v for r in regions if r.gpu == gpu.index for v in r.events.values())
            if any(value.reason == OTHER_PROGRAM for value in values):
                yield f"GPU {gpu.index}: {OTHER_PROGRAM}."
