"""What to work on first, in a few plain lines."""

from collections.abc import Collection
from dataclasses import dataclass, field

from perfctr.insight.roofline.shares import has_caches
from perfctr.insight.roofline.verdict import (
    CACHES,
    KERNELS,
    PAGE_FAULTS,
    PEERS,
    SURELY_BOUND,
    Verdict,
    added_by_tracing,
    verdicts,
)
from perfctr.model.result import IDLE, PAGEABLE, Region, Result
from perfctr.report import idle, launches, tree
from perfctr.report.names import Names
from perfctr.report.text import WIDTH, rounded, shortened, wrapped

MOST_LINES = 5
LEAST_REMAINDER = 0.1
WORTH_ADVICE = 0.02  # of the run: a smaller gain is no finding
OUTSIDE, BETWEEN_KERNELS = "outside its parts", "between kernels"
TITLE = "Where time could be gained, if each region reached its roof and never waited"
MANAGED = "MANAGED"  # the group
PREFETCH = "Prefetch with cudaMemPrefetchAsync, or use plain allocations from cudaMalloc"
UNSEEN_CACHES = "L1 or L2 may be a nearer roof: -g ROOFLINE,CACHES measures them."


@dataclass(frozen=True)
class Run:
    """What a sentence needs to know of the whole result."""

    names: Names = field(default_factory=Names)
    groups: Collection[str] = ()
    has_kernels: bool = False

    @classmethod
    def of(cls, result: Result, names: Names) -> "Run":
        has_kernels = any(region.kernel_of is not None for region in result)
        return cls(names, {group.name for group in result.groups}, has_kernels)


ALONE = Run()


def _of_time(verdict: Verdict, key: str) -> float:
    return (verdict.region.number(key) or 0) / (verdict.region.number("gpu_time") or 1)


def _outside(verdict: Verdict, run: Run) -> str:
    """Of a region that is mostly other regions or kernels."""
    region = verdict.region
    waited = sum(c.seconds.value or 0 for c in region.idle if c.region == region.name)
    cause = idle.main_cause(region, run.names, outside_its_parts=True)
    if verdict.bound == BETWEEN_KERNELS:
        return f"the GPU is between its kernels, waiting for {cause or 'the host'}"
    if 2 * waited > (verdict.gain or 0):
        return f"outside the regions in it, the GPU waits for {cause}"
    flag = "" if run.has_kernels else ", or add --kernels"
    return f"that time is outside the regions in it. Mark the rest{flag}"


def _latency_advice(verdict: Verdict, run: Run) -> str:
    if advice := launches.occupancy_advice(verdict.region):
        return advice
    missing = " and ".join(group for group in ("OCCUPANCY", "STALLS") if group not in run.groups)
    return f"See {missing}" if missing else "Its occupancy and stalls say why"


def _what_to_measure(verdict: Verdict, run: Run) -> str:
    """For a region that is near no roof. Its kernels' launch shapes can also show latency."""
    unknown, steps = verdict.unknown, []
    if PEERS in unknown:
        return "It moves data to its peers, and waits for them. --comm measures that"
    managed = PAGE_FAULTS in unknown and verdict.region.managed and MANAGED not in run.groups
    groups = ["CACHES"] * (CACHES in unknown) + [MANAGED] * managed
    options = [f"-g ROOFLINE,{','.join(groups)}"] * bool(groups)
    options += ["--kernels"] * (not run.has_kernels and unknown != (CACHES,))
    if options:
        steps.append(f"Run again with {' '.join(options)}")
    if KERNELS in unknown and run.has_kernels:
        steps.append("Its kernels have verdicts of their own")
    if managed:
        steps.append("The program has managed memory, so suspect page faults")
    elif PAGE_FAULTS in unknown:
        steps.append("If it uses managed memory, suspect page faults and try prefetching")
    return ". ".join(steps if options else [*steps, _latency_advice(verdict, run)])


def _at_roofs(verdict: Verdict, reached: float, run: Run) -> str:
    share = f"{reached:.0%}" if reached >= 0.01 else "under 1%"
    caveat = ", though not every roof was measured" * bool(verdict.reason)
    if verdict.unknown:
        text = f"no verdict, as {verdict.reason} (nearest: {verdict.roof}, at {share})"
    elif verdict.bound == "latency":
        gaps = " or idle gaps" * (verdict.region.number(IDLE) is None and not verdict.region.shapes)
        text = f"bound by latency{gaps}, at {share} of its nearest roof ({verdict.roof}){caveat}"
        text += f". {_latency_advice(verdict, run)}"
    else:
        if verdict.second:
            caveat += f", and at {verdict.second[1]:.0%} of another ({verdict.second[0]})"
            caveat += "" if run.has_kernels else ". --kernels shows which part is which"
        text = f"bound by {verdict}, at {share} of that roof{caveat}"
        if reached < SURELY_BOUND and (advice := launches.occupancy_advice(verdict.region)):
            text += f". {advice}"
    if (waiting := _of_time(verdict, IDLE)) > idle.NOTABLE and verdict.region.idle:
        cause = idle.main_cause(verdict.region, run.names)
        waits = f"{waiting:.0%} of its time the GPU waits, most of all for {cause}"
        # What is known comes before what is not.
        text = f"for {waits}. The rest has {text}" if verdict.unknown else f"{text}. For {waits}"
    if (copying := _of_time(verdict, PAGEABLE)) > idle.NOTABLE:
        text += f". Pageable copies take {copying:.0%} of its time. {idle.PIN}"
    return f"{text}. {_what_to_measure(verdict, run)}" if verdict.unknown else text


def _copies(region: Region) -> str:
    pinned = [own for own in region.copies if not own.pageable]
    if 2 * sum(own.seconds for own in pinned) <= sum(own.seconds for own in region.copies):
        return f"bound by copies from or to pageable memory. {idle.PIN}"
    longest = max(pinned, key=lambda own: own.seconds)
    rate = rounded(longest.bandwidth or 0, "B/s")
    return f"bound by copies, {longest.direction} at {rate}. Copy less, or hide it behind kernels"


def sentence(verdict: Verdict, run: Run = ALONE) -> str:
    region = verdict.region
    if verdict.bound in (BETWEEN_KERNELS, OUTSIDE):
        return _outside(verdict, run)
    if verdict.gain is None:
        return f"no verdict, as {verdict.reason}"
    if verdict.bound == "launches":
        each = rounded((region.number("gpu_time") or 0) / (region.launches or 1), "s")
        text = f"bound by launches, one every {each}. {idle.ADVICE['launch']}"
    elif verdict.bound == "waiting":
        text = f"the GPU waits for {idle.main_cause(region, run.names) or 'the host'}"
    elif verdict.bound == "copies":
        text = _copies(region)
    elif verdict.bound == PAGE_FAULTS:
        share = verdict.gain / (region.number("gpu_time") or 1)
        text = f"bound by page faults of managed memory, for {share:.0%} of its time. {PREFETCH}"
    else:
        text = _at_roofs(verdict, verdict.share or 0, run)
        if verdict.rival == "waiting" and region.idle and _of_time(verdict, IDLE) > idle.NOTABLE:
            return text  # which has told of the waiting
    return text + f". Its intervals would also allow {verdict.rival}" * bool(verdict.rival)


def word(verdict: Verdict) -> str:
    """For a table's cell."""
    return str(verdict.roof if verdict.bound in ("memory", "compute") else verdict)


def gain(verdict: Verdict) -> str:
    seconds, saved = verdict.region.number("gpu_time") or 0, verdict.gain or 0
    part = "nearly all" if saved > 0.95 * seconds else f"up to {rounded(saved, 's')}"
    return f"{part if saved > 0.005 * seconds else 'next to none'} of its {rounded(seconds, 's')}"


def _remainder(node: tree.Node) -> Verdict | None:
    """A region that is made of others is ranked only by the time that they leave."""
    left = node.seconds - sum(child.seconds for child in node.children)
    doubt = node.region["gpu_time"].error or 0
    if left < max(LEAST_REMAINDER * node.seconds, doubt):
        return None
    only_kernels = all(child.region.kernel_of is not None for child in node.children)
    left -= added_by_tracing(node.region)
    return Verdict(node.region, BETWEEN_KERNELS if only_kernels else OUTSIDE, gain=left)


def ranked(result: Result) -> list[Verdict]:
    found = verdicts(result)
    return by_gain(found, tree.nodes(result)) if found else []


def by_gain(found: list[Verdict], nodes: list[tree.Node]) -> list[Verdict]:
    wholes = {id(node.region): node for node in nodes if node.is_mostly_parts}
    judged = [verdict for verdict in found if verdict.gain is not None]
    own = (_remainder(wholes[id(v.region)]) if id(v.region) in wholes else v for v in judged)
    return (
        sorted(filter(None, own), key=lambda verdict: -(verdict.gain or 0)) or judged or found[:1]
    )


def _may_be_bound_by_a_cache(verdict: Verdict) -> bool:
    below_its_roof = verdict.bound in ("memory", "compute") and (verdict.share or 0) < SURELY_BOUND
    return below_its_roof and "flops" in verdict.region.metrics and not has_caches(verdict.region)


def render(result: Result, width: int = WIDTH, most: int = MOST_LINES) -> str:
    """The gains that are worth the work, or else the longest region. It needs ROOFLINE."""
    if not (found := ranked(result)):
        return ""
    whole = sum(region.number("gpu_time") or 0 for region in tree.outermost(result))
    listed = [verdict for verdict in found[:most] if (verdict.gain or 0) >= WORTH_ADVICE * whole]
    listed = listed or [max(found, key=lambda verdict: verdict.region.number("gpu_time") or 0)]
    several_gpus = len(result.gpus) > 1 and not result.merged
    lines, run = [wrapped(f"{TITLE}:", width)], Run.of(result, Names(result))
    for rank, verdict in enumerate(listed, 1):
        name = run.names.alone(verdict.region.name) + f" on GPU {verdict.region.gpu}" * several_gpus
        name += f", {gain(verdict)}" * (verdict.gain is not None)
        lines.append(
            wrapped(shortened(f"{rank}. {name}: {sentence(verdict, run)}.", 600), width, 3)
        )
    if any(map(_may_be_bound_by_a_cache, listed)) and not any(v.unknown for v in listed):
        lines.append(wrapped(UNSEEN_CACHES, width))
    rest = [verdict.gain or 0 for verdict in found if not any(verdict is own for own in listed)]
    if sum(rest):
        text = (
            f"{len(rest)} more could gain up to {rounded(sum(rest), 's')}. -o FILE.html lists all."
        )
        lines.append(wrapped(text, width))
    return "\n".join(lines)
