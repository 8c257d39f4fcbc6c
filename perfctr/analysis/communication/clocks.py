"""Puts ranks on different nodes on one clock, as no message arrives before it was sent."""

from collections import defaultdict, deque

import numpy as np

from perfctr.analysis.communication import functions
from perfctr.analysis.communication.job import Job
from perfctr.analysis.communication.trace import NEVER
from perfctr.analysis.tables import split_by
from perfctr.model.intervals import Array
from perfctr.recording import records as r

# No rank leaves these before all have entered, unless they are empty.
SYNCHRONISING = ("barrier", "allreduce", "allgather", "alltoall")


def _causes_and_effects(job: Job) -> tuple[Array, Array]:
    """Pairs of transfers, the second of which cannot complete before the first is posted."""
    transfers = job.transfers
    receives = np.flatnonzero((transfers["role"] == r.PART_RECEIVE) & (job.partner != NEVER))
    names = np.array([functions.collective(name) or "" for name in job.names])
    names = names[job.calls["function"][transfers["posted"]]]
    members = np.isin(names, SYNCHRONISING) & ((transfers["bytes"] > 0) | (names == "barrier"))
    at = np.flatnonzero(members & (job.joint != NEVER))
    _, firsts, own = np.unique(job.joint[at], return_index=True, return_inverse=True)
    causes = np.concatenate([job.partner[receives], at, at[firsts][own]])
    effects = np.concatenate([receives, at[firsts][own], at])
    completed = transfers["completed"][effects] != NEVER
    return causes[completed], effects[completed]


def offsets(job: Job) -> tuple[Array, Array]:
    """For each rank: how far its clock is ahead of rank 0's, and the doubt of that, in nanoseconds.

    The quickest message each way bounds the offset between two nodes. Drift shows as bounds that
    cross. Nodes with no messages both ways get an infinite doubt.
    """
    node = np.unique(job.clocks, return_inverse=True)[1]
    count = int(node.max()) + 1
    if count == 1:
        return np.zeros(job.size, np.int64), np.zeros(job.size)
    causes, effects = _causes_and_effects(job)
    sent = job.calls["start"][job.transfers["posted"][causes]]
    delays = job.calls["end"][job.transfers["completed"][effects]] - sent
    pairs = node[job.rank_of.transfers[causes]] * count + node[job.rank_of.transfers[effects]]
    quickest: dict[int, dict[int, int]] = defaultdict(dict)
    for pair, at in split_by(pairs).items():
        quickest[pair // count][pair % count] = int(delays[at].min())

    began = job.calls["end"][job.firsts.calls[:-1]]  # MPI_Init ends at about one time everywhere
    ahead, doubt = np.zeros(count, np.int64), np.full(count, np.inf)
    ahead[node], doubt[node[0]], queue = began - began[0], 0, deque([int(node[0])])
    ahead[node[0]] = 0
    while queue:
        here = queue.popleft()
        for other, there in quickest[here].items():
            if np.isinf(doubt[other]) and (back := quickest[other].get(here)) is not None:
                ahead[other] = ahead[here] + (there - back) // 2
                doubt[other] = doubt[here] + abs(there + back) / 2
                queue.append(other)
    return ahead[node], doubt[node]
