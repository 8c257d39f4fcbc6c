"""All ranks' traces together, with each message's two ends and each collective's members."""

from collections.abc import Sequence

import numpy as np

from perfctr.analysis.communication import functions
from perfctr.analysis.communication.sums import expand
from perfctr.analysis.communication.trace import NEVER, Tables, unpack
from perfctr.analysis.ranks.naming import spell_ranks
from perfctr.analysis.tables import scramble
from perfctr.model.communication import Communication, Trace
from perfctr.model.errors import UsageError
from perfctr.model.intervals import Array
from perfctr.recording import records as r
from perfctr.recording.records import has

INTERCOMMUNICATORS = 0  # their number in Job.members


def _in_turn(*keys: Array) -> tuple[Array, Array]:
    """A hash of each row's keys, and how many rows before it have the same."""
    mixed = np.zeros(len(keys[0]), np.uint64)
    for key in keys:
        mixed = scramble(mixed) + key.astype(np.uint64)
    order = np.argsort(mixed, kind="stable")
    turns = np.empty(len(order), np.uint64)
    turns[order] = np.arange(len(order)) - np.searchsorted(mixed[order], mixed[order])
    return mixed, turns


def _traces(ranks: Sequence[Communication]) -> list[Trace]:
    if not ranks:
        raise UsageError("this result has no trace of MPI calls. Measure with --comm.")
    traces = {each.rank: each.trace for each in ranks if each.trace}
    if not traces:
        raise UsageError(
            f"perfctr does not know {ranks[0].library or 'this MPI'}, so it has no trace."
        )
    if len(traces) < sum(each.trace is not None for each in ranks):
        raise UsageError("these traces are of several MPI jobs. Name the files of one.")
    size = max(each.size for each in ranks)
    if missing := sorted(set(range(size)) - set(traces)):
        raise UsageError(f"there is no trace of {spell_ranks(missing)} of {size}. Name every file.")
    return [traces[rank] for rank in range(size)]


class Job:
    """The tables of all ranks follow each other, and calls and transfers are numbered through.

    `partner` has each message's other end, and `joint` numbers the collective operations.
    `unmodelled` marks the calls of which only the time is known.
    """

    def __init__(self, ranks: Sequence[Communication]) -> None:
        self.traces = _traces(ranks)
        self.size = len(self.traces)
        self.clocks = [clock for _, clock in sorted((c.rank, c.clock) for c in ranks if c.trace)]
        self.members: list[Array] = [np.empty(0, np.int64)]
        self.functions: dict[str, int] = {}
        self._numbers: dict[tuple[int, ...], int] = {}
        tables = list(map(self._tables, range(self.size)))
        self.firsts = Tables(
            *(np.cumsum([0, *map(len, each)]) for each in zip(*tables, strict=True))
        )
        self.calls, self.transfers, self.blocks, self.gpu = map(
            np.concatenate, zip(*tables, strict=True)
        )
        self.rank_of = Tables(*(np.repeat(np.arange(self.size), np.diff(f)) for f in self.firsts))
        self.names = list(self.functions)
        first_call = self.firsts.calls[self.rank_of.transfers]
        self.transfers["posted"] += first_call
        self.transfers["completed"] += first_call * (self.transfers["completed"] != NEVER)
        self.blocks["transfer"] += self.firsts.transfers[self.rank_of.blocks]
        self.gpu["call"] += self.firsts.calls[self.rank_of.gpu]
        self._require_one_run()
        modelled = [functions.is_modelled(n) or functions.is_start_or_end(n) for n in self.names]
        self.unmodelled = ~np.array(modelled)[self.calls["function"]]
        self.unmodelled |= has(self.calls, r.CALL_UNDESCRIBED)
        self.partner, self.joint = self._match_messages(), self._match_collectives()

    def _require_one_run(self) -> None:
        starts = self.calls["start"][self.firsts.calls[:-1]]
        ends, clocks = self.calls["end"][self.firsts.calls[1:] - 1], np.array(self.clocks)
        for rank in (rank for rank, trace in enumerate(self.traces) if not trace.cut):
            for other in np.flatnonzero((starts > ends[rank]) & (clocks == clocks[rank]))[:1]:
                raise UsageError(
                    f"rank {other} began after rank {rank} had ended. Name the files of one run."
                )

    def _tables(self, rank: int) -> Tables:
        """With the job's numbers for functions and communicators."""
        trace = self.traces[rank]
        try:
            tables = unpack(trace)
            if not len(tables.calls) or any(
                sum(map(abs, m[2::3])) > self.size for m in trace.members
            ):
                raise ValueError("it does not fit the job")
        except ValueError as error:
            raise UsageError(f"the trace of rank {rank} is damaged: {error}.") from error
        for runs in map(tuple, trace.members):
            if self._numbers.setdefault(runs, len(self.members)) == len(self.members):
                self.members.append(expand(list(runs)))
        numbers = [self._numbers[tuple(runs)] for runs in trace.members]
        # An intercommunicator lists only the other side, so all of them count as one.
        numbers = [n if rank in self.members[n] else INTERCOMMUNICATORS for n in numbers]
        tables.transfers["members"] = np.array(numbers, np.int64)[tables.transfers["members"]]
        called = [self.functions.setdefault(f, len(self.functions)) for f in trace.functions]
        tables.calls["function"] = np.array(called)[tables.calls["function"]]
        return tables

    def _match_messages(self) -> Array:
        """Messages with one sender, receiver, communicator and tag arrive in the order sent."""
        transfers, ends = self.transfers, []
        for role in (r.PART_SEND, r.PART_RECEIVE):
            at = np.flatnonzero(transfers["role"] == role)
            own, pair = transfers[at], [self.rank_of.transfers[at], transfers["peer"][at]]
            pair = pair if role == r.PART_SEND else pair[::-1]
            channel, turns = _in_turn(*pair, own["members"], own["instance"], own["tag"])
            ends.append((at, scramble(channel) + turns))
        (sends, sent), (receives, received) = ends
        _, first, second = np.intersect1d(sent, received, True, return_indices=True)
        partner = np.full(len(transfers), NEVER)
        partner[sends[first]], partner[receives[second]] = receives[second], sends[first]
        return partner

    def _match_collectives(self) -> Array:
        """A communicator's members call its collectives in the same order."""
        at = np.flatnonzero(self.transfers["role"] == r.PART_COLLECTIVE)
        own, joint = self.transfers[at], np.full(len(self.transfers), NEVER)
        turns = _in_turn(self.rank_of.transfers[at], own["members"], own["instance"])[1]
        keys = scramble(_in_turn(own["members"], own["instance"])[0]) + turns
        joint[at] = np.unique(keys, return_inverse=True)[1]
        return joint

    def describe(self, call: int) -> str:
        """For a message to the user."""
        rank, own = int(self.rank_of.calls[call]), self.calls[call]
        regions = ", ".join(f"'{name}'" for name in self.traces[rank].sets[own["set"]])
        place = f"call {call - self.firsts.calls[rank] + 1}" + f", in {regions}" * bool(regions)
        return f"rank {rank}'s {self.names[own['function']]} ({place})"
