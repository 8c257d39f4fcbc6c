"""Puts what is known of some kernels' launches to the linear program of their flows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate

import numpy as np

from perfctr.analysis.probe.flows import ANY, Ends, Flows, Member
from perfctr.analysis.probe.pipes import WARP, Bounds, Kernel, Pipe
from perfctr.analysis.statistics import TINY
from perfctr.groups.sampler import ISSUE, TENSOR
from perfctr.model.intervals import Array

# Of the ratio of two counts. Where the fit plays no part, the sampler has agreed with counted
# launches to within 0.02%.
RATIO_NOISE = 0.001
# Of a warp, as a share of that in the counted launch with the least. Generated programs keep to it
# within a region. From one region to another they go down to 0.03, and PyTorch to 0.13.
LEAST_WORK = 0.25
MOST_EDGES = 1500  # of several kernels in one linear program, which then takes about 30 ms


@dataclass
class Seen:
    """What the sampler saw of some work."""

    lanes: float = WARP  # that are active in an instruction
    lanes_error: float = 0  # as a share of them
    # Those of all pipes, and as ISSUE all instructions, for one count of the pipe at hand. It is
    # empty if the work has other kernels besides those at hand.
    counts: dict[str, Ends] = field(default_factory=dict)
    per_launch: Ends | None = None  # the pipe's count, where no other kernel ever ran
    matters: bool = True  # enough for a linear program, which takes some milliseconds


def holds(pipe: Pipe, bounds: Bounds, value: Array) -> bool:
    """Only the columns that get a linear program count."""
    low, high, value = (each[list(pipe.sums)] for each in (*bounds, value))
    room = RATIO_NOISE * value + TINY
    return bool(((low <= value + room) & (value - room <= high)).all())


def _knows_cycles(pipe: Pipe, kernels: Sequence[Kernel]) -> bool:
    return all(pipe.cycles[pipe.present(kernel)[1] & pipe.products].all() for kernel in kernels)


def can_follow(pipe: Pipe, kernels: Sequence[Kernel]) -> bool:
    """Whether all their code is known, and is small enough for one linear program."""
    versions = [code for kernel in kernels for code in kernel.versions]
    if not all(kernel.versions for kernel in kernels) or any(c.called is None for c in versions):
        return False
    if pipe.name == TENSOR and not _knows_cycles(pipe, kernels):
        return False
    called = {own for code in versions for own in code.called or ()}
    sizes = (code.paths.size for code in (*versions * (len(versions) > 1), *called))
    return all(size <= MOST_EDGES for size in accumulate(sizes))


def _member(pipe: Pipe, kernel: Kernel, seen: Seen, column: int, alike: bool) -> Member:
    """If its launches are `alike`, they exit early, call out, start warps and keep their lanes
    active about as the counted ones did."""
    mixes = pipe.counted(kernel) if alike else []
    calls = any(mix.warps[:-1] @ pipe.calls for mix in mixes) or not mixes
    called = {own: None for code in kernel.versions if calls for own in code.called or ()}
    paths = [code.paths for code in kernel.versions], [code.paths for code in called]
    if not mixes:
        return Member(*paths)

    # Another region's launches can be of any size. They stand in if nothing else tells.
    known = [mix for mix in mixes if mix.started and (mix in kernel.own or not seen.counts)]
    warps = [mix.started / float(mix.warps[:-1] @ pipe.costs) for mix in known]
    started = (0, max(warps) / LEAST_WORK) if warps else ANY
    if warps and seen.per_launch:
        # A count that differs from theirs may come from the grid, or from each warp's work.
        warps += (mix.started / mix.launches / n for mix in known for n in seen.per_launch)
        started = min(warps) * (1 - RATIO_NOISE), max(warps) * (1 + RATIO_NOISE)

    def activity(name: str, room: float) -> Ends:
        shares = [mix.active(pipe.on[name]) for mix in mixes]
        return min(shares) * (1 - room), max(shares) * (1 + room)

    ran, threads = np.sum([(mix.warps, mix.threads) for mix in mixes], axis=0)
    return Member(
        *paths,
        warps=started,
        needed=pipe.feeds[:, column] > 0,
        active=activity(ISSUE, RATIO_NOISE),
        # The sampler cannot tell a change within its error from none.
        active_on_pipe=activity(pipe.name, RATIO_NOISE + seen.lanes_error),
        undivided=(ran > 0) & (threads == WARP * ran),
    )


def by_flows(
    pipe: Pipe,
    kernels: Sequence[Kernel],
    seen: Seen,
    shares: Sequence[Ends] = (),
    alike: bool = False,
) -> Bounds | None:
    """Of kernels that have those `shares` of the pipe's count. None if no flow fits what was seen,
    as when other streams' work is in that."""
    high = np.max([pipe.by_blocks(kernel)[1] for kernel in kernels], axis=0)
    low, counts = np.zeros(len(high)), dict(seen.counts)
    if not _knows_cycles(pipe, kernels):
        counts.pop(TENSOR, None)
    active, room = seen.lanes / WARP, seen.lanes_error + RATIO_NOISE
    for column, parts in ((at, own) for at, own in pipe.sums.items() if high[at]):
        members = [
            replace(_member(pipe, kernel, seen, column, alike), share=share)
            for kernel, share in zip(kernels, shares or [ANY] * len(kernels), strict=True)
        ]
        flows = Flows(members, pipe.on[pipe.name], pipe.copies[: 2 * bool(counts and not alike)])
        flows.limit_active_share((active * (1 - room), active * (1 + room)))
        for name, ends in counts.items():
            flows.limit_count(pipe.on[name], ends)
        amounts = WARP * pipe.feeds[:, column] @ flows.threads[:-1]
        if pipe.name == TENSOR:
            amounts = pipe.feeds[:, column] * pipe.per_cycle[:, 0] * pipe.cycles @ flows.warps[:-1]
        if not (found := flows.ends(amounts)):
            return None
        low[column], high[column] = np.minimum(found, high[column])
        if parts != [column]:
            most = np.minimum(high[parts] * pipe.flops[parts], high[column])
            high[parts] = most / pipe.flops[parts]
            low[parts] = (low[column] - most.sum() + most).clip(0) / pipe.flops[parts]
    return low, high


def rules_out(pipe: Pipe, kernel: Kernel, seen: Seen) -> bool:
    """Whether no flow through that kernel, or the driver's copies, gives the counts seen."""
    if not seen.counts or not can_follow(pipe, [kernel]) or not _knows_cycles(pipe, [kernel]):
        return False
    flows = Flows([_member(pipe, kernel, seen, 0, alike=False)], pipe.on[pipe.name], pipe.copies)
    for name, ends in seen.counts.items():
        flows.limit_count(pipe.on[name], ends)
    return flows.ends(np.zeros(flows.warps.shape[1])) is None


def if_alike(
    pipe: Pipe, kernels: Sequence[Kernel], seen: Seen, likely: Array, shares: Sequence[Ends] = ()
) -> Bounds | None:
    """If the work is like the counted launches. None where that rules the `likely` factor out."""
    found = any(map(pipe.counted, kernels)) and by_flows(pipe, kernels, seen, shares, alike=True)
    return found if found and holds(pipe, found, likely) else None
