"""Adds the kernels that are listed from the trace to a process's readings."""

from functools import partial

import numpy as np

from perfctr.analysis.intervals.activity import scatter_by_region, stretches_by_region
from perfctr.analysis.measured import Counted
from perfctr.analysis.probe import kernels
from perfctr.analysis.probe.busy import NO_RECORDS
from perfctr.analysis.probe.listing import listed_beside, with_own_code
from perfctr.analysis.readings.paging import UNTRACED, PagingValues, joined_paging
from perfctr.analysis.readings.regions import Task
from perfctr.analysis.state.gpu import Listing
from perfctr.analysis.state.process import Process
from perfctr.analysis.state.readings import Reading
from perfctr.groups.counters import adds_up
from perfctr.model.value import Value, exact, total, unavailable
from perfctr.recording.ranks import find_rank

IN_A_GRAPH = "a graph's kernels have no launch calls of their own"


def add_listed(readings: list[Reading], process: Process, listing: Listing, task: Task) -> None:
    """A kernel's launches in windows have markers around them, and so it has a reading already."""
    facts, work = process.facts, process.gpus[listing.work.index]
    marked = {own.identity: own for own in readings if own.gpu == work.device}
    listed = with_own_code(listed_beside(listing, work), listing, work.samples, process.calls.sets)
    counts = task.listed(process, listed, kernels.as_regions(listing))
    failure = task.sampler_failure(work)
    details, history = kernels.details(listing, facts), listing.work.history
    stretches, scatters = stretches_by_region(history), scatter_by_region(history)
    reset, rank = facts.stand_ins, find_rank(facts.variables)
    by_kernel, times = partial(np.bincount, minlength=len(listing.keys)), listing.work.times.sums
    paging = PagingValues(process, listing.work.paging, task.describe, by_kernel)
    untraced = by_kernel(times["set"], times["launches"] - times["timed"])
    for sums in listing.sums:
        kernel = int(sums["kernel"])
        region, unmarked = int(listing.region(kernel)), int(sums["launches"] - sums["marked"])
        if facts.kernels[region][1] in reset:
            continue
        if not (reading := marked.get(identity := facts.identity(region))):
            began = int(stretches[kernel].starts[0]) if kernel in stretches else work.began
            reading = Reading(identity, work.device, 0, 0, began, exact(0), unavailable(NO_RECORDS))
            reading.counters = dict.fromkeys(task.counters, reading.gpu_time)
            reading.rank = rank.number if rank else None
            readings.append(reading)
        if unmarked:
            missing = dict.fromkeys(task.counters, unavailable(failure or NO_RECORDS))
            why = failure or (NO_RECORDS if untraced[kernel] else None)
            more = counts.counted(kernel, why) if counts else Counted(missing)
            _add_counts(reading, more)
        if unmarked and task.paging:
            own = paging.of(kernel, UNTRACED if untraced[kernel] else None)
            reading.paging = joined_paging([reading.paging, own])
        reading.calls += unmarked
        reading.launches += unmarked
        patched = reading.gpu_time if work.sampled else None
        untimed = unavailable(NO_RECORDS) if unmarked else reading.gpu_time
        reading.gpu_time = kernels.gpu_time(sums, reading.calls, patched) or untimed
        if unmarked:
            host = exact(sums["host"] * unmarked / sums["launches"])
            wall = unavailable(IN_A_GRAPH) if sums["in_graph"] else host
            reading.wall_time = total([reading.wall_time, wall])
        reading.details, reading.on_host = details[kernel], False
        reading.stretches = stretches.get(kernel, reading.stretches)
        reading.scatter = {"gpu_time": scatters[kernel]} if scatters.get(kernel) else {}


def _add_counts(reading: Reading, more: Counted) -> None:
    """Levels, such as clocks and peaks, are taken from the launches at full speed."""
    before = Counted(reading.counters, reading.in_formulas)

    def both(name: str, cut: bool) -> Value:
        parts = [c.in_formulas.get(name, c.values[name]) if cut else c.values[name] for c in sides]
        return total(parts) if adds_up(name) else parts[-1]

    sides = [before, more] if reading.calls else [more]
    reading.counters = {name: both(name, False) for name in more.values}
    reading.in_formulas = {name: both(name, True) for side in sides for name in side.in_formulas}
