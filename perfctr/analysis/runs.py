"""Reads every journal of a run folder, and sorts the readings by the region that they belong to."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from perfctr.analysis import notices
from perfctr.analysis.counters.record import SamplerRecord
from perfctr.analysis.counters.windows import WindowCounts
from perfctr.analysis.energy.sums import CardSums
from perfctr.analysis.facts import Identity, Note
from perfctr.analysis.fold import Fold, fold_rest
from perfctr.analysis.gpu import GpuWork
from perfctr.analysis.kernels.lines import PcSamples
from perfctr.analysis.kernels.symbols import readable
from perfctr.analysis.listed import add_listed
from perfctr.analysis.measured import Counts, Times
from perfctr.analysis.process import Process
from perfctr.analysis.readings import NO_CONTEXT, Reading, Task, read_regions
from perfctr.analysis.regions.sets import Membership
from perfctr.analysis.time.gpu import GpuTimes
from perfctr.analysis.users import User
from perfctr.model.result import GpuInfo
from perfctr.model.value import exact, unavailable
from perfctr.recording import records
from perfctr.recording.folder import Manifest, RunFolder
from perfctr.recording.ranks import Rank, find_rank
from perfctr.recording.selection import WHOLE_RUN, matches


class Key(NamedTuple):
    name: str
    uuid: str | None  # of its GPU
    within: str | None  # for a kernel, the region that launched it


Run = dict[Key, list[Reading]]


@dataclass
class Runs:
    """Past `abrupt`, it describes the first run."""

    steps: list[Run] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    lost: bool = False  # a failure ended some process's record early
    abrupt: bool = False  # some process skipped its exit handlers
    gpus: dict[str, GpuInfo] = field(default_factory=dict)  # by UUID
    pcs: PcSamples = field(default_factory=PcSamples)
    with_nccl: bool = False
    no_callbacks: bool = False
    only_timed: bool = False  # there is just the launcher's time of the whole run
    marked: set[str] = field(default_factory=set)  # the names that markers gave, filtered or not
    names: set[str] = field(default_factory=set)  # those, and the names of all other regions
    units: set[str] = field(default_factory=set)  # in which the program counted some work
    ranks: set[Rank] = field(default_factory=set)
    files: list[str] = field(default_factory=list)  # that the program asked to have written
    lives: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # of processes, by GPU
    cards: dict[str, CardSums] = field(default_factory=dict)  # by UUID
    with_mpi: list[Process] = field(default_factory=list)
    with_kernels: list[Process] = field(default_factory=list)  # that are listed from the trace

    def by_region(self) -> dict[Key, list[list[Reading]]]:
        """The first run's regions, each with its readings in every run."""
        return {key: [run.get(key, []) for run in self.steps] for key in self.steps[0]}

    def note_process(self, process: Process) -> None:
        facts, began = process.facts, process.calls.began[process.calls.began > 0]
        self.with_mpi += [process] * bool(len(process.comm.totals))
        self.with_kernels += [process] * bool(process.listings)
        self.no_callbacks |= facts.note(records.NOTE_NO_CALLBACKS) is not None
        self.with_nccl |= process.nccl.seen
        self.marked |= facts.marked_names()
        units = process.work["unit"][process.work["amount"] > 0].tolist()
        self.units |= {facts.symbols.get(unit, "") for unit in units}
        self.ranks |= set(filter(None, [find_rank(facts.variables)]))
        self.files += [note.text for note in facts.notes if note.topic == records.NOTE_WRITE_FILE]
        for gpu in process.gpus.values() if len(began) else ():
            self.lives.setdefault(gpu.uuid, []).append((int(began.min()), process.reached))


def _measures(
    fold: Fold, sampler: SamplerRecord, process: Process, work: GpuWork, members: Membership
) -> tuple[Times, Counts]:
    counters = fold.wanted.counters
    if earlier := process.measures_of_format_1(work):
        return earlier
    times = GpuTimes(
        work.times, members, members.per_region(process.calls.wall) / 1e9, work.sampled
    )
    if counts := sampler.counts(fold, User(process, work, True, False), times):
        return times, counts
    work.windows.sum(work.passes, counters, work.times)
    return times, WindowCounts(work.windows.sums, times, counters, not work.attached)


def _listed(
    fold: Fold, sampler: SamplerRecord, process: Process, work: GpuWork, times: GpuTimes
) -> Counts | None:
    return sampler.counts(fold, User(process, work, True, False), times)


def read_runs(folder: RunFolder, describe: Callable[[Note], str], sampler: SamplerRecord) -> Runs:
    manifest, runs, steps = folder.manifest, Runs(), []
    has_driver = "driver_cuda" in manifest.versions
    no_gpu = NO_CONTEXT if has_driver else "this machine has no NVIDIA driver"
    about = notices.AboutProcesses(describe)
    for index, counters in enumerate(manifest.steps):
        fold = fold_rest(folder, index)
        task = Task(counters, partial(_measures, fold, sampler), describe, sampler.failure, no_gpu)
        task.sliced, task.listed = fold.wanted.sliced, partial(_listed, fold, sampler)
        readings: list[Reading] = []
        for process in fold.sums.processes.values():
            own = read_regions(process, task)
            for listing in process.listings.values():
                add_listed(own, process, listing, task)
            readings += own
            about.add(process)
            runs.pcs.add(process.pcs, process.facts.symbols, folder.step(index))
            clock_failed = any(
                note.topic == records.NOTE_CLOCK_FAILED for note in process.facts.notes
            )
            lost = process.reader.error or process.torn or clock_failed
            runs.lost |= bool(lost)
            runs.abrupt |= not lost and any(gpu.attached for gpu in process.gpus.values())
            if index == 0:
                runs.note_process(process)
        runs.cards |= fold.sums.power.cards
        steps.append(_without_needless_totals(readings, bool(runs.marked)))

    runs.warnings = about.warnings()
    identities = [[reading.identity for reading in readings] for readings in steps]
    names = readable(
        {name for step in identities for name, within, _ in step if within is not None}
    )
    selection = manifest.selection
    runs.names = {
        *runs.marked,
        *names.values(),
        *(
            name if within is None else f"{within}/{names[name]}"
            for name, within, _ in identities[0]
        ),
    }
    for readings in steps:
        run = defaultdict(list)
        for reading in sorted(readings, key=lambda reading: reading.began):
            name, within, _ = reading.identity
            uuid = reading.gpu.uuid if reading.gpu else None
            run[Key(name if within is None else names[name], uuid, within)].append(reading)
        # The library filters marked regions. It cannot read kernels' names.
        runs.steps.append(
            {
                key: found
                for key, found in run.items()
                if key.within is None or _wanted(key, selection.only, selection.excluded)
            }
        )
    runs.gpus = _number_gpus(runs.steps[0], manifest.chips)
    timed = selection.whole_run and not selection.await_profiler and manifest.seconds is not None
    if timed and not runs.steps[0] and not runs.marked and not runs.lost:
        _add_bare_total(runs, manifest, no_gpu)
    return runs


def _number_gpus(first: Run, chips: dict[str, str]) -> dict[str, GpuInfo]:
    """By the program's ordinals. If its processes call different GPUs by one, then by rank."""
    readings = (reading for found in first.values() for reading in found)
    seen = sorted({(r.rank or 0, g.index, g.uuid, g.name) for r in readings if (g := r.gpu)})
    gpus: dict[str, GpuInfo] = {}
    for _, index, uuid, name in seen:
        gpus.setdefault(uuid, GpuInfo(index, name, uuid, chips.get(uuid)))
    if len({gpu.index for gpu in gpus.values()}) < len(gpus):
        for index, gpu in enumerate(gpus.values()):
            gpu.index = index
    return gpus


def _add_bare_total(runs: Runs, manifest: Manifest, reason: str) -> None:
    """A program that never started CUDA leaves no journal, but it took time."""
    absent = unavailable(reason)
    reading = Reading(Identity(WHOLE_RUN, None, True), None, 1, 0, 0, exact(0), absent)
    reading.counters = {name: absent for names in manifest.steps for name in names}
    for run in runs.steps:
        run[Key(WHOLE_RUN, None, None)] = [reading]
    runs.only_timed = True


def _wanted(kernel: Key, only: list[str], excluded: list[str]) -> bool:
    names = [kernel.name, f"{kernel.within}/{kernel.name}"]
    chosen = not only or any(matches(name, only) for name in (*names, kernel.within or ""))
    return chosen and not any(matches(name, excluded) for name in names)


def _without_needless_totals(readings: list[Reading], marked: bool) -> list[Reading]:
    """Markers in any process replace them. A helper that only started CUDA has none to add."""
    on_gpu = any(reading.gpu for reading in readings)
    return [
        r
        for r in readings
        if not r.identity.of_whole_run or (not marked and (r.gpu or r.comm or not on_gpu))
    ]
