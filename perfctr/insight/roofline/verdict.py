"""Names the roof that each region is under, from ROOFLINE's shares of peak."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfctr.insight.roofline.shares import (
    ISSUE,
    NOT_MEASURED,
    ROOFS,
    TENSOR,
    has_caches,
    shares_of,
)
from perfctr.model.result import IDLE, PAGE_FAULT_TIME, PAGEABLE, Region, Result
from perfctr.model.trace import OFF_THE_CARD
from perfctr.model.value import Value

# For choosing the nearest. Every pipe's work is also issued, and the power limit keeps the tensor
# cores well short of their peak.
WEIGHTS = {ISSUE: 0.8, TENSOR: 1.25}
BOUND_FROM = 0.4  # code of adds alone, or of two phases, reaches only half of a roof
SURELY_BOUND = 0.8  # whatever the roofs that were not measured
SHORT_LAUNCH = 10e-6
MOSTLY = 0.5  # of a region's GPU time
MOST_THREADS = 2048  # that an SM holds, on any chip
STALLED = 0.05  # of every roof. Page faults leave a full GPU below it, which latency seldom does
NEAR_NO_ROOF = "it is near no roof that was measured"
# What has to be known before a region that is near no roof is put down to latency.
CACHES, KERNELS, PAGE_FAULTS, PEERS = "caches", "kernels", "page faults", "peers"
UNSEEN_ROOFS = (
    "it is near none of the roofs that utilisation shows. "
    "Those of L2, shared memory and instruction issue need counters"
)


@dataclass(frozen=True)
class Verdict:
    """`bound` is "memory", "compute", "launches", "latency", "waiting", "copies" or "page faults".

    `roof` is the nearest one, and `share` the part of it reached, from 0 to 1. `gain` is the
    seconds of GPU time that reaching it would save, or ending the waits or the pageable copies.
    With no verdict, `bound` is None and `reason` says why. The other three are then None too,
    unless it is near no roof, and `unknown` has what would single out a cause. Beside a verdict,
    `reason` says why some other roofs were not measured. `rival` is another verdict that the
    intervals allow.
    """

    region: Region
    bound: str | None = None
    roof: str | None = None
    share: float | None = None
    gain: float | None = None
    reason: str | None = None
    second: tuple[str, float] | None = None  # a roof of the other kind that is nearly as close
    rival: str | None = None
    unknown: tuple[str, ...] = ()

    def __str__(self) -> str:
        if self.bound is None:
            return "no verdict"
        return f"{self.bound} ({self.roof})" if self.bound in ("memory", "compute") else self.bound


def _at(value: Value | None, end: int) -> float:
    """The value, or with an `end` of 1 or -1 that end of its interval."""
    return max(value.ends[end > 0] if end else value.value or 0, 0) if value else 0


def added_by_tracing(region: Region) -> float:
    """The idle seconds that are probably perfctr's own. The interval of the GPU time reaches down
    by the most that those can be."""
    time = region["gpu_time"]
    return max((time.value or 0) - sum(time.ends) / 2, 0) if time.value else 0


def _nearest(shares: dict[str, float]) -> str:
    reached = [key for key, share in shares.items() if share >= BOUND_FROM]
    return max(reached or shares, key=lambda key: shares[key] * WEIGHTS.get(key, 1))


def _by_page_faults(region: Region, seconds: float, end: int) -> Verdict | None:
    """A trickle of faults fills the time too, but leaves the region free to reach a roof. One that
    is shorter than a reading of the faults may have only its neighbour's."""
    faulting = region.metrics.get(PAGE_FAULT_TIME)
    served = min(_at(faulting, end), seconds) * bool(_at(faulting, -1))
    reached = max(region.number(key) or 0 for key in ("compute_of_peak", "memory_of_peak")) / 100
    mostly = served > MOSTLY * seconds and reached < BOUND_FROM
    return Verdict(region, PAGE_FAULTS, gain=served) if mostly else None


def _held_up(region: Region, seconds: float, end: int) -> Verdict | None:
    """If it mostly waits for pages, the host, or copies through pageable memory or a link."""
    if faulting := _by_page_faults(region, seconds, end):
        return faulting
    idle, copying = (_at(region.metrics.get(key), end) for key in (IDLE, PAGEABLE))
    if not end:
        own = min(added_by_tracing(region), idle)
        idle, seconds = idle - own, seconds - own
    copying += sum(c.seconds for c in region.copies if c.pageable or c.direction in OFF_THE_CARD)
    if idle + copying < MOSTLY * seconds:
        return None
    launching = sum(cause.seconds.value or 0 for cause in region.idle if cause.cause == "launch")
    bound = "copies" if copying > idle else "launches" if 2 * launching > idle else "waiting"
    return Verdict(region, bound, gain=min(idle + copying, seconds))


def _leaves_most_sms_empty(region: Region) -> bool:
    """Then more blocks help, whatever limits the SMs that work."""
    shape = next(iter(region.shapes), None)
    if not shape or not shape.occupancy or not shape.block:
        return False
    threads = shape.occupancy.waves * shape.occupancy.theoretical / 100 * MOST_THREADS
    return threads / max(math.prod(shape.block), 1) < BOUND_FROM


def _unknown(region: Region, share: float) -> tuple[str, ...]:
    """Latency is what is left once the other causes of low shares are ruled out."""
    if region.shapes and region.name.removeprefix(f"{region.kernel_of}/").startswith("nccl"):
        return (PEERS,)
    if _leaves_most_sms_empty(region):
        return ()
    stalled = share < STALLED and not (region.shapes and region.shapes[0].has_few_warps)
    lacking = {
        CACHES: not has_caches(region),
        # The shares of unlike kernels, and of the gaps between them, average out.
        KERNELS: region.kernel_of is None and (region.launches or 0) > region.calls,
        PAGE_FAULTS: region.number(PAGE_FAULT_TIME) is None and (region.managed or stalled),
    }
    return tuple(what for what in lacking if lacking[what])


def _by_roofs(region: Region, seconds: float, shares: dict[str, float]) -> Verdict:
    key = _nearest(shares)
    (bound, roof), share = ROOFS[key], shares[key]
    verdict = Verdict(region, bound, roof, share, seconds * (1 - share))
    if share >= BOUND_FROM:
        return verdict
    if region.launches and seconds / region.launches < SHORT_LAUNCH:
        return replace(verdict, bound="launches")
    if unknown := _unknown(region, share):
        return replace(verdict, bound=None, reason=NEAR_NO_ROOF, unknown=unknown)
    return replace(verdict, bound="latency")


def _decide(
    region: Region, seconds: float, values: dict[str, Value], end: int = 0
) -> Verdict | None:
    """With an `end` of 1, the intervals are all in favour of the nearest roof; with -1, against."""
    held_up = _held_up(region, seconds, -end)
    if not values:
        return held_up
    key = _nearest({key: min(_at(value, 0), 1) for key, value in values.items()})
    shares = {k: min(_at(value, end if k == key else -end), 1) for k, value in values.items()}
    verdict = _by_roofs(region, seconds, shares)
    return replace(held_up, roof=verdict.roof, share=verdict.share) if held_up else verdict


def judge(region: Region, ranks: Sequence[Region] = ()) -> Verdict | None:
    """None if ROOFLINE did not measure it on a GPU, unless page faults bound it. A merged region
    is judged by its `ranks`."""
    parts = [part for part in ranks or [region] if part.gpu is not None]
    if "compute_of_peak" not in region.metrics or "gpu_time" not in region.metrics or not parts:
        return _by_page_faults(region, region.number("gpu_time") or 0, 0)
    parts = [part for part in parts if (part.number("gpu_time") or 0) > 0]
    seconds = region.number("gpu_time") or 0
    if region.launches == 0:
        held_up = seconds and _held_up(region, seconds, 0)
        return held_up or Verdict(region, reason="it gave the GPU no work")
    if not seconds or not parts:
        why = region["gpu_time"].reason
        return Verdict(
            region, reason=f"it has no GPU time: {why}" if why else "it took no GPU time"
        )
    values, missing = shares_of(region, parts)
    if not (verdict := _decide(region, seconds, values)):
        return Verdict(region, reason=f"its shares of peak are unavailable: {missing}")
    extremes = (_decide(region, seconds, values, end) for end in (-1, 1))
    rivals = {str(other) for other in extremes if other and other.bound}
    verdict = replace(verdict, rival=min(rivals - {str(verdict)}, default=None))
    if _held_up(region, seconds, 0):
        return verdict
    shares = {key: min(_at(value, 0), 1) for key, value in values.items()}
    nearest, reached = values[_nearest(shares)], (verdict.share or 0) >= BOUND_FROM
    if _at(nearest, -1) < BOUND_FROM and _at(nearest, 1) > SURELY_BOUND:
        return Verdict(region, reason=nearest.reason or "the intervals of its shares are too wide")
    if not reached and missing not in (None, NOT_MEASURED.reason):
        return Verdict(region, reason=f"some of its shares of peak are unavailable: {missing}")
    if not reached and "flops" not in region.metrics:
        return Verdict(region, reason=UNSEEN_ROOFS)
    if (verdict.share or 0) >= SURELY_BOUND or not verdict.bound:
        return verdict
    others = [
        (ROOFS[k][1], s) for k, s in shares.items() if ROOFS[k][0] != verdict.bound and k != ISSUE
    ]
    near = [other for other in others if reached and other[1] >= 0.6 * (verdict.share or 0)]
    return replace(verdict, reason=missing, second=max(near, key=lambda o: o[1], default=None))


def verdicts(result: Result) -> list[Verdict]:
    ranks = defaultdict(list)
    for region in result.per_rank if result.merged else ():
        ranks[region.name, region.kernel_of].append(region)
    found = (judge(region, ranks[region.name, region.kernel_of]) for region in result.regions)
    return sorted(filter(None, found), key=lambda verdict: -(verdict.gain or 0))
