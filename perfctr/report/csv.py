"""One row for each value, in base units."""

import csv
import io
from collections.abc import Iterable, Iterator

from perfctr.model.result import Result
from perfctr.model.value import Value
from perfctr.report.text import printable

COLUMNS = "region gpu calls kind name value unit quality error coverage reason"


def _cell(item: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    if not isinstance(item, str):
        return item
    text = printable(item)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _values(result: Result) -> Iterator[tuple[list[object], Value, str | None]]:
    """Each with the cells before it and its `kernel_of`. A statistic's kind is its name."""
    for region in result.regions:
        for kind, values in (("metric", region.metrics), ("event", region.events)):
            for key, value in values.items():
                yield [region.name, region.gpu, region.calls, kind, key], value, region.kernel_of
    for summary in result.statistics:
        for key, spread in {**summary.metrics, **summary.events}.items():
            for kind in ("sum", "min", "max", "mean", "imbalance"):
                if statistic := getattr(spread, kind):
                    yield [summary.name, None, None, kind, key], statistic, summary.kernel_of


def rows(result: Result) -> Iterator[list[object]]:
    """With the COLUMNS, and then `kernel_of`."""
    for cells, v, kernel_of in _values(result):
        yield [*cells, v.value, v.unit, v.quality, v.error, v.coverage, v.reason, kernel_of]


def of_rows(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, line) for line in lines)
    return text.getvalue()


def render(result: Result) -> str:
    has_kernels = any(region.kernel_of is not None for region in result)
    heading = COLUMNS.split() + ["kernel_of"] * has_kernels
    return of_rows([heading, *(row[: len(heading)] for row in rows(result))])
