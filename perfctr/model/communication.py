"""What --comm adds to a result. docs/formats.md describes the stored form."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from perfctr.model.value import Integer, Number


@dataclass
class FunctionTotal:
    """One rank's calls of one function. One that is not `modelled` keeps its time in a replay."""

    name: str
    calls: Integer
    seconds: Number
    sent_bytes: Integer | None
    modelled: bool


@dataclass
class Trace:
    """One rank's calls in order. The tables are packed by analysis/communication/trace.py."""

    functions: list[str]
    sets: list[list[str]]  # the names of the regions that were open together
    members: list[list[Integer]]  # of each communicator: runs of first rank, step and length
    calls: str
    transfers: str
    blocks: str
    gpu: str
    cut: bool  # it stops before MPI_Finalize


@dataclass
class Communication:
    """One rank's. Ranks with the same `clock` have times that can be compared."""

    rank: Integer
    size: Integer
    library: str
    clock: str
    functions: list[FunctionTotal]
    peers: list[Integer]  # to which it sent point-to-point messages
    peer_bytes: list[Integer]
    trace: Trace | None = field(default=None, repr=False)

    def check(self) -> None:
        if len(self.peers) != len(self.peer_bytes):
            raise ValueError("'peers' and 'peer_bytes' must be equally long")


@dataclass
class Straggler:
    """The rank that others waited for most, and the region in which it lost most time to them."""

    rank: Integer
    seconds: Number  # that they waited for it, all together
    region: str | None = None


@dataclass(frozen=True)
class NcclCall:
    """A region's calls of one function on one communicator. `bytes` are those of one rank's blocks.

    `ranks` and `sent_bytes` are None where NCCL did not say enough.
    """

    function: str
    communicator: str
    ranks: Integer | None
    calls: Integer
    bytes: Integer
    sent_bytes: Integer | None


def joined_calls(calls: Iterable[NcclCall]) -> list[NcclCall]:
    """One for each function and communicator, by falling bytes."""
    alike = defaultdict(list)
    for call in calls:
        alike[call.function, call.communicator, call.ranks].append(call)
    sums = []
    for key, same in alike.items():
        sent = [call.sent_bytes for call in same if call.sent_bytes is not None]
        counts = sum(call.calls for call in same), sum(call.bytes for call in same)
        sums.append(NcclCall(*key, *counts, sum(sent) if len(sent) == len(same) else None))
    return sorted(sums, key=lambda call: -call.bytes)
