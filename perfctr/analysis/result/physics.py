"""Holds a region's values to what a card can do.

A fit can give a short region its neighbour's work, and an interval can reach past a unit's peak.
"""

from collections.abc import Mapping

from perfctr.groups.counters import PEAK_RATE, adds_up, base_name, follows_the_clock
from perfctr.model.value import SLACK, Value, between, within

IMPOSSIBLE = (
    "more was counted than the card can do in this time, so the count holds other work, and only "
    "the card's peak bounds it. Use a longer region"
)


def _at_most(count: Value, most: float) -> Value:
    if count.value is None:
        return count
    if count.ends[0] > most:
        return between(most, 0, most, count.coverage, IMPOSSIBLE)
    return within(count, most=most)


def within_peaks(counters: Mapping[str, Value], *times: Value | None) -> dict[str, Value]:
    """No unit counts faster than its peak. The work took no longer than the longest of the `times`.

    A peak also holds for the parts of its counter, as that of DRAM's bytes does for its reads.
    """
    known = [time for time in times if time and time.value is not None and not time.reason]
    seconds, held = max((time.ends[1] for time in known), default=0), dict(counters)
    for name, peak in counters.items():
        if seconds and name.endswith(f".sum{PEAK_RATE}") and peak.value:
            most, unit = (1 + SLACK) * peak.ends[1] * seconds, base_name(name)
            for own in filter(adds_up, counters):
                if own.startswith(unit) and own.endswith(".sum") and not follows_the_clock(own):
                    held[own] = _at_most(held[own], most)
    return held
