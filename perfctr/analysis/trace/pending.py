"""Holds a process's traced records until the GPU's work has come for each driver call."""

from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.regions.calls import NEVER, Calls
from perfctr.analysis.tables import appended, find, no_rows, table
from perfctr.model.intervals import Array
from perfctr.recording import records as r
from perfctr.recording.records import has

# Nanoseconds. The trace is flushed every 0.2 s, but a buffer waits for all of its kernels to end.
USUAL_WAIT, LONGEST_WAIT = 600_000_000, 5_000_000_000
TRACE_SLACK = 50_000  # ns, by which a kernel may seem to outlast the event after it

_TIMES = [("start", "<i8"), ("end", "<i8")]
_OPERATOR = [("operator", "<u4"), ("module", "<u4"), ("backward", "u1")]
# A cut ends a span. `one_in` and `slice` are the odds and the number of that span's slice.
CUT = np.dtype(
    [
        *((name, "<i8") for name in ("time", "reached", "one_in", "slice")),
        ("set", "<i4"),
        ("region", "<u4"),
        ("flags", "<u2"),
    ]
)
DRIVER_CALL = np.dtype(
    [
        *_TIMES,
        *((name, "<u4") for name in ("correlation", "symbol", "region")),
        *_OPERATOR,
        ("role", "u1"),
        ("flags", "u1"),
    ]
)
# A kernel, or with no symbol a copy. `call` is its driver call's place in a batch.
OPERATION = np.dtype(
    [
        *_TIMES,
        ("bytes", "<i8"),
        *((name, "<u4") for name in ("correlation", "symbol", "shape")),
        ("call", "<i4"),
        ("stream", "<u2"),
        ("flags", "u1"),
    ]
)
OPERATOR = np.dtype([("correlation", "<u4"), *_OPERATOR])
SLICE = np.dtype([(name, "<i8") for name in ("time", "one_in", "slice")])


def long_waits(calls: Array) -> Array:
    """A copy can be one, as a read-back is."""
    blocking = np.isin(calls["role"], (r.DRIVER_WAIT, r.DRIVER_COPY))
    waits: Array = calls[blocking & (calls["end"] - calls["start"] >= r.LONG_WAIT)]
    return waits


@dataclass
class Batch:
    """Consecutive spans of one GPU. Cut 0 ends the span before them, so span n ends at cut n.

    Calls and operations are in order of their starts.
    """

    cuts: Array
    calls: Array
    operations: Array

    @property
    def spans_of_calls(self) -> Array:
        return np.searchsorted(self.cuts["time"], self.calls["start"], "right")

    @property
    def is_work(self) -> Array:
        mask: Array = (self.calls["role"] < r.DRIVER_WAIT) & ~has(self.calls, r.DRIVER_OUTSIDE)
        return mask

    @property
    def missing(self) -> Array:
        """Whether each call has work that the trace lacks."""
        traced = np.bincount(self.operations["call"], minlength=len(self.calls)) > 0
        mask: Array = self.is_work & (self.calls["role"] != r.DRIVER_OTHER) & ~traced
        return mask

    @property
    def lost(self) -> Array:
        """Whether it lacks that work though it was on."""
        mask: Array = self.missing & ~has(self.calls, r.DRIVER_UNTRACED)
        return mask


@dataclass
class GpuPending:
    cuts: Array = no_rows(CUT)
    calls: Array = no_rows(DRIVER_CALL)
    slices: Array = no_rows(SLICE)

    def add_slices(self, records: Array) -> None:
        numbers = self.slices["slice"].max(initial=0) + 1 + np.arange(len(records))
        self.slices = appended(self.slices, table(SLICE, records, slice=numbers))

    def add_cuts(self, records: Array, sets: Array) -> None:
        at = np.searchsorted(self.slices["time"], records["time"], "right") - 1
        own = appended(self.slices, table(SLICE, 1, one_in=1))[at]  # -1 only if it is damaged
        cuts = table(CUT, records, set=sets, one_in=own["one_in"].clip(1), slice=own["slice"])
        self.cuts = appended(self.cuts, cuts)
        self.cuts["time"] = np.maximum.accumulate(self.cuts["time"])
        self.slices = self.slices[max(at[-1], 0) :]

    @property
    def first_listed(self) -> int:
        """The time of the earliest launch that is still to be listed."""
        return int(self.calls["start"][has(self.calls, r.DRIVER_LISTED)].min(initial=NEVER))


@dataclass
class Pending:
    gpus: dict[int, GpuPending] = field(default_factory=dict)
    operations: Array = no_rows(OPERATION)  # their records do not say whose they are
    operators: Array = no_rows(OPERATOR)

    def add(self, records: Array, calls: Calls) -> None:
        kinds = records.view(r.HEADING)["kind"].copy()
        kernels = records[kinds == r.RECORD_KERNEL].view(r.KERNEL)
        copies = records[kinds == r.RECORD_COPY].view(r.COPY)
        fresh = appended(table(OPERATION, kernels), table(OPERATION, copies))
        self.operations = appended(self.operations, fresh[fresh["end"] >= fresh["start"]])
        named = records[kinds == r.RECORD_OPERATOR].view(r.OPERATOR)
        self.operators = appended(self.operators, table(OPERATOR, named, operator=named["name"]))

        of_a_gpu = np.isin(kinds, (r.RECORD_SLICE, r.RECORD_CUT, r.RECORD_DRIVER_CALL))
        gpus = records.view(r.HEADING)["gpu"]
        for index in np.unique(gpus[of_a_gpu]).tolist():
            gpu, own = self.gpus.setdefault(index, GpuPending()), gpus == index
            gpu.add_slices(records[own & (kinds == r.RECORD_SLICE)].view(r.SLICE))
            if len(cuts := records[own & (kinds == r.RECORD_CUT)].view(r.CUT)):
                gpu.add_cuts(cuts, calls.set_of(cuts["segment"]))
            made = records[own & (kinds == r.RECORD_DRIVER_CALL)].view(r.DRIVER_CALL)
            gpu.calls = appended(gpu.calls, self._with_operators(made))
        self.operators = self.operators[-1:]  # its call may be the next chunk's first record

    def _with_operators(self, records: Array) -> Array:
        calls = table(DRIVER_CALL, records)
        at = find(self.operators["correlation"], calls["correlation"])
        for name, _ in _OPERATOR:
            calls[name][at >= 0] = self.operators[name][at[at >= 0]]
        return calls

    def _batch(self, cuts: Array, calls: Array) -> tuple[Batch, Array]:
        """And which of the operations that are held it has."""
        calls = calls[calls["start"] < cuts["time"][-1]]
        # The driver calls that one call of the runtime makes all have its ID.
        launching = np.where(calls["role"] < r.DRIVER_WAIT, calls["correlation"].astype(int), -1)
        at = find(launching, self.operations["correlation"])
        operations = table(OPERATION, self.operations, call=at)[at >= 0]
        return Batch(cuts, calls, operations[np.argsort(operations["start"])]), at >= 0

    def take(self, index: int, now: int) -> Batch | None:
        """The spans whose records are complete, or will never be. The journal has been read up to
        `now`, or with NEVER to its end."""
        gpu = self.gpus[index]
        cuts, calls = gpu.cuts, gpu.calls[np.argsort(gpu.calls["start"], kind="stable")]
        if now == NEVER:  # for the calls after the last cut, if the process was killed
            end = table(CUT, 1, time=NEVER, reached=NEVER, one_in=1, flags=r.SPAN_LOST)
            cuts = appended(cuts if len(cuts) else table(CUT, 1), end)
        else:
            cuts = cuts[: np.searchsorted(np.maximum.accumulate(cuts["reached"]), now - USUAL_WAIT)]
        if len(cuts) < 2:
            return None
        batch, taken = self._batch(cuts, calls)
        spans = batch.spans_of_calls[batch.lost]
        awaited = spans[cuts["reached"][spans] > now - LONGEST_WAIT]
        if len(awaited) and now < NEVER:
            if (count := int(awaited.min())) < 2:
                return None
            batch, taken = self._batch(cuts[:count], calls)
        going_on = long_waits(batch.calls[batch.calls["end"] > batch.cuts["time"][-1]])
        going_on["flags"] = r.DRIVER_OUTSIDE
        gpu.cuts = gpu.cuts[len(batch.cuts) - 1 :]
        gpu.calls = appended(going_on, calls[len(batch.calls) :])
        self.operations = self.operations[~taken]
        _mend_graphs(batch)
        return batch

    def drop_unclaimed(self, now: int) -> None:
        """The trace also runs for bursts and for GPUs that are not measured, and long waits are
        recorded outside slices too."""
        for gpu in (gpu for gpu in self.gpus.values() if len(gpu.cuts) < 2):
            waits = (gpu.calls["role"] == r.DRIVER_WAIT) | has(gpu.calls, r.DRIVER_OUTSIDE)
            gpu.calls = gpu.calls[~waits | (gpu.calls["end"] > now - LONGEST_WAIT)]
        firsts = (gpu.calls["start"].min(initial=NEVER) for gpu in self.gpus.values())
        oldest = min([now, *firsts]) - LONGEST_WAIT
        self.operations = self.operations[self.operations["end"] > oldest]


def _mend_graphs(batch: Batch) -> None:
    """An untraced launch of a graph can overwrite a few times of the traced launch before it."""
    operations = batch.operations
    cuts = batch.cuts[batch.spans_of_calls[operations["call"]]]
    limits = cuts["reached"] + TRACE_SLACK
    of_graph = batch.calls["role"][operations["call"]] == r.DRIVER_GRAPH
    ends_slice = ~has(np.roll(batch.cuts, -1), r.SPAN_SLICE)
    last = batch.cuts["slice"][ends_slice & has(batch.cuts, r.SPAN_SLICE)]
    late = of_graph & np.isin(cuts["slice"], last) & (operations["end"] > limits)
    following = np.minimum(np.append(operations["start"][1:], NEVER), limits)
    operations["end"][late] = following[late]
    batch.operations = operations[operations["end"] >= operations["start"]]
