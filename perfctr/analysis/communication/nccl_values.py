"""NCCL's calls and kernels as their regions' values. Bandwidths are defined as in nccl-tests."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.communication.nccl import TIMES
from perfctr.analysis.process import Process
from perfctr.analysis.regions.sets import Membership
from perfctr.analysis.tables import groups, split_by
from perfctr.model.communication import NcclCall
from perfctr.model.value import Value, combine, exact, leaving_out, total, unavailable

TIME, HIDDEN = "nccl_time", "nccl_hidden"
ALGORITHM, BUS = "nccl_algorithm_bandwidth", "nccl_bus_bandwidth"
LABELS = {
    TIME: ("NCCL's kernels", "s"),
    HIDDEN: ("Hidden by computation", "%"),
    ALGORITHM: ("Algorithm bandwidth", "B/s"),
    BUS: ("Bus bandwidth", "B/s"),
}
# A call's bytes are those of one rank's block. These move a block for each rank:
GATHERS = {"ncclAllGather", "ncclGather"}
SCATTERS = {"ncclReduceScatter", "ncclAlltoAll", "ncclScatter"}
FROM_THE_ROOT = {"ncclBroadcast", "ncclScatter"}
UNKNOWN_SIZE = (
    "NCCL did not say how many ranks a communicator has. Destroy it before the program ends"
)
UNTRACED = "NCCL's kernels were not traced, as beside --pauses or --lines, or when the trace fails"
MISSED = "the trace lacks some launches, whose time is left out"
IN_GRAPHS = "NCCL's calls inside CUDA graphs are not seen. Only their kernels' time is"
IN_WINDOWS = "a kernel in a counter window runs alone, and hides nothing. Measure this with TIME"
NO_KERNELS = "the region ran none of NCCL's kernels"


@dataclass
class NcclWork:
    """One process's, in one region."""

    calls: list[NcclCall] = field(default_factory=list)
    seconds: Value = field(default_factory=lambda: exact(0))
    hidden: Value = field(default_factory=lambda: exact(0))  # seconds
    in_graphs: bool = False


def _sent(name: str, size: int, root: int, ranks: int | None, rank: int | None) -> int | None:
    """The bytes of its send buffers, if that is known."""
    if name == "ncclRecv":
        return 0
    if name in FROM_THE_ROOT and root != rank:
        return None if rank is None or rank < 0 else 0
    return (ranks and size * ranks) if name in SCATTERS else size


class NcclRegions:
    """Of one process."""

    def __init__(self, process: Process, members: Membership, traced: bool) -> None:
        self._traced, sums, gpus = (
            traced and bool(process.gpus),
            process.nccl.sums,
            process.gpus.values(),
        )
        times = np.concatenate([np.empty(0, TIMES), *(gpu.nccl.sums for gpu in gpus)])
        self._times = [members.total(times["set"], times[name]) for name in (TIMES.names or ())[1:]]
        self._untraced = members.total(sums["set"], sums["untraced"])
        self._in_windows = any(gpu.passes for gpu in gpus)
        self._calls: dict[int, list[NcclCall]] = defaultdict(list)
        for at in split_by(groups(sums, "function", "communicator", "peer")[0]).values():
            _, function, key, peer, *_ = sums[at[0]].item()
            name = process.facts.symbols.get(function, "")
            ranks, rank = process.nccl.communicators.get(key, (None, None))
            calls, sizes = (members.total(sums["set"][at], sums[c][at]) for c in ("calls", "bytes"))
            for region in np.flatnonzero(calls).tolist():
                size = round(sizes[region])
                about = name, f"{key % 2**64:016x}", ranks, round(calls[region]), size
                self._calls[region].append(NcclCall(*about, _sent(name, size, peer, ranks, rank)))

    def of(self, region: int) -> NcclWork:
        """On all of its GPUs together, as a call does not say which one it is for."""
        seconds, hidden, in_graphs, missed = (each[region] for each in self._times)
        work = NcclWork(self._calls[region], exact(seconds), exact(hidden), bool(in_graphs))
        if (missed or self._untraced[region] or not self._traced) and (seconds or work.calls):
            work.seconds = leaving_out(work.seconds, MISSED) if seconds else unavailable(UNTRACED)
        if self._in_windows:
            work.hidden = leaving_out(work.hidden, IN_WINDOWS)
        return work


def _moved(calls: Sequence[NcclCall]) -> tuple[Value, Value]:
    """The bytes for the algorithm's bandwidth and for the bus's. Links carry both ways at once, so
    of sends and receives only the larger counts."""
    by_name = {
        name: sum(c.bytes for c in calls if c.function == name) for name in ("ncclSend", "ncclRecv")
    }
    algorithm, bus = [exact(max(by_name.values()))], [exact(max(by_name.values()))]
    for call in (call for call in calls if call.function not in by_name):
        ranks = exact(call.ranks) if call.ranks else unavailable(UNKNOWN_SIZE)
        size = exact(call.bytes)
        if call.function in GATHERS | SCATTERS:
            algorithm.append(combine(operator.mul, size, ranks))
            bus.append(combine(lambda block, n: block * (n - 1), size, ranks))
        else:
            algorithm.append(size)
            twice = combine(lambda whole, n: 2 * whole * (n - 1) / n, size, ranks)
            bus.append(twice if call.function == "ncclAllReduce" else size)
    return total(algorithm), total(bus)


def calls_and_bytes(parts: Sequence[NcclWork]) -> tuple[Value, Value]:
    calls = [call for part in parts for call in part.calls]
    sizes = [
        unavailable(UNKNOWN_SIZE) if c.sent_bytes is None else exact(c.sent_bytes) for c in calls
    ]
    count, sent = exact(sum(call.calls for call in calls)), total(sizes)
    if not any(part.in_graphs for part in parts):
        return count, sent
    if not calls:
        return unavailable(IN_GRAPHS), unavailable(IN_GRAPHS)
    return leaving_out(count, IN_GRAPHS), leaving_out(sent, IN_GRAPHS)


def values(parts: Sequence[NcclWork]) -> dict[str, Value]:
    """Of a region's processes together. The bandwidths are those of a mean rank."""
    seconds = total([part.seconds for part in parts])
    moved = [total(each) for each in zip(*(_moved(part.calls) for part in parts), strict=True)]
    if any(part.in_graphs for part in parts):
        moved = [unavailable(IN_GRAPHS)] * 2
    amounts = {
        HIDDEN: total([part.hidden for part in parts], [100] * len(parts)),
        ALGORITHM: moved[0],
        BUS: moved[1],
    }
    found = {TIME: seconds}
    for key, amount in amounts.items():
        found[key] = (
            unavailable(NO_KERNELS)
            if seconds.value == 0
            else combine(operator.truediv, amount, seconds)
        )
    return {key: value.named(*LABELS[key]) for key, value in found.items()}
