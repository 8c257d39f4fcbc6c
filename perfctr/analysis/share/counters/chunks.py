"""Folds one GPU's PM samples into its users' sums, a chunk at a time, after which they can go."""

import contextlib
import math
import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from perfctr.analysis.probe.code import Cubins
from perfctr.analysis.probe.known import Kernels, fold_mixes
from perfctr.analysis.probe.listing import listed_beside
from perfctr.analysis.probe.pipes import WARP
from perfctr.analysis.share.counters.by_call import describe_calls
from perfctr.analysis.share.counters.chunk_fit import ChunkFit
from perfctr.analysis.share.counters.far_offset import SCRAP, Placing
from perfctr.analysis.share.counters.heaviest import note_heaviest
from perfctr.analysis.share.counters.period import TOLERANCE, next_period, shortened
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.share.counters.sharing import Sampled, Sharing
from perfctr.analysis.share.counters.sums import drop_before
from perfctr.analysis.share.counters.work import listing_of
from perfctr.analysis.share.users import User
from perfctr.analysis.state.gpu import GpuWork
from perfctr.analysis.state.samples import FINEST, SamplerState
from perfctr.groups.sampler import chip_table
from perfctr.model.intervals import Array
from perfctr.recording.mailbox import LEADING_COLUMNS, Mailbox, Order
from perfctr.recording.samples import read_samples

# Enough for the fit to tell short calls apart, unless the work would wait too long for its samples.
CHUNK_SECONDS, CHUNK_SAMPLES, LONGEST_CHUNK = 8.0, 16_000, 32.0
STEADY_SAMPLES = 9  # a period has changed if most of so many samples in a row say so
CHUNK_SPANS = 50_000  # the fit takes about 1 kB for each
SHORTEST_GAP = FINEST / 2  # less than this between two samples is part of the later one
LOOK_EVERY = 2.0  # seconds, at the lengths of the calls that wait for a chunk
RESTART = 0.05  # after a longer gap the sampler may have restarted, with another clock offset
MOST_THREADS = 8
SPARE = 0.5  # of a chunk: so much more must have come, so that the last one is not too short
AHEAD = 1.0  # seconds that must have come after a chunk, for it to be folded on trial


def with_gaps(rows: Array, began: float, ended: float) -> Samples:
    """With a row of NaN wherever the timestamps do not join, from `began` to `ended`."""
    before = np.append(began, rows[:, 1])
    after = np.append(rows[:, 0], max(ended, before[-1]))
    gaps = np.flatnonzero(after - before > SHORTEST_GAP)
    lost = np.full((len(gaps), rows.shape[1]), np.nan)
    lost[:, 0], lost[:, 1] = before[gaps], after[gaps]
    rows = np.insert(rows, gaps, lost, axis=0)
    ends = np.maximum.accumulate(rows[:, 1])
    return Samples(np.append(rows[:1, 0], ends[:-1]), ends, rows[:, LEADING_COLUMNS:])


def _periods(rows: Array) -> Array:
    """Around each sample. CUPTI hands a few over in two parts, which are shorter."""
    lengths = np.pad(rows[:, 1] - rows[:, 0], STEADY_SAMPLES // 2, "reflect")
    around = np.sort(np.lib.stride_tricks.sliding_window_view(lengths, STEADY_SAMPLES))
    return around[:, STEADY_SAMPLES // 2]


class Trial(NamedTuple):
    """A chunk that has been folded before it was due."""

    after: float  # the samples up to here belong to earlier chunks
    began: float
    ended: float

    @property
    def due(self) -> float:
        return self.began + CHUNK_SECONDS * (1 + SPARE)


class SampleFold:
    def __init__(self, box: Mailbox, order: Order, gpu: str, state: SamplerState) -> None:
        self._box, self._gpu, self._state = box, gpu, state
        table = chip_table(order.chips[gpu], order.tested.get(order.chips[gpu]))
        self.sampled = Sampled(
            order.counters[gpu], table, order.with_opcodes, state, order.with_power
        )
        self._cubins = Cubins(box.path.parent, self.sampled.table)
        self._next_look = 0.0

    def delivered(self) -> float:
        return self._box.sampled_until(self._gpu, len(self.sampled.counters))

    def kernels(self, user: User) -> Kernels:
        return Kernels(self._cubins, user.process.facts, user.work.samples)

    def fold(self, users: list[User], known_until: float, last: bool) -> None:
        """All whole chunks up to that time, and if it is the `last` time, the rest too."""
        self._fold_chunks(users, known_until, last)
        # A chunk of coarse samples is long, and short calls should not have to wait for its end.
        state, waiting = self._state, sum(len(user.work.samples.spans) for user in users)
        if (
            state.period > FINEST
            and waiting
            and known_until > max(self._next_look, state.until + LOOK_EVERY)
        ):
            state.period = shortened(state.choice, state.period, self.sampled.suited_period(users))
            self._next_look = known_until + LOOK_EVERY

    def _next_chunk(self, active: list[User]) -> tuple[float, float, list[float]]:
        """Its start and length, and the ends of the last span and listed kernel that wait."""
        marked = _ends([user.work for user in active])
        listed = _ends([each.work for each in map(listing_of, active) if each])
        began = max(self._state.until, min(map(_first_unfolded, active)))
        # Spans and listed kernels are fitted one after the other, so each may fill a chunk.
        full = (each[CHUNK_SPANS] for each in (marked, listed) if len(each) > CHUNK_SPANS)
        length = min(self._chunk_seconds(), min(full, default=math.inf) - began)
        return began, length, [*marked[-1:], *listed[-1:]]

    def trial(self, users: list[User], known_until: float) -> Trial | None:
        """The next chunk, if it has all of its samples but may yet turn out to be part of the last.
        Only the finest samples are slow enough to fold for that to matter."""
        if self._state.period > FINEST or not (active := _active(users)):
            return None
        began, length, _ = self._next_chunk(active)
        if length != CHUNK_SECONDS or began + length + AHEAD > known_until:
            return None
        rows = self._chunk(self._state.until, began, began + length, AHEAD)[0]
        return Trial(self._state.until, began, float(rows[-1, 1])) if len(rows) else None

    def fold_on_trial(self, users: list[User], trial: Trial) -> None:
        rows, _ = self._read(trial.began, trial.began + CHUNK_SECONDS, AHEAD)
        self._fold_chunk(_active(users), rows, trial.began, -math.inf, 1)

    def confirms(self, trial: Trial) -> bool:
        """Once it is due: whether `fold` would have ended that chunk in the same place."""
        until = trial.began + CHUNK_SECONDS
        rows = self._chunk(trial.after, trial.began, until, trial.due - until)[0]
        return bool(len(rows) and rows[-1, 1] == trial.ended)

    def _fold_chunks(self, users: list[User], known_until: float, last: bool) -> None:
        state = self._state
        for user in (user for user in users if len(user.work.samples.openers) > (not last)):
            fold_mixes(
                user.work.samples, self.kernels(user), len(self.sampled.table.instructions), last
            )
        while active := _active(users):
            began, length, ends = self._next_chunk(active)
            if known_until == math.inf and not any(u.work.attached and u.running for u in active):
                known_until = max(ends)
            # Each thread holds a fit's memory, so they are only for when someone waits.
            behind = known_until > began + 2 * length * (1 + SPARE)
            hurry = behind or not any(user.running for user in active)
            threads = min(len(os.sched_getaffinity(0)), MOST_THREADS) if hurry else 1
            if length > 0 and began + length * (1 + SPARE) < known_until < math.inf:
                rows, _ = self._read(began, began + length, length * SPARE)
                self._fold_chunk(
                    active, rows, began, -math.inf if len(rows) else began + length, threads
                )
            elif last and ends:
                rows, changes = self._read(began, max(ends) + SPARE, 0)
                self._fold_chunk(active, rows, began, -math.inf if changes else max(ends), threads)
                if not changes:
                    return
            else:
                return
        if known_until < math.inf:
            state.until = max(state.until, known_until // CHUNK_SECONDS * CHUNK_SECONDS)

    def _chunk_seconds(self) -> float:
        """A long chunk is not waited for once the sampler has gone back to a shorter period."""
        period, count = self._state.sampled_every, len(self.sampled.counters)
        if period > TOLERANCE * max(self._state.period, FINEST):
            latest = read_samples(self._box.sample_files(self._gpu)[-1:], count)
            period = min(period, _periods(latest)[-1]) if len(latest) else period
        return min(max(CHUNK_SAMPLES * period, CHUNK_SECONDS), LONGEST_CHUNK)

    def _cut_short(self, rows: Array) -> Array:
        """A sample that CUPTI hands over in two parts can lack most TPCs' counts. The threads are
        counted elsewhere, so it then has more of them than its warps can hold."""
        table, names = self.sampled.table, self.sampled.counters
        if not {table.warp_instructions, table.thread_instructions} <= set(names):
            return np.zeros(len(rows), bool)
        warps, threads = (
            rows[:, LEADING_COLUMNS + names.index(name)]
            for name in (table.warp_instructions, table.thread_instructions)
        )
        return np.asarray(threads > WARP * (warps + table.stray_warps))

    def _read(self, began: float, until: float, spare: float) -> tuple[Array, bool]:
        """The next `_chunk`. It notes the period that follows."""
        rows, changes, period = self._chunk(self._state.until, began, until, spare)
        self._state.sampled_every = period or self._state.sampled_every
        return rows, changes

    def _chunk(
        self, after: float, began: float, until: float, spare: float
    ) -> tuple[Array, bool, float]:
        """A chunk's samples, whether they end at a change of period or at a restart, and the period
        after them. They go on for up to `spare` seconds to reach a change, so that no scrap of a
        chunk is left before it."""
        after, count = max(after, began - SPARE), len(self.sampled.counters)
        rows = read_samples(self._box.sample_files(self._gpu, after, until + spare), count)
        middles = (rows[:, 0] + rows[:, 1]) / 2
        rows = rows[(middles > after) & (middles <= until + spare) & ~self._cut_short(rows)]
        if not (size := np.count_nonzero(rows[:, 0] + rows[:, 1] <= 2 * until)):
            return rows[:0], False, 0
        periods = _periods(rows)
        changes = np.abs(np.log(periods / periods[0])) > np.log(TOLERANCE)
        changes[SCRAP:] |= (rows[1:, 0] - rows[:-1, 1] > RESTART)[SCRAP - 1 :]
        changed = np.flatnonzero(changes)
        size = changed[0] if len(changed) else size
        return rows[:size], bool(len(changed)), float(periods[min(size, len(rows) - 1)])

    def _fold_chunk(
        self, users: list[User], rows: Array, began: float, ended: float, threads: int
    ) -> None:
        """It ends with the last of the `rows`, or with a gap from there until `ended`."""
        state, count = self._state, len(self.sampled.counters)
        listings = list(map(listing_of, users))
        note_heaviest(state.heaviest, rows[:, 0], rows[:, 1], rows[:, LEADING_COLUMNS:])
        if not len(rows):
            rows = np.full((1, LEADING_COLUMNS + count), np.nan)
            rows[0, :LEADING_COLUMNS] = began, max(ended, began), -1
        samples, listed = with_gaps(rows, began, ended), rows[:, [0, 2]]
        kernels = [self.kernels(user) if user.own else None for user in users]
        fit = ChunkFit(Sharing(self.sampled, users, kernels, threads), samples, listed)
        placing = fit.add_to_sums(Placing(state.offset, state.rivals))
        state.offset, state.rivals = placing.offset, placing.rivals
        describe_calls(self.sampled, samples, fit.foreign, [user.work.log for user in users])
        if seconds := fit.working_seconds():
            suited = FINEST if fit.new_kernels else self.sampled.suited_period(users)
            state.period = next_period(state.choice, state.period, suited, seconds)
        if any(listing and len(listing.work.samples.spans) for listing in listings):
            views = list(map(_by_kernel, users))
            fit = ChunkFit(
                Sharing(self.sampled, views, kernels, threads, by_kernel=True), samples, listed
            )
            fit.add_to_sums(placing)
            for listing, view in zip(listings, views, strict=True):
                if listing:
                    own, folded = listing.work.samples, view.work.samples
                    own.rows, own.likes = folded.rows, folded.likes
                    drop_before(own, samples.ends[-1], count)
        state.until = float(samples.ends[-1])
        for user in users:
            drop_before(user.work.samples, state.until, count)

    def delete_folded_files(self) -> None:
        for path in self._box.sample_files(self._gpu, until=self._state.until)[:-1]:
            with contextlib.suppress(OSError):
                path.unlink()


def _active(users: list[User]) -> list[User]:
    return [u for u in users if len(u.work.samples.spans) or (u.work.attached and u.running)]


def _ends(works: list[GpuWork]) -> Array:
    """Of the spans that wait for samples, in order."""
    return np.sort(np.concatenate([[], *(work.samples.spans["end"] / 1e9 for work in works)]))


def _by_kernel(user: User) -> User:
    """A copy for a second fit, with listed kernels in place of their spans."""
    if listing := listing_of(user):
        return replace(user, work=listed_beside(listing, user.work), running=False)
    samples = replace(user.work.samples, traced=user.work.samples.traced[:0])
    return replace(user, work=replace(user.work, samples=samples))


def _first_unfolded(user: User) -> float:
    spans = user.work.samples.spans
    return float((spans["end"] - spans["duration"]).min(initial=user.work.reached) / 1e9)
