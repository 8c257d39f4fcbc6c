"""What NVML said about each card: the poller's lines, and the log that holds them."""

import contextlib
import json
import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from perfctr.recording import series

Line = dict[str, Any]
Record = dict[str, float]
FILE_BYTES = 1 << 20
CHUNK_BYTES = 1 << 18


@dataclass
class CardLog:
    samples: list[list[float]] = field(default_factory=list)  # seconds, watts
    counter: list[list[float]] = field(default_factory=list)  # seconds, joules
    ticks: list[list[float]] = field(default_factory=list)  # the same, at each change
    states: list[Record] = field(default_factory=list)
    utilization: list[Record] = field(default_factory=list)
    sensor: str | None = "samples"
    limit: float | None = None
    instances: list[str] = field(default_factory=list)
    failure: str | None = None
    error: str | None = None  # of a sensor other than power
    uuid: str = ""

    def add(self, line: Line) -> None:
        self.samples += line.get("samples", [])
        for key, records in (
            ("counter", self.counter),
            ("tick", self.ticks),
            ("state", self.states),
            ("utilization", self.utilization),
        ):
            if key in line:
                records.append(line[key])
        for key in line.keys() & {"sensor", "limit", "instances", "failure", "error", "uuid"}:
            setattr(self, key, line[key])

    @property
    def began(self) -> float:
        """Every card has a state. With no readings, it is infinite."""
        return self.states[0]["time"] if self.states else math.inf

    def between(self, *times: float) -> "CardLog":
        def part(records: list[Any], key: int | str) -> list[Any]:
            return records[slice(*(bisect_left(records, at, key=itemgetter(key)) for at in times))]

        return replace(
            self,
            samples=part(self.samples, 0),
            counter=part(self.counter, 0),
            ticks=part(self.ticks, 0),
            states=part(self.states, "time"),
            utilization=part(self.utilization, "time"),
        )


def _is_sound(line: Line) -> bool:
    pairs = [*line.get("samples", []), *(line[k] for k in ("counter", "tick") if k in line)]
    records = [line[key] for key in ("state", "utilization") if key in line]
    numbers = [number for first, second in pairs for number in (first, second)]
    numbers += [number for record in records for number in (record["time"], *record.values())]
    texts = [
        line["uuid"],
        *line.get("instances", []),
        *(line.get(k, "") for k in ("failure", "error")),
    ]
    return (
        all(map(math.isfinite, [*numbers, line.get("limit") or 0]))
        and all(isinstance(text, str) for text in texts)
        and line.get("sensor") in (None, "samples", "counter", "instant")
    )


class LogWriter:
    def __init__(self, first: Path) -> None:
        self._first, self._file = first, 0

    def write(self, line: Line) -> None:
        """A line that cannot be written shows as a gap later."""
        with contextlib.suppress(OSError), series.part(self._first, self._file).open("a") as file:
            file.write(json.dumps(line) + "\n")
            self._file += file.tell() > FILE_BYTES


@dataclass
class LogReader:
    file: int = 0
    offset: int = 0  # in that file
    reached: float = 0  # the time of the latest state
    at_end: bool = False  # of what has been written so far

    def _texts(self, first: Path) -> list[bytes]:
        complete, texts = series.part(first, self.file + 1).exists(), []
        with contextlib.suppress(OSError), series.part(first, self.file).open("rb") as file:
            file.seek(self.offset)
            texts = [text for text in file.readlines(CHUNK_BYTES) if text.endswith(b"\n")]
        self.offset += sum(map(len, texts))
        self.at_end = not texts and not complete
        if complete and not texts:
            self.file, self.offset = self.file + 1, 0
        return texts

    def read(self, first: Path) -> Iterator[Line]:
        """The next lines. A damaged one is a gap."""
        for text in self._texts(first):
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                if not _is_sound(line := json.loads(text)):
                    continue
                self.reached = line["state"]["time"] if "state" in line else self.reached
                yield line

    def delete_read_files(self, first: Path) -> None:
        series.delete_before(first, self.file)
