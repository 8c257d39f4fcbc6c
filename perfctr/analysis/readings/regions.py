"""What one process measured, region by region."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from perfctr.analysis.communication.nccl_values import NcclRegions
from perfctr.analysis.communication.values import RegionValues
from perfctr.analysis.intervals.activity import scatter_by_region, stretches_by_region
from perfctr.analysis.intervals.call_log import finish_log
from perfctr.analysis.intervals.calls import membership
from perfctr.analysis.intervals.sets import Membership
from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import NO_CALLBACKS, NOTICEABLE, PART_OF_A_GPU, Counts
from perfctr.analysis.probe.busy import BusyTimes, added_by_tracing
from perfctr.analysis.readings.crossing import OVERLAPPED, allow_for_crossing
from perfctr.analysis.readings.memory import memory_values
from perfctr.analysis.readings.paging import PagingValues
from perfctr.analysis.state.call_log import CallSums
from perfctr.analysis.state.calls import History
from perfctr.analysis.state.communication import NcclWork
from perfctr.analysis.state.facts import Note
from perfctr.analysis.state.gpu import GpuWork
from perfctr.analysis.state.process import Process
from perfctr.analysis.state.readings import Busy, Reading
from perfctr.analysis.tables import split_by
from perfctr.groups.counters import is_peak
from perfctr.model.value import Value, exact, leaving_out, unavailable, widened, within
from perfctr.recording import records as r
from perfctr.recording.ranks import find_rank

HOST_WORK = 0.1  # with less GPU time than this share of its wall time, a region is the host's work
NEVER_STOPPED = "the region was started and never stopped"
NO_CONTEXT = (
    "the region ran with no CUDA context on a measured GPU, or only in a graph capture. "
    "If it has GPU work, check -G, or mark the graph's launch"
)
HELD_UP = "perfctr held the program up to set up or count on another GPU or context"
CUT_SHORT = "the process ended abruptly, so what followed its last timed launch is left out"
JOURNAL_ENDED = "the journal ends before the process did. Let it exit normally, with room in TMPDIR"
TRACED = (
    "tracing launches can leave the GPU idle for longer, so the program alone may take less time. "
    "With -m and no --kernels, few are traced"
)
SAMPLER_STARTED = (
    "--lines holds up the first kernel for about 0.3 s, which may be in this time. Launch one "
    "before this region, or leave out --lines"
)
SERVED = (
    "the region launched nothing, and its calls passed while an earlier kernel was still running. "
    "If that kernel does their work, mark its launch instead"
)
CALLS_FOR_A_LAUNCH = 8  # from which on a kernel may be a persistent one
RUNS_DIFFER = 0.02  # in their GPU time anyway, so that less than this is not worth an interval
MISSED_WORK = {
    r.NOTE_SECOND_CONTEXT: (
        "the program changed between contexts on this GPU too often, or while one was busy or "
        "capturing, for perfctr to follow. Use one context"
    ),
    r.NOTE_UNKNOWN_CONTEXT: "the driver failed to say on which GPU some of the work ran",
    r.NOTE_AFTER_EXIT: "the region launched work from an exit handler, after measuring had ended",
    r.NOTE_DURING_CAPTURE: "the region ran other GPU work during a graph capture",
    r.NOTE_UNSEEN_WORK: "CUPTI had stopped itself after a fatal error, so the work was not seen",
}


@dataclass
class Task:
    """What to work out, and how to put a vendor failure into words."""

    counters: list[str]
    measures: Callable[[Process, GpuWork, Membership], tuple[GpuTimes, Counts]]
    describe: Callable[[Note], str]
    sampler_failure: Callable[[GpuWork], str | None]
    no_gpu_reason: str = NO_CONTEXT
    sliced: bool = False
    paging: bool = False
    # The counts of work that has kernels for regions, if the sampler counted it.
    listed: Callable[[Process, GpuWork, GpuTimes], Counts | None] = lambda *_: None


def read_regions(process: Process, task: Task) -> list[Reading]:
    members = membership(process.calls)
    used = [_OnGpu(process, work, members, task) for work in process.gpus.values()]
    found, comm = list(_measured(process, members, task, used)), RegionValues(process, members)
    traced = task.sliced and not process.facts.note(r.NOTE_TRACE_FAILED)
    nccl = NcclRegions(process, members, traced) if process.nccl.seen else None
    work = {
        process.facts.symbols.get(unit, ""): members.total(
            *(process.work[c][at] for c in ("set", "amount"))
        )
        for unit, at in split_by(process.work["unit"]).items()
    }
    histories: dict[int | None, History] = {i: gpu.history for i, gpu in process.gpus.items()}
    histories[None] = process.history
    stretches = {where: stretches_by_region(history) for where, history in histories.items()}
    scatters = {where: scatter_by_region(history) for where, history in histories.items()}
    singles: dict[int | None, dict[int, CallSums]] = {None: finish_log(process.log, on_gpu=False)}
    singles |= {index: finish_log(gpu.log, on_gpu=True) for index, gpu in process.gpus.items()}
    firsts, gpus = dict(reversed(found)), Counter(region for region, _ in found)
    memory = memory_values(process.footprint, process.facts.whole_run)
    for region, reading in found:
        where = reading.gpu.ordinal if reading.gpu else None
        if where is not None and region not in process.facts.kernels:
            reading.memory = memory.get((where, region), {})
        reading.parent = process.facts.names.get(process.nesting.parents.get(region, 0))
        # A process that used several GPUs must count its own calls and work once.
        reading.comm = comm.of(region) if reading is firsts[region] else comm.none()
        if nccl:
            reading.nccl = nccl.of(region) if reading is firsts[region] else NcclWork()
        reading.work = {
            u: float(own[region]) / gpus[region] for u, own in work.items() if own[region]
        }
        there, here = stretches[where].get(region), stretches[None].get(region)
        seconds = [own.busy.sum() if own else 0 for own in (there, here)]
        reading.on_host = where is not None and bool(seconds[0] < HOST_WORK * seconds[1])
        reading.stretches = here if reading.on_host else there
        reading.single_calls = singles[where].get(region)
        for key, own in (("wall_time", scatters[None]), ("gpu_time", scatters[where])):
            if getattr(reading, key).value and own.get(region):
                reading.scatter[key] = own[region]
    for gpu in used:
        there_too = {region: own for region, own in found if own.gpu == gpu.work.device}
        allow_for_crossing(there_too, members, gpu.counts, gpu.may_cross_unseen(there_too))
    return [reading for _, reading in found]


def _measured(
    process: Process, members: Membership, task: Task, gpus: "list[_OnGpu]"
) -> Iterator[tuple[int, Reading]]:
    facts, calls = process.facts, process.calls
    walls, left_open = members.per_region(calls.wall) / 1e9, calls.left_open()
    hooks = facts.note(r.NOTE_HOOKS_FAILED)
    no_gpu = unavailable(task.describe(hooks) if hooks else task.no_gpu_reason)
    reset, rank = facts.stand_ins, find_rank(facts.variables)

    for region in np.flatnonzero(calls.finished + left_open).tolist():
        device, outer = facts.kernels.get(region, (None, region))
        if outer in reset:
            continue
        counts = int(calls.finished[region]), int(left_open[region]), int(calls.began[region])
        absent = no_gpu if counts[0] else unavailable(NEVER_STOPPED)
        wall = exact(walls[region]) if counts[0] else absent
        hosts: list[_OnGpu | None] = [
            gpu for gpu in gpus if gpu.present[region] and device in (None, gpu.work.index)
        ]
        for gpu in hosts or [None]:
            reading = Reading(facts.identity(region), None, *counts, wall, absent)
            reading.counters = dict.fromkeys(task.counters, absent)
            reading.rank, reading.elapsed = rank.number if rank else None, float(walls[region])
            if gpu:
                elsewhere = sum(other.times.delay[region] for other in gpus if other is not gpu)
                kernel_time = gpu.fill(reading, region, elsewhere)
                if region == facts.whole_run and gpu.work.attached:
                    _cut_short(reading, process)
                if device is None:
                    gpu.add_busy(reading, region, kernel_time)
            yield region, reading


def _cut_short(reading: Reading, process: Process) -> None:
    """Only while each launch is recorded does the journal show how far the whole run got."""
    blind = process.reader.error or process.facts.note(r.NOTE_TOO_MANY_LAUNCHES)

    def cut(value: Value) -> Value:
        known = value.value is not None
        return unavailable(JOURNAL_ENDED) if known and blind else leaving_out(value, CUT_SHORT)

    reading.gpu_time = cut(reading.gpu_time)
    for values in (reading.counters, reading.in_formulas):
        values.update({name: cut(value) for name, value in values.items()})


def doubted(value: Value, error: float, why: str | None) -> Value:
    wider = widened(value, error, error)
    return leaving_out(wider, why) if why and error > NOTICEABLE * (value.value or 0) else wider


def _allow_for_tracing(reading: Reading, busy: Busy, added: float) -> None:
    """Up to `added` seconds of its times may be perfctr's own, under any cause of idle time."""

    def lowered(value: Value) -> Value:
        return within(widened(value, added, 0), least=0)

    reading.gpu_time = leaving_out(lowered(reading.gpu_time), TRACED)
    reading.wall_time = leaving_out(lowered(reading.wall_time), TRACED)
    if busy.idle.value:
        busy.idle = leaving_out(lowered(busy.idle), TRACED)
        busy.causes = [replace(cause, seconds=lowered(cause.seconds)) for cause in busy.causes]


class _OnGpu:
    def __init__(self, process: Process, work: GpuWork, members: Membership, task: Task) -> None:
        self.work, facts = work, process.facts
        self.times, self.counts = task.measures(process, work, members)

        clock = facts.note(r.NOTE_CLOCK_FAILED, work.index)
        counters = facts.note(r.NOTE_COUNTERS_FAILED, work.index) or clock
        self.clock_failure = task.describe(clock) if clock else None
        self.counters_failure = task.describe(counters) if counters else task.sampler_failure(work)
        trace = facts.note(r.NOTE_TRACE_FAILED)
        self.trace_failure = f"kernels were not traced: {task.describe(trace)}" if trace else None
        self.no_callbacks = facts.note(r.NOTE_NO_CALLBACKS) is not None
        self.trace_failure = NO_CALLBACKS if self.no_callbacks else self.trace_failure
        self.busy = None
        if task.sliced:
            self.busy = BusyTimes(
                work.slices, self.times, facts, bool(task.counters) and not self.no_callbacks
            )
        self.paging = None
        if task.paging:
            self.paging = PagingValues(process, work.paging, task.describe, members.total)
        self._added_by_tracing = np.zeros(members.size)
        if work.index in process.listings:
            self._added_by_tracing = added_by_tracing(work.slices, members)
        self.sampled_lines = bool(len(process.pcs))
        self._parents = process.nesting.parents
        self._counts_launches = bool(task.counters) and not self.no_callbacks
        self.partitioned = facts.note(r.NOTE_GREEN_CONTEXT) is not None

        noted = process.noted_by_topic(work.index)
        totals = {
            topic: members.total(rows["set"], rows["amount"]) for topic, rows in noted.items()
        }
        self.held = totals.pop(r.NOTE_HANDOVER, np.zeros(members.size))  # by changes of context
        self.unlisted = totals.pop(r.NOTE_TOO_MANY_LAUNCHES, np.zeros(members.size))
        self._on_other_streams = totals.pop(r.NOTE_OTHER_STREAM, np.zeros(members.size))
        self.missed = {MISSED_WORK[topic]: regions for topic, regions in totals.items()}
        attached = members.total(work.times.sums["set"], work.times.sums["segments"])
        self.present = sum(self.missed.values(), attached)

    def _may_be_served(self, reading: Reading, region: int) -> bool:
        """By a persistent kernel. Its calls then take host time but next to no GPU time, as their
        events wait for that kernel, and they far outnumber the launches around them."""
        if not self._counts_launches or reading.launches or reading.gpu_time.value is None:
            return False
        around, parent = self.times.per_set["launches"].sum(), self._parents.get(region)
        around = (parent and self.times.launches[parent]) or around
        waited = reading.gpu_time.value < HOST_WORK * reading.elapsed
        return bool(waited and 0 < CALLS_FOR_A_LAUNCH * around <= reading.calls)

    def fill(self, reading: Reading, region: int, delay_elsewhere: float) -> Value | None:
        """`delay_elsewhere` is how long counting on other GPUs held the region up.

        Returns the sampler's time of its kernels.
        """
        reading.gpu, reading.unlisted_time = self.work.device, float(self.unlisted[region])
        reading.launches = int(self.times.launches[region])
        reading.paging = (
            self.paging.of(region, None, self.times.untimed[region]) if self.paging else {}
        )
        reading.captured = bool(self.times.captured[region])
        reading.gpu_time = self.times.gpu_time(region, self.clock_failure)
        reading.wall_time = self.times.wall_time(region, reading.gpu_time)
        if self.sampled_lines and self.times.idled[region] and reading.gpu_time.value:
            reading.gpu_time = leaving_out(reading.gpu_time, SAMPLER_STARTED)
        counted = self.counts.counted(region, self.counters_failure)
        reading.counters, reading.in_formulas = counted.values, counted.in_formulas
        for name in filter(is_peak, counted.values) if self.partitioned else ():
            counted.values[name] = leaving_out(counted.values[name], PART_OF_A_GPU)
        if self.no_callbacks:
            reading.launches, reading.in_formulas = 0, {}
            needing = (n for n in counted.values if not self.work.sampled or n in counted.derived)
            reading.counters |= dict.fromkeys(needing, unavailable(NO_CALLBACKS))
        if delay := delay_elsewhere + self.held[region]:
            reading.gpu_time = doubted(reading.gpu_time, delay, HELD_UP)
            reading.wall_time = doubted(reading.wall_time, delay, HELD_UP)
        reasons = [reason for reason, regions in self.missed.items() if regions[region]]
        for reason in [SERVED] * self._may_be_served(reading, region) + reasons:
            reading.gpu_time = unavailable(reason)
            reading.counters = dict.fromkeys(reading.counters, reading.gpu_time)
            reading.in_formulas = {}
        return None if self.no_callbacks else counted.kernel_time

    def may_cross_unseen(self, readings: dict[int, Reading]) -> list[int]:
        """Those that themselves launched work on another stream than the work before their
        marker had, with no trace to show when it ran."""
        own = self._on_other_streams.copy()
        for region, parent in self._parents.items():
            own[parent] -= self._on_other_streams[region]
        return [
            region
            for region, reading in readings.items()
            if own[region] > 0 and self.busy and reading.busy
            if not self.busy.was_traced(region, reading.gpu_time)
        ]

    def add_busy(self, reading: Reading, region: int, kernel_time: Value | None) -> None:
        if not self.busy:
            return
        busy = reading.busy = self.busy.of(
            region, reading.gpu_time, self.trace_failure, kernel_time
        )
        if busy.crossed:
            reading.gpu_time = doubted(reading.gpu_time, busy.crossed, OVERLAPPED)
        added = self._added_by_tracing[region]
        if added > RUNS_DIFFER * (reading.gpu_time.value or np.inf):
            _allow_for_tracing(reading, busy, added)
