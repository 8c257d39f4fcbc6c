"""One row for each value, in base units."""

import csv
import io
from collections.abc import Iterator

from perfctr.report.text import printable
from perfctr.result import Result
from perfctr.value import Value

COLUMNS = "region gpu calls kind name value unit quality error coverage reason"


def _cell(item: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if not isinstance(item, str):
        return item
    text = printable(item)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _values(result: Result) -> Iterator[tuple[list[object], Value]]:
    """Each with the cells before it. A statistic's kind is its name, and it has no GPU."""
    for region in result.regions:
        for kind, values in (("metric", region.metrics), ("event", region.events)):
            for key, value in values.items():
                yield [region.name, region.gpu, region.calls, kind, key], value
    for summary in result.statistics:
        for key, spread in summary.metrics.items():
            for kind in ("sum", "min", "max", "mean", "imbalance"):
                if statistic := getattr(spread, kind):
                    yield [summary.name, None, None, kind, key], statistic


def render(result: Result) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(COLUMNS.split())
    for cells, v in _values(result):
        row = [*cells, v.value, v.unit, v.quality, v.error, v.coverage, v.reason]
        writer.writerow(map(_cell, row))
    return text.getvalue()
