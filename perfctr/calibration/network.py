"""Measures a network with messages back and forth, between the ranks of the job that runs this."""

import statistics
import time
from typing import Any

from perfctr.insight.replay.network import Link, Network
from perfctr.model.errors import CannotMeasure, UsageError

LARGEST = 1 << 24  # bytes
TRIPS, LONGEST_TRIP, LONGEST_SERIES = 200, 0.05, 0.5  # the last two in seconds
DELAY = 0.02  # seconds by which a receive is late, to see whether its send waits


def _world() -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError, OSError) as error:
        raise CannotMeasure(
            f"calibrating a network needs mpi4py ({str(error).splitlines()[0]}). "
            "Install it with `pip install mpi4py`."
        ) from error
    return MPI.COMM_WORLD, MPI.COMM_TYPE_SHARED, MPI.Finalize


class _Pair:
    """Both ranks run every method. The figures of the one that `leads` count."""

    def __init__(self, world: Any, peer: int, leads: bool) -> None:
        self._world, self._peer, self._leads = world, peer, leads
        self._buffer = memoryview(bytearray(LARGEST))

    def _agreed(self, answer: bool) -> bool:
        theirs = self._world.sendrecv(answer, self._peer, source=self._peer)
        return answer if self._leads else bool(theirs)

    def _one_way(self, size: int) -> float:
        """The median seconds."""
        world, data, times = self._world, self._buffer[:size], list[float]()
        first, second = (world.Send, world.Recv) if self._leads else (world.Recv, world.Send)
        while self._agreed(len(times) < TRIPS and sum(times) < LONGEST_SERIES):
            for _ in range(4):
                began = time.perf_counter()
                first(data, self._peer)
                second(data, self._peer)
                times.append(time.perf_counter() - began)
        return statistics.median(times) / 2

    def link(self) -> Link:
        latency, size = self._one_way(0), LARGEST // 256
        while seconds := self._one_way(size):
            if self._agreed(size == LARGEST or seconds > LONGEST_TRIP):
                break
            size *= 4
        bandwidth = size / max(seconds - latency, seconds / 2)
        return Link(float(f"{latency:.3g}"), float(f"{bandwidth:.3g}"))

    def _is_eager(self, size: int) -> bool:
        self._agreed(True)
        began = time.perf_counter()
        if self._leads:
            self._world.Send(self._buffer[:size], self._peer)
        else:
            time.sleep(DELAY)
            self._world.Recv(self._buffer[:size], self._peer)
        return self._agreed(time.perf_counter() - began < DELAY / 2)

    def eager_limit(self) -> int:
        """To a factor of 2. A busy host may hold one try up."""
        size = 64
        while size <= LARGEST and any(self._is_eager(size) for _ in range(3)):
            size *= 2
        return size // 2


def calibrate_network() -> Network | None:
    """Only rank 0 gets it. The ranks that are not being measured sleep."""
    world, shared, finalize = _world()
    if world.size < 2:
        raise UsageError(
            "a network needs several ranks. Run `mpirun perfctr calibrate --network` on two nodes, "
            "with as many ranks on each as your job has."
        )
    neighbours = world.bcast(world.Split_type(shared).allgather(world.rank))
    near = next((rank for rank in neighbours if rank), None)
    far = next((rank for rank in range(world.size) if rank not in neighbours), None)
    links: list[Link | None] = []
    limit = 0
    for peer in (near, far):
        links.append(None)
        if peer and world.rank in (0, peer):
            pair = _Pair(world, peer - world.rank, leads=not world.rank)
            links[-1], limit = pair.link(), pair.eager_limit()
        done = world.Ibarrier()
        while not done.Test():
            time.sleep(DELAY)
    leads = not world.rank
    finalize()  # perfctr ends without exit handlers
    name = "the calibrated network"
    return Network(name, len(neighbours), links[0], links[1], "measured", limit) if leads else None
