"""What the PM sampler left in a run folder. SciPy is loaded only if it has anything."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from perfctr.analysis.measured import STRANGER, Counts
from perfctr.analysis.time.gpu import GpuTimes
from perfctr.analysis.time.spans import Spans
from perfctr.model.result import GpuInfo, Region
from perfctr.nvidia.failure import VendorError
from perfctr.recording.journal import GpuLog, Journal
from perfctr.recording.mailbox import Mailbox, hex_digits

if TYPE_CHECKING:
    from perfctr.analysis.counters.sums import Chunk


class SamplerRecord:
    """`blame` puts a failure into words, and has it fail the run."""

    def __init__(self, box: Mailbox, blame: Callable[[VendorError], str]) -> None:
        self._box, self._order, self._blame = box, box.order(), blame
        self._chunks: dict[str, list[Chunk]] = {}
        self._lost: dict[str, str] = {}  # why a GPU has no counts, or lacks some

    def _failure(self, uuid: str) -> VendorError | None:
        if (text := self._box.failure(hex_digits(uuid))) is None:
            return None
        try:
            return VendorError.from_json(text)
        except (ValueError, TypeError):
            return VendorError("the sampler", detail="it was not planned for this GPU")

    def failure(self, log: GpuLog) -> str | None:
        """If the sampler failed, and windows did not take its place."""
        replaced = not log.sampled and len(log.launches)
        if replaced or not (failure := self._failure(log.uuid)):
            return None
        if log.uuid not in self._lost:
            self._lost[log.uuid] = self._blame(failure)
        return self._lost[log.uuid]

    def counts(
        self, path: Path, counters: list[str], journal: Journal, spans: Spans, times: GpuTimes
    ) -> Counts:
        from perfctr.analysis.counters.chunk import Sampled
        from perfctr.analysis.counters.continuous import ContinuousCounts, Folded
        from perfctr.analysis.counters.fold import fold_all
        from perfctr.analysis.kernels.code import Cubins
        from perfctr.analysis.kernels.known import Kernels
        from perfctr.groups.sampler import ChipTable, chip_table

        log, gpu, order = spans.log, hex_digits(spans.log.uuid), self._order
        sampled = Sampled([], ChipTable(), False)
        if order and gpu in order.counters:
            sampled = Sampled(order.counters[gpu], chip_table(order.chips[gpu]), order.with_opcodes)
            if gpu not in self._chunks:
                self._chunks[gpu] = fold_all(self._box, order, gpu)
        kernels = Kernels(Cubins(path.parent, sampled.table), journal.symbols, journal.places)
        kernels.add_mixes(log.launches, log.instructions)
        folded = Folded.of(path.name, sampled, self._chunks.get(gpu, []), self.failure(log))
        return ContinuousCounts(spans, times, counters, folded, kernels)

    def way(self, uuid: str, why_windows: str | None) -> tuple[str, str]:
        """How that GPU was counted, and why."""
        if hex_digits(uuid) in self._chunks or uuid in self._lost:
            return "continuous", "the PM sampler has all of the counters"
        return "windows", why_windows or f"the sampler did not start: {self._failure(uuid)}"

    def warnings(self, gpus: Iterable[GpuInfo], regions: list[Region]) -> Iterator[str]:
        for gpu in gpus:
            if gpu.uuid in self._lost:
                yield f"cannot read GPU counters: {self._lost[gpu.uuid]}."
            elif gpu.counting == "windows" and self._order and self._failure(gpu.uuid):
                yield f"GPU {gpu.index} was counted by windows, as {gpu.counting_reason}."
            values = (v for r in regions if r.gpu == gpu.index for v in r.events.values())
            if any(value.reason == STRANGER for value in values):
                yield f"GPU {gpu.index}: {STRANGER}."
