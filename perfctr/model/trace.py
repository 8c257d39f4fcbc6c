"""What a result holds of the kernel trace: causes of idle time, launch shapes, copies and more."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, get_args

from perfctr.model.value import OPTIONAL, Integer, Number, Value, total

Cause = Literal["host", "launch", "sync", "pageable", "allocation"]
CAUSES: tuple[Cause, ...] = get_args(Cause)
MOST_CAUSES = 8  # of a region


@dataclass(frozen=True)
class IdleCause:
    """Time in which the GPU ran nothing, while `region` was the innermost one.

    `call` is the driver call that the host was in. For "host" it is the call just before, if that
    had waited for the GPU and so left it nothing to do.
    """

    cause: Cause
    seconds: Value
    region: str | None = field(default=None, metadata=OPTIONAL)
    call: str | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class Occupancy:
    """`theoretical` is the percentage of an SM's warps that the kernel can have at once.

    `waves` is how many times its grid fills the GPU, and `limit` what keeps it from being full.
    """

    theoretical: Number
    waves: Number
    limit: str | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class Shape:
    """A kernel's traced launches of one shape, or with no `grid` those of all its other shapes."""

    calls: Integer
    seconds: Number
    grid: list[Integer] | None = field(default=None, metadata=OPTIONAL)
    block: list[Integer] | None = field(default=None, metadata=OPTIONAL)
    registers: Integer | None = field(default=None, metadata=OPTIONAL)  # of each thread
    shared_bytes: Integer | None = field(default=None, metadata=OPTIONAL)  # of each block
    occupancy: Occupancy | None = field(default=None, metadata=OPTIONAL)


@dataclass(frozen=True)
class Copies:
    """A copy's traced calls in one direction."""

    direction: str
    pageable: bool
    calls: Integer
    bytes: Integer
    seconds: Number

    @property
    def bandwidth(self) -> float | None:
        return self.bytes / self.seconds if self.seconds else None


@dataclass(frozen=True)
class Operator:
    """A kernel's traced launches under one of PyTorch's operators, in one module."""

    name: str | None
    module: str | None
    backward: bool
    calls: Integer
    seconds: Number


@dataclass
class Stream:
    """A stream's latest kernels and copies, on the clock of `Activity`."""

    gpu: Integer
    number: Integer
    names: list[str]
    kernels: list[Integer]  # places in `names`
    starts: list[Integer]
    ends: list[Integer]
    rank: Integer | None = field(default=None, metadata=OPTIONAL)  # in a merged result

    def check(self) -> None:
        if len({len(self.kernels), len(self.starts), len(self.ends)}) > 1:
            raise ValueError("the lists of one of the 'streams' must be equally long")
        if not all(0 <= at < len(self.names) for at in self.kernels):
            raise ValueError("one of the 'streams' has a kernel with no name")


Row = TypeVar("Row", Shape, Copies, Operator)


def added_up(rows: Iterable[Row]) -> list[Row]:
    """One row for those that differ only in their amounts, by falling time."""
    alike: dict[str, list[Row]] = defaultdict(list)
    amounts = {"calls", "seconds", "bytes"}
    for row in rows:
        alike[repr([each for key, each in vars(row).items() if key not in amounts])].append(row)
    sums: list[Row] = []
    for first, *rest in alike.values():
        totals: dict[str, Any] = {key: vars(first)[key] for key in amounts & {*vars(first)}}
        totals = {key: sum((vars(row)[key] for row in rest), totals[key]) for key in totals}
        sums.append(replace(first, **totals))
    return sorted(sums, key=lambda row: -row.seconds)


def longest_causes(causes: Iterable[IdleCause]) -> list[IdleCause]:
    """Those that are the same are added up."""
    alike = defaultdict(list)
    for own in causes:
        alike[own.cause, own.region, own.call].append(own)
    sums = (
        replace(own[0], seconds=total([c.seconds for c in own]).named("", "s"))
        for own in alike.values()
    )
    return sorted(sums, key=lambda own: -(own.seconds.value or 0))[:MOST_CAUSES]
