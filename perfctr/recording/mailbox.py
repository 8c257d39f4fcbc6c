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

MAILBOX = "sampler"
LEADING_COLUMNS = 3  # a sample's start and end in seconds, and the processes that NVML lists


@dataclass
class Order:
    """What a run wants of the sampler. GPUs go by their UUID's 32 hex digits."""

    counters: dict[str, list[str]]  # by GPU
    period: float
    chips: dict[str, str]
    with_opcodes: bool  # whether flops are worked out from the pipes' counts
    pids: list[int] = field(default_factory=list)  # it is void once all of these have ended


def hex_digits(uuid: str) -> str:
    return uuid.removeprefix("GPU-").replace("-", "")


def write_whole(path: Path, parts: Iterable[bytes]) -> None:
    draft = path.with_name(f"{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            file.writelines(parts)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def is_running(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return False


@dataclass(frozen=True)
class Mailbox:
    path: Path

    def post(self, order: Order) -> None:
        self.path.mkdir(exist_ok=True)
        write_whole(self.path / "order.json", [json.dumps(asdict(order)).encode()])

    def order(self) -> Order | None:
        try:
            return Order(**json.loads((self.path / "order.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None

    def has(self, gpu: str, state: str) -> bool:
        return os.path.exists(self.path / f"{gpu}.{state}")

    def set(self, gpu: str, state: str, text: str = "") -> None:
        with contextlib.suppress(OSError):  # the folder has gone, or the disk is full
            write_whole(self.path / f"{gpu}.{state}", [text.encode()])

    def failure(self, gpu: str) -> str | None:
        for name in (gpu, "all"):
            with contextlib.suppress(OSError):
                return (self.path / f"{name}.failed").read_text()
        return None

    def is_open(self) -> bool:
        order = self.order()
        return bool(order and not self.has("all", "ended") and any(map(is_running, order.pids)))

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
        sign = f"{gpu}.wanted" if gpu else "order.json"
        for path in run.parent.glob(f"perfctr-*/{step.name}/{MAILBOX}/{sign}"):
            with contextlib.suppress(OSError):
                if path.parents[2].lstat().st_uid == os.geteuid():
                    found.append(Mailbox(path.parent))
        return found
