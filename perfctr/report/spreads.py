"""A region's statistics over ranks or GPUs."""

from perfctr.model.result import GroupInfo, Statistics
from perfctr.report.grid import Notes, grid
from perfctr.report.text import brief, printable


def render(summary: Statistics, groups: list[GroupInfo], members: str) -> str:
    """Counters get rows only where their group makes no metric of them."""
    raw = [counter for group in groups if not group.metrics for counter in group.events]
    events = {counter: summary.events[counter] for counter in raw if counter in summary.events}
    notes, rows = Notes(), []
    for key, spread in {**summary.metrics, **events}.items():
        label = printable(key if key in events else spread.mean.label or key)
        if 0 < spread.count < summary.members:
            label += f", {spread.count} of {summary.members}"
        cells = [brief(v) if v else "" for v in (spread.sum, spread.min, spread.max, spread.mean)]
        imbalance = spread.imbalance.value
        rows.append(
            [
                label + notes.mark(spread.reason or spread.mean.reason),
                *cells,
                "" if imbalance is None else f"{imbalance:.1f} %",
            ]
        )
    title = f"Region {printable(summary.name)}, over {summary.members} {members}"
    table = grid(["Metric", "Sum", "Min", "Max", "Mean", "Imbalance"], *rows)
    return "\n".join([title, table, *notes.lines()])
