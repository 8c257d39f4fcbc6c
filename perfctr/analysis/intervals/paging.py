"""Shares page faults and migrated bytes among the spans, and the kernels, of their time.

A record has what the driver counted between two readings. It and its spans come in either order, so
both wait, and the number of both is limited.
"""

import numpy as np

from perfctr.analysis.state import paging as p
from perfctr.analysis.state.paging import PAGE_EVENT, PAGED_STRETCH, PAGING_SUM, Paging
from perfctr.analysis.tables import appended, split_by, summed, table
from perfctr.model.intervals import Array
from perfctr.recording import records as r

MOST_ROWS = 1 << 18  # of stretches, and of events: 5 and 9 MB
JOINED = 16  # of the oldest events make one, when there are too many
PROMPT = 2 * r.PAGING_PERIOD  # after a later reading, faults may have come in only that much of it
KINDS = {
    r.PAGING_FAULTS: p.PAGE_FAULTS,
    r.PAGING_TO_GPU: p.BYTES_TO_GPU,
    r.PAGING_TO_HOST: p.BYTES_TO_HOST,
}


def add_page_events(paging: Paging, records: Array) -> None:
    """The time of page faults is that of the records which have any."""
    events = table(PAGE_EVENT, records, sure=records["amount"])
    for role, what in KINDS.items():
        events["what"][records["role"] == role] = what
    faults = events[events["what"] == p.PAGE_FAULTS]
    lengths = faults["end"] - faults["start"]
    times = table(
        PAGE_EVENT, faults, what=p.FAULT_TIME, amount=lengths, sure=lengths.clip(0, PROMPT)
    )
    paging.waiting = np.concatenate([paging.waiting, events, times])


def add_paged_stretches(paging: Paging, rows: Array, **columns: Array) -> None:
    paging.stretches = appended(paging.stretches, table(PAGED_STRETCH, rows, **columns))


def _covered(stretches: Array, events: Array) -> Array:
    """How many stretches cover each event, on average."""

    def after(edges: Array, moments: Array) -> Array:
        at = np.searchsorted(edges := np.sort(edges - events["start"][0]), moments)
        return np.asarray(at * moments - np.append(0, np.cumsum(edges))[at])

    moments = np.array([events["start"], events["end"]]) - events["start"][0]
    before, by_end = after(stretches["start"], moments) - after(stretches["end"], moments)
    return np.asarray((by_end - before) / np.maximum(events["end"] - events["start"], 1))


def _joined(stretches: Array) -> Array:
    """Those of one set that touch become one, so that no event is in the `most` of both."""
    keys = stretches[["set", "lost"]]
    cut = (keys[1:] != keys[:-1]) | (stretches["start"][1:] != stretches["end"][:-1])
    joined: Array = stretches[np.append(True, cut)[: len(stretches)]]
    joined["end"] = stretches["end"][np.append(cut, True)[: len(stretches)]]
    return joined


def _share(paging: Paging, events: Array, slack: int) -> None:
    """`events` are of one kind, and in order."""
    begins, ends, kept = events["start"], events["end"], paging.stretches
    near = _joined(kept[(kept["end"] >= begins[0] - slack) & (kept["start"] <= ends[-1] + slack)])
    beside = np.maximum(_covered(near, events), 1)

    def between(amounts: Array, first: Array, after: Array) -> Array:
        running = np.append(0, np.cumsum(amounts))
        return np.asarray(np.maximum(running[after] - running[first], 0))

    rows = table(PAGING_SUM, near, what=events["what"][0])
    edges = np.maximum.accumulate(np.column_stack([begins, ends]).ravel()) - begins[0]
    so_far = np.repeat(np.append(0, np.cumsum(events["amount"] / beside)), 2)[1:-1]
    before, by_end = (np.interp(near[e] - begins[0], edges, so_far) for e in ("start", "end"))
    rows["amount"] = by_end - before
    inside = np.searchsorted(begins, near["start"] + slack), ends.searchsorted(near["end"] - slack)
    touching = ends.searchsorted(near["start"] - slack), begins.searchsorted(near["end"] + slack)
    rows["least"] = between(events["sure"] * (beside == 1), *inside)
    rows["most"] = between(events["amount"], *touching)
    paging.misplaced |= bool(begins[0] < paging.forgotten or rows["amount"][near["lost"]].any())
    paging.sums = summed(appended(paging.sums, rows), "set", "what")


def _fewer(events: Array) -> Array:
    """Of one kind. The older half is joined."""
    half = len(events) // 2
    firsts = np.append(np.arange(0, half, JOINED), np.arange(half, len(events)))
    joined: Array = events[firsts]
    for column, how in (("end", np.maximum), ("amount", np.add), ("sure", np.add)):
        joined[column] = how.reduceat(events[column], firsts)
    return joined


def place_page_events(spans: Paging, kernels: Paging | None, until: int, slack: int) -> None:
    """All stretches before `until` have come. Their clock may be `slack` off the events'."""
    ended = spans.waiting["end"] < until - slack
    due, waiting = spans.waiting[ended], spans.waiting[~ended]
    for paging in filter(None, (spans, kernels)):
        for at in split_by(due["what"]).values():
            _share(paging, due[at], slack)
        dropped = paging.stretches["end"][:-MOST_ROWS]
        paging.forgotten = int(dropped.max(initial=paging.forgotten))
        paging.stretches = paging.stretches[-MOST_ROWS:]
    while len(waiting) > MOST_ROWS:  # in one long span
        waiting = np.concatenate([_fewer(waiting[at]) for at in split_by(waiting["what"]).values()])
    spans.waiting = waiting
