"""Folds one process's journal into sums, a chunk at a time."""

import re
from pathlib import Path

import numpy as np

from perfctr.analysis.communication.nccl import add_nccl_calls, add_nccl_times
from perfctr.analysis.communication.sums import add_mpi_calls, add_mpi_spans
from perfctr.analysis.fold.facts import add_cubins, add_heading, add_shapes, name_first_cubins
from perfctr.analysis.fold.gpu import add_gpu_records, attach, place_calls, settle_gpu
from perfctr.analysis.intervals import memory
from perfctr.analysis.intervals.activity import add_to_history, thin_history
from perfctr.analysis.intervals.calls import drop_open, forget_old_segments, pair_markers
from perfctr.analysis.intervals.curves import with_amounts
from perfctr.analysis.intervals.nesting import find_crossing, find_parents
from perfctr.analysis.intervals.numbering import renumber_records
from perfctr.analysis.intervals.paging import place_page_events
from perfctr.analysis.intervals.times import add_times
from perfctr.analysis.probe.listing import list_batch, new_listing
from perfctr.analysis.probe.overhead import add_followed
from perfctr.analysis.probe.pending import (
    TRACE_SLACK,
    drop_unclaimed,
    hold_records,
    long_waits,
    take_batch,
)
from perfctr.analysis.probe.slices import add_slice_totals, add_slices, add_waits
from perfctr.analysis.state.calls import NEVER
from perfctr.analysis.state.gpu import GpuWork
from perfctr.analysis.state.process import NOTED, PC, WORK_AMOUNT, Process
from perfctr.analysis.tables import appended, summed, table, tables_with
from perfctr.analysis.wanted import Wanted
from perfctr.model.intervals import Array, union
from perfctr.nvidia.driver import uuid_text
from perfctr.recording import records as r

BATCH = 200_000  # records. A patched launch's time is taken from the launches in its batch
# These notes concern the regions that were open at that moment.
MISSED_WORK = (
    r.NOTE_SECOND_CONTEXT,
    r.NOTE_UNKNOWN_CONTEXT,
    r.NOTE_AFTER_EXIT,
    r.NOTE_DURING_CAPTURE,
    r.NOTE_UNSEEN_WORK,
)


def read_journal(process: Process, path: Path, wanted: Wanted) -> None:
    if len(records := process.reader.read(path)):
        renumber_records(process.numbering, records, process.facts.names)
        add_records(process, records, wanted)
        forget_old_segments(process.calls)
    if process.unsettled >= BATCH:
        _settle(process, wanted)


def add_records(process: Process, records: Array, wanted: Wanted) -> None:
    headings = records.view(r.HEADING)
    kinds, gpus = headings["kind"].copy(), headings["gpu"].copy()
    with_text = np.flatnonzero(np.isin(kinds, r.WITH_TEXT))
    for index in with_text.tolist():
        _add_heading(process, headings[index], r.text_at(records, index))
    add_cubins(process.facts, records[kinds == r.RECORD_CUBIN].view(r.CUBIN))
    name_first_cubins(records, kinds)
    marking, before = (kinds == r.RECORD_START) | (kinds == r.RECORD_STOP), process.calls.markers
    finished = _add_markers(process, records[marking].view(r.MARKER), wanted)
    if len(at := np.flatnonzero((kinds >= r.RECORD_WORK) & (kinds <= r.RECORD_CALL))):
        _add_own_counts(process, records[at], process.calls.set_of(before + np.cumsum(marking)[at]))
    if len(at := np.flatnonzero(kinds == r.RECORD_NCCL)):
        sets = process.calls.set_of(before + np.cumsum(marking)[at])
        add_nccl_calls(process.nccl, records[at].view(r.NCCL), sets)
    if wanted.with_memory and len(at := np.flatnonzero(kinds == r.RECORD_ALLOCATOR)):
        calls, statistics = process.calls, records[at].view(r.ALLOCATOR)
        times = calls.segment_times[before + np.cumsum(marking)[at] - calls.oldest_segment]
        memory.add_allocator_readings(
            process.footprint, statistics, times, calls, process.facts.whole_run
        )
    if len(process.comm.calls):
        spans = records[kinds == r.RECORD_SPAN].view(r.SPAN)
        add_mpi_spans(process.comm, spans, process.calls.set_of(spans["segment"]))
    _count_segments(process, process.calls.markers)
    _add_notes(process, headings[kinds == r.RECORD_NOTE])
    if process.facts.unlisted_since:
        _add_unlisted(process, records[kinds == r.RECORD_SPAN].view(r.SPAN))
    if len(pcs := table(PC, records[kinds == r.RECORD_PC].view(r.PC))):
        process.pcs = summed(appended(process.pcs, pcs), "function", "cubin", "offset", "reason")
    add_followed(process, records[kinds == r.RECORD_FOLLOWED].view(r.FOLLOWED))
    of_trace = (kinds >= r.RECORD_LIMITS) & (kinds < r.RECORD_ALLOCATOR)
    if wanted.sliced and of_trace.any():
        shapes = records[kinds == r.RECORD_SHAPE].view(r.SHAPE)
        add_shapes(process.facts, shapes, records[kinds == r.RECORD_LIMITS].view(r.LIMITS))
        hold_records(
            process.pending, _with_sample_listed(process, records[of_trace], wanted), process.calls
        )
        made = records[kinds == r.RECORD_DRIVER_CALL].view(r.DRIVER_CALL)
        for index, gpu in process.gpus.items():
            add_waits(gpu.slices, made[made["gpu"] == index], process.calls)
    for index, gpu in process.gpus.items():
        add_gpu_records(gpu, records[(gpus == index) & ~of_trace], process.calls, wanted)
    if wanted.most_stretches:
        _add_host_times(process, records, kinds)
    place_calls(process, finished, wanted)
    process.unsettled += len(records)


def _add_host_times(process: Process, records: Array, kinds: Array) -> None:
    delays = records[kinds == r.RECORD_DELAY].view(r.DELAY)
    delays = delays[delays["cause"] != r.DELAY_GPU]
    waits = long_waits(records[kinds == r.RECORD_DRIVER_CALL].view(r.DRIVER_CALL))
    mpi = records[kinds == r.RECORD_CALL].view(r.CALL)
    for name, starts, ends in (
        ("held", delays["end"] - delays["duration"], delays["end"]),
        ("waited", waits["start"], waits["end"]),
        ("comm", mpi["start"], mpi["end"]),
    ):
        starts, ends = (times / 1e9 for times in union(starts, ends))
        process.host = with_amounts(process.host, starts, ends, **{name: ends - starts})


def _with_sample_listed(process: Process, records: Array, wanted: Wanted) -> Array:
    """Past the limit on listing, time slices still show which kernels run. Windows and
    --replay would have no counts for those launches."""
    if (since := process.facts.unlisted_since) and not wanted.replay:
        gpus = [index for index, gpu in process.gpus.items() if gpu.sampled or not wanted.counters]
        made = records.view(r.DRIVER_CALL)
        chosen = (made["kind"] == r.RECORD_DRIVER_CALL) & np.isin(made["gpu"], gpus)
        chosen &= (made["role"] < r.DRIVER_WAIT) & ~r.has(made, r.DRIVER_OUTSIDE)
        chosen &= (made["start"] > since) & (made["region"] > 0)
        made["flags"][chosen] |= r.DRIVER_LISTED
    return records


def fold_trace(process: Process, now: int, wanted: Wanted) -> None:
    """The journal has been read up to `now`, or with NEVER to its end."""
    for index in process.pending.gpus.keys() & process.gpus.keys():
        if batch := take_batch(process.pending, index, now):
            gpu = process.gpus[index]
            add_slices(gpu.slices, batch, process.calls)
            if process.nccl.seen:
                add_nccl_times(gpu.nccl, batch, process.facts.symbols)
            if r.has(batch.calls, r.DRIVER_LISTED).any():
                listing = process.listings.setdefault(index, new_listing(gpu))
                list_batch(listing, batch, gpu, process.facts, wanted)
    drop_unclaimed(process.pending, now)
    for index, gpu in process.gpus.items() if wanted.paging else ():
        pending, listed = process.pending.gpus.get(index), process.listings.get(index)
        known = min(gpu.reached, pending.first_listed if pending else NEVER)
        kernels = listed.work.paging if listed else None
        place_page_events(gpu.paging, kernels, NEVER if now == NEVER else known, TRACE_SLACK)


def _add_own_counts(process: Process, records: Array, sets: Array) -> None:
    """Work and MPI calls belong to the regions that are open where their records lie."""
    work = records.view(r.WORK)
    is_work = work["kind"] == r.RECORD_WORK
    rows = table(WORK_AMOUNT, work, set=sets)[
        is_work & (work["amount"] >= 0) & (work["amount"] < 1e31)
    ]
    process.work = summed(appended(process.work, rows), "set", "unit")
    add_mpi_calls(process.comm, records[~is_work], sets[~is_work], process.facts.symbols)


def _add_heading(process: Process, heading: Array, raw: bytes) -> None:
    kind, index, topic, number, segment, time, _ = heading.item()
    text, gpu = raw.decode("utf-8", "backslashreplace"), process.gpus.get(index)
    add_heading(process.facts, heading, raw)
    if kind == r.RECORD_ATTACH and re.match("[0-9a-f]{32}", text):
        uuid = uuid_text(bytes.fromhex(text[:32]))
        attach(process.gpus.setdefault(index, GpuWork(index, uuid, text[32:])), segment, time)
    elif gpu and kind == r.RECORD_DETACH:
        gpu.attachments[-1][1] = segment
    elif gpu and kind == r.RECORD_COUNTERS:
        gpu.passes = [part.lstrip("*").split(",") for part in text.split(";")]
    elif gpu and kind == r.RECORD_NOTE and topic == r.NOTE_CAUGHT_UP:
        gpu.confirmed = time
    elif gpu and kind == r.RECORD_NOTE and topic == r.NOTE_SAMPLED:
        gpu.sampled |= bool(number)
        gpu.reached = max(gpu.reached, time)


def renumber_sets(process: Process, numbers: Array) -> None:
    sums = (*process.gpus.values(), *process.pending.gpus.values(), process.comm, process.nccl)
    for rows in (process.noted, process.work, *tables_with("set", *sums)):
        rows["set"] = numbers[rows["set"]]


def _add_markers(process: Process, markers: Array, wanted: Wanted) -> Array:
    finished, numbers = pair_markers(process.calls, markers)
    renumber_sets(process, numbers)
    if wanted.most_stretches and len(finished):
        add_to_history(
            process.history, finished["region"], finished["started"], finished["stopped"]
        )
        find_parents(process.nesting, finished, process.calls.open, process.facts.implicit)
    if wanted.with_memory and len(finished):
        memory.add_calls(process.footprint, finished, process.facts.whole_run)
    if len(markers):
        find_crossing(process.nesting, markers, process.facts.implicit)
    return finished


def _count_segments(process: Process, end: int) -> None:
    segments = np.arange(process.segments_counted, end)
    first = process.segments_counted - process.calls.oldest_segment
    edges = np.append(process.calls.segment_times[first:], process.reached)
    for gpu in process.gpus.values():
        attached = gpu.was_attached(segments)
        sets = process.calls.set_of(segments[attached])
        add_times(gpu.times, sets, segments=1)
        lengths = np.diff(np.maximum(edges, gpu.first_attached))[: len(segments)]
        add_slice_totals(gpu.slices, sets, attached=lengths[attached].clip(0) / 1e9)
    process.segments_counted = end


def _add_notes(process: Process, notes: Array) -> None:
    """A hand-over's amount is in seconds."""
    notes = notes[np.isin(notes["flags"], [*MISSED_WORK, r.NOTE_HANDOVER, r.NOTE_OTHER_STREAM])]
    amounts = np.where(notes["flags"] == r.NOTE_HANDOVER, notes["number"] / 1e6, 1)
    sets = process.calls.set_of(notes["segment"])
    noted = table(NOTED, notes, set=sets, topic=notes["flags"], amount=amounts)
    _add_noted(process, noted)


def _add_unlisted(process: Process, spans: Array) -> None:
    """The seconds of GPU time that may hold launches past the limit on listing."""
    seconds = (spans["end"] - process.facts.unlisted_since).clip(0, spans["duration"]) / 1e9
    sets, topic = process.calls.set_of(spans["segment"]), r.NOTE_TOO_MANY_LAUNCHES
    _add_noted(process, table(NOTED, spans, set=sets, topic=topic, amount=seconds))


def _add_noted(process: Process, rows: Array) -> None:
    process.noted = summed(appended(process.noted, rows), "set", "gpu", "topic")


def _settle(process: Process, wanted: Wanted) -> None:
    for gpu in process.gpus.values():
        settle_gpu(gpu, wanted)
    thin_history(process.history, wanted.most_stretches)
    process.unsettled = 0


def _stop_whole_run(process: Process, wanted: Wanted) -> None:
    """The library leaves it open, as a process can end in ways that it does not see."""
    _count_segments(process, process.calls.markers + 1)
    count, region = (
        int(process.facts.whole_run in process.calls.open["region"]),
        process.facts.whole_run,
    )
    stop = table(r.MARKER, count, kind=r.RECORD_STOP, region=region, time=process.reached)
    finished = _add_markers(process, stop, wanted)
    place_calls(process, finished, wanted, last=True)


def finish_process(process: Process, wanted: Wanted) -> None:
    """After this, only samples can be added."""
    if not process.ended:
        fold_trace(process, NEVER, wanted)
        _stop_whole_run(process, wanted)
        _settle(process, wanted)
    process.ended = True


def drop_open_calls(process: Process) -> None:
    memory.close_calls(process.footprint, process.calls, process.facts.whole_run)
    renumber_sets(process, drop_open(process.calls))
