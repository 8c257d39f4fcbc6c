"""One region's values from the readings of several processes, and of several runs of --replay."""

import operator
from collections.abc import Sequence

from perfctr.analysis.readings import Reading
from perfctr.groups.counters import adds_up
from perfctr.model.value import Value, combine, estimated, total, unavailable

NOT_IN_RUN = "the region did not run in the --replay run that read this counter"


def _work_ratio(timed: list[Reading], counted: list[Reading]) -> float:
    """How much more work the first run of --replay did than a later one, by launches or calls."""
    for amount in (operator.attrgetter("launches"), operator.attrgetter("calls")):
        first, later = sum(map(amount, timed)), sum(map(amount, counted))
        if first and later and first != later:
            return float(first / later)
    return 1


def runs_differ(runs: Sequence[list[Reading]]) -> bool:
    return any(_work_ratio(runs[0], later) != 1 for later in runs[1:])


def _joined(counter: str, readings: list[Reading], ratio: float, in_formulas: bool) -> Value:
    """Ratios, rates and peaks are averaged, by GPU time."""
    if not readings:
        return unavailable(NOT_IN_RUN)
    if adds_up(counter):
        own = ((r.in_formulas if in_formulas else {}, r.counters[counter]) for r in readings)
        value = total([cut.get(counter, whole) for cut, whole in own])
        return (
            value if ratio == 1 else combine(operator.mul, value, estimated(ratio, abs(ratio - 1)))
        )
    working = [reading for reading in readings if reading.launches] or readings
    values = [reading.counters[counter] for reading in working]
    if len(set(values)) == 1:
        return values[0]
    weights = [reading.gpu_time.value or 0 for reading in working]
    weights = weights if all(weights) else [1] * len(working)
    return total(values, [weight / sum(weights) for weight in weights])


def counters(
    plan: Sequence[list[str]], runs: Sequence[list[Reading]], in_formulas: bool = False
) -> dict[str, Value]:
    """`plan` has each run's counters. Counts are scaled to the first run's work."""
    values: dict[str, Value] = {}
    for names, readings in zip(plan, runs, strict=True):
        ratio = _work_ratio(runs[0], readings)
        for name in names:
            if name not in values or values[name].value is None:
                values[name] = _joined(name, readings, ratio, in_formulas)
    return values
