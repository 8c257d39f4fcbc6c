"""Checks a request against this machine, and decides what each run of the program records."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from perfctr import __version__
from perfctr.groups.counters import patches_kernels
from perfctr.groups.model import GPM_FLOP_NAMES, MEMORY_NAMES, POWER_NAMES, Group, sensors_needed
from perfctr.groups.sampler import ChipTable, Data, chip_table
from perfctr.installed import MAX_GPUS
from perfctr.model.errors import CannotMeasure, UsageError
from perfctr.model.secrets import masked
from perfctr.nvidia.catalog import Fit, Survey
from perfctr.nvidia.clock import unix_offset_ns
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import Libraries, check_nvml_setting, find_libraries, version_text
from perfctr.recording import ranks
from perfctr.recording.folder import (
    STRETCHES,
    Manifest,
    RunFolder,
    Timeline,
    process_identity,
    stored_groups,
)
from perfctr.recording.mailbox import LONGEST_SAMPLE_PERIOD, SAMPLE_PERIOD, Order, hex_digits
from perfctr.recording.selection import Selection, spellings, tool_variables

if TYPE_CHECKING:  # a run that goes well starts without the code that explains failures
    from perfctr.diagnose.causes import Cause

DEFAULT_OVERHEAD = 0.02
COUNTING = ("auto", "continuous", "windows", "utilization")
STRETCHES_OF_A_TRACE, STRETCHES_OF_A_RANK = 400_000, 300  # a job has many results to merge
MOST_LAUNCHES = 1_000_000  # that a process lists by kernel
# Words in the symbols of kernels that wait for a peer: NCCL's, NVSHMEM's, vLLM's and DeepEP's.
PEER_LIBRARIES = ("nccl", "nvshmem", "cross_device_reduce", "deep_ep")
CANNOT_REST = (
    "--rest has no effect here. CUPTI must stay attached for --kernels, --ops, --lines, --pauses, "
    "--replay and counting by windows."
)


@dataclass
class Request:
    command: list[str]
    groups: list[Group]
    gpus: list[int] | None = None
    replay: bool = False
    overhead: float = DEFAULT_OVERHEAD
    pauses: bool = False
    rest: bool = False  # the user vouches that no thread begins a capture while CUPTI is let go
    selection: Selection = field(default_factory=Selection)
    peer_kernels: list[str] = field(default_factory=list)
    counting: str = "auto"
    comm: bool = False
    captures_told: bool = False  # to the library, which can then do without CUPTI's callbacks
    sliced: bool = True  # whether to trace time slices, for busy and idle time
    for_a_trace: bool = False  # so that the result keeps many more calls apart

    @property
    def has_slices(self) -> bool:
        """Pauses would be taken for idle time. The trace has not been tried beside PC sampling."""
        return self.sliced and not self.pauses and (self.replay or not self.selection.lines)

    @property
    def needs_counters(self) -> bool:
        return any(group.needs_counters for group in self.groups)

    @property
    def needs_sensors(self) -> bool:
        return any(group.sensor_names for group in self.groups)

    @property
    def needs_paging(self) -> bool:
        return any(group.needs_paging for group in self.groups)

    @property
    def needs_gpu(self) -> bool:
        return self.selection.lines or any(group.needs_gpu for group in self.groups)

    @property
    def needs_memory(self) -> bool:
        return bool(sensors_needed(self.groups) & MEMORY_NAMES)


@dataclass
class Step:
    """One run of the program. The first gives the times and the energy."""

    passes: dict[str, list[list[str]]] = field(default_factory=dict)  # by chip
    everything: bool = False
    lines: bool = False
    sampled: dict[str, list[str]] = field(default_factory=dict)  # by chip, where that comes first
    wanted: list[str] = field(default_factory=list)  # the counters that those are sampled for
    tested: dict[str, Data] = field(default_factory=dict)  # the tables that needed a self-test

    @property
    def tables(self) -> list[ChipTable]:
        return [chip_table(chip, self.tested.get(chip)) for chip in self.sampled]

    @property
    def counters(self) -> list[str]:
        in_windows = (name for chip in self.passes.values() for batch in chip for name in batch)
        return sorted({*in_windows, *self.wanted})

    @property
    def with_opcodes(self) -> bool:
        return any(table.pipes_of(self.wanted) for table in self.tables)

    @property
    def graph_passes(self) -> int:
        """The passes that patch kernels on no chip, as bits."""
        return sum(
            1 << index
            for index, batches in enumerate(zip(*self.passes.values(), strict=False))
            if not any(patches_kernels(name) for batch in batches for name in batch)
        )


@dataclass
class Plan:
    request: Request
    libraries: Libraries
    survey: Survey
    steps: list[Step]
    warnings: list[str] = field(default_factory=list)
    why_windows: dict[str, str] = field(default_factory=dict)  # by chip
    present: dict[str, list[str]] = field(default_factory=dict)  # each chip's deciding counters
    _explained: dict[str, str] = field(default_factory=dict)

    def causes(self, failure: VendorError) -> "list[Cause]":
        from perfctr.diagnose.explain import explain

        return explain(failure, self.libraries, self.survey)

    def refusal(self, failure: VendorError) -> CannotMeasure:
        from perfctr.diagnose.explain import refusal

        return refusal(self.request.groups, self.causes(failure), not self.request.replay)

    def explain(self, failure: VendorError) -> str:
        """The causes of a failure during the run, looked up once."""
        if str(failure) not in self._explained:
            self._explained[str(failure)] = " Also, ".join(map(str, self.causes(failure)))
        return self._explained[str(failure)]

    def runs_only_for(self, counters: dict[str, set[str]]) -> list[Step]:
        """Those of --replay that read nothing but these, by chip. The first to count never is."""
        return [
            step
            for step in self.steps[2:]
            if step.passes
            and all(counters[chip].issuperset(own[0]) for chip, own in step.passes.items())
        ]

    @property
    def matrix_opcodes(self) -> list[int]:
        """For the first run to look for, if that could spare some later ones."""
        tables = {chip: chip_table(chip) for step in self.steps[2:] for chip in step.passes}
        if not self.runs_only_for({chip: own.tensor_counters() for chip, own in tables.items()}):
            return []
        return sorted({code for table in tables.values() for code in table.tensor_opcodes()})

    def summary(self) -> str:
        names = ", ".join(group.name for group in self.request.groups)
        count = sum(max(map(len, step.passes.values()), default=0) for step in self.steps)
        passes = f"{count} counter pass{'es' if count != 1 else ''}"
        if self.request.replay:
            lines = ", source lines" * self.request.selection.lines
            times = f"{'up to ' * bool(self.matrix_opcodes)}{len(self.steps)} times"
            return f"{names}: {passes}{lines} and timing, so the program runs {times}"
        if not self.why_windows:
            tested = ", with a table that has passed its self-test" * bool(self.steps[0].tested)
            return f"{names}: counted continuously, in one run{tested}"
        why = "; ".join(dict.fromkeys(self.why_windows.values()))
        return f"{names}: {passes}, spread over one run. Counting by windows, as {why}"

    def order(self) -> Order | None:
        """For the PM sampler, if it has anything to do."""
        sampled = self.steps[0].sampled
        gpus = self.survey.chosen(self.request.gpus)
        chips = {hex_digits(gpu.uuid): gpu.chip for gpu in gpus if gpu.chip and gpu.chip in sampled}
        counters = {gpu: sampled[chip] for gpu, chip in chips.items()}
        order = Order(counters, SAMPLE_PERIOD, chips, self.steps[0].with_opcodes)
        order.longest_period, order.tested = LONGEST_SAMPLE_PERIOD, self.steps[0].tested
        order.with_power = any(group.sensor_names & POWER_NAMES for group in self.request.groups)
        return order if chips else None

    def details(self, level: int) -> Iterator[str]:
        for name, found in (("driver", self.libraries.driver), ("CUPTI", self.libraries.cupti)):
            if level:
                yield f"{name}: {found.path or 'not found'}"
        batches = [(c, b) for step in self.steps for c, own in step.passes.items() for b in own]
        for chip, batch in batches if level > 1 else ():
            yield f"a pass on {chip}: {', '.join(batch)}"
        for chip, batch in self.steps[0].sampled.items() if level > 1 else ():
            yield f"the sampler on {chip}: {', '.join(batch)}"

    def manifest(self) -> Manifest:
        request, cuda, rank = self.request, self.libraries.cuda_version, ranks.find_rank()
        versions = {
            "perfctr": __version__,
            "driver_cuda": cuda and version_text(cuda),
            "cupti": self.survey.cupti_version,
        }
        stretches = STRETCHES_OF_A_RANK if rank and rank.has_peers else STRETCHES
        return Manifest(
            command=masked(request.command),
            groups=stored_groups(request.groups),
            replay=request.replay,
            steps=[step.counters for step in self.steps],
            chips={gpu.uuid: gpu.chip for gpu in self.survey.gpus if gpu.chip},
            host=os.uname().nodename,
            started=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            versions={name: version for name, version in versions.items() if version},
            warnings=list(self.warnings),
            why_windows=self.why_windows,
            present=self.present,
            pauses=request.pauses,
            budget=request.overhead,
            comm=request.comm,
            sliced=request.has_slices,
            unix_offset=unix_offset_ns() / 1e9,
            selection=request.selection,
            variables={name: os.environ[name] for name in ranks.VARIABLES if name in os.environ},
            stretches=STRETCHES_OF_A_TRACE if request.for_a_trace else stretches,
            launcher=process_identity(os.getpid()),
        )

    @property
    def may_rest(self) -> bool:
        """Finalizing CUPTI would end its windows, and its records of kernels."""
        request = self.request
        attached = request.selection.kernels or request.replay
        return request.rest and request.has_slices and not (attached or self.why_windows)

    def create_folder(self, timeline: Timeline | None = None) -> RunFolder:
        return RunFolder.create(
            replace(self.manifest(), timeline=timeline), list(map(self.settings, self.steps))
        )

    def settings(self, step: Step) -> bytes:
        """The file that the C library reads: key=value entries, each ended by a zero byte."""
        selection = self.request.selection
        tables = step.tables
        from_gpm = step is self.steps[0] and bool(
            sensors_needed(self.request.groups) & GPM_FLOP_NAMES
        )
        entries = {
            "cupti": self.libraries.cupti.path,
            "gpus": sum(1 << index for index in set(self.request.gpus or range(MAX_GPUS))),
            "sampling": int(bool(step.sampled)),
            "opcodes": int(step.with_opcodes or from_gpm),
            "watching": int((self.request.needs_counters or from_gpm) and not step.lines),
            "slicing": int(self.request.has_slices and step is self.steps[0]),
            "resting": int(self.may_rest),
            "operators": int(selection.operators),
            "ranges": int(selection.nvtx),
            "captures_told": int(self.request.captures_told),
            "lines": int(step.lines),
            "paging": int(self.request.needs_paging and step is self.steps[0]),
            "nccl": int(self.request.comm),
            "counting": int(bool(step.passes)),
            "patching": int(any(map(patches_kernels, step.counters))),
            "graph_passes": step.graph_passes,
            "seed": os.environ.get("PERFCTR_SEED"),
            "restless": os.environ.get("PERFCTR_RESTLESS"),
            "pausing": int(self.request.pauses and step is self.steps[0]),
            "everything": int(step.everything),
            "budget_ppm": round(self.request.overhead * 1e6),
            "whole_run": int(selection.whole_run),
            "kernels": int(selection.kernels),
            "most_launches": MOST_LAUNCHES,
            "await_profiler": int(selection.await_profiler),
            **{f"counters.{chip}": _spell(passes) for chip, passes in step.passes.items()},
        }
        spelt = [names for group in self.request.groups for names in group.spellings.values()]
        lists: dict[str, list[str] | list[int]] = {
            "flop_opcode": [code for table in tables for code in table.flop_opcodes(step.wanted)],
            "tensor_opcode": [code for table in tables for code in table.tensor_opcodes()],
            "matrix_opcode": self.matrix_opcodes if step is self.steps[0] else [],
            "region": _for_fnmatch(selection.only),
            "exclude_region": _for_fnmatch(selection.excluded),
            "peer_library": list(PEER_LIBRARIES),
            "peer_kernel": self.request.peer_kernels,
            "variable": ranks.VARIABLES,
            # The program may load another release of CUPTI than the one that was asked.
            **{f"spelling.{name}": names for names in spelt for name in names},
        }
        pairs = [*entries.items(), *((key, item) for key in lists for item in lists[key])]
        return b"".join(os.fsencode(f"{k}={v}\0") for k, v in pairs if v is not None)


def _for_fnmatch(patterns: list[str]) -> list[str]:
    return [pattern.replace("\\", "\\\\") for pattern in spellings(patterns)]


def _spell(passes: list[list[str]]) -> str:
    return ";".join("*" * any(map(patches_kernels, names)) + ",".join(names) for names in passes)


def _why_windows(
    request: Request, libraries: Libraries, survey: Survey, fits: dict[str, Fit]
) -> dict[str, str]:
    """For each chip that the sampler will not serve. Raises if the request insists on it.

    The `fits` that need a self-test get it here, and are replaced.
    """
    if request.counting not in COUNTING:
        raise UsageError(
            f"counting must be one of {', '.join(COUNTING)}, not {request.counting!r}."
        )
    general = None
    if request.replay or request.counting == "windows":
        general = "--replay was asked for" if request.replay else "that was asked for"
    elif any(gpu.mps for gpu in survey.chosen(request.gpus)):
        general = "the sampler cannot tell the clients of MPS apart"
    for chip in [chip for chip, fit in fits.items() if fit.draft and not general]:
        from perfctr.proof.outcome import after_self_test

        gpus = [gpu for gpu in survey.chosen(request.gpus) if gpu.chip == chip]
        fits[chip] = after_self_test(libraries, gpus, fits[chip])
    reasons = {chip: why for chip, fit in fits.items() if (why := general or fit.obstacle)}
    for why in reasons.values() if request.counting == "continuous" else ():
        raise CannotMeasure(f"cannot count continuously, as {why}. Leave --counting out.")
    return reasons


def _steps(request: Request, fits: dict[str, Fit], why_windows: dict[str, str]) -> list[Step]:
    passes = {chip: fit.passes for chip, fit in fits.items() if fit.passes}
    if request.replay:
        runs = range(max(map(len, passes.values()), default=0))
        each = ({chip: [own[run % len(own)]] for chip, own in passes.items()} for run in runs)
        steps = [Step(batch, everything=True) for batch in ({}, *each)]
        return steps + [Step(lines=True)] * request.selection.lines
    if not all(fits[chip].one_run for chip in why_windows):
        raise UsageError(
            "CUPTI cannot read link counters, such as those of PCIE and NVLINK, in one run with "
            "other counters. Measure them apart, or add --replay."
        )
    sampled = {chip: f.sampled for chip, f in fits.items() if f.sampled and chip not in why_windows}
    groups = [g.for_chip(chip, fits[chip].present) for g in request.groups for chip in sampled]
    wanted = list(dict.fromkeys(name for group in groups for name in group.events.values()))
    # Windows stand by in case the sampler cannot start, unless it was insisted on.
    spare = {
        c: p for c, p in passes.items() if fits[c].one_run and request.counting != "continuous"
    }
    tested = {chip: table for chip in sampled if (table := fits[chip].tested)}
    return [
        Step(spare, sampled=sampled, wanted=wanted, lines=request.selection.lines, tested=tested)
    ]


def _blocker(
    request: Request, libraries: Libraries, survey: Survey, fits: bool
) -> VendorError | None:
    failure = survey.failure
    if not failure and not libraries.driver.path:
        failure = VendorError("libcuda.so.1")
    if not failure and not libraries.cupti.path:
        failure = VendorError("libcupti")
    if not failure and os.environ.get("CUDA_INJECTION64_PATH"):
        failure = VendorError("cuptiSubscribe", 39)
    if not failure and request.needs_counters and not fits:
        failure = VendorError("cuptiProfilerDeviceSupported", 27)
    return failure


def make_plan(request: Request, may_fork: bool = False) -> Plan:
    """Raises, before the program has started, if the request cannot be served.

    `may_fork` is for a process that has one thread and has not started CUDA.
    """
    if request.counting == "utilization":
        from perfctr.launch.utilization import utilization_groups

        groups = utilization_groups(request.groups, request.replay, request.selection.lines)
        request = replace(request, groups=groups)
    if request.pauses and not any(g.sensor_names & POWER_NAMES for g in request.groups):
        raise UsageError("--pauses only helps to share out energy. Add ENERGY to the groups.")
    if request.selection.lines and request.needs_counters and not request.replay:
        raise UsageError(
            "--lines samples with the hardware that counters need. Use it with TIME or ENERGY, "
            "or give it a run of its own with --replay."
        )
    for variable in filter(os.environ.get, tool_variables(request.selection)):
        raise UsageError(f"{variable} names another tool, and there is room for one. Unset it.")
    check_nvml_setting()
    libraries = find_libraries()
    survey: Survey = Survey()
    fits: dict[str, Fit] = {}
    if libraries.driver.path and (request.needs_counters or request.gpus):
        from perfctr.launch.cache import checked

        try:
            survey, fits = checked(libraries, request.groups, request.gpus, may_fork)
        except VendorError as failure:
            survey.failure = failure
    survey.require(request.gpus)

    why_windows = _why_windows(request, libraries, survey, fits)
    plan = Plan(request, libraries, survey, _steps(request, fits, why_windows), [], why_windows)
    plan.present = {chip: fit.present for chip, fit in fits.items()}
    blocker = _blocker(request, libraries, survey, bool(fits))
    if blocker and request.needs_gpu:
        raise plan.refusal(blocker)
    if blocker and (libraries.driver.path or request.gpus):
        plan.warnings.append(f"GPU time is not measured: {plan.causes(blocker)[0]}")
    if request.rest and not plan.may_rest:
        plan.warnings.append(CANNOT_REST)
    return plan
