"""Folds the traced spans of time slices into sums of the GPU's work and of its waiting.

Events and the trace have clocks of their own, so a span is placed by the trace alone: it ends when
all work launched so far has, or when the host recorded its event if that was later. The
exception is an event that came far later still. Beside JAX's many streams the GPU can take 0.3 ms
to reach one, and goes on with the next span's work meanwhile.
"""

import numpy as np

from perfctr.analysis.intervals.calls import runs_so_far
from perfctr.analysis.probe import causes
from perfctr.analysis.probe.pending import TRACE_SLACK, Batch, long_waits
from perfctr.analysis.state.calls import Calls
from perfctr.analysis.state.trace import (
    CAUSE,
    COPIES,
    DRAWN,
    OVERLAP,
    SLICE_GROUPS,
    SLICE_TOTAL,
    SliceSums,
)
from perfctr.analysis.tables import appended, groups, summed, table
from perfctr.model.intervals import Array, Times, covered_until, ranges, union
from perfctr.recording import records as r
from perfctr.recording.records import has

LEAST_OVERLAP = 1000  # ns. Less is the rounding of the trace's clock
DISTURBED = r.SPAN_PAUSE | r.SPAN_CAPTURE | r.SPAN_LOST | r.SPAN_WINDOW | r.SPAN_PATCHED


def is_sliced(spans: Array) -> Array:
    """Whether each lies in a time slice, and nothing has disturbed it."""
    mask: Array = has(spans, r.SPAN_SLICE) & ~has(spans, DISTURBED)
    return mask


def _holding(calls: Calls, sets: Array) -> tuple[Array, Array]:
    """Pairs of a place in `sets` and a region of that set, whose call may still be open."""
    runs, order = runs_so_far(calls), np.argsort(sets, kind="stable")
    low, high = (np.searchsorted(sets[order], runs[edge]) for edge in ("low", "high"))
    return order[ranges(low, high)], np.repeat(runs["region"], high - low)


class _Spans:
    """A batch's. Entry 0 of each array stands for the span before it."""

    def __init__(self, batch: Batch, reach: int) -> None:
        cuts, operations = self.cuts, self.operations = batch.cuts, batch.operations
        self.batch, self.of_calls = batch, batch.spans_of_calls
        self.of_operations = self.of_calls[operations["call"]]
        self.sliced = is_sliced(cuts)
        self.sliced[0] = False
        self.whole = self.sliced & (self.total(self.of_calls, batch.missing) == 0)
        self.ends = np.where(self.whole, cuts["time"], cuts["reached"])
        self.ends[0] = max(reach, cuts["time"][0]) if reach else self.ends[0]
        np.maximum.at(self.ends, self.of_operations, operations["end"])
        self.ends = np.maximum.accumulate(self.ends)
        late = self.whole & (cuts["reached"] - self.ends > TRACE_SLACK)
        self.ends = np.maximum.accumulate(np.where(late, cuts["reached"], self.ends))
        self.starts = np.append(self.ends[0], self.ends[:-1])
        self.busy = union(operations["start"], operations["end"])
        self.covered = self.covered_by(self.busy)
        self.weights = cuts["one_in"] - 1.0
        self.groups = (self.weights > 0) * (1 + cuts["slice"] % SLICE_GROUPS)

    def covered_by(self, times: Times) -> Array:
        covered: Array = covered_until(times, self.ends) - covered_until(times, self.starts)
        return covered

    def total(self, spans: Array, amounts: Array) -> Array:
        return np.bincount(spans, amounts, len(self.cuts))

    def gaps(self) -> tuple[Times, Array, Array]:
        """The times in which nothing ran, each one's span, and whether it waited for the host."""
        edges = np.unique(np.concatenate([self.ends, *self.busy]))
        starts, ends = edges[:-1], edges[1:]
        spans = np.searchsorted(self.ends, ends).clip(max=len(self.ends) - 1)
        idle = np.searchsorted(self.busy[0], starts, "right") == np.searchsorted(self.busy[1], ends)
        kept = idle & self.whole[spans] & (ends <= self.ends[-1])
        starts, ends, spans = starts[kept], ends[kept], spans[kept]
        launched = np.append(self.batch.calls["end"][self.operations["call"]], self.ends[-1])
        starved = starts < launched[np.searchsorted(self.operations["start"], ends)]
        return (starts, ends), spans, starved


def add_slice_totals(slice_sums: SliceSums, sets: Array, **columns: Array) -> None:
    distinct, own = np.unique(sets, return_inverse=True)
    sums = {name: np.bincount(own, each, len(distinct)) for name, each in columns.items()}
    more = table(SLICE_TOTAL, len(distinct), set=distinct, **sums)
    slice_sums.totals = summed(appended(slice_sums.totals, more), "set")


def add_sliced_spans(slice_sums: SliceSums, spans: Array) -> None:
    sliced = spans["duration"] / 1e9 * is_sliced(spans)
    ends = has(spans, r.SPAN_LAST) & ~has(spans, r.SPAN_SHARED)
    add_slice_totals(slice_sums, spans["set"], sliced=sliced, all_segments=ends)
    exposed = spans[has(spans, r.SPAN_COPIES) & ~is_sliced(spans)]
    _add_copies(slice_sums, table(COPIES, exposed, exposed=exposed["duration"] / 1e9))


def _add_copies(slice_sums: SliceSums, rows: Array) -> None:
    slice_sums.copies = summed(appended(slice_sums.copies, rows), "set")


def add_waits(slice_sums: SliceSums, driver_calls: Array, calls: Calls) -> None:
    """Those of several threads may overlap."""
    if len(waits := long_waits(driver_calls)):
        starts, ends = union(waits["start"], waits["end"])
        add_slice_totals(
            slice_sums, calls.set_of(calls.segment_at(starts)), waited=(ends - starts) / 1e9
        )


def add_slices(slice_sums: SliceSums, batch: Batch, calls: Calls) -> None:
    spans, cuts = _Spans(batch, slice_sums.reach), batch.cuts
    slice_sums.reach = int(spans.ends[-1] * spans.whole[-1])
    slice_sums.missed += int(batch.lost.sum())
    gaps, own, starved = spans.gaps()
    lengths = gaps[1] - gaps[0]
    # A launch that was under way as the slice began has run there untraced.
    untraced = ~starved & np.isin(gaps[0], spans.ends[~spans.whole])
    queued, copies = ~starved & ~untraced, batch.operations
    pageable = (copies["end"] - copies["start"]) * has(copies, r.COPY_PAGEABLE)
    waits = union(*(long_waits(batch.calls)[edge] for edge in ("start", "end")))
    blocked = np.diff(covered_until(waits, cuts["time"]), prepend=0)
    in_waits = covered_until(waits, gaps[1]) - covered_until(waits, gaps[0])
    nanoseconds = {
        "host": np.diff(cuts["time"], prepend=0) - blocked,
        "blocked": blocked,
        "covered": spans.covered,
        "starved": spans.total(own, (lengths - in_waits) * starved),
        "starved_blocked": spans.total(own, in_waits * starved),
        "queued": spans.total(own, lengths * queued),
        "pageable": spans.total(spans.of_operations, pageable),
    }
    measures = {name: column * spans.whole / 1e9 for name, column in nanoseconds.items()}
    measures["launches"] = spans.total(spans.of_calls, batch.is_work) * spans.whole
    measures["segments"] = has(cuts, r.SPAN_LAST) * spans.whole
    unseen = (spans.ends - spans.starts) * (spans.sliced & ~spans.whole)
    unseen = (unseen + spans.total(own, lengths * untraced)) / 1e9
    add_slice_totals(slice_sums, cuts["set"], unseen=unseen, **measures)
    _add_drawn(slice_sums, spans, measures)
    weights, kernels = cuts["one_in"] * spans.whole / 1e9, copies[copies["symbol"] > 0]
    copied = spans.covered - spans.covered_by(union(kernels["start"], kernels["end"]))
    traced = (spans.ends - spans.starts) * weights
    _add_copies(slice_sums, table(COPIES, cuts, traced=traced, copied=copied * weights))

    parts = causes.blame(batch, (gaps[0][starved], gaps[1][starved]))
    parts["gap"] = own[starved][parts["gap"]]
    between = table(causes.PART, int(queued.sum()), gap=own[queued], length=lengths[queued])
    between["cause"] = causes.LAUNCH
    _add_causes(slice_sums, spans, appended(parts, between))
    _add_overlaps(slice_sums, spans, calls)


def _add_drawn(slice_sums: SliceSums, spans: _Spans, measures: dict[str, Array]) -> None:
    chosen = spans.whole & (spans.weights > 0)
    cuts, weights = spans.cuts[chosen], spans.weights[chosen]
    weighted = {name: column[chosen] * weights for name, column in measures.items()}
    rows = table(DRAWN, cuts, group=spans.groups[chosen], **weighted)
    slices, firsts = groups(cuts, "set", "slice")
    rows["squares"][firsts] = np.bincount(slices, rows["host"]) ** 2
    slice_sums.drawn = summed(appended(slice_sums.drawn, rows), "set", "group")


def _add_causes(slice_sums: SliceSums, spans: _Spans, parts: Array) -> None:
    cuts, seconds = spans.cuts[parts["gap"]], parts["length"] / 1e9
    rows = table(CAUSE, parts, set=cuts["set"], region=cuts["region"], seen=seconds)
    rows["drawn"] = seconds * spans.weights[parts["gap"]]
    keys = "set", "region", "cause", "call", "operator"
    slice_sums.causes = summed(appended(slice_sums.causes, rows), *keys)


def _add_overlaps(slice_sums: SliceSums, spans: _Spans, calls: Calls) -> None:
    """Work on another stream can run before the event that begins its span."""
    whole = spans.whole[spans.of_operations]
    operations, own = spans.operations[whole], spans.of_operations[whole]
    early = np.minimum(operations["end"], spans.starts[own]) - operations["start"]
    blockers = np.searchsorted(spans.ends, spans.starts[own])
    early *= early > np.where(spans.whole[blockers], LEAST_OVERLAP, TRACE_SLACK)
    if not early.any():
        return
    sets, group = spans.cuts["set"], spans.groups
    weights = np.maximum(spans.weights, 1)

    def rows(at: Array, regions: Array, column: str, nanoseconds: Array) -> Array:
        """A random slice counts once as itself, and by its weight in its group."""
        seen = table(OVERLAP, len(at), region=regions, **{column: nanoseconds / 1e9})
        drawn = table(OVERLAP, seen, group=group[at], **{column: seen[column] * weights[at]})
        return summed(appended(seen, drawn[group[at] > 0]), "region", "group")

    # Each early operation is paired with every span in which it ran.
    pairs = np.flatnonzero(early)
    first = np.minimum(np.searchsorted(spans.ends, operations["start"], "right"), blockers)[pairs]
    hosts, pairs = ranges(first, blockers[pairs] + 1), np.repeat(pairs, blockers[pairs] + 1 - first)
    began = np.where(hosts > 0, spans.starts[hosts], 0).clip(operations["start"][pairs])
    inside = (np.minimum(operations["end"][pairs], spans.ends[hosts]) - began).clip(0)
    at, regions = _holding(calls, np.append(sets[own[pairs]], sets[hosts]))
    at, count = at % len(pairs), len(pairs)
    _, firsts, counts = np.unique(regions * count + at, return_index=True, return_counts=True)
    at, crossed = at[firsts[counts == 1]], regions[firsts[counts == 1]]
    parts, at = [rows(own[pairs[at]], crossed, "crossed", inside[at])], pairs[at]

    across = crossed * len(own) + at
    at, regions = _holding(calls, sets[own])
    # Beside its own region's work that was not traced, an early start adds nothing.
    adds = spans.whole[blockers[at]] | np.isin(regions * len(own) + at, across)
    starts = np.maximum(operations["start"][at], spans.starts[own[at]] * ~adds)
    order = np.lexsort([starts, regions])
    at, regions, starts = at[order], regions[order], starts[order]
    # Each region's times are moved past those of the one before.
    length = max(operations["end"].max(), starts.max(initial=0)) - operations["start"].min()
    moved = np.unique(regions, return_inverse=True)[1] * length
    starts, ends = starts + moved, operations["end"][at] + moved
    before = np.append(starts[:1], np.maximum.accumulate(ends)[:-1])
    parts.append(rows(own[at], regions, "excess", (ends - np.maximum(starts, before)).clip(0)))
    at, regions = _holding(calls, sets)
    parts.append(rows(at, regions, "excess", -spans.covered[at] * spans.whole[at]))
    slice_sums.overlaps = summed(np.concatenate([slice_sums.overlaps, *parts]), "region", "group")
