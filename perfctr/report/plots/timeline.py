"""When the regions ran, above the power and counter timelines, on one time axis."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from perfctr.model.intervals import Array
from perfctr.model.result import Activity, Result
from perfctr.report import tree
from perfctr.report.plots import canvas
from perfctr.report.text import shortened

BINS = 700
MOST_LANES, MOST_PANELS, MOST_GPUS = 14, 5, 8
LANE_HEIGHT, PANEL_HEIGHT = 0.22, 1.4
SHADES = (0.35, 0.65, 1)  # for a bin that a region fills a little, partly, or wholly


@dataclass
class Panel:
    label: str
    unit: str
    series: dict[int, tuple[list[float], list[float]]] = field(default_factory=dict)  # ends, values


def _panels(result: Result) -> list[Panel]:
    panels = []
    if result.power:
        curves = {curve.gpu: (curve.seconds, curve.watts) for curve in result.power}
        panels.append(Panel("Power", "W", curves))
    first = result.timeline[0].metrics if result.timeline else {}
    keys = [key for key in tree.headline(result) if key in first] or list(first)
    # A row's joules or bytes only repeat its watts or bandwidth.
    for key in [key for key in keys if first[key].unit not in ("J", "B")] or keys:
        panel = Panel(first[key].label or key, first[key].unit)
        for row in result.timeline:
            ends, values = panel.series.setdefault(row.gpu, ([], []))
            number = row.metrics[key].value if key in row.metrics else None
            ends.append(row.end)
            values.append(np.nan if number is None else number)
        panels.append(panel)
    return panels[:MOST_PANELS]


def _runs(levels: Array, edges: Array, level: int) -> list[tuple[float, float]]:
    """The start and width of each run of bins at that level."""
    changes = np.flatnonzero(np.diff(levels == level, prepend=False, append=False)).reshape(-1, 2)
    return [(edges[first], edges[after] - edges[first]) for first, after in changes]


class Timeline:
    def __init__(self, result: Result) -> None:
        self.panels = _panels(result)
        found = {(own.region, own.gpu): own for own in result.activity if own.starts}
        nodes = [n for n in tree.nodes(result) if (n.region.name, n.region.gpu) in found]
        self.nodes = tree.longest(nodes, MOST_LANES)
        self.left_out = len(nodes) - len(self.nodes)
        self.lanes = [found[node.region.name, node.region.gpu] for node in self.nodes]
        self._several_gpus = len({own.gpu for own in self.lanes} - {None}) > 1
        ends = [max(own.ends) / 1e9 for own in found.values()]
        ends += [row.end for row in result.timeline[-1:]]
        self._edges = np.linspace(0, min(max([*ends, 1e-6]), 1e10), BINS + 1)

    def __bool__(self) -> bool:
        return bool(self.lanes or self.panels)

    @property
    def _heights(self) -> list[float]:
        lanes = [LANE_HEIGHT * len(self.lanes) + 0.1] * bool(self.lanes)
        return lanes + [PANEL_HEIGHT] * len(self.panels)

    @property
    def height(self) -> float:
        return sum(self._heights) + 0.6

    def _shares(self, own: Activity) -> Array:
        """Of each bin."""
        busy = np.array(own.busy, np.float64)
        done = np.cumsum(busy)
        moments = np.column_stack([own.starts, own.ends]).ravel() / 1e9
        totals = np.interp(self._edges, moments, np.column_stack([done - busy, done]).ravel())
        shares: Array = np.diff(totals) / 1e9 / self._edges[1]
        return shares

    def _colours(self) -> Iterator[str]:
        """Only the innermost regions get one."""
        series, shown = itertools.cycle(canvas.SERIES), set(self.nodes)
        return (canvas.MUTED if shown & set(n.children) else next(series) for n in self.nodes)

    def _draw_lanes(self, axes: Axes, panels: list[Axes]) -> None:
        labels = []
        for lane, (node, colour) in enumerate(zip(self.nodes, self._colours(), strict=True)):
            shares = self._shares(self.lanes[lane])
            levels = np.digitize(shares, (1e-9, 0.25, 0.75))
            for level, shade in enumerate(SHADES, 1):
                bars = _runs(levels, self._edges, level)
                axes.broken_barh(bars, (lane - 0.36, 0.72), facecolors=colour, alpha=shade)
            for panel in panels if colour != canvas.MUTED else ():
                bands, across = _runs(levels, self._edges, 3), panel.get_xaxis_transform()
                panel.broken_barh(bands, (0, 1), facecolors=colour, alpha=0.16, transform=across)
            gpu = f", GPU {node.region.gpu}" * (self._several_gpus and node.region.gpu is not None)
            labels.append(shortened(node.label, 24) + gpu)
        axes.set_yticks(range(len(labels)), labels, color=canvas.INK, fontsize=9)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)

    def _draw_panel(self, axes: Axes, panel: Panel) -> None:
        """A period with no value is a gap."""
        several = len(panel.series) > 1
        for (gpu, (ends, values)), colour in zip(panel.series.items(), canvas.SERIES, strict=False):
            firsts = np.arange(0, len(ends), max(len(ends) // BINS, 1))
            after = np.append(firsts[1:], len(ends))
            if len(firsts):
                means = np.add.reduceat(np.array(values, np.float64), firsts) / (after - firsts)
                edges = [min(0, ends[0]), *np.array(ends)[after - 1]]
                colour = colour if several else canvas.INK
                axes.stairs(means, edges, baseline=None, color=colour, label=f"GPU {gpu}", lw=1.2)
        axes.set_title(shortened(panel.label, 60), loc="left", fontsize=10)
        axes.set_ylim(bottom=min(axes.dataLim.y0, 0) if np.isfinite(axes.dataLim.y0) else 0)
        axes.yaxis.set_major_formatter(canvas.in_unit(panel.unit))
        axes.grid(axis="y")
        if several:
            axes.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=MOST_GPUS, fontsize=8)

    def draw(self, figure: Figure) -> None:
        heights = self._heights
        grid = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
        every = list(grid[:, 0])
        panels = every[bool(self.lanes) :]
        for axes, panel in zip(panels, self.panels, strict=True):
            self._draw_panel(axes, panel)
            axes.set_autoscaley_on(False)
        if self.lanes:
            self._draw_lanes(every[0], panels)
        every[-1].set_xlim(0, self._edges[-1])
        every[-1].xaxis.set_major_formatter(canvas.in_unit("s"))
