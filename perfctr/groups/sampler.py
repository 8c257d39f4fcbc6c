"""What the PM sampler reads on a chip for the counters that groups name.

Only a table that was measured on a card is used as it stands. Any other is a draft, which the
self-test checks and completes with the factors that it measures.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from perfctr import installed
from perfctr.groups.counters import PEAK_RATE, Terms
from perfctr.model.errors import UsageError

if TYPE_CHECKING:  # a run starts without NumPy
    from perfctr.model.intervals import Array

TENSOR = "tensor"  # the pipe whose instructions say how much they do in a cycle
ISSUE = "issue"  # stands in for a pipe that the sampler cannot count: all instructions pass it
OTHER = "other"  # the row of every instruction that has none, in a table that uses ISSUE
OWN_TABLES = "PERFCTR_CHIPS"  # a folder of files that are used in place of the built-in ones

Data = dict[str, Any]  # a table as its file has it


@dataclass(frozen=True)
class Instruction:
    name: str
    opcode: int | None  # None matches any
    bits: list[list[int]]  # a mask and a value for each 64 bits
    costs: dict[str, float]  # by pipe
    per_cycle: tuple[float, float] | None  # the least and most operations, of a matrix product
    calls: bool  # code that is not the kernel's own
    also: list[int]  # other opcodes that cost the same
    cycles: float  # of the tensor pipe, for a product of one shape. 0 if that is not known


@dataclass(frozen=True)
class Derived:
    """A counter of the threads, or tensor operations, of some instructions."""

    pipe: str
    of: list[str]
    flops: float = 1  # that one count stands for
    family: str = ""  # the counters that formulas add it to
    each: float = 1  # the counts of one thread's instruction


@dataclass(frozen=True)
class ChipTable:
    """With no aliases or pipes, the sampler reads counters by their own names."""

    count_step: float
    split_loss: float
    stray_warps: float
    trickle: float
    aliases: dict[str, tuple[str, float]] = field(default_factory=dict)
    pipes: dict[str, str] = field(default_factory=dict)
    derived: dict[str, Derived] = field(default_factory=dict)
    instructions: list[Instruction] = field(default_factory=list)
    warp_instructions: str = ""
    thread_instructions: str = ""
    active_cycles: str = ""
    context_switches: str = ""
    kernel_cycles: str = ""
    kernel_starts: str = ""
    architecture: str = ""
    computed: dict[str, Terms] = field(default_factory=dict)  # by the sampler, in each sample
    given_up: dict[str, str] = field(default_factory=dict)  # counters, and why

    def source(self, counter: str) -> tuple[str, float]:
        """The sampler's counter that it comes from, and a factor."""
        if counter in self.derived:
            return self.pipes[self.derived[counter].pipe], 1
        return self.aliases.get(counter, (counter, 1))

    def pipes_of(self, counters: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.derived[c].pipe for c in counters if c in self.derived))

    @property
    def for_busy(self) -> tuple[str, ...]:
        """The cycles in which any kernel runs, their clock, and how many kernels start."""
        clock = self.kernel_cycles + PEAK_RATE
        return (self.kernel_cycles, clock, self.kernel_starts) if self.kernel_cycles else ()

    def sampled(self, counters: list[str]) -> list[str]:
        """All that the sampler must give for them."""
        names = [self.source(counter)[0] for counter in counters if counter not in self.given_up]
        if self.pipes_of(counters) or self.warp_instructions in names:
            names += [self.warp_instructions, self.thread_instructions]
        return list(dict.fromkeys(filter(None, [*names, self.context_switches, *self.for_busy])))

    def flop_opcodes(self, counters: Iterable[str]) -> list[int]:
        """A kernel with any of these needs its instructions counted for those counters."""
        wanted = (self.derived[c] for c in counters if c in self.derived)
        names = {name for derived in wanted if derived.pipe != TENSOR for name in derived.of}
        found = (i.opcode for i in self.instructions if i.name in names or (names and i.calls))
        return sorted(set(filter(None, found)))

    def tensor_counters(self) -> set[str]:
        """Those of the operations of some matrix instructions."""
        return {name for name, derived in self.derived.items() if derived.pipe == TENSOR}

    def tensor_opcodes(self) -> list[int]:
        return sorted({i.opcode for i in self.instructions if i.per_cycle and i.opcode})

    def rows_of(self, words: "Array") -> "Array":
        """Each instruction's index in `instructions`, or -1. `words` has its two halves."""
        import numpy as np

        from perfctr.groups import sass

        opcodes, rows = sass.opcodes(words), np.full(len(words), -1)
        for index, each in reversed(list(enumerate(self.instructions))):
            matches = np.full(len(words), True) if each.opcode is None else opcodes == each.opcode
            for other in each.also:
                matches |= opcodes == other
            for half, (mask, value) in enumerate(each.bits if matches.any() else ()):
                matches &= words[:, half] & np.uint64(mask) == value
            rows[matches] = index
        return rows


def ends_of(rate: float | list[float]) -> tuple[float, float]:
    return (rate[0], rate[1]) if isinstance(rate, list) else (rate, rate)


def _instruction(name: str, rows: Data, issued: bool) -> Instruction:
    entry = rows[name]
    factors, per_cycle = rows[entry.get("like", name)], None
    if "per_cycle" in factors:
        (low, high), times = ends_of(factors["per_cycle"]), ends_of(entry.get("times", 1))
        per_cycle = low * times[0], high * times[1]
    costs = factors.get("costs", {}) | ({TENSOR: 1} if per_cycle else {})
    costs |= {ISSUE: 1} if issued else {}
    bits, calls = entry.get("bits", []), entry.get("calls", False)
    also, cycles = entry.get("also", []), entry.get("cycles", 0)
    return Instruction(name, entry["opcode"], bits, costs, per_cycle, calls, also, cycles)


def from_sums(data: Data) -> dict[str, Terms]:
    return {
        name: [part if isinstance(part, list) else [part] for part in parts]
        for name, parts in data.get("sums", {}).items()
    }


def parse_table(data: Data) -> ChipTable:
    derived = {name: Derived(**entry) for name, entry in data.get("derived", {}).items()}
    rows, pipes = data.get("instructions", {}), data.get("pipes", {})
    if issued := any(each.pipe == ISSUE for each in derived.values()):
        rows, pipes = rows | {OTHER: {"opcode": None}}, pipes | {ISSUE: data["warp_instructions"]}
    aliases = data.get("aliases", {}).items()
    parsed: Data = {
        "aliases": {k: tuple(v) if isinstance(v, list) else (v, 1) for k, v in aliases},
        "pipes": pipes,
        "computed": data.get("computed", from_sums(data)),
        "derived": derived,
        "instructions": [_instruction(name, rows, issued) for name in rows],
    }
    return ChipTable(**{k: v for k, v in data.items() if k in ChipTable.__annotations__} | parsed)


def own_table_files() -> list[Path]:
    if not (folder := os.environ.get(OWN_TABLES)):
        return []
    if not (paths := sorted(Path(folder).glob("*.yaml"))):
        raise UsageError(f"{OWN_TABLES}={folder} has no .yaml file. Correct or unset it.")
    return paths


def _built_in(name: str) -> Path:
    return Path(installed.GROUPS, "sampler", f"{name}.yaml")


@cache
def _read(path: Path) -> Data:
    """A section's own entries come before those of the file that it is `like`. Null drops one."""
    data = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    if path == _built_in("default"):
        return dict(data)
    base = _read(_built_in(data.pop("like", "default")))
    for key, own in data.items():
        if isinstance(own, dict):
            others = {name: entry for name, entry in base.get(key, {}).items() if name not in own}
            data[key] = {name: entry for name, entry in (own | others).items() if entry is not None}
    return base | {"measured": False} | dict(data)


def _own_data(path: Path) -> Data:
    try:
        data: Data = _read(path) | {"measured": False}
        table = parse_table(data)
        table.sampled(list(table.derived))  # it fails if one's pipe has no counter
        for key in ("chips", "architecture", "warp_instructions", "active_cycles"):
            if not data.get(key):
                raise LookupError(f"it has no {key}")
    except (OSError, yaml.YAMLError, LookupError, TypeError, AttributeError) as error:
        raise UsageError(
            f"{path} is not a chip's table ({type(error).__name__}: {error}). "
            f"Compare it with those in {_built_in('').parent}, or unset {OWN_TABLES}."
        ) from None
    return data


def _for_chip(chip: str, tables: Iterable[Data]) -> Data | None:
    return next((t for t in tables if any(fnmatchcase(chip, p) for p in t.get("chips", ()))), None)


def own_table(chip: str) -> Data | None:
    return _for_chip(chip, map(_own_data, own_table_files()))


def built_in_table(chip: str) -> Data | None:
    """Whether it is measured or a draft."""
    return _for_chip(chip, map(_read, sorted(_built_in("").parent.glob("*.yaml"))))


@cache
def _trusted(chip: str) -> ChipTable:
    named = chip.isalnum() and _built_in(chip).exists()
    data = _read(_built_in(chip if named else "default"))
    return parse_table(data if data.get("measured") else _read(_built_in("default")))


def chip_table(chip: str, tested: Data | None = None) -> ChipTable:
    """The table that the self-test has completed, or else the one that needs no test."""
    return parse_table(tested) if tested else _trusted(chip)
