"""The engine that needs no install.

A message takes its latency, and its turn on its sender's and its receiver's link. Between nodes
those are the nodes' links. Nothing else is shared, as if the switches were never the limit.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from perfctr.insight.replay.collectives import doubling_sources
from perfctr.insight.replay.network import Link
from perfctr.insight.replay.programs import Programs
from perfctr.model.errors import UsageError
from perfctr.model.intervals import Array

NO_LINK = Link(0, 1)  # for a level that the job does not use


@dataclass
class Outcome:
    """Seconds for each rank. It is `waiting` until a late peer has posted its end of a message."""

    ended: list[float]
    waiting: list[float]


class _Message:
    __slots__ = ("arrives", "awaited_by", "posted", "route", "users")

    def __init__(self) -> None:
        self.posted = -1.0  # when the later of its ends was, as far as it needs them
        self.route: tuple[int, int, int, bool] | None = None  # sender, receiver, bytes, eager
        self.arrives: float | None = None
        self.awaited_by: tuple[int, ...] = ()
        self.users = 2


class _Engine:
    """Each rank runs until it needs a message that has not been carried. Those are then carried in
    the order in which they became ready, so that each link serves them in order of time."""

    def __init__(self, programs: Programs) -> None:
        count = programs.job.size
        self._programs, self._steps = programs, [programs.steps(n, True) for n in range(count)]
        self._messages: dict[int, _Message] = {}
        self._ready: list[tuple[float, int]] = []
        self.now, self.waiting = [0.0] * count, [0.0] * count
        self._blocked: dict[int, tuple[list[int], int]] = {}  # what each awaits, and in which call
        self._missing, self._runnable = [0] * count, list(range(count))
        self._entered: Counter[int] = Counter()  # by meeting
        self._costs: dict[tuple[int, int], list[tuple[Array, Array]]] = {}

    def _finish_waiting(self, rank: int, keys: list[int]) -> None:
        posted = until = began = self.now[rank]
        for key in keys:
            message = self._messages[key]
            posted, until = max(posted, message.posted), max(until, message.arrives or 0)
            message.users -= 1
            if not message.users:
                del self._messages[key]
        self.waiting[rank] += posted - began
        self.now[rank] = until

    def _meeting_costs(self, ranks: Array, size: int) -> Iterator[tuple[Array, Array]]:
        """Each round's sources, and the seconds that their messages take."""
        network = self._programs.network
        links = network.between_nodes or NO_LINK, network.within_node or NO_LINK
        seconds = np.array([link.latency + size / link.bandwidth for link in links])
        nodes = ranks // network.ranks_per_node
        for sources in doubling_sources(len(ranks)):
            yield sources, seconds[(nodes == nodes[sources]) * 1]

    def _enter(self, meeting: int, members: int, size: int) -> None:
        """Nobody leaves before all have entered, so then the rounds can run for all at once."""
        self._entered[meeting] += 1
        ranks = self._programs.job.members[members]
        if self._entered[meeting] < len(ranks):
            return
        del self._entered[meeting]
        if (members, size) not in self._costs:
            self._costs[members, size] = list(self._meeting_costs(ranks, size))
        times = np.array([self.now[rank] for rank in ranks.tolist()])
        last = float(times.max())
        for sources, seconds in self._costs[members, size]:
            times = np.maximum(times, times[sources] + seconds)
        for rank, left in zip(ranks.tolist(), times.tolist(), strict=True):
            self.waiting[rank] += last - self.now[rank]
            self.now[rank] = left
            self._runnable.append(rank)
            del self._blocked[rank]

    def _run(self, rank: int) -> None:
        messages, ready = self._messages, self._ready
        for seconds, sends, receives, awaited, call, meeting in self._steps[rank]:
            now = self.now[rank] = self.now[rank] + seconds
            for key, receiver, size, eager in sends:
                if (message := messages.get(key)) is None:
                    message = messages[key] = _Message()
                message.route, is_second = (rank, receiver, size, eager), message.posted >= 0
                message.posted = now if eager or now > message.posted else message.posted
                message.users -= eager
                if eager or is_second:
                    heappush(ready, (message.posted, key))
            for key, _ in receives:
                if (message := messages.get(key)) is None:
                    messages[key] = message = _Message()
                    message.posted = now
                elif message.route and not message.route[3]:
                    message.posted = max(message.posted, now)
                    heappush(ready, (message.posted, key))
            if meeting:
                self._blocked[rank] = [], call
                return self._enter(*meeting)
            missing = 0
            for key in awaited:
                if (message := messages[key]).arrives is None:
                    message.awaited_by += (rank,)
                    missing += 1
            if missing:
                self._blocked[rank], self._missing[rank] = (awaited, call), missing
                return
            if awaited:
                self._finish_waiting(rank, awaited)

    def run(self) -> None:
        network, count = self._programs.network, len(self.now)
        within, between = network.within_node or NO_LINK, network.between_nodes or NO_LINK
        nodes = [count + rank // network.ranks_per_node for rank in range(count)]
        out_free, in_free = [0.0] * 2 * count, [0.0] * 2 * count  # of ranks, and then of nodes
        while self._runnable or self._ready:
            if self._runnable:
                self._run(self._runnable.pop())
                continue
            time, key = heappop(self._ready)
            message, link = self._messages[key], within
            assert message.route
            source, target, size, _ = message.route
            if nodes[source] != nodes[target]:
                source, target, link = nodes[source], nodes[target], between
            if source == target:
                message.arrives = time
            else:
                seconds = size / link.bandwidth
                left = out_free[source] = max(time, out_free[source]) + seconds
                taken = in_free[target] = max(time, in_free[target]) + seconds
                message.arrives = max(left, taken) + link.latency
            for rank in message.awaited_by:
                self._missing[rank] -= 1
                if not self._missing[rank]:
                    self._finish_waiting(rank, self._blocked.pop(rank)[0])
                    self._runnable.append(rank)
        for _, call in (self._blocked[rank] for rank in sorted(self._blocked)):
            raise UsageError(
                f"the replay deadlocks in {self._programs.job.describe(call)}. A program that "
                "relies on its sends being buffered needs a larger eager_limit in the network file."
            )


def replay(programs: Programs) -> Outcome:
    engine = _Engine(programs)
    engine.run()
    return Outcome(engine.now, engine.waiting)
