"""Each region's flop rate against its arithmetic intensity, under the GPU's roofs."""

import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullLocator
from matplotlib.transforms import Bbox

from perfctr.insight.roofline.verdict import judge
from perfctr.model.errors import UsageError
from perfctr.model.result import Region, Result
from perfctr.report import tree
from perfctr.report.plots import canvas
from perfctr.report.text import rounded, shortened

HEIGHT = 5.4
MOST_POINTS, MOST_LABELS = 5000, 14
DECADES = 6  # below the highest roof
LABEL_PLACES = ((10, -8), (10, -20), (-10, -12), (-10, 8), (10, 8), (-10, -24), (10, -32))
LEADER: dict[str, Any] = {  # among many marks, a label needs a line to its own
    "arrowprops": {"arrowstyle": "-", "color": canvas.MUTED, "linewidth": 0.7},
    "bbox": {"facecolor": canvas.PAPER, "edgecolor": "none", "pad": 1},
    "zorder": 4,
}
CLOCK = "sm__cycles_elapsed.avg.per_second"
PER_CYCLE = "sm__sass_thread_inst_executed_op_{}_pred_on.sum.peak_sustained"
DRAM_PEAK = "dram__bytes.sum.peak_sustained_elapsed.per_second"
COLOURS = {
    "memory": canvas.BLUE,
    "compute": canvas.ORANGE,
    "latency": canvas.PINK,
    "launches": canvas.PURPLE,
    None: canvas.MUTED,
}


@dataclass
class Point:
    region: Region
    intensity: float
    rate: float
    seconds: float
    bound: str | None


def _event(regions: list[Region], counter: str) -> float | None:
    known = [v.value for region in regions if (v := region.events.get(counter)) and v.value]
    return statistics.median(known) if known else None


class Roofline:
    """Of one GPU. Ranks are shown by the first, as the roofs are those of a single card."""

    def __init__(self, result: Result) -> None:
        first = next((r.rank for r in result.per_rank if r.number("flop_rate") is not None), None)
        own = [region for region in result.per_rank if region.rank == first] or result.regions
        self.rank = first
        self.title = ", ".join(dict.fromkeys(shortened(gpu.name, 40) for gpu in result.gpus))
        parts = {id(node.region) for node in tree.nodes(Result(own)) if node.is_mostly_parts}
        regions = [r for r in own if "compute_of_peak" in r.metrics and r.gpu is not None]
        self.bandwidth, self.roofs = _event(regions, DRAM_PEAK), self._compute_roofs(regions)
        regions = [region for region in regions if id(region) not in parts] or regions
        floor = max(self.roofs.values(), default=0) / 10**DECADES
        self.points = []
        for region in regions:
            x, y, seconds = map(region.number, ("arithmetic_intensity", "flop_rate", "gpu_time"))
            if x and y and seconds and 1e-9 < x < 1e15 and floor < y < 1e21 and seconds > 0:
                verdict = judge(region)
                self.points.append(Point(region, x, y, seconds, verdict.bound if verdict else None))
        self.points = sorted(self.points, key=lambda point: -point.seconds)[:MOST_POINTS]
        self.left_out = len(regions) - len(self.points)

    def __bool__(self) -> bool:
        return bool(self.roofs and self.bandwidth and 1 < self.bandwidth < 1e21)

    @staticmethod
    def _compute_roofs(regions: list[Region]) -> dict[str, float]:
        """The tensor roof depends on the data type, so it is that of the busiest region's."""
        roofs, clock = {}, _event(regions, CLOCK) or 0
        for name, operation, flops in (
            ("FP64", "dfma", 2),
            ("FP32", "ffma", 2),
            ("FP16", "hfma", 4),
        ):
            used = name != "FP16" or any((r.number("hp_of_peak") or 0) > 5 for r in regions)
            if used and (per_cycle := _event(regions, PER_CYCLE.format(operation))):
                roofs[name] = flops * per_cycle * clock
        shares = (
            (r.number("tensor_of_peak") or 0, r.number("tensor_flop_rate") or 0) for r in regions
        )
        share, rate = max((pair for pair in shares if pair[1]), default=(0, 0))
        if share > 1:
            roofs["Tensor"] = rate / share * 100
        return {name: roof for name, roof in roofs.items() if 1 < roof < 1e21}

    def _draw_roofs(self, axes: Axes, bandwidth: float) -> None:
        top, (left, right), below = max(self.roofs.values()), axes.get_xlim(), 0.0
        axes.plot([left, top / bandwidth], [left * bandwidth, top], color=canvas.INK, linewidth=1.6)
        at = math.sqrt(
            max(left, axes.get_ylim()[0] / bandwidth) * min(self.roofs.values()) / bandwidth
        )
        axes.annotate(
            f"DRAM {rounded(bandwidth, 'B/s')}",
            (at, at * bandwidth),
            (-8, 8),
            textcoords="offset points",
            ha="right",
        )
        for name, roof in sorted(self.roofs.items(), key=lambda item: item[1]):
            style = "-" if roof == top else "--"
            axes.plot([roof / bandwidth, right], [roof] * 2, style, color=canvas.INK, linewidth=1.2)
            text = f"{name} {rounded(roof, 'flop/s')}"
            lift = 0 if roof > 1.6 * below else 10
            axes.annotate(text, (right, roof), (5, lift), textcoords="offset points", va="center")
            below = roof

    def _label(self, figure: Figure, axes: Axes) -> None:
        """The longest regions first, each where it covers no earlier label."""
        figure.draw_without_rendering()
        figure.set_layout_engine("none")
        taken: list[Bbox] = [text.get_window_extent() for text in axes.texts]
        crowded = len(self.points) > 3 * MOST_LABELS
        spots = axes.transData.transform([(p.intensity, p.rate) for p in self.points])
        taken += [] if crowded else [Bbox.from_bounds(x - 5, y - 5, 10, 10) for x, y in spots]
        reach, style = (5, LEADER) if crowded else (1, {})
        for point in self.points[: MOST_LABELS // 3 if crowded else MOST_LABELS]:
            for x, y in LABEL_PLACES:
                text = axes.annotate(
                    shortened(point.region.name, 28),
                    (point.intensity, point.rate),
                    (x * reach, y * reach / (1 + crowded)),
                    textcoords="offset points",
                    ha="left" if x > 0 else "right",
                    va="center",
                    fontsize=9,
                    **style,
                )
                text.get_window_extent()  # places it
                box = Text.get_window_extent(text)  # without its line
                if not box.count_overlaps(taken) and axes.bbox.x0 < box.x0 < box.x1 < axes.bbox.x1:
                    taken.append(box)
                    break
                text.remove()

    def draw(self, figure: Figure, links: Mapping[int, str]) -> None:
        """`links` are by the `id` of a region."""
        axes, points, bandwidth = figure.add_subplot(), self.points, self.bandwidth or 1
        ridges = [roof / bandwidth for roof in self.roofs.values()]
        xs = [*(p.intensity for p in points), min(ridges) / 30, max(ridges) * 5]
        ys = [*(p.rate for p in points), *self.roofs.values(), min(xs) * bandwidth]
        axes.set(xscale="log", yscale="log", xlim=(min(xs) / 3, max(xs) * 5))
        axes.set(
            ylim=(min(ys) / 3, max(ys) * 2), xlabel="Arithmetic intensity (flop/B of DRAM traffic)"
        )
        axes.xaxis.set_major_formatter(FuncFormatter(lambda number, _: f"{number:g}"))
        axes.yaxis.set_major_formatter(canvas.in_unit("flop/s"))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_minor_locator(NullLocator())
        axes.grid()
        self._draw_roofs(axes, bandwidth)
        crowded = len(points) > 100
        for bound, colour in COLOURS.items():
            if own := [point for point in points if point.bound == bound]:
                sizes = [14 + (90 if crowded else 150) * p.seconds / points[0].seconds for p in own]
                marks = axes.scatter(
                    [p.intensity for p in own],
                    [p.rate for p in own],
                    sizes,
                    color=colour,
                    alpha=0.55 if crowded else 0.9,
                    edgecolors=canvas.PAPER,
                    linewidths=0.6,
                    zorder=3,
                )
                marks.set_urls([links.get(id(p.region), "") for p in own])
                label = f"Bound by {bound}" if bound else "No verdict"
                axes.plot([], [], "o", color=colour, label=label)
        if points:
            axes.legend(loc="upper left")
            self._label(figure, axes)


def image(result: Result, kind: str) -> bytes:
    """`kind` is "svg" or "png"."""
    if not (roofline := Roofline(result)):
        raise UsageError(
            "there is no roofline to draw: no region has the peaks that -g ROOFLINE measures."
        )
    with canvas.drawing(HEIGHT) as figure:
        figure.suptitle(f"Roofline of {roofline.title}" if roofline.title else "Roofline")
        if roofline.left_out:
            note = (
                f"Regions not drawn, for having next to no flops or no value: {roofline.left_out}"
            )
            figure.supxlabel(note, fontsize=9, color=canvas.MUTED)
        roofline.draw(figure, {})
        return canvas.saved(figure, kind)
