"""Why the GPU was idle, and what to do about each cause."""

import textwrap

from perfctr.model.result import BUSY, IDLE, PAGEABLE, Region, Result
from perfctr.model.trace import IdleCause, longest_causes
from perfctr.model.value import total
from perfctr.report import tree
from perfctr.report.grid import grid
from perfctr.report.text import brief, printable, rounded, shortened

NOTABLE = 0.1  # of the GPU's time: less idle time, or less in pageable copies, gets no section
NAME_WIDTH = 36
PIN = "Pin the host's memory, and copy on a stream"
ADVICE = {
    "host": "Do that work ahead, or on another thread",
    "launch": "Fuse kernels, or use a CUDA graph",
    "sync": "Wait, or read results back, less often",
    "pageable": PIN,
    "allocation": "Reuse the memory, or take it from a pool",
}


def about(cause: IdleCause) -> str:
    """What the host was doing."""
    call = printable(cause.call or "the driver")
    return {
        "host": "host code" + f" after {call}" * bool(cause.call),
        "launch": "launch overhead",
        "sync": f"synchronising with {call}",
        "pageable": f"a pageable copy by {call}",
        "allocation": f"allocation with {call}",
    }[cause.cause]


def main_cause(region: Region, outside_its_parts: bool = False) -> str | None:
    """A phrase, and a sentence of advice."""
    causes = [c for c in region.idle if not outside_its_parts or c.region == region.name]
    if not causes:
        return None
    cause = causes[0]
    elsewhere = cause.region not in (None, region.name)
    place = f" in {shortened(cause.region or '', NAME_WIDTH)}" * elsewhere
    return f"{about(cause)}{place}. {ADVICE[cause.cause]}"


def render(result: Result) -> str:
    """Of the outermost regions together. It is empty if the GPU hardly waited in them."""
    outermost = (node.region for node in tree.nodes(result) if not node.parent)
    regions = [region for region in outermost if region.number(IDLE) is not None]
    seconds = sum(region.number("gpu_time") or 0 for region in regions)
    busy, idle = (total([r[key] for r in regions]).named("", "s") for key in (BUSY, IDLE))
    copying = total([r[PAGEABLE] for r in regions if PAGEABLE in r]).named("", "s")
    if (idle.value or 0) + (copying.value or 0) <= NOTABLE * seconds:
        return ""
    share = min((busy.value or 0) / seconds, 1) if seconds else 0
    lines = [
        f"The GPU was busy for {share:.0%} of {rounded(seconds, 's')}, and idle for {brief(idle)}."
    ]
    causes = longest_causes(cause for region in regions for cause in region.idle)
    rows = [
        [about(cause), shortened(cause.region or "", NAME_WIDTH), brief(cause.seconds)]
        for cause in causes
        if cause.cause != "launch" or (cause.seconds.value or 0) > 0.01 * seconds
    ]
    if rows:
        lines.append(
            grid(["Idle during", "In region", "Time"], *rows, alignment=["left", "left", "right"])
        )
    if copying.value:
        text = f"Copies from or to pageable memory took {brief(copying)} of the busy time. {PIN}."
        lines.append(textwrap.fill(text, 100))
    return "\n".join(lines)
