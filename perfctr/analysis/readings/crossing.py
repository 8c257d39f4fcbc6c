"""Widens the continuous counts of regions whose work ran across their markers, on other streams.

Samples go to the region whose events they lie between. So for as long as work crossed, a region
may have had another's counts, or lost its own to one, at the highest rate that the run has shown.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from perfctr.analysis.intervals.sets import Membership
from perfctr.analysis.measured import NOTICEABLE, SLOWED, Counts, Reach
from perfctr.analysis.state.readings import Busy, Reading
from perfctr.model.intervals import Array
from perfctr.model.value import leaving_out, widened

OVERLAPPED = (
    "work on other streams ran across this region's markers, so its GPU time and its share of the "
    "card's counts are uncertain. Its rates use its own busy and idle time; --kernels tells the "
    "work apart"
)
UNSEEN = (
    "work on other streams may have run across this region's markers, and no kernel trace shows "
    "whether it did. Use the enclosing region, or wait for the GPU before each marker"
)
MIXED_UP = (
    "work on other streams ran across the markers inside this region, so some of it may have been "
    "taken for other kernels'. Mark only this region"
)
AT_ONCE = 10e-6  # a call that is over so soon may have had all of its work done before it began
ANY_TIME = 1e9  # seconds, for work whose time is not known. Only its counts then limit the doubt


def _widen(reading: Reading, room: dict[str, float], why: str) -> None:
    for values in (reading.counters, reading.in_formulas):
        for name in room.keys() & values.keys():
            if room[name] and (number := values[name].value) is not None:
                values[name] = widened(values[name], room[name], room[name])
                if room[name] > NOTICEABLE * number:
                    values[name] = leaving_out(values[name], why)


def _ran_far_ahead(reading: Reading, busy: Busy) -> bool:
    """A time slice shows only the work that was launched in it, and so little of that."""
    bins = reading.single_calls.bins if reading.single_calls else None
    at_once = bins is not None and bool((bins["on_gpu"] & (bins["longest"] < AT_ONCE)).any())
    seconds, all_traced = busy.busy.value or 0, (busy.busy.error or 0) < NOTICEABLE * busy.crossed
    return not all_traced and (at_once or 2 * busy.crossed > seconds)


class _Relatives:
    """By the sets of open regions, as a region may be called from several others."""

    def __init__(self, members: Membership, regions: Iterable[int]) -> None:
        self._members, self._sizes = members, members.per_region(np.ones(members.count))
        self._among = np.isin(np.arange(members.size), list(regions))

    def sets_of(self, regions: Iterable[int]) -> Array:
        chosen = np.zeros(self._members.count, bool)
        for region in regions:
            chosen[self._members.sets_of(region)] = True
        return chosen

    def _shared(self, regions: list[int]) -> Array:
        return self._members.per_region(self.sets_of(regions))

    def around(self, region: int) -> list[int]:
        shared = self._shared([region])
        return np.flatnonzero(self._among & (shared > 0) & (self._sizes > shared)).tolist()

    def beside(self, region: int) -> list[int]:
        """With the region itself."""
        near = self._shared(around) > 0 if (around := self.around(region)) else True
        return [
            region,
            *np.flatnonzero(self._among & near & (self._shared([region]) == 0)).tolist(),
        ]


def allow_for_crossing(
    readings: Mapping[int, Reading], members: Membership, counts: Counts, unseen: list[int]
) -> None:
    """`readings` are of one process's work on one GPU, by region. Any of the work of those that
    are `unseen` may have crossed."""
    busy = {at: own.busy for at, own in readings.items() if own.busy}
    crossed = {at: own.crossed for at, own in busy.items() if own.crossed}
    if not crossed and not unseen:
        return
    relatives = _Relatives(members, busy)
    for at in [at for at in crossed if _ran_far_ahead(readings[at], busy[at])] + unseen:
        if counts.has_kernels(at):
            beside = relatives.beside(at)
            seconds = sum(readings[other].gpu_time.value or 0 for other in beside)
            slowed = any(readings[other].gpu_time.reason == SLOWED for other in beside)
            most = ANY_TIME if slowed else seconds
            crossed |= {other: max(crossed.get(other, 0), most) for other in beside}
            if 2 * (busy[at].busy.error or 0) > (busy[at].busy.value or 0):  # hardly any was seen
                busy[at].busy = widened(busy[at].busy, 0, seconds)
    sets, inside = relatives.sets_of(crossed), defaultdict[int, list[Reach]](list)
    for at, seconds in crossed.items():
        reach = counts.reach(at, seconds, readings[at].calls, sets)
        derived = {name: most * factor for name, (most, _, factor) in reach.derived.items()}
        _widen(readings[at], reach.counted | derived, UNSEEN if unseen else OVERLAPPED)
        for around in relatives.around(at) if derived else ():
            inside[around].append(reach)

    # The counts of the regions around them are whole, but not what those stand for.
    for at, parts in inside.items():
        ends = {name: np.array([own.derived[name] for own in parts]) for name in parts[0].derived}
        room = {name: own[:, 0].max() * np.ptp(own[:, 1:]) for name, own in ends.items()}
        _widen(readings[at], room, MIXED_UP)
