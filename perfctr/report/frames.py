"""A result as a pandas DataFrame. A value that was not measured is NaN."""

import math
from collections.abc import Iterator
from typing import Any

from perfctr.model.errors import PerfctrError, UsageError, suggestion
from perfctr.model.result import Region, Result
from perfctr.model.value import Value
from perfctr.report import csv

Record = dict[str, Any]


def _numbers(values: dict[str, Value], taken: Record) -> Record:
    numbers = {k: math.nan if v.value is None else v.value for k, v in values.items()}
    return {**taken, **{f"{k}_metric" if k in taken else k: n for k, n in numbers.items()}}


def _regions(regions: list[Region], *fields: str) -> Iterator[Record]:
    for region in regions:
        about = {name: getattr(region, name) for name in (*fields, "gpu", "parent", "kernel_of")}
        about = {"region": region.name, **about, "calls": region.calls}
        yield _numbers({**region.metrics, **region.events}, about)


def frame(result: Result, table: str) -> Any:
    try:
        import pandas
    except ImportError as error:
        raise PerfctrError("to_pandas() needs pandas. Run `pip install pandas`.") from error
    timeline = (
        _numbers(r.metrics, {"start": r.start, "end": r.end, "gpu": r.gpu}) for r in result.timeline
    )
    columns = [*csv.COLUMNS.split(), "kernel_of"]
    tables = {
        "regions": _regions(result.regions),
        "per_rank": _regions(result.per_rank, "rank", "host"),
        "timeline": timeline,
        "values": (dict(zip(columns, row, strict=True)) for row in csv.rows(result)),
    }
    if table not in tables:
        hint = suggestion(table, tables) or f" There are {', '.join(tables)}."
        raise UsageError(f"there is no table {table!r}.{hint}")
    return pandas.DataFrame(tables[table])
