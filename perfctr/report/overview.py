"""The summary's table: a row for each long region, with the columns that fit the width."""

import textwrap
from collections.abc import Callable

from perfctr.insight.roofline.verdict import verdicts as verdicts_of
from perfctr.model.result import BUSY, TIMES, Region, Result
from perfctr.model.value import Value
from perfctr.report import tree, verdicts
from perfctr.report.grid import Notes, plain
from perfctr.report.names import Names
from perfctr.report.text import at_a_glance, printable, share_of_peak

MOST_DEPTH, LEAST_HEADING = 6, 10
SHORTER = {
    "L2 cache": "L2",
    "shared memory": "shared",
    "tensor cores": "tensor",
    "instruction issue": "issue",
}
Cell = Callable[[tree.Node, Notes], str]
Column = tuple[str, Cell]


def _calls(node: tree.Node, notes: Notes) -> str:
    return f"{node.region.calls}{'+' * (node.region.all_calls.value is None)}"


def _metric(key: str) -> Cell:
    written = share_of_peak if key.endswith("_of_peak") else at_a_glance
    return lambda node, notes: notes.cell(node.region, key, written)


def _has(regions: list[Region], key: str) -> bool:
    return any(region.number(key) is not None for region in regions)


def _times(result: Result) -> list[str]:
    """Counting holds the host up, which leaves wall times too rough for a summary."""
    on_gpu = _has(result.regions, "gpu_time")
    on_host = any(region.gpu is None and not result.merged for region in result.regions)
    counted = any(group.events for group in result.groups)
    wanted = {"wall_time": on_host or not on_gpu or not counted, "gpu_time": on_gpu}
    return [key for key in TIMES if wanted[key]]


def _bound(result: Result) -> list[Column]:
    judged = {id(own.region): own for own in verdicts_of(result)}

    def cell(node: tree.Node, notes: Notes) -> str:
        verdict = None if node.is_mostly_parts else judged.get(id(node.region))
        if not verdict or (verdict.gain is None and node.region.launches == 0):
            return ""
        if verdict.gain is None:
            return f"{verdict}{notes.mark(verdict.reason)}"
        at_roof = verdict.bound in ("memory", "compute")
        word = verdicts.word(verdict)
        return SHORTER.get(word, word) + f" {verdict.share or 0:.0%}" * at_roof

    return [("Bound by", cell)] * any(own.gain is not None for own in judged.values())


def _imbalance(result: Result, key: str) -> list[Column]:
    spreads = {(own.name, own.kernel_of): own.metrics.get(key) for own in result.statistics}

    def cell(node: tree.Node, notes: Notes) -> str:
        spread = spreads.get((node.region.name, node.region.kernel_of))
        percent = spread.imbalance.value if spread else None
        return "" if percent is None else f"{1 + percent / 100:.2f}x"

    return [("Slowest to mean", cell)] * (result.merged and len(result.ranks) > 1)


def _is_zero(value: Value) -> bool:
    return value.value == 0 and not value.error and not value.reason


def _metrics(result: Result) -> list[Column]:
    """One that is 0 everywhere is left out, unless all are."""
    labels = tree.headline(result, in_turns=True)
    if not _has(result.regions, "gpu_time"):
        labels = {key: label for key, label in labels.items() if not key.startswith("gpu_time")}
    used = [k for k in labels if not all(_is_zero(r[k]) for r in result.regions if k in r)]
    return [(labels[key], _metric(key)) for key in used or labels]


class Overview:
    """Its columns are in the order of their worth, as the last ones are dropped first."""

    def __init__(self, result: Result, names: Names) -> None:
        def name(node: tree.Node, notes: Notes) -> str:
            return ". " * min(node.depth, MOST_DEPTH) + node.label(names)

        def gpu(node: tree.Node, notes: Notes) -> str:
            return "" if node.region.gpu is None else str(node.region.gpu)

        times = _times(result)
        self._columns: list[Column] = [
            ("Region", name),
            *[("GPU", gpu)] * (len({region.gpu for region in result.regions} - {None}) > 1),
            *((TIMES[key], _metric(key)) for key in times),
            ("Calls", _calls),
            *_imbalance(result, times[-1]),
            *_bound(result),
            *_metrics(result),
            *[("Busy time", _metric(BUSY))] * _has(result.regions, BUSY),
        ]

    def render(self, nodes: list[tree.Node], width: int) -> tuple[str, Notes]:
        """With the notes on its cells."""
        table: list[list[str]] = []
        notes, room = Notes(), width + 2
        for label, cell in self._columns:
            tried = notes.copy()
            cells = [cell(node, tried) for node in nodes]
            least = max(LEAST_HEADING, len(label) // 2 + 3, *map(len, cells))
            heading = textwrap.wrap(printable(label), least, break_long_words=False)
            needed = max(map(len, [*heading, *cells])) + 2
            if any(cells) and (needed <= room or not table):
                table.append(["\n".join(heading), *cells])
                notes, room = tried, room - needed
        texts = [at for at, column in enumerate(table) if column[0] == "Bound by"]
        return plain([list(row) for row in zip(*table, strict=True)], width, texts), notes
