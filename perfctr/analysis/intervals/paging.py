"""Gives each page fault and migration to the span, and the kernel, in which its middle lies.

Its record and its span come in either order, so both wait, and the number of both is limited.
"""

import numpy as np

from perfctr.analysis.state import paging as p
from perfctr.analysis.state.paging import PAGE_EVENT, PAGED_STRETCH, PAGING_SUM, Paging
from perfctr.analysis.tables import appended, split_by, summed, table
from perfctr.model.intervals import Array
from perfctr.recording import records as r

MOST_ROWS = 1 << 18  # of stretches, and of events: 5 MB
MOMENTS_OF_A_GAP = 1000  # an event at each marks the work that may lack records
KINDS = {
    r.PAGING_FAULTS: p.PAGE_FAULTS,
    r.PAGING_TO_GPU: p.BYTES_TO_GPU,
    r.PAGING_TO_HOST: p.BYTES_TO_HOST,
}


def add_page_events(paging: Paging, records: Array) -> None:
    """The time in which several faults were being served counts once."""
    records = records[np.argsort(records["start"], kind="stable")]
    gaps, records = (records[(records["role"] == r.PAGING_GAP) == own] for own in (True, False))
    moments = np.linspace(gaps["start"], gaps["end"], MOMENTS_OF_A_GAP).ravel()
    lost = table(PAGE_EVENT, len(moments), time=moments, what=p.GAP, amount=1)
    events = table(PAGE_EVENT, records, time=records["start"] // 2 + records["end"] // 2)
    for role, what in KINDS.items():
        events["what"][records["role"] == role] = what
    faults = records[is_fault := records["role"] == r.PAGING_FAULTS]
    covered = np.maximum.accumulate(np.append(0, faults["end"]))[:-1]
    lengths = (faults["end"] - np.maximum(faults["start"], covered)).clip(0)
    times = table(PAGE_EVENT, events[is_fault], what=p.FAULT_TIME, amount=lengths)
    paging.waiting = np.concatenate([paging.waiting, events, times, lost])
    paging.reported |= bool(len(records))


def add_paged_stretches(paging: Paging, rows: Array, **columns: Array) -> None:
    paging.stretches = appended(paging.stretches, table(PAGED_STRETCH, rows, **columns))


def _inside(stretches: Array, times: Array, amounts: Array) -> Array:
    running = np.append(0, np.cumsum(amounts))
    first, after = (np.searchsorted(times, stretches[edge]) for edge in ("start", "end"))
    sums: Array = running[after] - running[first]
    return sums


def _share(paging: Paging, events: Array, slack: int) -> None:
    """`events` are of one kind, and in order."""
    times, amounts, kept = events["time"], events["amount"], paging.stretches
    near = kept[(kept["end"] >= times[0] - slack) & (kept["start"] <= times[-1] + slack)]
    begun, ended = (np.searchsorted(np.sort(near[e]), times, "right") for e in ("start", "end"))
    rows = table(PAGING_SUM, near, what=events["what"][0], whole=_inside(near, times, amounts))
    rows["amount"] = _inside(near, times, amounts / np.maximum(begun - ended, 1))
    rows["alone"] = _inside(near, times, amounts * (begun - ended == 1))
    rows["early"], rows["late"] = (_inside(near, times + s, amounts) for s in (-slack, slack))
    paging.misplaced |= bool(times[0] < paging.forgotten or rows["whole"][near["lost"]].any())
    paging.sums = summed(appended(paging.sums, rows), "set", "what")


def place_page_events(spans: Paging, kernels: Paging | None, until: int, slack: int) -> None:
    """All stretches before `until` have come. Their clock may be `slack` off the events'."""
    events = spans.waiting[np.argsort(spans.waiting["time"], kind="stable")]
    due, waiting = np.split(events, [np.searchsorted(events["time"], until - slack)])
    for paging in filter(None, (spans, kernels)):
        for at in split_by(due["what"]).values():
            _share(paging, due[at], slack)
        dropped = paging.stretches["end"][:-MOST_ROWS]
        paging.forgotten = int(dropped.max(initial=paging.forgotten))
        paging.stretches = paging.stretches[-MOST_ROWS:]
    while len(waiting) > MOST_ROWS:  # in one long span. The oldest are joined, 16 at a time
        old = np.arange(len(waiting) - MOST_ROWS // 2)
        waiting["time"][old] = waiting["time"][np.minimum(old | 15, old[-1])]
        waiting = summed(waiting, "time", "what")
    spans.waiting = waiting.copy()
