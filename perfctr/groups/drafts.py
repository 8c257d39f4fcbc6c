"""Suits a chip's table to some counters and to a release of CUPTI, ready for the self-test."""

from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from perfctr.groups.counters import PEAK_RATE, Terms
from perfctr.groups.sampler import ISSUE, TENSOR, Data, from_sums, parse_table

SM_CLOCKS = "sm__cycles_elapsed.sum.per_second"
DRAM_PEAK = f"dram__bytes.sum{PEAK_RATE}"
DRAM_TRAFFIC = {
    f"dram__bytes_{op}{way}.sum": way for op in ("", "op_") for way in ("read", "write")
}
GIVEN_UP = "the sampler of this CUPTI lacks {}. Use CUPTI 12.9 or later, or --counting windows"


def why_left_out(data: Data, counter: str) -> str | None:
    rules = data.get("needs_windows", {}).items()
    return next((why for pattern, why in rules if fnmatchcase(counter, pattern)), None)


def _aliases(data: Data) -> Data:
    """The plain names of the counters that a table has for their roles, and peaks' stand-ins."""
    warps, tensor = data["warp_instructions"], data.get("pipes", {}).get(TENSOR)
    found = {
        "smsp__sass_inst_executed.sum": warps,
        "sm__inst_executed.sum": warps,
        "sm__inst_executed.sum.peak_sustained": f"{warps}.peak_sustained",
        "sm__cycles_active.sum": data["active_cycles"],
    }
    for version in ("", "_v2") if tensor else ():
        name = f"sm__pipe_tensor_cycles_active{version}.sum"
        found |= {name: tensor, name + PEAK_RATE: tensor + PEAK_RATE}
    for peak in data.get("peaks", {}):
        found[peak] = SM_CLOCKS if peak.endswith(PEAK_RATE) else f"{warps}.peak_sustained"
    return found | dict(data.get("aliases", {}))


def _from_throughput(counter: str) -> Terms:
    """Before 12.9 the sampler has only the share of DRAM's cycles that moved data. These terms
    give cycles, and the self-test finds the bytes of one."""
    if counter == DRAM_PEAK:
        return [["dram__cycles_elapsed.sum.per_second"]]
    percent = f"dram__{DRAM_TRAFFIC[counter]}_throughput.avg.pct_of_peak_sustained_elapsed"
    return [[percent, "dram__cycles_elapsed.sum", 0.01]]


def _only_what_is_sampled(data: Data) -> Data:
    """So that nothing is left in a table that the self-test has not seen at work."""
    table, counters = parse_table(data), data["counters"]
    sampled = table.sampled(counters)
    pipes = {name: own for name, own in data.get("pipes", {}).items() if own in sampled}
    used = {*pipes, *table.pipes_of(counters)}
    return data | {
        "pipes": pipes,
        "derived": {c: own for c, own in data["derived"].items() if own["pipe"] in used},
        "aliases": {c: own for c, own in data["aliases"].items() if c in counters},
        "peaks": {c: own for c, own in data.get("peaks", {}).items() if c in counters},
        "computed": {c: own for c, own in data["computed"].items() if c in sampled},
    }


def drafts(data: Data, counters: list[str], lacks: Callable[[str], bool]) -> Iterator[Data]:
    """The best first. `lacks` says whether the sampler is without a counter."""
    derived = {c: own for c, own in data.get("derived", {}).items() if not why_left_out(data, c)}
    in_cycles = [c for c in counters if c in (DRAM_PEAK, *DRAM_TRAFFIC) and lacks(c)]
    if not DRAM_TRAFFIC.keys() & in_cycles:  # only traffic shows the bytes of a cycle
        in_cycles = []
    optional = data["optional"] if derived.keys() & counters else []
    data = data | {
        "counters": counters,
        "kernel_cycles": "",  # the self-test has no trial of it
        "derived": derived,
        "aliases": _aliases(data),
        "computed": from_sums(data) | {counter: _from_throughput(counter) for counter in in_cycles},
        "in_dram_cycles": in_cycles,
        "given_up": {c: GIVEN_UP.format(c) for c in counters if c in optional and lacks(c)},
    }
    yield _only_what_is_sampled(data)
    if spare := data.get("spare_pipes"):
        moved = {c: own | {"pipe": ISSUE} for c, own in derived.items() if own["pipe"] in spare}
        yield _only_what_is_sampled(data | {"derived": derived | moved})


def tested_counters(draft: Data) -> list[str]:
    """What the self-test samples: those of the run, and two that tell what its kernels did."""
    table = parse_table(draft)
    names = [*table.sampled(draft["counters"]), table.warp_instructions, table.active_cycles]
    return list(dict.fromkeys(names))
