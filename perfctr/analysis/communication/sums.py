"""Folds a process's MPI calls into totals, and keeps the first of them as its trace."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.communication import functions
from perfctr.analysis.tables import appended, no_rows, split_by, summed, table
from perfctr.analysis.time.spans import launches_in
from perfctr.model.intervals import Array
from perfctr.model.result import MOST_RANKS
from perfctr.recording import records as r
from perfctr.recording.records import has

MOST_CALLS, MOST_PARTS, MOST_SPANS = 100_000, 400_000, 200_000  # of a trace: 20 MB together
WORLD = 1  # the number of MPI_COMM_WORLD's members

TOTAL = np.dtype(
    [
        ("set", "<i4"),
        ("function", "<u4"),
        *((name, "<i8") for name in ("calls", "nanoseconds", "sent", "undescribed")),
    ]
)
PEER = np.dtype([("peer", "<i4"), ("bytes", "<i8")])
CALL = np.dtype(
    [("start", "<i8"), ("end", "<i8"), ("set", "<i4"), ("function", "<u4"), ("flags", "u1")]
)
PART = np.dtype(
    [
        ("bytes", "<i8"),
        ("request", "<i8"),
        ("call", "<i4"),
        ("members", "<u4"),
        ("peer", "<i4"),
        ("tag", "<i4"),
        ("instance", "<u2"),
        ("role", "u1"),
    ]
)
GPU_SPAN = np.dtype([("start", "<i8"), ("end", "<i8"), ("set", "<i4")])


def expand(runs: list[int]) -> Array:
    """A communicator's members, from runs of a first rank, a step and a length."""
    triples = zip(runs[::3], runs[1::3], runs[2::3], strict=False)
    parts = [first + step * np.arange(length) for first, step, length in triples]
    return np.concatenate([np.empty(0, np.int64), *parts])


def _collective_bytes(name: str | None, parts: Array, rank: int, size: int) -> Array:
    """What each part adds to the size of the send buffer."""
    role, peer = parts["role"], parts["peer"]
    whole, block = role == r.PART_COLLECTIVE, role == r.PART_BLOCK
    times = {
        "bcast": whole & (peer == rank),
        "gatherv": whole | (block & (peer == rank)),
        "allgatherv": block & (peer == rank),
        **dict.fromkeys(("scatter", "alltoall", "reduce_scatter_block"), whole * size),
        **dict.fromkeys(("scatterv", "reduce_scatter"), block),
        **dict.fromkeys(("alltoallv", "alltoallw"), role == r.PART_SENT_BLOCK),
    }
    sent: Array = parts["bytes"] * times.get(name or "", whole)
    return sent


@dataclass
class CommSums:
    totals: Array = no_rows(TOTAL)
    peers: Array = no_rows(PEER)
    members: Array = no_rows(PART)
    early: Array = no_rows(PART)  # parts whose call comes in the next chunk
    reached: int = 0
    polled: int = 0  # nanoseconds of polling since the latest other call
    polling_until: int = 0  # the end of the latest call, if that was a poll

    calls: Array = no_rows(CALL)
    parts: Array = no_rows(PART)
    spans: Array = no_rows(GPU_SPAN)  # in which a GPU had work
    cut: bool = False

    def runs(self, number: int) -> list[int]:
        own = self.members[self.members["members"] == number]
        return [each for run in own[["peer", "tag", "bytes"]].tolist() for each in run]

    def own_rank(self, number: int) -> int:
        return int(self.members["request"][self.members["members"] == number].max(initial=-1))

    def add(self, records: Array, sets: Array, symbols: dict[int, str]) -> None:
        """`records` are the raw PART and CALL records of a chunk, which lie in `sets`."""
        is_call = records.view(r.HEADING)["kind"] == r.RECORD_CALL
        recorded = records[is_call].view(r.CALL)
        calls = table(CALL, recorded, set=sets[is_call])
        fresh = table(PART, records[~is_call].view(r.PART), call=np.cumsum(is_call)[~is_call])
        is_members = fresh["role"] == r.PART_MEMBERS
        sound = (fresh["bytes"] > 0) & (fresh["bytes"] <= MOST_RANKS)
        self.members = appended(self.members, fresh[is_members & sound])
        parts = appended(self.early, fresh[~is_members])
        complete = parts["call"] < len(calls)
        parts, self.early = parts[complete], table(PART, parts[~complete], call=0)
        if not len(calls):
            return

        self.reached = max(self.reached, int(calls["end"].max()))
        probes = [number for number, name in symbols.items() if name == functions.PROBE]
        polls = has(calls, r.CALL_POLL) & ~np.isin(calls["function"], probes)
        lengths, since = self._join_polls(calls, polls)
        sent = np.zeros(len(calls), np.int64)
        np.add.at(sent, parts["call"], self._sent(calls, parts, symbols))
        undescribed = has(calls, r.CALL_UNDESCRIBED)
        counts = 1 + np.maximum(recorded["repeats"], 0)
        totals = table(
            TOTAL, calls, calls=counts, nanoseconds=lengths, sent=sent, undescribed=undescribed
        )
        self.totals = summed(appended(self.totals, totals), "set", "function")
        if not self.cut:
            calls["start"], parts["call"] = since, (np.cumsum(~polls) - 1)[parts["call"]]
            self._add_to_trace(calls[~polls], parts)

    def _join_polls(self, calls: Array, polls: Array) -> tuple[Array, Array]:
        """Each call's length, with the short gap since a poll before it, and its start in a trace.

        A trace has no polls. Their time goes to the call that follows, which so begins earlier.
        """
        ends = np.append(self.polling_until, calls["end"] * polls)
        follows = (ends[:-1] > 0) & (np.abs(calls["start"] - ends[:-1]) < r.POLLING_GAP)
        starts = np.where(follows, ends[:-1], calls["start"])
        lengths = np.maximum(calls["end"] - starts, 0)
        sums = self.polled + np.cumsum(lengths * polls)
        taken = np.maximum.accumulate(np.append(0, sums * ~polls))
        self.polled, self.polling_until = int(sums[-1] - taken[-1]), int(ends[-1])
        return lengths, np.maximum(starts - (sums - taken[:-1]), 0)

    def _sent(self, calls: Array, parts: Array, symbols: dict[int, str]) -> Array:
        """Each part's bytes. Point-to-point messages are added up by peer too."""
        sends = parts["role"] == r.PART_SEND
        sent = parts["bytes"] * sends
        in_collective = np.isin(parts["role"], (r.PART_COLLECTIVE, r.PART_BLOCK, r.PART_SENT_BLOCK))
        for number, at in split_by(parts["members"]).items():
            ranks, messages = expand(self.runs(number)), parts[at[sends[at]]]
            messages = messages[(messages["peer"] >= 0) & (messages["peer"] < len(ranks))]
            peers = table(PEER, messages, peer=ranks[messages["peer"]])
            self.peers = summed(appended(self.peers, peers), "peer")
            at = at[in_collective[at]]
            for function, own in split_by(calls["function"][parts["call"][at]]).items():
                name, rank = functions.collective(symbols.get(function, "")), self.own_rank(number)
                sent[at[own]] = _collective_bytes(name, parts[at[own]], rank, len(ranks))
        return np.asarray(np.maximum(sent, 0))

    def _add_to_trace(self, calls: Array, parts: Array) -> None:
        excess = parts["call"][MOST_PARTS - len(self.parts) :]
        count = min(MOST_CALLS - len(self.calls), int(excess.min(initial=len(calls))))
        self.cut = count < len(calls)
        parts = parts[(parts["call"] >= 0) & (parts["call"] < count)]
        parts["call"] += len(self.calls)
        self.calls, self.parts = appended(self.calls, calls[:count]), appended(self.parts, parts)

    def add_spans(self, spans: Array, sets: Array) -> None:
        """Of SPAN records. Only a counter group tells which of them had work."""
        if len(self.calls) and not self.cut:
            made = table(GPU_SPAN, spans, start=spans["end"] - spans["duration"], set=sets)
            self.spans = appended(self.spans, made[launches_in(spans) > 0])
            self.cut = len(self.spans) > MOST_SPANS
