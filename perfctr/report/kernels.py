"""A region's kernels, a row for each: their times, then each group's metrics."""

import re

from perfctr.report.grid import TIMES, Notes, grid
from perfctr.report.text import brief, printable
from perfctr.result import GroupInfo, Region

MOST_KERNELS = 20
WIDTH, LONG_NAME, SHORT_NAME = 110, 64, 26


def _shortened(name: str, width: int) -> str:
    """Namespaces go first."""
    name = printable(name)
    if len(name) > width:
        name = re.sub(r"\b\w+::", "", name)
    return name if len(name) <= width else f"{name[: width - 3]}..."


def _seconds(kernel: Region) -> float:
    return kernel.metrics["gpu_time"].value or 0 if "gpu_time" in kernel else 0


def _side_by_side(names: list[str], columns: list[list[str]]) -> list[str]:
    """As many tables as it takes to stay within the width. Each column begins with its heading."""
    tables, batch = [], [names]
    for column in columns:
        if len(batch) > 1 and sum(max(map(len, c)) + 3 for c in [*batch, column]) > WIDTH:
            tables.append(batch)
            batch = [names]
        batch.append(column)
    return [grid(*map(list, zip(*table, strict=True))) for table in [*tables, batch]]


def render(kernels: list[Region], groups: list[GroupInfo]) -> str:
    """They are of one region on one GPU."""
    kernels = sorted(kernels, key=_seconds, reverse=True)
    notes, shown, busy = Notes(), kernels[:MOST_KERNELS], sum(map(_seconds, kernels))
    region = printable(kernels[0].kernel_of or "")
    title = f"Kernels of {region}{'' if kernels[0].gpu is None else f' on GPU {kernels[0].gpu}'}"

    def name(number: int, kernel: Region, width: int) -> str:
        return f"{number} {_shortened(kernel.name.removeprefix(f'{kernel.kernel_of}/'), width)}"

    def cell(kernel: Region, key: str) -> str:
        value = kernel.metrics.get(key)
        return brief(value) + notes.mark(value.reason) if value else ""

    rows = [
        [
            name(number, kernel, LONG_NAME),
            str(kernel.calls),
            cell(kernel, "gpu_time"),
            f"{_seconds(kernel) / busy:.1%}" if _seconds(kernel) else "",
        ]
        for number, kernel in enumerate(shown, 1)
    ]
    parts = [title, grid(["Kernel", "Calls", "GPU time", "Share"], *rows)]
    if rest := kernels[MOST_KERNELS:]:
        share = sum(map(_seconds, rest)) / busy if busy else 1
        parts.append(
            f"{len(rest)} more have {share:.1%} of the time. -O and -o FILE.json list all."
        )
    names = ["Kernel", *(name(n, kernel, SHORT_NAME) for n, kernel in enumerate(shown, 1))]
    for group in groups:
        columns = []
        for key in (key for key in group.metrics if key not in TIMES):
            if model := next((k.metrics[key] for k in shown if key in k.metrics), None):
                columns.append([printable(model.label or key), *(cell(k, key) for k in shown)])
        for key in group.events if not group.metrics else ():
            values = (k.events.get(key) for k in shown)
            cells = (brief(v) + notes.mark(v.reason) if v else "" for v in values)
            columns.append([printable(key), *cells])
        if columns:
            parts += [f"{title}, group {printable(group.name)}", *_side_by_side(names, columns)]
    return "\n".join([*parts, *notes.lines()])
