"""Reads one process's journal. The constants mirror csrc/journal.h; see docs/formats.md."""

import os
import re
import struct
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

import numpy as np

from perfctr.model.errors import UsageError
from perfctr.model.intervals import Array
from perfctr.nvidia.driver import uuid_text

FORMAT = 2
MAGIC = b"PERFCTRJ"
CHUNK = 1 << 15  # records that are checked at once
LATEST = 1 << 58  # nanoseconds: nine years
BLOCK, LONGEST_NAME, MOST_SYMBOLS = 1 << 18, 4096, 100_000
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
LAUNCH, SYMBOL, HELD, CUBIN, INSTRUCTION, BURST, TRACED = range(13, 20)
WITH_TEXT = (NAME, ATTACH, COUNTERS, NOTE, VARIABLE, SYMBOL)
SPAN_TIMED, SPAN_WINDOW, SPAN_PATCHED, SPAN_TRACED, SPAN_SOLE = 64, 128, 256, 512, 1024
SPAN_STARVED = 2048
LAUNCH_COUNTED, LAUNCH_OPENS, LAUNCH_KERNEL, LAUNCH_GRAPH, LAUNCH_PEER = 1, 2, 4, 8, 16
HELD_WAITING, HELD_COUNTING, HELD_GPU = 1, 2, 3
# UNIT records and SPAN_LEAD are of format 1.
SPAN_LAST, SPAN_LEAD, SPAN_PAUSE, SPAN_CAPTURE, SPAN_LOST, SPAN_WAITED = 1, 2, 4, 8, 16, 32
UNIT_COUNTED, UNIT_COLD, UNIT_KERNEL, UNIT_GRAPH, UNIT_PEER, UNIT_REST = 1, 2, 4, 8, 16, 32
NAME_WHOLE_RUN, NAME_KERNEL = 1, 2

Places = dict[int, list[tuple[int, int, int]]]  # by symbol: a cubin, and its code's offset and size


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
    WAIT_IN_VAIN = 16
    NOT_COMPILABLE = 17
    GRAPH_SPLIT = 18
    TORCH_PROFILER = 19
    RESET_WHILE_OPEN = 20
    HANDOVER = 21
    OPEN_AT_FORK = 22
    LONG_NAME = 23
    UNKNOWN_CONTEXT = 24
    SAMPLED = 25
    MIXES_FAILED = 26
    TRACE_FAILED = 27
    GREEN_CONTEXT = 28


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
    units: Array  # of format 1
    launches: Array  # in order: launch number n is launches[n - 1]
    held: Array
    instructions: Array
    values: Array
    symbols: dict[int, str]  # the process's
    attached: list[list[int]] = field(default_factory=list)  # first and last visit of each stay
    passes: list[list[str]] = field(default_factory=list)  # the counters of each
    detached: bool = False  # whether the process let go of the GPU in good order
    sampled: bool = False  # whether the PM sampler counted it

    def attached_visits(self, visits: int) -> Array:
        attached = np.zeros(visits, bool)
        for first, last in self.attached:
            attached[first : last + 1] = True
        return attached


@dataclass
class Journal:
    pid: int = 0
    format: int = FORMAT
    symbols: dict[int, str] = field(default_factory=dict)
    places: Places = field(default_factory=dict)
    error: int = 0  # the errno that ended the journal early
    torn: bool = False  # the file was cut short or damaged
    empty: bool = False  # not even its header could be written
    misspelt: list[str] = field(default_factory=list)  # the names that are not UTF-8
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


def text_at(records: Array, index: int) -> bytes:
    length = max(0, int(records["c"][index]))
    parts = records[index + 1 : index + 1 + -(-length // TEXT_PER_RECORD)]
    raw = np.frombuffer(parts.tobytes(), np.uint8).reshape(-1, RECORD.itemsize)[:, 1:]
    return raw.tobytes()[:length]


def open_records(path: Path, skipped: int = 0) -> tuple[Journal, Array]:
    """Up to the first empty record. The library writes whole blocks: any other size is torn."""
    try:
        with path.open("rb") as file:
            header, size = file.read(HEADER.size), os.fstat(file.fileno()).st_size
        count = size // RECORD.itemsize - 1
        if count < 1 or not any(header[: len(MAGIC)]):
            torn = not size or bool(size % BLOCK)
            return Journal(torn=torn, empty=torn and not any(header)), np.empty(0, RECORD)
        records = np.asarray(np.memmap(path, RECORD, "r", HEADER.size, (count,)))[skipped:]
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from error
    magic, version, pid, failure = HEADER.unpack(header)
    if magic != MAGIC:
        raise UsageError(f"{path} is not a perfctr journal. Move it out of the folder.")
    if not 1 <= version <= FORMAT:
        raise UsageError(f"{path} has journal format {version}. Upgrade perfctr.")
    written = records["kind"] != 0
    end = len(records) if written.all() else int(written.argmin())
    torn = bool(size % BLOCK if end == len(records) else written[end:].any())
    return Journal(pid, version, error=failure % 4096, torn=torn), records[:end]


def sound_length(records: Array, earlier_names: int = 0, earlier_marks: int = 0) -> int:
    """How many records come before the first that the library cannot have written."""
    kinds = records["kind"].copy()
    names, marks = np.array([earlier_names]), np.array([earlier_marks])  # so far, at each record
    for at in range(0, len(records), CHUNK):
        part, kind = records[at : at + CHUNK], kinds[at : at + CHUNK]
        number, a, b, c = part["id"], *(part[name].view("<u8") for name in "abc")
        names = names[-1] + np.cumsum(kind == NAME)
        marks = marks[-1] + np.cumsum((kind == START) | (kind == STOP))
        of_region = (kind >= NAME) & (kind <= STOP)
        of_visit = ((kind >= ATTACH) & (kind <= UNIT)) | np.isin(kind, (NOTE, LAUNCH, HELD, TRACED))
        wrong = of_region & ((number == 0) | (number > names) | (a > LATEST))
        wrong |= of_visit & (a > marks)
        wrong |= np.isin(kind, (SPAN, HELD, TRACED)) & ((b > LATEST) | (c > LATEST))
        wrong |= (kind == UNIT) & (number == 0)
        wrong |= np.isin(kind, (LAUNCH, SYMBOL)) & (number > MOST_SYMBOLS)
        wrong |= kind > TRACED
        wrong |= np.isin(kind, WITH_TEXT) & (c > BLOCK)
        if wrong.any():
            return at + int(wrong.argmax())
    return len(records)


def add_symbols(records: Array, symbols: dict[int, str], places: Places) -> None:
    for index in np.flatnonzero(records["kind"] == SYMBOL).tolist():
        symbols[int(records["id"][index])] = text_at(records, index).decode(errors="replace")
    for _, _, _, symbol, offset, cubin, size in records[records["kind"] == CUBIN].tolist():
        places.setdefault(symbol, []).append((cubin, offset, size))


def read_journal(path: Path) -> Journal:
    """A journal that was cut short or damaged loses only its tail."""
    journal, records = open_records(path)
    sound = sound_length(records)
    damaged, records = sound < len(records), records[:sound]
    kinds = records["kind"].copy()
    marking = (kinds == START) | (kinds == STOP)
    journal.marks = np.empty(marking.sum(), MARK)
    for name in MARK.names or ():
        journal.marks[name] = records[name][marking]
    for index in np.flatnonzero(np.isin(kinds, (NAME, ATTACH, DETACH, COUNTERS, NOTE, VARIABLE))):
        _apply(journal, records, kinds, int(index))
    add_symbols(records, journal.symbols, journal.places)
    complete = journal.gpus and all(log.detached for log in journal.gpus.values())
    journal.torn = damaged or (journal.torn and not complete)
    _stop_whole_run(journal)
    return journal


def _stop_whole_run(journal: Journal) -> None:
    """The library leaves it open, as a process can end in ways that it does not see."""
    if journal.whole_run is None:
        return
    own = journal.marks[journal.marks["id"] == journal.whole_run]
    if len(own) and own["kind"][-1] == START:
        ends = (log.spans["c"].max(initial=0) for log in journal.gpus.values())
        time = max([journal.marks["a"][-1], *ends])
        stop = np.array([(STOP, journal.whole_run, time, own["b"][-1])], MARK)
        journal.marks = np.concatenate([journal.marks, stop])


def _apply(journal: Journal, records: Array, kinds: Array, index: int) -> None:
    kind, gpu, flags, number, visit, _, _ = records[index].item()
    raw = text_at(records, index) if kind != DETACH else b""
    text = raw.decode("utf-8", "backslashreplace")
    if kind == NAME:
        journal.names[number] = text
        if not flags and len(raw) < LONGEST_NAME and text.encode() != raw:
            journal.misspelt.append(text)
        if flags & NAME_WHOLE_RUN:
            journal.whole_run = number
        elif flags & NAME_KERNEL:
            journal.kernels[number] = gpu, visit
    elif kind == VARIABLE:
        name, _, value = text.partition("=")
        journal.variables[name] = value
    elif kind == NOTE:
        journal.notes.append(Note(flags, gpu, number, text, visit))
        if flags == Topic.SAMPLED and gpu in journal.gpus:
            journal.gpus[gpu].sampled |= bool(number)
    elif kind == ATTACH and re.match("[0-9a-f]{32}", text):
        if gpu not in journal.gpus:
            here = records["gpu"] == gpu
            streams = SPAN, UNIT, LAUNCH, HELD, INSTRUCTION, VALUE
            spans, units, launches, held, counts, values = (
                records[here & (kinds == k)] for k in streams
            )
            size = np.abs(values["b"].copy().view("<f8"))
            values = values[
                (size == 0) | ((size > 1e-50) & (size < 1e50))
            ]  # the rest are no counts
            uuid = uuid_text(bytes.fromhex(text[:32]))
            journal.gpus[gpu] = GpuLog(
                gpu, uuid, text[32:], spans, units, launches, held, counts, values, journal.symbols
            )
        journal.gpus[gpu].attached.append([visit, len(journal.marks)])
        journal.gpus[gpu].detached = False
    elif kind == DETACH and gpu in journal.gpus:
        journal.gpus[gpu].attached[-1][1] = visit
        journal.gpus[gpu].detached = True
    elif kind == COUNTERS and gpu in journal.gpus:
        journal.gpus[gpu].passes = [part.lstrip("*").split(",") for part in text.split(";")]
