"""What NVML said about each card, from the lines of the poller."""

import contextlib
import json
import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field, replace
from operator import itemgetter
from pathlib import Path
from typing import Any

Record = dict[str, float]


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

    def add(self, line: dict[str, Any]) -> None:
        self.samples += line.get("samples", [])
        self.instances += line.get("instances", [])
        for key, records in (
            ("counter", self.counter),
            ("tick", self.ticks),
            ("state", self.states),
            ("utilization", self.utilization),
        ):
            if key in line:
                records.append(line[key])
        for key in line.keys() & {"sensor", "limit", "failure", "error", "uuid"}:
            setattr(self, key, line[key])

    def since(self, moment: float) -> "CardLog":
        def tail(records: list[Any], key: int | str) -> list[Any]:
            return records[bisect_left(records, moment, key=itemgetter(key)) :]

        return replace(
            self,
            samples=tail(self.samples, 0),
            counter=[],
            ticks=tail(self.ticks, 0),
            states=tail(self.states, "time"),
            utilization=tail(self.utilization, "time"),
        )


def _is_sound(line: dict[str, Any]) -> bool:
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


def read_logs(path: Path) -> dict[str, CardLog]:
    """By GPU UUID. A MIG instance gets its whole card's log. A damaged line is a gap."""
    logs: dict[str, CardLog] = defaultdict(CardLog)
    for text in path.read_bytes().splitlines() if path.exists() else []:
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            if _is_sound(line := json.loads(text)):
                logs[line["uuid"]].add(line)
    return {name: log for uuid, log in logs.items() for name in (uuid, *log.instances)}
