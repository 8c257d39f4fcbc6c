"""The sentences that open the summary: what holds the run up, and what it did in all."""

from collections.abc import Collection, Iterator

from perfctr.model.result import FLOP_TYPES, Region, Result
from perfctr.model.value import Value, total
from perfctr.recording.selection import DATA, STEP
from perfctr.report import calls, communication, idle, tree, verdicts
from perfctr.report.grid import Notes
from perfctr.report.names import Names
from perfctr.report.text import at_a_glance, is_bound, printable, rounded, wrapped

TOTALS = {**FLOP_TYPES, "dram_bytes": "DRAM", "energy": "energy"}
NOTABLE_WAIT = 0.01  # of the run
NEGLIGIBLE = 0.01  # of all flops


def _waiting(
    result: Result, names: Names, with_cause: bool, told: Collection[str]
) -> Iterator[str]:
    if result.straggler:
        yield communication.about(result.straggler)
    regions = idle.outermost(result)
    sentences = idle.headline(regions)
    if sentences and with_cause and (waiting := [region for region in regions if region.idle]):
        place = max(waiting, key=lambda region: region.idle[0].seconds.value or 0)
        sentences.insert(1, f"Most of all it waits for {idle.main_cause(place, names)}.")
    of_steps = STEP in result and DATA in result
    if sentences and of_steps:  # unlike a steady step's
        sentences[0] = sentences[0].replace("The GPU", "Over all steps, the GPU")
    if sentences:
        yield " ".join(sentences)
    yield from calls.findings(result, names, told)


def overhead(result: Result) -> str:
    """If it passes the budget."""
    value = result.overhead
    if not value or not value.reason:
        return ""
    return f"Measuring added about {rounded(value.value or 0, 's', 2)}: {value.reason}."


def host_wait(result: Result, names: Names) -> str:
    """The longest, if it matters to the run. Of nested regions, the inner one is named."""
    nodes = {node.region.name: node for node in tree.nodes(result)} if result.host_waits else {}
    waits = [(name, w) for name, own in result.host_waits.items() if name in nodes for w in own]
    whole = sum(node.seconds for node in nodes.values() if not node.parent)
    _, longest = max(waits, key=lambda each: each[1].seconds, default=("", None))
    if not longest or longest.seconds < NOTABLE_WAIT * whole / max(len(result.ranks), 1):
        return ""
    alike = (name for name, wait in waits if wait.line == longest.line)
    name = max(alike, key=lambda name: nodes[name].depth)
    return (
        f"In slow calls of {names.alone(name)}, Python spent at least "
        f"{rounded(longest.seconds, 's', 2)} in {printable(longest.line)}"
        + (f", called from {printable(longest.caller)}." if longest.caller else ".")
    )


def _longest(result: Result, nodes: list[tree.Node], names: Names) -> str:
    """With no verdict, the finding is where the time goes."""
    whole = sum(node.seconds for node in nodes if not node.parent)
    parts = [node for node in nodes if not node.is_mostly_parts]
    node = max(parts, key=lambda node: node.seconds)
    if len(nodes) < 2 or not 0 < node.seconds <= whole:
        return ""
    # A run with no -g has these, and would have had ROOFLINE if the machine allowed it.
    refused = {"ENERGY", "FOOTPRINT"} <= {group.name for group in result.groups}
    on_gpu = bool(node.region.number("gpu_time"))
    hint = " The group ROOFLINE says what limits it." * (on_gpu and not refused)
    return (
        f"The most time goes to {names.alone(node.region.name)}: {rounded(node.seconds, 's')}, "
        f"or {node.seconds / whole:.0%} of all.{hint}"
    )


def render(
    result: Result,
    nodes: list[tree.Node],
    names: Names,
    width: int,
    most: int,
    told: Collection[str],
) -> str:
    """`told` has the regions whose slow calls have been named already."""
    ranking = verdicts.render(result, width, most)
    sentences = _waiting(result, names, not ranking, told)
    waiting = "\n".join(wrapped(text, width) for text in sentences)
    return "\n\n".join(filter(None, [waiting, ranking])) or wrapped(
        _longest(result, nodes, names), width
    )


def _was_used(flops: Value, negligible: float) -> bool:
    """A type that was not measured may have been."""
    if is_bound(flops):
        return (flops.error or 0) >= negligible
    return flops.value != 0


def totals(outermost: list[Region], notes: Notes) -> str:
    """Their work, without the types that show no sign of having been used."""
    sums = {}
    for key, label in TOTALS.items():
        if values := [region[key] for region in outermost if key in region.metrics]:
            sums[key] = total(values).named(label, values[0].unit)
    # Utilisation gives tensor flops, but not their types.
    untyped = [r["tensor_flops"] for r in outermost if "tensor_flops" in r.metrics]
    if untyped and not any(key.startswith("tensor_") for key in sums):
        sums = {"tensor_flops": total(untyped).named("tensor", untyped[0].unit)} | sums
    if all(value.value is None for value in sums.values()):
        return ""
    flops = sums.keys() & {*FLOP_TYPES, "tensor_flops"}
    negligible = NEGLIGIBLE * sum(sums[key].value or 0 for key in flops)
    parts = [
        f"{value.label} {at_a_glance(value)}{notes.mark(value.reason)}"
        for key, value in sums.items()
        if key not in flops or _was_used(value, negligible)
    ]
    return f"The outermost regions add up to: {', '.join(parts)}." * bool(parts)
