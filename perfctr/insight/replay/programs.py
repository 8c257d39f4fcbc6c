"""Each rank's trace as the steps that an engine runs: computing, posting messages, and waiting."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from perfctr.analysis.communication import functions
from perfctr.analysis.communication.job import Job
from perfctr.analysis.communication.trace import NEVER
from perfctr.analysis.tables import split_by
from perfctr.insight.replay.collectives import Member, rounds
from perfctr.insight.replay.network import Network
from perfctr.model.errors import UsageError
from perfctr.model.intervals import Array
from perfctr.recording import records as r

Send = tuple[int, int, int, bool]  # the message's key, its receiver, its bytes, and if it is eager
Receive = tuple[int, int]  # its key and its sender
# A tiny barrier or all-reduce: its number, that of its communicator's members, and its bytes.
Meeting = tuple[int, int, int]
# The seconds of computing before it, what it posts, the keys that it awaits, and its call.
Step = tuple[float, list[Send], list[Receive], list[int], int, Meeting | None]
Exchange = tuple[list[Send], list[Receive]]
KEYS_OF_A_COLLECTIVE = 1 << 72  # enough for every pair of ranks, in every round
AT_ONCE = 32  # transfers of each rank that are Python objects
TINY = 64  # bytes. Such messages take next to no turn on a link
SEND, RECEIVE = r.PART_SEND, r.PART_RECEIVE


def _check(job: Job) -> None:
    for rank in (rank for rank, trace in enumerate(job.traces) if trace.cut):
        last = job.describe(job.firsts.calls[rank + 1] - 1)
        raise UsageError(
            f"the trace is cut after {last}: it was full, or the rank did not reach MPI_Finalize. "
            "Trace a shorter run, to its end."
        )
    overlaps = (job.calls["end"][:-1] > job.calls["start"][1:]) & (np.diff(job.rank_of.calls) == 0)
    for call in np.flatnonzero(overlaps)[:1]:
        raise UsageError(
            f"{job.describe(call)} ran beside another thread's call. "
            "A replay needs each rank to make one MPI call at a time."
        )
    transfers, function = job.transfers, job.calls["function"][job.transfers["posted"]]
    outside = (transfers["peer"] < 0) | (transfers["peer"] >= job.size)
    for at in np.flatnonzero(outside & (job.joint == NEVER))[:1]:
        raise UsageError(
            f"{job.describe(transfers['posted'][at])} has a peer outside MPI_COMM_WORLD, such as a "
            "spawned process. Such a job cannot be replayed."
        )
    lone = (transfers["role"] == r.PART_RECEIVE) & (job.partner == NEVER)
    for at in np.flatnonzero(lone & (transfers["completed"] != NEVER))[:1]:
        raise UsageError(
            f"{job.describe(transfers['posted'][at])} got a message that the trace of rank "
            f"{transfers['peer'][at]} lacks. Name the files of one run."
        )
    at = np.flatnonzero(job.joint != NEVER)
    _, firsts, own, counts = np.unique(job.joint[at], True, True, True)
    sizes = np.array(list(map(len, job.members)))[transfers["members"][at]]
    known = np.array([bool(functions.collective(name)) for name in job.names])[function[at]]
    differs = function[at] != function[at][firsts][own]
    for odd in at[(counts[own] != sizes) | differs | ~known][:1]:
        raise UsageError(
            f"{job.describe(transfers['posted'][odd])} is not matched by every member of its "
            "communicator. Name the files of one run."
        )


class Programs:
    """`computing` has the seconds before each call, with those of calls that are not modelled."""

    def __init__(self, job: Job, computing: Array, network: Network) -> None:
        _check(job)
        self.job, self.network, self.elapsed = job, network, np.cumsum(computing)
        self.blocks = split_by(job.blocks["transfer"])
        self._collectives = list(map(functions.collective, job.names))
        limits = {"ssend": -1, "bsend": np.inf}
        self.starts = [name.startswith("MPI_Start") for name in job.names]
        self.eager_limits = [
            next((n for word, n in limits.items() if word in name.lower()), network.eager_limit)
            for name in job.names
        ]

    def is_meeting(self, function: int, size: int) -> bool:
        name = self._collectives[function]
        doubles = name == "allreduce" and self.network.allreduce != "ring"
        return (name == "barrier" or doubles) and size <= min(TINY, self.network.eager_limit)

    def member(self, at: int, rank: int) -> tuple[str, Member]:
        """Of a collective's transfer."""
        job, own = self.job, self.job.transfers[at]
        members, blocks = job.members[own["members"]], job.blocks[self.blocks.get(at, slice(0))]
        received, sent = (
            dict(blocks[["peer", "bytes"]][blocks["role"] == role].tolist())
            for role in (r.PART_BLOCK, r.PART_SENT_BLOCK)
        )
        place, root = int(np.argmax(members == rank)), int(own["peer"]) % len(members)
        name = self._collectives[job.calls["function"][own["posted"]]] or ""
        return name, Member(place, len(members), root, int(own["bytes"]), received, sent)

    def exchanges(self, at: int, rank: int) -> list[Exchange]:
        """A collective's rounds, with ranks of the job, and keys that begin at 0."""
        members, count = self.job.members[self.job.transfers["members"][at]], self.job.size
        seen: Counter[tuple[int, int]] = Counter()

        def key(sender: int, receiver: int) -> int:
            seen[sender, receiver] += 1
            return (seen[sender, receiver] * count + sender) * count + receiver

        found = []
        for sent, received in rounds(*self.member(at, rank), self.network.allreduce):
            sizes = [(int(members[member]), size) for member, size in sent]
            sends = [(key(rank, to), to, n, n <= self.network.eager_limit) for to, n in sizes]
            found.append((sends, [(key(peer, rank), peer) for peer in members[received].tolist()]))
        return found

    def events(self, rank: int) -> Iterator[tuple[Any, ...]]:
        """Each transfer as it is posted and as it is completed, in the order of the calls."""
        job, own = self.job, np.arange(*self.job.firsts.transfers[rank : rank + 2])
        done = own[job.transfers["completed"][own] != NEVER]
        calls = np.append(job.transfers["posted"][own], job.transfers["completed"][done])
        order = np.argsort(calls, kind="stable").astype(np.int32)
        both, calls, posts = np.append(own, done)[order].astype(np.int32), calls[order], len(own)
        for low in range(0, len(order), AT_ONCE):
            at, call = both[low : low + AT_ONCE], calls[low : low + AT_ONCE]
            columns = call, order[low : low + AT_ONCE] < posts, at, job.partner[at], job.joint[at]
            more = job.calls["function"][call], self.elapsed[call], job.transfers[at]
            yield from zip(*(column.tolist() for column in (*columns, *more)), strict=True)

    def steps(self, rank: int, with_meetings: bool = False) -> Iterator[Step]:
        """An engine that takes meetings gets each whole, and not as its rounds of messages."""
        return _Walk(self, rank, with_meetings).steps()


class _Walk:
    """One rank's. Unless messages progress in the background, large ones start once it waits."""

    def __init__(self, programs: Programs, rank: int, with_meetings: bool) -> None:
        self._programs, self._rank, self._with_meetings = programs, rank, with_meetings
        self._call, self._computed = int(programs.job.firsts.calls[rank]), 0.0
        self._eager: list[Send] = []
        self._large: list[Send] = []
        self._receives: list[Receive] = []
        self._keys: dict[int, list[int]] = {}  # that each transfer under way must await
        self._exchanges: dict[object, list[Exchange]] = {}

    def _step(self, awaited: list[int], meeting: Meeting | None = None) -> Step:
        sends = self._eager + self._large
        step = self._computed, sends, self._receives, awaited, self._call, meeting
        self._computed, self._eager, self._large, self._receives = 0, [], [], []
        return step

    def _collective(self, at: int, joint: int, function: int, own: Any) -> Iterator[Step]:
        """One that does not block posts all of its rounds at once."""
        size, posted, completed, members, root = own[:5]
        if (
            posted == completed
            and self._with_meetings
            and self._programs.is_meeting(function, size)
        ):
            yield self._step([], (joint, members, size))
            return
        alike = function, members, root, size, at in self._programs.blocks and at
        if alike not in self._exchanges:
            self._exchanges = {} if len(self._exchanges) > AT_ONCE else self._exchanges
            self._exchanges[alike] = self._programs.exchanges(at, self._rank)
        base = (joint + 1) * KEYS_OF_A_COLLECTIVE
        for sends, receives in self._exchanges[alike]:
            self._large += [(base + key, to, size, eager) for key, to, size, eager in sends]
            self._receives += [(base + key, sender) for key, sender in receives]
            needed = [base + each[0] for each in (*receives, *(s for s in sends if not s[3]))]
            if posted == completed:
                yield self._step(needed)
            else:
                self._keys.setdefault(at, []).extend(needed)

    def steps(self) -> Iterator[Step]:
        programs, awaited = self._programs, list[int]()
        now, at_once = float(programs.elapsed[self._call]), programs.network.progress != "calls"
        for call, posts, at, partner, joint, function, elapsed, own in programs.events(self._rank):
            if call != self._call:
                if awaited or at_once:
                    yield self._step(awaited)
                    awaited = []
                elif self._eager:
                    yield self._computed, self._eager, [], [], self._call, None
                    self._computed, self._eager = 0, []
                self._computed, now, self._call = self._computed + elapsed - now, elapsed, call
            size, peer, role = own[0], own[4], own[7]
            if not posts:
                awaited += self._keys.pop(at, ())
            elif role == SEND and (
                size <= programs.eager_limits[function]
                or partner == NEVER
                or (own[2] == call and programs.starts[function])  # persistent and buffered
            ):
                self._eager.append((at, peer, size, True))
            elif role == SEND:
                self._large.append((at, peer, size, False))
                self._keys[at] = [at]
            elif role != RECEIVE:
                yield from self._collective(at, joint, function, own)
            elif partner != NEVER:
                self._receives.append((partner, peer))
                self._keys[at] = [partner]
        yield self._step(awaited)
        self._call = int(programs.job.firsts.calls[self._rank + 1]) - 1
        self._computed = float(programs.elapsed[self._call]) - now
        yield self._step([])
