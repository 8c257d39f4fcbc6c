"""The fold: turns the recordings of one run of the program into sums, oldest first.

It runs beside the program and stores its sums in a checkpoint, after which the recordings behind
them are deleted. Whoever makes a result takes up from that checkpoint.

A process that has ended is retired once its work has had its samples. Its readings then join those
of the others that have, and its journal is deleted.

A chunk of samples is due only when half as much again has come. So that less is left for the end,
it can be folded before then, on trial. Nothing is stored until the trial has been confirmed.
"""

import heapq
import math
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from perfctr.analysis.fold.journals import Journal, Journals
from perfctr.analysis.fold.memory import fold_card_memory
from perfctr.analysis.fold.process import drop_open_calls, finish_process, fold_trace, read_journal
from perfctr.analysis.fold.resets import forget_power, retire_reset_regions
from perfctr.analysis.fold.retired import retire
from perfctr.analysis.readings.pipe_factors import PipeFactors
from perfctr.analysis.readings.reader import ProcessReader
from perfctr.analysis.readings.sampler import SamplerRecord
from perfctr.analysis.readings.summary import thin_summary
from perfctr.analysis.share.energy.chunks import fold_power, read_power
from perfctr.analysis.share.users import User
from perfctr.analysis.state.calls import NEVER
from perfctr.analysis.state.facts import Note
from perfctr.analysis.state.run import Sums
from perfctr.analysis.state.samples import SamplerState
from perfctr.analysis.wanted import Wanted
from perfctr.groups.model import GPM_FLOP_NAMES, MEMORY_NAMES, sensors_needed
from perfctr.nvidia.driver import uuid_text
from perfctr.nvidia.failure import VendorError
from perfctr.recording import checkpoint
from perfctr.recording.folder import POWER, RunFolder

if TYPE_CHECKING:  # it needs SciPy, which is slow to load
    from perfctr.analysis.share.counters.chunks import SampleFold, Trial

LAG = 1.0  # seconds, within which every source writes what it has seen
GRACE = 5.0  # after this long, a span that has not ended is folded as far as it has got
LONGEST_HOLD = 60.0  # for spans that may be late. After that, the GPU's work is no region's


class Fold:
    def __init__(self, folder: RunFolder, step: int) -> None:
        self._folder, self._path, self.manifest = folder, folder.step(step), folder.manifest
        self.order = folder.mailbox.order() if step == 0 and not folder.manifest.timeline else None
        self._sensors = sensors_needed(folder.groups) if step == 0 else set()
        sampled = (
            [uuid_text(bytes.fromhex(gpu)) for gpu in self.order.counters] if self.order else []
        )
        stretches = folder.manifest.stretches * (step == 0)
        self.wanted = Wanted(folder.manifest.steps[step], sampled, bool(self._sensors), stretches)
        self.wanted.sliced = folder.manifest.sliced and step == 0
        self.wanted.lines = folder.manifest.selection.lines and len(folder.manifest.steps) == 1
        self.wanted.replay = folder.manifest.replay
        self.wanted.kernel_times = bool(self._sensors & GPM_FLOP_NAMES)
        self.wanted.with_memory = bool(self._sensors & MEMORY_NAMES)
        self.wanted.paging = step == 0 and any(group.needs_paging for group in folder.groups)
        self.sums = checkpoint.load(self._path / checkpoint.NAME, Sums)
        self._journals = Journals(folder, step, self.sums, self.order is not None)
        self._saved = () if self.sums.leaving else self._progress()
        self.trials: dict[str, Trial] = {}  # by UUID

    @cached_property
    def samplers(self) -> "dict[str, SampleFold]":
        """By UUID."""
        if not self.order:
            return {}
        from perfctr.analysis.share.counters.chunks import SampleFold

        states = {
            gpu: self.sums.samplers.setdefault(gpu, SamplerState()) for gpu in self.order.counters
        }
        folds = (SampleFold(self._folder.mailbox, self.order, *each) for each in states.items())
        return dict(zip(self.wanted.sampled, folds, strict=True))

    @property
    def _sampler_states(self) -> dict[str, SamplerState]:
        return {uuid_text(bytes.fromhex(gpu)): own for gpu, own in self.sums.samplers.items()}

    def _users(self, uuid: str, ended: bool) -> list[User]:
        return [
            User(
                process,
                work,
                own,
                not process.reader.at_end or not (ended or process.has_ended()),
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
                under_way = min(read - GRACE, process.certain_until(work) / 1e9)
                read = min(read, max(work.reached / 1e9, under_way, read - LONGEST_HOLD))
            if work and (pending := process.pending.gpus.get(work.index)):
                read = min(read, max(pending.first_listed / 1e9, read - GRACE))
            moments.append(read)
        return min(moments)

    def _sampled_until(self, uuid: str, now: float) -> float:
        delivered = max(self.samplers[uuid].delivered(), now - GRACE)
        return min(self._known_until(uuid, now), delivered)

    def _fold_samples(self, now: float, last: bool = False) -> None:
        ended, power = now == math.inf, self.sums.power
        used = {g.uuid for process in self.sums.processes.values() for g in process.gpus.values()}
        for uuid in used & {*self.wanted.sampled} if ended else self.wanted.sampled:
            self.samplers[uuid].fold(self._users(uuid, ended), self._sampled_until(uuid, now), last)
        for process in self.sums.processes.values() if self.wanted.with_memory else ():
            fold_card_memory(process, power)
        for uuid in {*power.cards, *used} if self._sensors else ():
            users = [user for user in self._users(uuid, ended) if user.own]
            sampler, known_until = self._sampler_states.get(uuid), self._known_until(uuid, now)
            fold_power(power, uuid, users, self._sensors, sampler, known_until, last)

    def _read(self, journal: Journal, now: float) -> None:
        process = journal.process
        wanted = self.wanted if journal.own else Wanted(sampled=self.wanted.sampled)
        complete = now < math.inf and self._journals.is_complete(journal)  # before the last read
        read_journal(process, journal.path, wanted)
        if process.facts.reset_regions():
            names = retire_reset_regions(process)
            for uuid, card in self.sums.power.cards.items():
                forget_power(card, names if journal.own and process.on(uuid) else set())
        read = int(min(now * 1e9, NEVER)) if process.reader.at_end else process.reached
        fold_trace(process, read, wanted)
        if complete and process.reader.at_end:
            finish_process(process, wanted)
            self._retire_if_folded(journal)

    def reader(self, sampler: SamplerRecord, describe: Callable[[Note], str]) -> ProcessReader:
        """For the processes that have been folded to their ends."""
        return ProcessReader(
            self.manifest,
            self.wanted,
            sampler,
            lambda uuid: self.samplers.get(uuid),
            describe,
            PipeFactors(self._path) if self.wanted.kernel_times else None,
        )

    @cached_property
    def _reader(self) -> ProcessReader:
        """It only quotes a vendor's failure. The result's warning will have the cause."""
        sampler = SamplerRecord(self._folder.mailbox, str)
        return self.reader(sampler, lambda note: str(VendorError(note.text, note.code)))

    def _retire_if_folded(self, journal: Journal) -> None:
        _, process, own = journal
        if not process.ended or process.awaits_samples:
            return
        self._journals.remove(journal)
        if not own:
            return
        for work in (work for work in process.gpus.values() if work.uuid in self.samplers):
            # No samples are left for it, so this folds only its last patched launch.
            self.samplers[work.uuid].fold([User(process, work, True, False)], math.inf, True)
        drop_open_calls(process)
        retired, most = self.sums.retired, self.wanted.most_stretches
        retire(retired, process, self._reader.read(process), most)
        thin_summary(retired.summary, self.sums.processes.values(), most)

    def advance(self, now: float) -> Iterator[None]:
        """Reads up to that time, and yields after each chunk. The stream that is furthest behind
        comes first, so that none piles up in memory while it waits for another."""
        for journal in self._journals.new():
            if now < math.inf:  # a short process then goes before the next one comes
                self._read(journal, now)
                if journal.process.reader.at_end:
                    self._read(journal, now)
                yield
        journals, power = self._journals.known(), self.sums.power
        power.reader.at_end = not self._sensors
        unread = []
        for at, (_, process, _) in enumerate(journals):
            process.reader.at_end = process.ended
            unread += [(process.reached, at)] * (not process.ended)
        heapq.heapify(unread)
        while True:
            behind, few = journals[unread[0][1]] if unread else None, len(unread) < 2
            reached = unread[0][0] / 1e9 if unread else math.inf
            if not power.reader.at_end and power.reader.reached <= min(reached, now):
                read_power(power, self._folder.path / POWER)
            elif behind and (reached < now or now == math.inf):
                self._read(behind, now)
                _, at = heapq.heappop(unread)
                if not behind.process.reader.at_end:
                    heapq.heappush(unread, (behind.process.reached, at))
            else:
                break
            if few or (behind and not behind.process.reader.at_end):
                self._fold_samples(now)
                yield
        self._fold_samples(now)
        for journal in self._journals.known() if now < math.inf else ():
            self._retire_if_folded(journal)
        yield

    def fold_ahead(self, now: float) -> Iterator[float]:
        """After `advance` and `save`. Before each chunk, it yields when all on trial are due."""
        for uuid in () if self.trials else self.wanted.sampled:
            sampler, users = self.samplers[uuid], self._users(uuid, False)
            if trial := sampler.trial(users, self._sampled_until(uuid, now)):
                self.trials[uuid] = trial
                yield max(each.due for each in self.trials.values())
                sampler.fold_on_trial(users, trial)

    def judge_trials(self, now: float, ending: bool) -> bool:
        """Ends those that are due, or if the run is `ending`, that its work has outlasted.
        If it returns False, one has failed, and this fold must be given up."""
        for uuid, trial in list(self.trials.items()):
            reached = [user.work.reached / 1e9 for user in self._users(uuid, False) if ending]
            sampled = min(max(reached, default=0), self.samplers[uuid].delivered())
            if max(sampled, self._sampled_until(uuid, now)) > trial.due:
                if not self.samplers[uuid].confirms(trial):
                    return False
                del self.trials[uuid]
        return True

    def finish(self) -> Sums:
        """Folds the rest, as if the program had ended, and stores nothing."""
        for _ in self.advance(math.inf):
            pass
        for process in self.sums.processes.values():
            finish_process(process, self.wanted)
        self._fold_samples(math.inf, last=True)
        for process in self.sums.processes.values():
            drop_open_calls(process)
        return self.sums

    def _progress(self) -> tuple[float, ...]:
        """It changes when there is more to delete."""
        processes = (*self.sums.processes.values(), *self.sums.neighbours.values())
        files = sum(process.reader.file for process in processes) + self.sums.power.reader.file
        retired = self.sums.retired.count, len(self.sums.leaving)
        return files, *retired, *(state.until for state in self.sums.samplers.values())

    def _delete_folded(self) -> None:
        self._journals.delete_folded()
        self.sums.power.reader.delete_read_files(self._folder.path / POWER)
        for sampler in self.samplers.values():
            sampler.delete_folded_files()
        self._saved = self._progress()

    @property
    def is_saved(self) -> bool:
        return self._progress() == self._saved

    def save(self) -> None:
        if not self.trials and not self.is_saved:
            checkpoint.save(self._path / checkpoint.NAME, self.sums, self._delete_folded)


def fold_rest(folder: RunFolder, step: int) -> Fold:
    """Of a run that has ended, or one under way."""
    with checkpoint.reading(folder.step(step) / checkpoint.NAME):
        fold = Fold(folder, step)
        fold.finish()
    return fold
