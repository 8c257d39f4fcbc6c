"""What a run measured, and its stored form. docs/formats.md describes the file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from perfctr.errors import UsageError, suggestion
from perfctr.schema import OPTIONAL, plain, reader
from perfctr.value import Value

FORMAT = 1
MOST_RANKS = 10**7
TIMES = {"wall_time": "Wall time", "gpu_time": "GPU time"}  # the metrics of every region
T = TypeVar("T")


def _look_up(owner: str, key: str, values: dict[str, T]) -> T:
    if key not in values:
        known = f" It has {', '.join(values)}."
        raise KeyError(f"{owner} has no {key!r}.{suggestion(key, values) or known}")
    return values[key]


@dataclass(frozen=True)
class Presence:
    """When one rank's region had work on a card. `whole` is false if earlier times are left out."""

    card: str
    steps: str  # microseconds from each start or end to the next
    whole: bool

    def check(self) -> None:
        if not re.fullmatch(r"(?:[0-9]{1,16} [0-9]{1,16}(?: (?=.)|\Z))*", self.steps):
            raise ValueError(f"'steps' cannot be {self.steps!r:.40}")


@dataclass
class Region:
    """One region on one GPU. `region[key]` is a metric, or a raw counter by NVIDIA's name."""

    name: str
    gpu: int | None
    calls: int
    metrics: dict[str, Value] = field(default_factory=dict)
    events: dict[str, Value] = field(default_factory=dict)
    open_calls: int = 0
    processes: int = 1
    kernel_of: str | None = field(default=None, metadata=OPTIONAL)  # the region that launched it
    rank: int | None = field(default=None, metadata=OPTIONAL)
    host: str = field(default="", metadata=OPTIONAL)
    presence: Presence | None = field(default=None, metadata=OPTIONAL, repr=False)

    def __getitem__(self, key: str) -> Value:
        return _look_up(f"region {self.name!r}", key, {**self.events, **self.metrics})

    def __contains__(self, key: object) -> bool:
        return key in self.metrics or key in self.events


@dataclass
class Spread:
    """One metric over the `count` ranks or GPUs that have a value.

    `reason` is why the others have none. `imbalance` is how far the maximum lies above the mean, in
    percent. A metric that does not add up has no `sum`.
    """

    count: int
    min: Value
    max: Value
    mean: Value
    imbalance: Value
    sum: Value | None = field(default=None, metadata=OPTIONAL)
    reason: str | None = field(default=None, metadata=OPTIONAL)


@dataclass
class Statistics:
    """One region over its ranks and GPUs, each pair of which is a member."""

    name: str
    members: int
    metrics: dict[str, Spread]
    events: dict[str, Spread] = field(default_factory=dict)
    kernel_of: str | None = field(default=None, metadata=OPTIONAL)

    def __getitem__(self, key: str) -> Spread:
        return _look_up(f"region {self.name!r}", key, {**self.events, **self.metrics})


@dataclass
class Row:
    """One stretch of a timeline on one GPU, in seconds since the timeline began."""

    gpu: int
    start: float
    end: float
    metrics: dict[str, Value] = field(default_factory=dict)

    def __getitem__(self, key: str) -> Value:
        return _look_up("the timeline", key, self.metrics)


@dataclass
class GroupInfo:
    """Which metrics and counters a group contributed."""

    name: str
    summary: str = ""
    metrics: list[str] = field(default_factory=list)
    events: list[str] = field(default_factory=list)
    totals: list[str] | None = None  # the metrics that add up over ranks and GPUs


@dataclass
class GpuInfo:
    index: int
    name: str = ""
    uuid: str = ""
    chip: str | None = None
    power_sensor: str | None = field(default=None, metadata=OPTIONAL)


@dataclass
class Result:
    """`result[name]` is a region; `result[name, gpu]` if it ran on several GPUs."""

    regions: list[Region] = field(default_factory=list)
    groups: list[GroupInfo] = field(default_factory=list)
    gpus: list[GpuInfo] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    command: list[str] = field(default_factory=list)
    exit_status: int | None = None
    replay: bool = False
    host: str = ""
    started: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    timeline: list[Row] = field(default_factory=list, metadata=OPTIONAL)
    ranks: list[int] = field(default_factory=list, metadata=OPTIONAL)
    job_size: int | None = field(default=None, metadata=OPTIONAL)
    merged: bool = field(default=False, metadata=OPTIONAL)
    statistics: list[Statistics] = field(default_factory=list, metadata=OPTIONAL)
    per_rank: list[Region] = field(default_factory=list, metadata=OPTIONAL)

    def check(self) -> None:
        if not all(0 <= number <= MOST_RANKS for number in (*self.ranks, self.job_size or 0)):
            raise ValueError(f"ranks must be from 0 to {MOST_RANKS}")

    def kernels(self, name: str) -> list[Region]:
        """Those launched directly inside that region, by falling GPU time."""
        if name not in self:
            raise KeyError(f"no region {name!r}.{suggestion(name, (r.name for r in self))}")
        return [region for region in self.regions if region.kernel_of == name]

    def spread(self, name: str) -> Statistics:
        """That region's statistics over ranks or GPUs."""
        for summary in self.statistics:
            if summary.name == name:
                return summary
        hint = suggestion(name, (summary.name for summary in self.statistics))
        raise KeyError(f"no statistics for {name!r}.{hint or ' They need ranks, or --stats.'}")

    def __getitem__(self, key: str | tuple[str, int | None]) -> Region:
        name = key if isinstance(key, str) else key[0]
        named = [region for region in self.regions if region.name == name]
        named = [region for region in named if region.kernel_of is None] or named
        if not named:
            raise KeyError(f"no region {name!r}.{suggestion(name, (r.name for r in self))}")
        if isinstance(key, str):
            found = [region for region in named if region.gpu is not None] or named
        else:
            found = [region for region in named if region.gpu == key[1]]
        if len(found) != 1:
            gpus = [region.gpu for region in named]
            raise KeyError(f"{name!r} ran on GPUs {gpus}: write result[{name!r}, {gpus[0]}]")
        return found[0]

    def __contains__(self, name: object) -> bool:
        return any(region.name == name for region in self.regions)

    def __iter__(self) -> Iterator[Region]:
        return iter(self.regions)

    def __len__(self) -> int:
        return len(self.regions)

    def __str__(self) -> str:
        from perfctr.report import tables

        return tables.render(self)

    def to_json(self) -> str:
        """Each entry of `per_rank` gets one line: laying out thousands would take seconds."""
        data = {"format": FORMAT, **plain(self)}
        dump = partial(json.dumps, default=plain, allow_nan=False, check_circular=False)
        lines = list(map(dump, data.pop("per_rank", [])))
        text = dump(data, indent=1)
        if lines:
            entries = ",\n  ".join(lines)
            text = text.removesuffix("\n}") + f',\n "per_rank": [\n  {entries}\n ]\n}}'
        return text + "\n"


def load(path: str | os.PathLike[str]) -> Result:
    """Open a result written with `-o FILE.json`. Raises PerfctrError if it is not one."""
    try:
        data = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{path} is not JSON ({error}). Only results written with -o FILE.json can be opened."
        ) from error
    if not isinstance(data, dict) or "regions" not in data or type(data.get("format")) is not int:
        raise UsageError(f"{path} is not a perfctr result: it needs 'format' and 'regions'.")
    if data["format"] != FORMAT:
        raise UsageError(
            f"{path} has format {data['format']}, and this perfctr reads {FORMAT}. Upgrade perfctr."
        )
    try:
        result: Result = reader(Result)(data)
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}.") from error
    return result
