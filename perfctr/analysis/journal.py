"""Reads one process's journal. The constants mirror csrc/journal.h; see docs/formats.md."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from perfctr.errors import UsageError
from perfctr.nvidia.driver import uuid_text

Array = NDArray[Any]

FORMAT = 1
MAGIC = b"PERFCTRJ"
HEADER = struct.Struct("<8sIII12x")
RECORD = np.dtype(
    {
        "names": ["kind", "gpu", "flags", "id", "a", "b", "c"],
        "formats": ["u1", "u1", "<u2", "<u4", "<i8", "<i8", "<i8"],
    }
)
MARK = np.dtype([("kind", "u1"), ("id", "<u4"), ("a", "<i8"), ("b", "<u4")])  # as held in memory
TEXT_PER_RECORD = RECORD.itemsize - 1

TEXT, NAME, START, STOP, ATTACH, DETACH, SPAN, UNIT, COUNTERS, VALUE, NOTE, VARIABLE = range(1, 13)
SPAN_LAST, SPAN_LEAD, SPAN_PAUSE, SPAN_CAPTURE, SPAN_LOST, SPAN_WAITED = 1, 2, 4, 8, 16, 32
UNIT_COUNTED, UNIT_COLD, UNIT_KERNEL, UNIT_GRAPH, UNIT_PEER = 1, 2, 4, 8, 16
NAME_WHOLE_RUN, NAME_KERNEL = 1, 2


class Topic(IntEnum):
    UNMATCHED_STOP = 1
    NO_NAME = 2
    TOO_MANY_REGIONS = 3
    HOOKS_FAILED = 4
    CLOCK_FAILED = 5
    COUNTERS_FAILED = 6
    SECOND_CONTEXT = 7
    AFTER_EXIT = 8
    DURING_CAPTURE = 9
    PAUSES_FAILED = 10
    RESET = 11
    WRITE_FILE = 12
    UNMATCHED_POP = 13
    TOO_DEEP = 14
    TOO_MANY_LAUNCHES = 15
    PEER_WAIT = 16
    NOT_COMPILABLE = 17
    GRAPH_SPLIT = 18
    TORCH_PROFILER = 19
    RESET_WHILE_OPEN = 20
    HANDOVER = 21


@dataclass
class Note:
    topic: int
    gpu: int
    code: int
    text: str
    visit: int


@dataclass
class GpuLog:
    index: int
    uuid: str
    name: str
    spans: Array
    units: Array  # in order: unit number n is units[n - 1]
    values: Array
    attached: list[list[int]] = field(default_factory=list)  # first and last visit of each stay
    passes: list[list[str]] = field(default_factory=list)  # the counters of each
    detached: bool = False  # whether the process let go of the GPU in good order


@dataclass
class Journal:
    pid: int = 0
    error: int = 0  # the errno that ended the journal early
    names: dict[int, str] = field(default_factory=dict)
    marks: Array = field(default_factory=lambda: np.empty(0, MARK))
    gpus: dict[int, GpuLog] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    whole_run: int | None = None  # that region's number
    kernels: dict[int, tuple[int, int]] = field(default_factory=dict)  # GPU, and enclosing region

    def marked_names(self) -> set[str]:
        implicit = {self.whole_run, *self.kernels}
        return {name for region, name in self.names.items() if region not in implicit}

    def note(self, topic: Topic, gpu: int) -> Note | None:
        return next((n for n in self.notes if n.topic == topic and n.gpu == gpu), None)


def _text(records: Array, index: int) -> str:
    length = max(0, int(records["c"][index]))
    parts = records[index + 1 : index + 1 + -(-length // TEXT_PER_RECORD)]
    raw = np.frombuffer(parts.tobytes(), np.uint8).reshape(-1, RECORD.itemsize)[:, 1:]
    return raw.tobytes()[:length].decode("utf-8", "backslashreplace")


def read_journal(path: Path) -> Journal:
    """A journal that was cut short loses only its tail."""
    with path.open("rb") as file:
        header = file.read(HEADER.size)
    count = path.stat().st_size // RECORD.itemsize - 1
    if count < 1 or not any(header[: len(MAGIC)]):
        return Journal()
    magic, version, pid, error = HEADER.unpack(header)
    if magic != MAGIC:
        raise UsageError(f"{path} is not a perfctr journal.")
    if version != FORMAT:
        raise UsageError(f"{path} has journal format {version}. Upgrade perfctr.")
    records = np.asarray(np.memmap(path, RECORD, "r", HEADER.size, (count,)))
    kinds = records["kind"].copy()
    if not kinds.all():
        end = int(kinds.argmin())
        records, kinds = records[:end], kinds[:end]

    marking = (kinds == START) | (kinds == STOP)
    journal = Journal(pid, error, marks=np.empty(marking.sum(), MARK))
    for name in MARK.names or ():
        journal.marks[name] = records[name][marking]
    for index in np.flatnonzero(np.isin(kinds, (NAME, ATTACH, DETACH, COUNTERS, NOTE, VARIABLE))):
        _apply(journal, records, kinds, int(index))
    _stop_whole_run(journal)
    return journal


def _stop_whole_run(journal: Journal) -> None:
    """The library leaves it open, as a process can end in ways that it does not see."""
    own = journal.marks[journal.marks["id"] == journal.whole_run]
    if len(own) and own["kind"][-1] == START:
        ends = (log.spans["c"].max(initial=0) for log in journal.gpus.values())
        time = max([journal.marks["a"][-1], *ends])
        stop = np.array([(STOP, journal.whole_run, time, own["b"][-1])], MARK)
        journal.marks = np.concatenate([journal.marks, stop])


def _apply(journal: Journal, records: Array, kinds: Array, index: int) -> None:
    kind, gpu, flags, number, visit, _, _ = records[index].item()
    text = _text(records, index)
    if kind == NAME:
        journal.names[number] = text
        if flags & NAME_WHOLE_RUN:
            journal.whole_run = number
        elif flags & NAME_KERNEL:
            journal.kernels[number] = gpu, visit
    elif kind == VARIABLE:
        name, _, value = text.partition("=")
        journal.variables[name] = value
    elif kind == NOTE:
        journal.notes.append(Note(flags, gpu, number, text, visit))
    elif kind == ATTACH and len(text) >= 32:
        if gpu not in journal.gpus:
            here = records["gpu"] == gpu
            spans, units, values = (records[here & (kinds == k)] for k in (SPAN, UNIT, VALUE))
            uuid = uuid_text(bytes.fromhex(text[:32]))
            journal.gpus[gpu] = GpuLog(gpu, uuid, text[32:], spans, units, values)
        journal.gpus[gpu].attached.append([visit, len(journal.marks)])
        journal.gpus[gpu].detached = False
    elif kind == DETACH and gpu in journal.gpus:
        journal.gpus[gpu].attached[-1][1] = visit
        journal.gpus[gpu].detached = True
    elif kind == COUNTERS and gpu in journal.gpus:
        journal.gpus[gpu].passes = [part.lstrip("*").split(",") for part in text.split(";")]
