"""The fold: turns the recordings of one run of the program into sums, oldest first.

It runs beside the program and stores its sums in a checkpoint, after which the recordings behind
them are deleted. Whoever makes a result takes up from that checkpoint.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from perfctr.analysis.counters.sums import SamplerState
from perfctr.analysis.energy.fold import PowerFold
from perfctr.analysis.gpu import Wanted
from perfctr.analysis.process import Process
from perfctr.analysis.regions.calls import NEVER
from perfctr.analysis.users import User
from perfctr.groups.model import sensors_needed
from perfctr.nvidia.driver import uuid_text
from perfctr.recording import checkpoint
from perfctr.recording.folder import POWER, RunFolder
from perfctr.recording.mailbox import is_running

if TYPE_CHECKING:  # it needs SciPy, which is slow to load
    from perfctr.analysis.counters.fold import SampleFold

LAG = 1.0  # seconds, within which every source writes what it has seen
GRACE = 5.0  # after this long, a span that has not ended is folded as far as it has got


@dataclass
class Sums:
    processes: dict[str, Process] = field(default_factory=dict)  # by the names of their journals
    neighbours: dict[str, Process] = field(default_factory=dict)  # of other runs on these GPUs
    samplers: dict[str, SamplerState] = field(default_factory=dict)  # by GPU
    power: PowerFold = field(default_factory=PowerFold)


class Fold:
    def __init__(self, folder: RunFolder, step: int) -> None:
        self._folder, self._path = folder, folder.step(step)
        self.order = folder.mailbox.order() if step == 0 and not folder.manifest.timeline else None
        self._sensors = sensors_needed(folder.groups) if step == 0 else set()
        sampled = (
            [uuid_text(bytes.fromhex(gpu)) for gpu in self.order.counters] if self.order else []
        )
        stretches = folder.manifest.stretches * (step == 0)
        self.wanted = Wanted(folder.manifest.steps[step], sampled, bool(self._sensors), stretches)
        self.wanted.sliced = folder.manifest.sliced and step == 0
        self.wanted.replay = folder.manifest.replay
        self.sums = checkpoint.load(self._path / checkpoint.NAME, Sums)
        self._saved = self._progress()

    @cached_property
    def samplers(self) -> "dict[str, SampleFold]":
        """By UUID."""
        if not self.order:
            return {}
        from perfctr.analysis.counters.fold import SampleFold

        states = {
            gpu: self.sums.samplers.setdefault(gpu, SamplerState()) for gpu in self.order.counters
        }
        folds = (SampleFold(self._folder.mailbox, self.order, *each) for each in states.items())
        return dict(zip(self.wanted.sampled, folds, strict=True))

    def _new_process(self) -> Process:
        if self._folder.manifest.format > 1:
            return Process()
        from perfctr.analysis.format1.process import Format1Process

        return Format1Process()

    def _journals(self) -> list[tuple[Path, Process, Wanted]]:
        of_others = Wanted(sampled=self.wanted.sampled)
        places = [(self._path, self.sums.processes, self.wanted)]
        places += [(self._folder.mailbox.path, self.sums.neighbours, of_others)] * bool(self.order)
        for folder, known, _ in places:
            for path in sorted(folder.glob("*.journal")):
                if path.name not in known:
                    known[path.name] = self._new_process()
        return [(at / name, p, wanted) for at, known, wanted in places for name, p in known.items()]

    def _users(self, uuid: str, ended: bool) -> list[User]:
        return [
            User(
                process,
                work,
                own,
                not process.reader.at_end or (not ended and is_running(process.reader.pid)),
            )
            for own, known in ((True, self.sums.processes), (False, self.sums.neighbours))
            for process in known.values()
            if (work := process.on(uuid))
        ]

    def _known_until(self, uuid: str, now: float) -> float:
        """The time up to which all work on that GPU has been read."""
        moments = [now - LAG]
        for process in (*self.sums.processes.values(), *self.sums.neighbours.values()):
            read = now - LAG if process.reader.at_end else process.reached / 1e9
            if (work := process.on(uuid)) and work.attached:
                read = min(read, max(work.reached / 1e9, read - GRACE))
            if work and (pending := process.pending.gpus.get(work.index)):
                read = min(read, max(pending.first_listed / 1e9, read - GRACE))
            moments.append(read)
        return min(moments)

    def _fold_samples(self, now: float, last: bool = False) -> None:
        ended, power = now == math.inf, self.sums.power
        used = {g.uuid for process in self.sums.processes.values() for g in process.gpus.values()}
        for uuid in used & {*self.wanted.sampled} if ended else self.wanted.sampled:
            known = min(
                self._known_until(uuid, now), max(self.samplers[uuid].delivered(), now - GRACE)
            )
            self.samplers[uuid].fold(self._users(uuid, ended), known, last)
        for uuid in {*power.cards, *used} if self._sensors else ():
            users = [user for user in self._users(uuid, ended) if user.own]
            power.fold(uuid, users, self._sensors, self._known_until(uuid, now), last)

    def advance(self, now: float) -> Iterator[None]:
        """Reads up to that time, and yields after each chunk. The stream that is furthest behind
        comes first, so that none piles up in memory while it waits for another."""
        journals, power = self._journals(), self.sums.power
        power.reader.at_end = not self._sensors
        for _, process, _ in journals:
            process.reader.at_end = False
        while True:
            unread = [each for each in journals if not each[1].reader.at_end]
            behind = min(unread, key=lambda each: each[1].reached, default=None)
            reached = behind[1].reached / 1e9 if behind else math.inf
            if not power.reader.at_end and power.reader.reached <= min(reached, now):
                power.read(self._folder.path / POWER)
            elif behind and (reached < now or now == math.inf):
                path, process, wanted = behind
                process.read(path, wanted)
                read = int(min(now * 1e9, NEVER)) if process.reader.at_end else process.reached
                process.fold_trace(read, wanted)
            else:
                break
            if len(unread) < 2 or (behind and not behind[1].reader.at_end):
                self._fold_samples(now)
                yield
        self._fold_samples(now)
        yield

    def finish(self) -> Sums:
        """Folds the rest, as if the program had ended, and stores nothing."""
        for _ in self.advance(math.inf):
            pass
        for process in self.sums.processes.values():
            process.finish(self.wanted)
        self._fold_samples(math.inf, last=True)
        for process in self.sums.processes.values():
            process.drop_open_calls()
        return self.sums

    def _progress(self) -> tuple[float, ...]:
        """It changes when there is more to delete."""
        processes = (*self.sums.processes.values(), *self.sums.neighbours.values())
        files = sum(process.reader.file for process in processes) + self.sums.power.reader.file
        return files, *(state.until for state in self.sums.samplers.values())

    def _delete_folded(self) -> None:
        for path, process, _ in self._journals():
            process.reader.delete_read_files(path)
        self.sums.power.reader.delete_read_files(self._folder.path / POWER)
        for sampler in self.samplers.values():
            sampler.delete_folded_files()
        self._saved = self._progress()

    def save(self) -> None:
        if self._progress() != self._saved:
            checkpoint.save(self._path / checkpoint.NAME, self.sums, self._delete_folded)

    def keep_up(self, period: float) -> None:
        """Folds what there is by now, and stores the sums at most once in each period."""
        due = time.monotonic() + period
        for _ in self.advance(time.monotonic()):
            if time.monotonic() > due:
                self.save()
                due = time.monotonic() + period
        self.save()


def fold_rest(folder: RunFolder, step: int) -> Fold:
    """Of a run that has ended, or one under way."""
    with checkpoint.reading(folder.step(step) / checkpoint.NAME):
        fold = Fold(folder, step)
        fold.finish()
    return fold
