"""Page faults and migrated bytes, of one process's regions and of several processes together."""

from collections.abc import Callable, Sequence

from perfctr.analysis.measured import UNTIMED
from perfctr.analysis.state import paging as p
from perfctr.analysis.state.facts import Note
from perfctr.analysis.state.paging import Paging
from perfctr.analysis.state.process import Process
from perfctr.groups.model import PAGING_NAMES
from perfctr.model.intervals import Array
from perfctr.model.value import Value, between, total, unavailable
from perfctr.recording import records as r

COMPARE = "To see what page faults cost, prefetch with cudaMemPrefetchAsync and compare"
NO_GPU = "the region did not run on a GPU"
MISPLACED = f"page faults came too late, or where GPU time was lost, to be given a place. {COMPARE}"
UNTRACED = "the trace missed some of its launches. Leave out --kernels, and mark it as a region"


def _obstacle(process: Process, paging: Paging, describe: Callable[[Note], str]) -> str | None:
    note = process.facts.note
    if failure := note(r.NOTE_HOOKS_FAILED) or note(r.NOTE_PAGING_FAILED):
        return f"page faults were not counted: {describe(failure)}. {COMPARE}"
    return MISPLACED if paging.misplaced else None


class PagingValues:
    """`add_up` turns the sums of sets into those of regions, or of kernels.

    No value is exact, as the driver may count a migration a little before it happens.
    """

    def __init__(
        self,
        process: Process,
        paging: Paging,
        describe: Callable[[Note], str],
        add_up: Callable[[Array, Array], Array],
    ) -> None:
        self._obstacle = _obstacle(process, paging, describe)
        self._columns = {}
        for what, name in enumerate(PAGING_NAMES):
            rows, unit = paging.sums[paging.sums["what"] == what], 1e9 ** (what == p.FAULT_TIME)
            amount, low, high = (
                add_up(rows["set"], rows[column]) / unit for column in ("amount", "least", "most")
            )
            amount = amount if what == p.FAULT_TIME else amount.round()
            self._columns[name] = amount.clip(low, high), low, high

    def of(self, number: int, obstacle: str | None = None, untimed: float = 0) -> dict[str, Value]:
        """The `untimed` share of its work is taken to be like the rest, give or take as much."""
        if why := self._obstacle or obstacle:
            return dict.fromkeys(PAGING_NAMES, unavailable(why))
        more, about = untimed / (1 - untimed), (1 - untimed, UNTIMED) if untimed else (None, None)
        return {
            name: between(
                own[number] * (1 + more), lows[number], highs[number] * (1 + 2 * more), *about
            )
            for name, (own, lows, highs) in self._columns.items()
        }


def joined_paging(parts: Sequence[dict[str, Value]]) -> dict[str, Value]:
    parts = [part for part in parts if part]
    return {name: total([part[name] for part in parts]) for name in PAGING_NAMES if parts}


def paging_for_formulas(paging: dict[str, Value], gpu_time: Value) -> dict[str, Value]:
    """What leaves a region's GPU time unknown does so for its page faults too."""
    known = paging if gpu_time.value is not None else {}
    return {
        name: known.get(name) or unavailable(gpu_time.reason or NO_GPU) for name in PAGING_NAMES
    }
