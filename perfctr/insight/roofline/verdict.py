"""Names the roof that each region is under, from ROOFLINE's shares of peak."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from perfctr.model.result import Region, Result
from perfctr.model.value import total, unavailable

# Each share's metric, with the kind of bound and the part of the GPU that it stands for.
ROOFS = {
    "dram_of_peak": ("memory", "DRAM"),
    "l2_requests_of_peak": ("memory", "L2 cache"),
    "shared_cycles_of_peak": ("memory", "shared memory"),
    "dp_of_peak": ("compute", "FP64"),
    "sp_of_peak": ("compute", "FP32"),
    "hp_of_peak": ("compute", "FP16"),
    "tensor_of_peak": ("compute", "tensor cores"),
    "issue_of_peak": ("compute", "instruction issue"),
}
ISSUE, SHARED = "issue_of_peak", "shared_cycles_of_peak"
# For choosing the nearest. Every pipe's work is also issued, and the power limit keeps the tensor
# cores well short of their peak.
WEIGHTS = {ISSUE: 0.8, "tensor_of_peak": 1.25}
BOUND_FROM = 0.4  # code of adds alone, or of two phases, reaches only half of a roof
SURELY_BOUND = 0.8  # whatever the roofs that were not measured
SHORT_LAUNCH = 10e-6
NOT_MEASURED = unavailable("this result lacks some of the shares")


@dataclass(frozen=True)
class Verdict:
    """`bound` is "memory", "compute", "launches" or "latency". `roof` is the nearest one.

    `share` is the part of that roof reached, from 0 to 1, and `gain` the seconds of GPU time that
    reaching it would save. Where no verdict is possible, all four are None and `reason` says why.
    Beside a verdict, `reason` says why some other roofs were not measured.
    """

    region: Region
    bound: str | None = None
    roof: str | None = None
    share: float | None = None
    gain: float | None = None
    reason: str | None = None
    second: tuple[str, float] | None = None  # a roof of the other kind that is nearly as close

    def __str__(self) -> str:
        if self.bound is None:
            return "no verdict"
        return f"{self.bound} ({self.roof})" if self.bound in ("memory", "compute") else self.bound


def shared_memory_feeds_tensor_cores(region: Region) -> bool:
    """They read their operands from it about as fast as they work, so it is no roof of its own."""
    tensor, shared = (region.number(key) or 0 for key in ("tensor_of_peak", SHARED))
    return tensor > 0.5 * shared > 0


def _shares(parts: list[Region]) -> tuple[dict[str, float], str | None]:
    """Each roof's, over the parts' time, and why some are not known."""
    seconds = [part.number("gpu_time") or 0 for part in parts]
    shares, missing = {}, None
    for key in ROOFS:
        values = [part.metrics.get(key, NOT_MEASURED) for part in parts]
        share = total(values, [own / sum(seconds) / 100 for own in seconds])
        if share.value is not None:
            shares[key] = min(share.value, 1)
        elif missing in (None, NOT_MEASURED.reason):
            missing = share.reason
    return shares, missing


def judge(region: Region, ranks: Sequence[Region] = ()) -> Verdict | None:
    """None if ROOFLINE did not measure it on a GPU. A merged region is judged by its `ranks`."""
    parts = [part for part in ranks or [region] if part.gpu is not None]
    if "compute_of_peak" not in region.metrics or "gpu_time" not in region.metrics or not parts:
        return None
    if region.launches == 0:
        return Verdict(region, reason="it gave the GPU no work")
    parts = [part for part in parts if (part.number("gpu_time") or 0) > 0]
    if not (seconds := region.number("gpu_time")) or not parts:
        return Verdict(region, reason=region["gpu_time"].reason or "it took no GPU time")
    shares, missing = _shares(parts)
    if shared_memory_feeds_tensor_cores(region):
        shares.pop(SHARED, None)
    reached = {key: share for key, share in shares.items() if share >= BOUND_FROM}
    if not shares or (not reached and missing not in (None, NOT_MEASURED.reason)):
        return Verdict(region, reason=missing)
    key = max(reached or shares, key=lambda key: shares[key] * WEIGHTS.get(key, 1))
    (bound, roof), share = ROOFS[key], shares[key]
    if not reached:
        brief = region.launches and seconds / region.launches < SHORT_LAUNCH
        bound = "launches" if brief else "latency"
    verdict = Verdict(region, bound, roof, share, seconds * (1 - share))
    if share >= SURELY_BOUND:
        return verdict
    others = [(ROOFS[k][1], s) for k, s in shares.items() if ROOFS[k][0] != bound and k != ISSUE]
    near = [other for other in others if reached and other[1] >= 0.6 * share]
    return replace(verdict, reason=missing, second=max(near, key=lambda o: o[1], default=None))


def verdicts(result: Result) -> list[Verdict]:
    ranks = defaultdict(list)
    for region in result.per_rank if result.merged else ():
        ranks[region.name, region.kernel_of].append(region)
    found = (judge(region, ranks[region.name, region.kernel_of]) for region in result.regions)
    return sorted(filter(None, found), key=lambda verdict: -(verdict.gain or 0))
