"""A region's traffic at each level of the memory hierarchy, and a table of that."""

from collections.abc import Sequence
from dataclasses import dataclass

from perfctr.groups.counters import PEAK_RATE
from perfctr.insight.roofline.shares import ALL_OF_L2, L1, L2, L2_LOOKUPS
from perfctr.model.result import Region
from perfctr.report import tree
from perfctr.report.grid import Table
from perfctr.report.names import Names
from perfctr.report.text import rounded, share_of_peak

MOST_ROWS = 15


@dataclass(frozen=True)
class Source:
    """A share of peak, the counter whose peak that is, and the bytes of one count."""

    share: str
    counter: str
    size: int


DRAM = Source("dram_of_peak", "dram__bytes.sum", 1)  # which is counted as reads and writes
# From the SMs outwards. A level has the first of its sources that was measured. L1 moves up to 128
# bytes in a cycle, and a cycle counts as that many, so that scattered access shows as traffic.
LEVELS = {
    "L1": [Source(L1, "l1tex__data_pipe_lsu_wavefronts.sum", 128)],
    "L2": [
        Source(ALL_OF_L2, "lts__t_sectors.sum", 32),
        Source(ALL_OF_L2, "lts__t_bytes.sum", 1),
        Source(L2, "lts__t_sectors_srcunit_tex.sum", 32),
    ],
    "DRAM": [DRAM],
}


@dataclass(frozen=True)
class Traffic:
    share: str  # the key of its share of peak
    peak: float  # in bytes a second
    intensity: float | None  # flops for each byte


def _bytes(region: Region, source: Source) -> float | None:
    count = (
        region.metrics.get("dram_bytes") if source is DRAM else region.events.get(source.counter)
    )
    return count.value * source.size if count and count.value else None


def traffic(region: Region) -> dict[str, Traffic]:
    """At the levels that were measured."""
    found: dict[str, Traffic] = {}
    for level, sources in LEVELS.items():
        for source in sources:
            share, peak = region.number(source.share), region.events.get(source.counter + PEAK_RATE)
            if share is not None and peak and peak.value and level not in found:
                flops, moved = region.number("flops"), _bytes(region, source)
                intensity = flops / moved if flops and moved else None
                found[level] = Traffic(source.share, peak.value * source.size, intensity)
    return found


def _cell(region: Region, own: Traffic | None) -> str:
    if not own:
        return "n/a"
    share = share_of_peak(region[own.share])
    if own.share == ALL_OF_L2 and (region.number(L2_LOOKUPS) or 0) > (
        region.number(own.share) or 0
    ):
        share += f" (lookups {share_of_peak(region[L2_LOOKUPS])})"
    return f"{share}, {rounded(own.intensity, 'flop/B', 2)}" if own.intensity else share


def table(nodes: Sequence[tree.Node], names: Names, most: int = MOST_ROWS) -> Table:
    """For the longest regions. It has no rows unless a cache was measured beside ROOFLINE."""
    wanted = [
        node
        for node in nodes
        if not node.is_mostly_parts
        and "compute_of_peak" in node.region.metrics
        and any(node.region.number(key) is not None for key in (L1, ALL_OF_L2))
    ]
    rows = []
    for node in sorted(wanted, key=lambda node: -node.seconds)[:most]:
        region = node.region
        found = traffic(region)
        rows.append([names.alone(region.name), *(_cell(region, found.get(k)) for k in LEVELS)])
    return [["Share, intensity", *LEVELS], *rows]
