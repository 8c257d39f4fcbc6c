"""GPU time as it would have been without counting."""

import numpy as np

from perfctr.analysis.format1 import journal as j
from perfctr.analysis.format1.estimator import START_DELAY
from perfctr.analysis.format1.sampling import Guide, Sampled
from perfctr.analysis.format1.spans import Spans
from perfctr.analysis.format1.stand_ins import StandIns
from perfctr.analysis.format1.units import Units
from perfctr.analysis.measured import CAPTURED, MOST_UNKNOWN, SLOWED, UNREAD
from perfctr.analysis.statistics import half_width
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, unavailable

HOST_STALL = 0.02  # host time in a visit that its like do not explain, such as compiling or reading


class Timing:
    def __init__(self, units: Units, patching: bool) -> None:
        self.units, self.patching = units, patching
        spans = self.spans = Spans(units)
        self.captured = units.visits.per_region(spans.visits_with(j.SPAN_CAPTURE))
        self.uncaptured = units.visits.per_region(spans.per_visit(~spans.has(j.SPAN_CAPTURE)))
        self.unslowed = ~spans.lost & ~units.slowed(patching)
        if units.has(j.UNIT_COUNTED).any() or spans.lost.any():
            self._estimate()
            return
        self.guide, self.longest = Guide(spans.own, spans.own), spans.own
        self.gpu = units.per_region(spans.own + spans.aside)
        self.doubt = self.error = self.inexact = np.zeros(units.visits.regions)
        self.unread = np.zeros(units.visits.regions, bool)

    def _estimate(self) -> None:
        units, spans, unslowed = self.units, self.spans, self.unslowed
        own, lost, total = spans.own, spans.lost, units.per_region
        counted = units.has(j.UNIT_COUNTED)
        disturbed = counted | units.has(j.UNIT_COLD)
        # The first and last units of a long call also hold the host's time before and after it.
        typical = spans.alone & ~lost & ~(units.split & (units.opens | units.closes))
        clean, known = typical & ~disturbed, ~disturbed & ~lost
        if not known.all():
            clean &= ~_stalled(units.signature, own, clean)
        self.guide = Guide(np.where(clean, own, np.nan), np.where(unslowed, own, np.nan))

        stand_ins = StandIns(units, clean, known)
        weights = stand_ins.weights
        time = Sampled(np.where(known, own, np.nan), weights)
        edges = disturbed & ~counted & ~lost & ~typical
        time.values[edges] = own[edges]
        time.borrow(units.signature, clean)
        kept = unslowed & time.missing
        time.values[kept] = own[kept]
        delayed = edges | kept | time.missing
        time.borrow(units.signature, kept & spans.alone)

        # A slowed unit with no equal lies between the host's time in it and its own slowed time.
        unknown = time.missing
        time.borrow(units.shape, clean | (kept & spans.alone))
        host = np.where(counted, np.minimum(spans.lead + units.idle, own), own) * ~lost
        spare = unslowed & (weights == 0) & np.isnan(time.values)  # these may stand in for counts
        values = np.where(unknown & ~lost, np.minimum(time.values, own), time.values)
        time.values = np.fmax(values, host * (unknown | (counted & units.split)))
        self.longest = np.where(unknown | spare, np.maximum(own, time.values), time.values)
        above_host = time.values - np.maximum(host - HOST_STALL, 0)
        doubt = unknown * np.maximum(above_host, own - time.values) + lost * time.values
        stalls = self._stalls(time.values, host, stand_ins.lenders)

        self.gpu = total(time.weighted + spans.aside * weights + stalls)
        self.doubt = total(doubt * weights)
        self.error = half_width(total(time.variance), total(time.instability)) + self.doubt
        self.error += total((delayed & ~unknown) * weights * START_DELAY)
        self.error += total(stalls * units.has(j.UNIT_COLD))
        self.inexact = total(~known)
        self.unread = total(lost) > MOST_UNKNOWN * total(np.ones(units.count))

    def _stalls(self, values: Array, host: Array, stand_ins: Array) -> Array:
        """On a visit's first unit: time that the visit surely took, if far above its estimate."""
        units, aside = self.units, self.spans.aside
        given = units.per_visit(values + aside)[units.visit]
        given = np.where(stand_ins >= 0, values[stand_ins], given)
        excess = units.per_visit(host + aside)[units.visit] - given
        return np.where(units.opens & (excess > given + HOST_STALL), excess, 0)

    def only_captured(self, region: int) -> bool:
        return bool(self.captured[region] and not self.uncaptured[region])

    def of(self, region: int, failure: str | None) -> Value:
        if self.only_captured(region):
            return unavailable(CAPTURED)
        if self.unread[region]:
            return unavailable(failure or UNREAD)
        if self.doubt[region] > self.gpu[region] / 2:
            return unavailable(SLOWED)
        if self.inexact[region]:
            return estimated(self.gpu[region], self.error[region])
        return exact(self.gpu[region])


def _stalled(keys: Array, times: Array, among: Array) -> Array:
    """The units that took so much longer than their like that they cannot stand for them."""
    _, group = np.unique(keys, return_inverse=True)
    others = np.bincount(group, among)[group] - among
    mean = (np.bincount(group, times * among)[group] - times * among) / np.maximum(others, 1)
    mask: Array = (others > 0) & (times > 2 * mean + HOST_STALL)
    return mask
