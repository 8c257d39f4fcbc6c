"""How each region's time differs over ranks or GPUs."""

from collections.abc import Iterator, Mapping

from perfctr.analysis.ranks.statistics import by_name
from perfctr.model.result import BUSY, TIMES, Region, Result
from perfctr.report.page.regions import Data, short

MOST_MARKS = 40  # of many ranks, evenly spaced quantiles are drawn


def _times(members: list[Region], key: str) -> list[tuple[float, int]]:
    """Sorted, each with its place among the members."""
    times = ((member.number(key), place) for place, member in enumerate(members))
    return sorted((seconds, place) for seconds, place in times if seconds is not None)


def data(result: Result, numbers: Mapping[str, int]) -> Iterator[Data]:
    """By GPU time, unless the region is mostly the host's work."""
    for (name, _), members in by_name(result.per_rank or result.regions).items():
        on_gpu, on_host = _times(members, "gpu_time"), _times(members, "wall_time")
        working = _times(members, BUSY) or on_gpu
        by_gpu = len(on_gpu) > 1 and 2 * working[-1][0] >= max(on_host, default=(0, 0))[0]
        if len(found := on_gpu if by_gpu else on_host) > 1:
            times, slowest = [seconds for seconds, _ in found], members[found[-1][1]]
            yield {
                "name": numbers[name],
                "clock": TIMES["gpu_time" if by_gpu else "wall_time"],
                "count": len(times),
                "mean": short(sum(times) / len(times)),
                "times": list(map(short, [*times[: -1 : len(times) // MOST_MARKS + 1], times[-1]])),
                "rank": slowest.rank,
                "gpu": slowest.gpu,
            }
