"""What a card's sensor readings are folded into: means for each region, and a power curve."""

from dataclasses import replace
from functools import reduce

import numpy as np

from perfctr.analysis.measured import NOTICEABLE
from perfctr.analysis.ranks.sharing import MOST_STRETCHES
from perfctr.analysis.share.energy.counter import bridge_gaps
from perfctr.analysis.share.energy.power import DESPITE_PAUSES, NO_LOAD, PEAK_UNSEEN, Power
from perfctr.analysis.share.energy.sensors import Sensors
from perfctr.analysis.share.energy.utilization import totals
from perfctr.analysis.state.energy import POWER_POINT, CardSums, Means, RegionSums
from perfctr.analysis.state.facts import Identity
from perfctr.analysis.tables import appended, summed, table
from perfctr.groups.model import SENSOR_NAMES, UTILIZATION_NAMES
from perfctr.model.intervals import Array, union
from perfctr.model.value import Value, between, combine, estimated, total, unavailable, widened

NO_TIME = "the region took no time on this GPU"
ALL_COUNTED = "counting slowed all of this work. Run with --replay"
FILLED = (
    "NVML gave no readings for {:.1%} of this time. That is taken to be like the rest, and the "
    "interval allows for anything that the card can do"
)
MARGIN = 1.0  # seconds of readings on either side of a chunk, for the sensor's lag
MOST_POINTS = 40_000  # of the power curve


def _extreme(first: Value, second: Value, sign: int) -> Value:
    return max(first, second, key=lambda v: -np.inf if v.value is None else sign * v.value)


def means_of(seconds: float, values: dict[str, Value]) -> Means:
    absent = [name for name, value in values.items() if value.value is None]
    partly = {name: seconds * (1 - v.coverage) for name, v in values.items() if v.coverage}
    return Means(seconds, values, dict.fromkeys(absent, seconds) | partly)


def _merged(means: Means, other: Means, name: str) -> Value:
    values = means.values[name], other.values[name]
    if any(value.value is None for value in values):
        return _extreme(*values, 1)
    if name == "gpu_memory_growth":
        return total(values)
    if name in ("peak_power", "gpu_memory_peak"):
        peak = _extreme(*values, 1).value or 0
        low, widest = max(v.ends[0] for v in values), max(values, key=lambda v: v.ends[1])
        return between(peak, low, widest.ends[1], widest.coverage, widest.reason)
    weights = [each.seconds - each.missed.get(name, 0) for each in (means, other)]
    mean = total(values, [weight / sum(weights) for weight in weights])
    mostly = values[int(weights[1] > weights[0])]
    return mean if name == "throttled" else replace(mean, reason=mostly.reason)


def joined_means(means: Means, other: Means) -> Means:
    if not means.seconds or not other.seconds:
        return means if means.seconds else other
    missed = means.missed.keys() | other.missed.keys()
    return Means(
        means.seconds + other.seconds,
        {name: _merged(means, other, name) for name in means.values},
        {name: means.missed.get(name, 0) + other.missed.get(name, 0) for name in missed},
    )


def filled_means(means: Means, card: CardSums) -> dict[str, Value]:
    """With intervals that allow for the time in which a sensor was not read. Power is held to
    what the card can draw only here, as cutting each chunk's noise would lower their mean."""
    values, highest_power = dict(means.values), card.highest
    tops = dict.fromkeys(UTILIZATION_NAMES, 100.0) | {"mean_power": highest_power}
    for name in tops.keys() & means.missed.keys():
        share, value = means.missed[name] / means.seconds, values[name]
        if value.value is not None:
            doubt = share * max(tops[name] - value.value, value.value)
            reason = FILLED.format(share) if doubt > NOTICEABLE * value.value else value.reason
            wider = widened(value, share * value.value, share * max(tops[name] - value.value, 0))
            values[name] = replace(wider, coverage=1 - share, reason=reason)
    if means.missed.get("mean_power") and (peak := values.get("peak_power")) and peak.value:
        ends = peak.ends[0], max(peak.ends[1], highest_power)
        values["peak_power"] = between(
            peak.value, *ends, values["mean_power"].coverage, PEAK_UNSEEN
        )
    power = values.get("mean_power")
    if power and card.log.limit and (power.value or 0) > highest_power:
        # A moment's power can pass the limit and every sample, but nothing shows that it did.
        ends = min(power.ends[0], highest_power), power.ends[1]
        values["mean_power"] = between(highest_power, *ends, power.coverage, power.reason)
    return values


def joined_sums(sums: RegionSums, other: RegionSums) -> RegionSums:
    both = np.column_stack(union(*np.concatenate([sums.latest, other.latest]).T))
    return RegionSums(
        joined_means(sums.means, other.means), sums.apart + other.apart, both[-MOST_STRETCHES - 1 :]
    )


def next_sensors(
    card: CardSums,
    names: set[str],
    until: float,
    regions: list[tuple[Array, Array]],
    load: Array = NO_LOAD,
) -> Sensors:
    """Of the next chunk, which is then noted as folded."""
    bridge_gaps(card.log)
    sensors = Sensors(card.log.between(card.until - MARGIN, until + MARGIN), names, regions, load)
    power = sensors.power
    card.sensor = str(power) if power.attribution or not card.sensor else card.sensor
    note_power(card, power)
    card.disagreement = max(card.disagreement, power.disagreement, key=lambda x: abs(x or 0))
    card.most_processes = max(card.most_processes, sensors.most_processes)
    card.has_gaps |= not power.steps.valid.all()
    _add_points(card, *power.readings(card.until, until))
    card.until, card.log = until, card.log.between(until - MARGIN, np.inf)
    return sensors


def note_power(card: CardSums, power: Power) -> None:
    card.highest = max(card.highest, power.highest)
    card.idle = _extreme(card.idle, power.idle, -1)


def _add_points(card: CardSums, ends: Array, watts: Array) -> None:
    fresh = table(
        POWER_POINT, len(ends), bin=ends / card.bin_seconds, end=ends, watts=watts, readings=1
    )
    card.points = appended(card.points, fresh)
    while len(card.points) > MOST_POINTS:
        card.points["bin"] //= 2
        card.points, card.bin_seconds = summed(card.points, "bin"), 2 * card.bin_seconds


def power_curve(
    card: CardSums, began: float, ended: float, most: int
) -> tuple[list[float], list[float]]:
    """About `most` means of the readings in that time, with their ends in seconds since."""
    ends = card.points["end"] / card.points["readings"]
    low, high = np.searchsorted(ends, [began, ended], "right")
    points, ends = card.points[low : high + 1], ends[low : high + 1] - began
    if not len(points):
        return [], []
    firsts = np.arange(0, len(points), -(-len(points) // max(most, 1)))
    watts, readings = (np.add.reduceat(points[name], firsts) for name in ("watts", "readings"))
    lasts = np.append(firsts[1:], len(points)) - 1
    return ends[lasts].round(4).tolist(), (watts / readings).round(1).tolist()


def mean_watts(card: CardSums, starts: Array, ends: Array) -> Array:
    """Of the readings from each start to its end. It is 0 where there is none."""
    edges = np.searchsorted(card.points["end"] / card.points["readings"], [starts, ends])
    watts, readings = (
        np.diff(np.append(0, np.cumsum(card.points[name]))[edges], axis=0)[0]
        for name in ("watts", "readings")
    )
    return np.asarray(watts / np.maximum(readings, 1))


def describe_sensor(card: CardSums, card_name: str) -> str | None:
    """The power sensor and its scope, if there is one."""
    with_cpu = any(module in card_name for module in ("GH200", "GB200", "GB300"))
    scope = "the whole card" + (", perhaps with its CPU" if with_cpu else "")
    return f"{scope}, by {card.sensor}" if card.log.sensor else None


def sums_of(card: CardSums, identities: set[Identity], rank: int | None) -> RegionSums:
    found = (card.regions.get((identity, rank), RegionSums()) for identity in identities)
    return reduce(joined_sums, found)


def sensor_values(
    card: CardSums, sums: RegionSums, gpu_time: Value, paused: bool
) -> dict[str, Value]:
    """Power comes from work that was not slowed, and is scaled to all of it."""
    if gpu_time.value == 0:
        return dict.fromkeys(SENSOR_NAMES, unavailable(NO_TIME)) | {"energy": gpu_time}
    if gpu_time.value is None or not sums.apart:
        missing = gpu_time if gpu_time.value is None else unavailable(ALL_COUNTED)
        return dict.fromkeys(SENSOR_NAMES, missing)
    values, distinct = filled_means(sums.means, card), sums.means.seconds / sums.apart
    power = values["mean_power"]
    if paused and power.reason and power.reason in DESPITE_PAUSES:
        values["mean_power"] = replace(power, reason=DESPITE_PAUSES[power.reason])
    # Work that gave no power of its own may have drawn any.
    unseen = estimated(0, abs(gpu_time.value - sums.apart) * card.highest / 2)
    energy = combine(lambda w, s, j: w * s * distinct + j, values["mean_power"], gpu_time, unseen)
    values |= totals(values, card.log.peaks, combine(lambda s: s * distinct, gpu_time))
    return values | {"energy": energy, "idle_power": card.idle}
