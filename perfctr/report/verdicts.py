"""What to work on first, in a few plain lines."""

import textwrap
from collections.abc import Collection

from perfctr.insight.roofline.verdict import Verdict
from perfctr.model.result import Result
from perfctr.report import tree
from perfctr.report.text import rounded, shortened

MOST_LINES = 5
LEAST_REMAINDER = 0.1
OUTSIDE, BETWEEN_KERNELS = "outside its parts", "between kernels"
TITLE = "Where time could be gained, if each region reached its roof"


def asked_for(result: Result) -> set[str]:
    """The groups and flags that advice need not suggest."""
    kernels = any(region.kernel_of is not None for region in result)
    return {group.name for group in result.groups} | ({"--kernels"} if kernels else set())


def sentence(verdict: Verdict, given: Collection[str] = ()) -> str:
    region, has_kernels = verdict.region, "--kernels" in given
    if verdict.bound == BETWEEN_KERNELS:
        return "the GPU is between its kernels, waiting for the host"
    if verdict.bound == OUTSIDE:
        flag = "" if has_kernels else ", or add --kernels"
        return f"that time is outside the regions in it. Mark the rest{flag}"
    if verdict.share is None:
        return f"no verdict, as {verdict.reason}"
    share = f"{verdict.share:.0%}" if verdict.share >= 0.01 else "under 1%"
    caveat = ", though not every roof was measured" * bool(verdict.reason)
    if verdict.bound == "launches":
        each = rounded((region.number("gpu_time") or 0) / (region.launches or 1), "s")
        return f"bound by launches, one every {each}. Fuse kernels, or use a CUDA graph"
    if verdict.bound == "latency":
        missing = " and ".join(group for group in ("OCCUPANCY", "STALLS") if group not in given)
        advice = f"See {missing}" if missing else "Its occupancy and stalls say why"
        return (
            f"bound by latency or idle gaps, at {share} of its nearest roof ({verdict.roof})"
            f"{caveat}. {advice}"
        )
    if verdict.second:
        roof, reached = verdict.second
        caveat += f", and at {reached:.0%} of another ({roof})"
        caveat += "" if has_kernels else ". --kernels shows which part is which"
    return f"bound by {verdict}, at {share} of that roof{caveat}"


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
    return Verdict(node.region, BETWEEN_KERNELS if only_kernels else OUTSIDE, gain=left)


def ranked(result: Result) -> list[Verdict]:
    found = result.verdicts()
    return by_gain(found, tree.nodes(result)) if found else []


def by_gain(found: list[Verdict], nodes: list[tree.Node]) -> list[Verdict]:
    wholes = {id(node.region): node for node in nodes if node.is_mostly_parts}
    judged = [verdict for verdict in found if verdict.bound]
    own = (_remainder(wholes[id(v.region)]) if id(v.region) in wholes else v for v in judged)
    return (
        sorted(filter(None, own), key=lambda verdict: -(verdict.gain or 0)) or judged or found[:1]
    )


def render(result: Result) -> str:
    """Empty unless ROOFLINE was measured."""
    if not (found := ranked(result)):
        return ""
    several_gpus = len(result.gpus) > 1 and not result.merged
    lines, given = [f"{TITLE}:"], asked_for(result)
    for rank, verdict in enumerate(found[:MOST_LINES], 1):
        name = shortened(verdict.region.name, 48) + f" on GPU {verdict.region.gpu}" * several_gpus
        name += f", {gain(verdict)}" * bool(verdict.bound)
        text = f"{rank}. {name}: {sentence(verdict, given)}."
        lines.append(textwrap.fill(shortened(text, 600), 100, subsequent_indent="   "))
    if rest := found[MOST_LINES:]:
        seconds = rounded(sum(verdict.gain or 0 for verdict in rest), "s")
        lines.append(f"{len(rest)} more could gain up to {seconds}. -o FILE.html lists all.")
    return "\n".join(lines)
