"""A network that behaves like the one that a job ran on, to check the replay against that run."""

import numpy as np
from scipy.optimize import nnls

from perfctr.analysis.communication.job import Job
from perfctr.analysis.communication.trace import NEVER
from perfctr.analysis.communication.waiting import Waits
from perfctr.insight.replay.collectives import rounds
from perfctr.insight.replay.network import FASTEST, Link, Network
from perfctr.insight.replay.programs import Programs
from perfctr.model.intervals import Array
from perfctr.recording import records as r

MOST_CALLS = 2000  # that the fit looks at


def _eager_limit(job: Job, waits: Waits) -> int:
    """The largest message whose send ended before its receive began, if that is unusually large."""
    transfers = job.transfers
    at = np.flatnonzero(
        (transfers["role"] == r.PART_SEND)
        & (job.partner != NEVER)
        & (transfers["completed"] != NEVER)
    )
    early = (
        waits.ends[transfers["completed"][at]] <= waits.starts[transfers["posted"][job.partner[at]]]
    )
    return int(transfers["bytes"][at[early]].max(initial=Network.eager_limit))


def _costs(programs: Programs, transfers: Array) -> tuple[int, int]:
    """The rounds and the bytes of the transfers that one call completes."""
    job, count, sent, received = programs.job, 1, 0, 0
    for at in transfers.tolist():
        if job.partner[at] != NEVER:
            is_send = job.transfers["role"][at] == r.PART_SEND
            size = int(job.transfers["bytes"][at if is_send else job.partner[at]])
            sent += size * (is_send and size > programs.network.eager_limit)
            received += size * (not is_send)
        elif job.joint[at] != NEVER:
            own = rounds(*programs.member(at, int(job.rank_of.transfers[at])), "auto")
            count = max(count, len(own))
            sent += sum(size for sends, _ in own for _, size in sends)
    return count, max(sent, received)


def fitted_network(programs: Programs) -> Network:
    """One latency and one bandwidth, from the time in calls that was not waiting for a peer."""
    job, waits = programs.job, Waits(programs.job)
    completed = job.transfers["completed"]
    order = np.argsort(completed, kind="stable")
    calls = np.unique(completed[(completed != NEVER) & (job.transfers["role"] != r.PART_SEND)])
    chosen = np.random.default_rng(0).permutation(calls)[:MOST_CALLS]
    lows, highs = (np.searchsorted(completed[order], chosen, side) for side in ("left", "right"))
    costs = np.array(
        [_costs(programs, order[a:b]) for a, b in zip(lows, highs, strict=True)], float
    )
    seconds, link = (waits.lengths - waits.waited) / 1e9, Link(0, FASTEST)
    if len(chosen) and seconds[chosen].any():
        scales = np.maximum(costs.max(axis=0), 1)
        each = nnls(costs / scales, seconds[chosen])[0] / scales
        each *= seconds[calls].mean() / (costs @ each).mean()
        link = Link(float(each[0]), 1 / max(float(each[1]), 1 / FASTEST))
    return Network("as measured", 1, link, link, "measured", _eager_limit(job, waits))
