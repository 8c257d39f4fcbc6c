"""Page faults and migrated bytes, of one process's regions and of several processes together."""

from collections.abc import Callable, Sequence

import numpy as np

from perfctr.analysis.state import paging as p
from perfctr.analysis.state.facts import Note
from perfctr.analysis.state.paging import Paging
from perfctr.analysis.state.process import Process
from perfctr.groups.model import PAGING_NAMES
from perfctr.model.intervals import Array
from perfctr.model.value import Value, between, leaving_out, total, unavailable
from perfctr.recording import records as r

COMPARE = "To see what page faults cost, prefetch with cudaMemPrefetchAsync and compare"
SILENT = (
    "CUPTI reported no page fault or migration in all of this process. If it has managed memory, "
    f"this system may not report them. {COMPARE}"
)
NO_RECORDS = "another profiler had CUPTI's records of page faults. Run the two apart"
MISPLACED = f"page faults came too late, or where GPU time was lost, to be given a place. {COMPARE}"
OVERFLOWED = (
    "page faults came faster than their records could be fetched, so the driver may have dropped "
    "some. Try -g MANAGED alone, on a host with a free core"
)
UNTRACED = "the trace missed some of its launches. Leave out --kernels, and mark it as a region"
UNFINISHED = "its latest page faults may be missing, until the process ends normally"


def _obstacle(process: Process, paging: Paging, describe: Callable[[Note], str]) -> str | None:
    note = process.facts.note
    if failure := note(r.NOTE_HOOKS_FAILED) or note(r.NOTE_PAGING_FAILED):
        return f"page faults were not counted: {describe(failure)}. {COMPARE}"
    if note(r.NOTE_TORCH_PROFILER) or note(r.NOTE_NO_CALLBACKS):
        return NO_RECORDS
    if not any(gpu.paging.reported for gpu in process.gpus.values()):
        return SILENT
    return MISPLACED if paging.misplaced else None


class PagingValues:
    """`add_up` turns the sums of sets into those of regions, or of kernels.

    No value is exact, as nothing shows whether the driver has passed every event on to CUPTI.
    """

    def __init__(
        self,
        process: Process,
        paging: Paging,
        describe: Callable[[Note], str],
        add_up: Callable[[Array, Array], Array],
    ) -> None:
        self._obstacle = _obstacle(process, paging, describe)
        self._ended = process.facts.note(r.NOTE_PAGING_ENDED)
        gaps = paging.sums[paging.sums["what"] == p.GAP]
        self._gaps, self._columns = add_up(gaps["set"], gaps["whole"]), {}
        for what, name in enumerate(PAGING_NAMES):
            rows, unit = paging.sums[paging.sums["what"] == what], 1e9 ** (what == p.FAULT_TIME)
            amount, alone, whole, early, late = (
                add_up(rows["set"], rows[column]) / unit
                for column in ("amount", "alone", "whole", "early", "late")
            )
            shifted = np.array([early, whole, late])
            low, high = (shifted.min(0) - (whole - alone)).clip(0), shifted.max(0)
            self._columns[name] = amount.clip(low, high), low, high

    def of(self, number: int, obstacle: str | None = None) -> dict[str, Value]:
        if why := self._obstacle or obstacle or (self._gaps[number] and OVERFLOWED):
            return dict.fromkeys(PAGING_NAMES, unavailable(why))
        values = {
            name: between(amounts[number], lows[number], highs[number])
            for name, (amounts, lows, highs) in self._columns.items()
        }
        return {k: v if self._ended else leaving_out(v, UNFINISHED) for k, v in values.items()}


def joined_paging(parts: Sequence[dict[str, Value]]) -> dict[str, Value]:
    parts = [part for part in parts if part]
    return {name: total([part[name] for part in parts]) for name in PAGING_NAMES if parts}


def paging_for_formulas(paging: dict[str, Value], gpu_time: Value) -> dict[str, Value]:
    """What leaves a region's GPU time unknown does so for its page faults too."""
    known = paging if gpu_time.value is not None else {}
    return {
        name: known.get(name) or unavailable(gpu_time.reason or SILENT) for name in PAGING_NAMES
    }
