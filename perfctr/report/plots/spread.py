"""Each rank's or GPU's time in the longest regions, against the mean."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from perfctr.analysis.ranks.statistics import by_name, statistics
from perfctr.model.result import Result, Spread
from perfctr.report.plots import canvas
from perfctr.report.text import shortened

MOST_REGIONS, MOST_MARKS = 12, 200


@dataclass
class TimeSpread:
    """A region's GPU time, or failing that its wall time, by rank or GPU."""

    name: str
    spread: Spread
    times: dict[str, float]

    @property
    def slowest(self) -> str:
        return max(self.times, key=lambda member: self.times[member])


def of_times(result: Result) -> list[TimeSpread]:
    """The regions that ran on several ranks or GPUs, the longest first."""
    members = {k: own for k, own in by_name(result.per_rank or result.regions).items() if own[1:]}
    summaries = result.statistics or statistics(
        [r for own in members.values() for r in own], result.groups
    )
    found = []
    for summary in summaries:
        own = members.get((summary.name, summary.kernel_of), [])
        labels = [str(r.gpu if r.rank is None else r.rank) for r in own]
        if len(set(labels)) < len(labels):
            labels = [f"{r.rank}, GPU {r.gpu}" for r in own]
        for key in ("gpu_time", "wall_time"):
            times = {
                m: t for m, r in zip(labels, own, strict=True) if (t := r.number(key)) is not None
            }
            if len(times) > 1 and key in summary.metrics:
                found.append(TimeSpread(summary.name, summary.metrics[key], times))
                break
    return sorted(found, key=lambda one: -max(one.times.values()))


def height(spreads: list[TimeSpread]) -> float:
    return 0.3 * min(len(spreads), MOST_REGIONS) + 0.8


def draw(figure: Figure, spreads: list[TimeSpread]) -> None:
    """Of many ranks, evenly spaced quantiles are drawn, which include the two ends."""
    axes, shown = figure.add_subplot(), spreads[:MOST_REGIONS]
    for row, spread in enumerate(shown):
        times = np.sort(list(spread.times.values()))
        picked = np.unique(np.linspace(0, len(times) - 1, MOST_MARKS).round().astype(int))
        shares = times[picked] / (times.mean() or 1) - 1
        axes.plot(shares[:-1], [row] * len(shares[:-1]), "o", color=canvas.BLUE, alpha=0.45, mew=0)
        axes.plot(shares[-1], row, "o", color=canvas.ORANGE)
    axes.axvline(0, color=canvas.MUTED, linewidth=1)
    axes.set_yticks(range(len(shown)), [shortened(s.name, 28) for s in shown], color=canvas.INK)
    axes.set(ylim=(len(shown) - 0.5, -0.5), xlabel="Time against the mean. The slowest is orange.")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:+.3g}%"))
    axes.grid(axis="y")
