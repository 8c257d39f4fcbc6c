"""The `sampler` folder of a run, where the program, the PM sampler and the launcher meet.

docs/formats.md lists its files. Runs that share a GPU find each other's by their names.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import struct
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

MAILBOX, ORDER = "sampler", "order.json"
# Shorter samples tell short calls apart better, and longer ones cost the host less. A run begins
# with the shortest.
SAMPLE_PERIOD, LONGEST_SAMPLE_PERIOD = 250e-6, 16e-3
LEADING_COLUMNS = 3  # a sample's start and end in seconds, and the processes that NVML lists


@dataclass
class Order:
    """What a run wants of the sampler. GPUs go by their UUID's 32 hex digits."""

    counters: dict[str, list[str]]  # by GPU
    period: float
    chips: dict[str, str]
    with_opcodes: bool  # whether flops are worked out from the pipes' counts
    pids: list[int] = field(default_factory=list)  # it is void once all of these have ended
    longest_period: float = 0  # that the sampler may change to. With 0 it keeps `period`
    with_power: bool = False  # so that it matters how much sampling makes the card draw
    tested: dict[str, Any] = field(default_factory=dict)  # by chip: its table, from the self-test

    def encoded(self) -> bytes:
        return json.dumps(asdict(self)).encode()


class Draw(NamedTuple):
    """The power that counting adds to a card's, from a moment on the monotonic clock."""

    since: float
    watts: float = 0
    error: float = 0
    clock: float = 0  # of the SMs as it was measured, or 0 if it is only bounded
    idle: float = 0  # the card's watts then, with counting on
    lasting: float = 0  # watts besides, if this run was the card's first use of counters


def hex_digits(uuid: str) -> str:
    return uuid.removeprefix("GPU-").replace("-", "")


def used_gpus(step: Path) -> set[str]:
    """The hex digits of their UUIDs."""
    return {path.stem for path in step.glob("*.gpu")}


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def process_state(pid: int) -> str:
    """Linux's letter for it. One that has gone counts as a zombie."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1].decode()
    except OSError:
        return "Z"


def is_running(pid: int) -> bool:
    return process_state(pid) != "Z"


@dataclass(frozen=True)
class Mailbox:
    path: Path

    def post(self, order: Order) -> None:
        self.path.mkdir(exist_ok=True)
        write_whole(self.path / ORDER, [order.encoded()])

    def order(self) -> Order | None:
        try:
            return Order(**json.loads((self.path / ORDER).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def has(self, gpu: str, state: str) -> bool:
        return os.path.exists(self.path / f"{gpu}.{state}")

    def set(self, gpu: str, state: str, text: str = "") -> bool:
        """False if the folder has gone, or the disk is full."""
        with contextlib.suppress(OSError):
            write_whole(self.path / f"{gpu}.{state}", [text.encode()])
            return True
        return False

    def clear(self, gpu: str, state: str) -> bool:
        """Whether it had been set."""
        with contextlib.suppress(OSError):
            (self.path / f"{gpu}.{state}").unlink()
            return True
        return False

    def text(self, gpu: str, state: str) -> str:
        """Empty if it is not set."""
        with contextlib.suppress(OSError):
            return (self.path / f"{gpu}.{state}").read_text(errors="replace")
        return ""

    def number(self, gpu: str, state: str) -> float:
        """The text of that state, or 0."""
        with contextlib.suppress(ValueError):
            return float(self.text(gpu, state))
        return 0

    def suggest_period(self, gpu: str, seconds: float) -> None:
        if seconds != self.number(gpu, "period"):
            self.set(gpu, "period", repr(seconds))

    def note_draw(self, gpu: str, draw: Draw) -> bool:
        return self.set(gpu, "draw", json.dumps(draw))

    def draw(self, gpu: str) -> Draw | None:
        with contextlib.suppress(ValueError, TypeError):
            return Draw(*json.loads(self.text(gpu, "draw")))
        return None

    def failure(self, gpu: str) -> str | None:
        for name in (gpu, "all"):
            with contextlib.suppress(OSError):
                return (self.path / f"{name}.failed").read_text()
        return None

    def is_open(self, known: Order) -> bool:
        """`known` stands in for an order that has vanished, until the launcher restores it."""
        pids = (self.order() or known).pids
        return self.path.exists() and not self.has("all", "ended") and any(map(is_running, pids))

    def sample_files(self, gpu: str, after: float = 0, until: float = math.inf) -> list[Path]:
        """Those that may have samples between these times, in order."""
        paths = sorted(self.path.glob(f"{gpu}.{'[0-9]' * 20}.samples"))
        starts = [int(path.suffixes[0][1:]) / 1e6 for path in paths]
        return paths[max(bisect_right(starts, after) - 1, 0) : bisect_right(starts, until)]

    def sampled_until(self, gpu: str, counters: int) -> float:
        """The end of the latest sample, or 0."""
        size = 8 * (LEADING_COLUMNS + counters)
        with (
            contextlib.suppress(OSError, IndexError, struct.error),
            self.sample_files(gpu)[-1].open("rb") as file,
        ):
            file.seek((file.seek(0, os.SEEK_END) // size - 1) * size)
            return float(struct.unpack("2d", file.read(16))[1])
        return 0

    def sample_file(self, gpu: str, start: float) -> Path:
        return self.path / f"{gpu}.{round(start * 1e6):020}.samples"

    def link_journals_of(self, other: Mailbox) -> None:
        """They say which of a shared GPU's work is not ours, even once their folder has gone."""
        with contextlib.suppress(OSError):
            for path in other.path.parent.glob("*.journal*"):
                link = self.path / f"{path.parents[1].name}.{path.name}"
                if not link.exists():
                    link.hardlink_to(path)

    def neighbours(self, gpu: str | None = None) -> list[Mailbox]:
        """Those of this user's runs, this one among them; with a GPU, of those that use it."""
        found = []
        step, run = self.path.parent, self.path.parent.parent
        sign = f"{gpu}.wanted" if gpu else ORDER
        for path in run.parent.glob(f"perfctr-*/{step.name}/{MAILBOX}/{sign}"):
            with contextlib.suppress(OSError):
                if path.parents[2].lstat().st_uid == os.geteuid():
                    found.append(Mailbox(path.parent))
        return found
