"""What one process measured, region by region."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.counters.windows import WindowCounts
from perfctr.analysis.measured import PART_OF_A_GPU, Counts, Times
from perfctr.analysis.regions.activity import CallTimes, Stretches
from perfctr.analysis.regions.calls import Calls, OpenSets, ranges, scramble
from perfctr.analysis.time.gpu import GpuTimes
from perfctr.analysis.time.spans import Spans
from perfctr.groups.counters import is_peak
from perfctr.model.intervals import Array, union
from perfctr.model.value import Value, combine, estimated, exact, leaving_out, unavailable
from perfctr.recording.journal import GpuLog, Journal, Note, Topic
from perfctr.recording.ranks import find_rank

NEVER_STOPPED = "the region was started and never stopped"
NO_CONTEXT = "the region ran with no CUDA context on a measured GPU"
CUT_SHORT = "the process ended abruptly, so what followed its last timed launch is left out"
JOURNAL_ENDED = "the journal ends before the process did. Let it exit normally, with room in TMPDIR"
MOST_STARTS, SHORTEST_CALL = 1000, 10e-6
MISSED_WORK = {
    Topic.SECOND_CONTEXT: (
        "the program changed between contexts on this GPU too often, or while one was busy or "
        "capturing, for perfctr to follow. Use one context"
    ),
    Topic.UNKNOWN_CONTEXT: "the driver failed to say on which GPU some of the work ran",
    Topic.AFTER_EXIT: "the region launched work from an exit handler, after measuring had ended",
    Topic.DURING_CAPTURE: "the region ran other GPU work during a graph capture",
}


@dataclass
class Reading:
    """One region on one GPU, or on none, in one process."""

    name: str
    gpu: GpuLog | None
    calls: int
    open_calls: int
    began: int
    wall_time: Value
    gpu_time: Value
    counters: dict[str, Value] = field(default_factory=dict)
    in_formulas: dict[str, Value] = field(default_factory=dict)  # as in Counted
    times: tuple[Array, Array] = (np.zeros(0), np.zeros(0))  # a `union`, of undisturbed work
    some_starts: Array = field(default_factory=lambda: np.zeros(0))  # of its spans
    launches: int = 0
    captured: bool = False
    within: str | None = None  # for a kernel, the region that launched it
    of_whole_run: bool = False  # it is that region, or one of its kernels
    rank: int | None = None
    elapsed: float = 0  # its wall time, with whatever counting added
    parent: str | None = None
    stretches: Stretches | None = None
    scatter: dict[str, float] = field(default_factory=dict)


@dataclass
class Task:
    """What to work out, and how to put a vendor failure into words."""

    counters: list[str]
    with_times: bool
    describe: Callable[[Note], str]
    no_gpu_reason: str = NO_CONTEXT
    most_stretches: int = 0  # of all regions together
    continuous: Callable[[Journal, Spans, GpuTimes], Counts] | None = None  # for a sampled GPU
    sampler_failure: Callable[[GpuLog], str | None] = lambda log: None


def read_regions(journal: Journal, calls: Calls, task: Task) -> list[Reading]:
    found = list(_measured(journal, calls, task))
    if task.most_stretches and found:  # only now, when the larger arrays are gone
        parents, host = calls.parents(), CallTimes(journal, calls, None)
        on_gpu = {index: CallTimes(journal, calls, log) for index, log in journal.gpus.items()}
        for region, reading in found:
            times = on_gpu[reading.gpu.index] if reading.gpu else host
            reading.parent = journal.names.get(parents.get(region, -1))
            reading.stretches = times.stretches(region, task.most_stretches // len(found))
            for key, own in (("wall_time", host), ("gpu_time", times)) if reading.calls > 2 else ():
                if getattr(reading, key).value and (share := own.scatter(region)):
                    reading.scatter[key] = share
    return [reading for _, reading in found]


def _measured(journal: Journal, calls: Calls, task: Task) -> Iterator[tuple[int, Reading]]:
    began = np.zeros(calls.size, np.int64)
    began[journal.marks["id"][::-1]] = journal.marks["a"][::-1]
    walls = calls.stays_per_region(calls.wall)
    gpus = []
    if journal.gpus:
        sets = OpenSets(calls)
        gpus = [_OnGpu(journal, log, calls, sets, task) for log in journal.gpus.values()]
    hooks = journal.note(Topic.HOOKS_FAILED, 0)
    no_gpu = unavailable(task.describe(hooks) if hooks else task.no_gpu_reason)
    reset = {note.code for note in journal.notes if note.topic == Topic.RESET}
    rank = find_rank(journal.variables)

    for region in np.flatnonzero(calls.calls + calls.open_calls).tolist():
        device, outer = journal.kernels.get(region, (None, region))
        if outer in reset:
            continue
        name = journal.names.get(region, f"region {region}")
        finished, opened = int(calls.calls[region]), int(calls.open_calls[region])
        absent = no_gpu if finished else unavailable(NEVER_STOPPED)
        wall = exact(walls[region]) if finished else absent
        hosts: list[_OnGpu | None] = [
            gpu for gpu in gpus if gpu.present[region] and device in (None, gpu.log.index)
        ]
        for gpu in hosts or [None]:
            reading = Reading(name, None, finished, opened, int(began[region]), wall, absent)
            reading.counters = dict.fromkeys(task.counters, absent)
            reading.within = None if device is None else journal.names.get(outer, "")
            reading.of_whole_run = outer == journal.whole_run
            reading.rank, reading.elapsed = rank.number if rank else None, float(walls[region])
            if gpu:
                elsewhere = sum(other.times.delay[region] for other in gpus if other is not gpu)
                gpu.fill(reading, region, elsewhere)
                if region == journal.whole_run and not gpu.log.detached:
                    _cut_short(reading, journal)
            yield region, reading


def _cut_short(reading: Reading, journal: Journal) -> None:
    """Only while each launch is recorded does the journal show how far the whole run got."""
    blind = journal.error or journal.note(Topic.TOO_MANY_LAUNCHES, 0)

    def cut(value: Value) -> Value:
        known = value.value is not None
        return unavailable(JOURNAL_ENDED) if known and blind else leaving_out(value, CUT_SHORT)

    reading.gpu_time = cut(reading.gpu_time)
    for values in (reading.counters, reading.in_formulas):
        values.update({name: cut(value) for name, value in values.items()})


def _measures(
    journal: Journal, log: GpuLog, calls: Calls, sets: OpenSets, task: Task
) -> tuple[Times, Counts]:
    if journal.format == 1:
        from perfctr.analysis.format1.gpu import Format1Gpu

        both = Format1Gpu(log, calls, sets, task.counters)
        return both, both
    spans = Spans(log, calls, sets)
    times = GpuTimes(spans, journal.marks["a"])
    if log.sampled and task.continuous:
        return times, task.continuous(journal, spans, times)
    return times, WindowCounts(spans, times, task.counters)


class _OnGpu:
    def __init__(
        self, journal: Journal, log: GpuLog, calls: Calls, sets: OpenSets, task: Task
    ) -> None:
        self.log, self.calls = log, calls
        self.times, self.counts = _measures(journal, log, calls, sets, task)

        clock = journal.note(Topic.CLOCK_FAILED, log.index)
        counters = journal.note(Topic.COUNTERS_FAILED, log.index) or clock
        self.clock_failure = task.describe(clock) if clock else None
        self.counters_failure = task.describe(counters) if counters else task.sampler_failure(log)
        self.partitioned = journal.note(Topic.GREEN_CONTEXT, 0) is not None
        self.missed: dict[str, Array] = {}
        self.present = sets.per_region(log.attached_visits(calls.visits))
        for topic, reason in MISSED_WORK.items():
            if visits := [n.visit for n in journal.notes if (n.topic, n.gpu) == (topic, log.index)]:
                self.missed[reason] = sets.per_region(np.bincount(visits, None, calls.visits))
                self.present += self.missed[reason]

        waits = [n for n in journal.notes if (n.topic, n.gpu) == (Topic.HANDOVER, log.index)]
        self.held = np.zeros(calls.size)  # by changes of context
        for wait in waits:
            self.held += sets.per_region(np.arange(calls.visits) == wait.visit) * wait.code / 1e6

        self.spans = self.times.undisturbed() if task.with_times else log.spans[:0]
        self.span_visits = self.spans["a"].astype(np.int32)

    def fill(self, reading: Reading, region: int, delay_elsewhere: float) -> None:
        """`delay_elsewhere` is how long counting on other GPUs held the region up."""
        reading.gpu = self.log
        reading.launches = int(self.times.launches[region])
        reading.captured = bool(self.times.captured[region])
        reading.gpu_time = self.times.gpu_time(region, self.clock_failure)
        reading.wall_time = self.times.wall_time(region, reading.gpu_time)
        counted = self.counts.counted(region, self.counters_failure)
        reading.counters, reading.in_formulas = counted.values, counted.in_formulas
        for name in filter(is_peak, counted.values) if self.partitioned else ():
            counted.values[name] = leaving_out(counted.values[name], PART_OF_A_GPU)
        if delay := delay_elsewhere + self.held[region]:
            doubt = estimated(0, delay)
            reading.gpu_time = combine(operator.add, reading.gpu_time, doubt)
            reading.wall_time = combine(operator.add, reading.wall_time, doubt)
        for reason in (reason for reason, regions in self.missed.items() if regions[region]):
            reading.gpu_time = unavailable(reason)
            reading.counters = dict.fromkeys(reading.counters, reading.gpu_time)
            reading.in_formulas = {}
        if len(self.spans):
            stays = self.calls.stays_of(region)
            edges = (self.calls.first[stays], self.calls.end[stays])
            spans = self.spans[ranges(*(np.searchsorted(self.span_visits, at) for at in edges))]
            ends = spans["c"] / 1e9
            starts = ends - spans["b"] / 1e9
            del spans
            reading.times = union(starts, ends)
            starts = starts[ends - starts > SHORTEST_CALL]
            if len(starts) > MOST_STARTS:
                starts = starts[scramble(np.arange(MOST_STARTS)) % np.uint64(len(starts))]
            reading.some_starts = np.unique(starts)
