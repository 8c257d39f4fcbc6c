"""Prometheus's text format, as for the node exporter's textfile collector."""

import re
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from perfctr.model.result import Result
from perfctr.model.value import Value, exact
from perfctr.report.text import printable

LABELS = ["region", "gpu", "kernel_of", "rank"]


class _Gauges(Collector):
    """A value that is unavailable has no sample. An estimate's error is in NAME_error."""

    def __init__(self) -> None:
        self._families: dict[str, GaugeMetricFamily] = {}

    def add(self, key: str, labels: list[str], value: Value) -> None:
        name = "perfctr_" + re.sub(r"\W", "_", key, flags=re.ASCII)
        text = printable(f"{value.label or key}{f' ({value.unit})' * bool(value.unit)}")
        for suffix, number, about in (
            ("", value.value, text),
            ("_error", value.error, f"Half the 95% interval of: {text}"),
        ):
            if number is not None:
                family = GaugeMetricFamily(name + suffix, about, labels=LABELS[: len(labels)])
                self._families.setdefault(family.name, family).add_metric(labels, number)

    def collect(self) -> Iterable[Metric]:
        return self._families.values()


def render(result: Result) -> str:
    gauges, registry = _Gauges(), CollectorRegistry()
    gauges.add(
        "partial", [], exact(result.partial).named("1 if the run has not ended, or ended early", "")
    )
    own_rank = result.ranks[0] if len(result.ranks) == 1 else None
    for region in result.per_rank or result.regions:
        rank = own_rank if region.rank is None else region.rank
        parts = region.name, region.gpu, region.kernel_of, rank
        labels = ["" if part is None else printable(str(part)) for part in parts]
        calls = exact(region.calls).named("Calls", "")
        for key, value in {"calls": calls, **region.events, **region.metrics}.items():
            gauges.add(key, labels, value)
    registry.register(gauges)
    return generate_latest(registry).decode()
