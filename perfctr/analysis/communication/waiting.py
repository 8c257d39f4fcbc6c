"""How long each call waited for a peer that was late, and for which."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from perfctr.analysis.communication import clocks, functions
from perfctr.analysis.communication.job import Job
from perfctr.analysis.communication.trace import NEVER
from perfctr.analysis.communication.values import IN_KERNELS, LABELS, TIME, WAIT
from perfctr.model.communication import Communication, Straggler
from perfctr.model.errors import UsageError
from perfctr.model.intervals import Array
from perfctr.model.result import Region
from perfctr.model.value import Value, estimated, exact, leaving_out, unavailable
from perfctr.recording import records as r

NOTABLE = 0.01  # of all ranks' time: less waiting than this names no straggler
NEARLY_ALL = 0.8  # of the time that a rank lost, which makes an inner region the place to look
UNMODELLED = "some calls are only timed, and any part of their time may be waiting"
CUT = "the trace lacks the last calls, which are taken to wait as much as the earlier ones"


class Waits:
    """For each of a job's calls, in nanoseconds. `awaited` is a rank, or -1."""

    def __init__(self, job: Job) -> None:
        self._job, (ahead, doubts) = job, clocks.offsets(job)
        rank = job.rank_of.calls
        self.starts, self.ends = (job.calls[edge] - ahead[rank] for edge in ("start", "end"))
        self.lengths = np.maximum(self.ends - self.starts, 0)
        own, other = self._last_arrivals()
        call, posted = job.transfers["completed"][own], job.transfers["posted"][other]
        late = np.clip(self.starts[posted] - self.starts[call], 0, self.lengths[call])
        # A send that ended before its receive was posted was eager, and waited for nobody.
        late *= (job.transfers["role"][own] == r.PART_RECEIVE) | (late < self.lengths[call])
        order = np.argsort(late, kind="stable")
        call, peer = call[order], rank[posted[order]]
        self.waited, self.doubt = np.zeros((2, len(rank)))
        self.awaited = np.full(len(rank), -1)
        self.waited[call], self.awaited[call] = late[order], peer  # the longest is written last
        apart = np.array(job.clocks)[peer] != np.array(job.clocks)[rank[call]]
        np.maximum.at(self.doubt, call[apart], (doubts[peer] + doubts[rank[call]])[apart])
        self.doubt = np.minimum(self.doubt, self.lengths)
        probes = job.calls["function"] == job.functions.get(functions.PROBE, -1)
        self.waited[probes] = self.lengths[probes]
        # A probe waits for the sender of the next receive.
        receives = job.transfers[job.transfers["role"] == r.PART_RECEIVE]
        following = np.searchsorted(receives["posted"], np.flatnonzero(probes))
        senders = np.append(receives["peer"], -1)[following]
        self.awaited[probes] = np.where(senders < job.size, senders, -1)

    def _last_arrivals(self) -> tuple[Array, Array]:
        """Completed transfers, each with the peer's that it needed. For a collective, that is the
        last member's to be posted before it completed."""
        job, completed = self._job, self._job.transfers["completed"]
        messages = np.flatnonzero((job.partner != NEVER) & (completed != NEVER))
        members = np.flatnonzero(job.joint != NEVER)
        done = members[completed[members] != NEVER]
        both = np.append(members, done)
        times = np.append(self.starts[job.transfers["posted"][members]], self.ends[completed[done]])
        order = np.lexsort((times, job.joint[both]))
        is_post = order < len(members)
        latest = np.maximum.accumulate(np.arange(len(order)) * is_post)
        own, other = both[order[~is_post]], both[order[latest[~is_post]]]
        return np.append(messages, own), np.append(job.partner[messages], other)

    def by_region(self, rank: int) -> dict[str, Array]:
        """Seconds of waiting, their doubt, those of all traced calls, and of unmodelled ones."""
        job, own = self._job, slice(*self._job.firsts.calls[rank : rank + 2])
        sets, calls = job.traces[rank].sets, job.calls[own]
        counted = ~np.array(list(map(functions.is_start_or_end, job.names)))[calls["function"]]
        unmodelled = self.lengths[own] * job.unmodelled[own]
        columns = [column[own] * counted for column in (self.waited, self.doubt, self.lengths)]
        columns.append(unmodelled * counted)
        sums = np.column_stack([np.bincount(calls["set"], c, len(sets)) for c in columns]) / 1e9
        found: dict[str, Array] = defaultdict(lambda: np.zeros(4))
        for names, row in zip(sets, sums, strict=True):
            for name in names:
                found[name] += row
        return found

    def straggler(self) -> Straggler | None:
        """A rank that is late only because it waited itself is not the cause."""
        job, known = self._job, self.awaited >= 0
        caused = np.bincount(self.awaited[known], self.waited[known], job.size)
        suffered = np.bincount(job.rank_of.calls, self.waited, job.size)
        rank, firsts = int(np.argmax(caused - suffered)), job.firsts.calls
        whole = (self.starts[firsts[1:] - 1] - self.ends[firsts[:-1]]).sum()
        notable = caused[rank] - suffered[rank] > max(NOTABLE * whole, 0)
        return Straggler(rank, float(caused[rank]) / 1e9) if notable else None


def _value(sums: Array, whole: float, cut: bool) -> Value:
    waited, doubt, traced, unmodelled = sums.tolist()
    waited, rest = min(waited, whole), max(whole - traced, 0) * cut
    if unmodelled > NOTABLE * whole and not rest:
        return estimated(waited + unmodelled / 2, doubt + unmodelled / 2, reason=UNMODELLED)
    if not rest:
        return estimated(waited, doubt) if doubt else exact(waited)
    share = waited / traced if traced else 0.5
    return estimated(waited + share * rest, doubt + max(share, 1 - share) * rest, reason=CUT)


def _where(rank: int, regions: Sequence[Region]) -> str | None:
    """The region in which that rank's own work, on the host or the GPU, most exceeds the rest's."""
    times: dict[tuple[str, str], dict[int | None, float]] = defaultdict(dict)
    in_mpi = {(own.name, own.rank): own.number(TIME) for own in regions if own.number(TIME)}
    for region in (region for region in regions if region.kernel_of is None):
        waiting = in_mpi.get((region.name, region.rank)) or 0
        for key in ("wall_time", "gpu_time"):
            if (seconds := region.number(key)) is not None:
                times[region.name, key][region.rank] = max(seconds - waiting, 0)
    excess = {
        (own[rank], name): own[rank] - median([t for n, t in own.items() if n != rank] or [0])
        for (name, _), own in times.items()
        if rank in own
    }
    most = max(excess.values(), default=0)
    return min(key for key in excess if excess[key] >= NEARLY_ALL * most)[1] if most > 0 else None


def add_waiting(ranks: Sequence[Communication], regions: Sequence[Region]) -> Straggler | None:
    """Sets the waiting time of those regions, each of which is one rank's."""
    pending = [r for r in regions if r.number(TIME) and WAIT in r and r.number(WAIT) is None]
    try:
        job = Job(ranks)
    except UsageError as error:
        for region in pending:
            missing = unavailable(str(error).rstrip(".")).named(*LABELS[WAIT])
            region.metrics = region.metrics | {WAIT: missing}
        return None
    waits = Waits(job)
    sums = list(map(waits.by_region, range(job.size)))
    for region in (region for region in pending if (region.rank or 0) < job.size):
        rank = region.rank or 0
        value = _value(sums[rank][region.name], region.number(TIME) or 0, job.traces[rank].cut)
        value = leaving_out(value, IN_KERNELS) if region.nccl else value
        region.metrics = region.metrics | {WAIT: value.named(*LABELS[WAIT])}
    found = waits.straggler()
    return found and replace(found, region=_where(found.rank, regions))
