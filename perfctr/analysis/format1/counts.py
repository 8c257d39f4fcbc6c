"""A counter's value for each region of one process on one GPU."""

from dataclasses import replace

import numpy as np

from perfctr.analysis.format1 import journal as j
from perfctr.analysis.format1.sampling import Guide, Sampled
from perfctr.analysis.format1.stand_ins import StandIns
from perfctr.analysis.format1.timing import Timing
from perfctr.analysis.measured import (
    CAPTURED,
    GRAPH,
    MOST_UNKNOWN,
    NO_VALUE,
    NO_WORK,
    NOT_READ,
    PART_UNSEEN,
    PEER,
    PEER_GRAPH,
    TOO_FEW,
    UNPATCHED,
)
from perfctr.analysis.statistics import half_width
from perfctr.groups.counters import adds_up, counts_only_kernels, patches_kernels
from perfctr.model.value import Value, estimated, exact, leaving_out, unavailable


class Counts:
    def __init__(self, timing: Timing, counter: str) -> None:
        units = timing.units
        self.timing = timing
        self.detached = units.log.detached
        self.additive = adds_up(counter)
        total = units.per_region

        values = units.values(counter)
        read = ~np.isnan(values)
        waiting = units.has(j.UNIT_PEER) & ~units.has(j.UNIT_GRAPH)
        self.peers = total(waiting & units.has(j.UNIT_KERNEL))
        self.peer_graphs = total(units.has(j.UNIT_PEER) & ~waiting)
        idle = (units.launches == 0) | waiting
        if counts_only_kernels(counter):
            idle |= ~units.has(j.UNIT_KERNEL | j.UNIT_GRAPH)
        values[idle & ~read] = 0
        measured = read | idle

        stand_ins = StandIns(units, read, measured, timing.guide.undisturbed)
        counts = Sampled(values, stand_ins.weights)
        if self.additive:
            counts.borrow(units.signature, read, timing.guide)
            # Other grids do other amounts of work, so only a unit's own time can vouch for it.
            times = timing.guide.unslowed
            counts.borrow(units.shape, read, Guide(times, times, unlike=True))
            rough = stand_ins.apportion(counts.values, counts.missing)
            counts.values = np.fmax(counts.values, rough)
        else:
            counts.borrow(units.shape, read)
        missing = counts.missing

        self.launches = total(units.launches * ~idle)
        self.coverage = total(units.launches * (read & ~idle)) / np.maximum(self.launches, 1)
        self.exact = total(~measured) == 0
        self.read = total(read)
        self.graphs = total(missing & units.has(j.UNIT_GRAPH) & patches_kernels(counter))
        self.unpatched = total(missing & units.unpatched & patches_kernels(counter))
        self.valueless = total(missing & units.in_pass_of(counter))
        self.unread = total(missing & units.has(j.UNIT_COUNTED) & ~units.any_reading)

        # Work with no like sample is left out, and its share of the time widens the interval.
        busy = np.maximum(timing.longest - units.idle, 1e-6) * counts.weights * ~idle
        busy_total = np.maximum(total(busy), 1e-12)
        self.unknown = total(busy * missing) / busy_total
        if self.additive:
            self.value = total(counts.weighted)
            self.error = half_width(total(counts.variance), total(counts.instability))
            self.error += total(np.nan_to_num(counts.values) * stand_ins.doubt)
            self.error += total(np.nan_to_num(rough) * counts.weights)
        else:
            levels, busy = np.nan_to_num(counts.values), busy * ~missing
            self.value = total(levels * busy) / np.maximum(total(busy), 1e-12)
            squares = total(levels**2 * busy) / np.maximum(total(busy), 1e-12)
            scatter = np.sqrt(np.maximum(squares - self.value**2, 0))
            self.error = 2 * scatter / np.sqrt(np.maximum(self.read, 1))
            constant = scatter < 1e-6 * np.abs(self.value)  # but for rounding
            self.value = np.where(constant, self.value.round(6), self.value)
            self.error[constant] = 0
        # Were it just like the rest, a sum would lack this share, so the interval must go beyond.
        share = self.unknown / np.maximum(1 - self.unknown, 0.5)
        self.error += np.abs(self.value) * share * (2 if self.additive else 1)

    def of(self, region: int, failure: str | None) -> Value:
        if self.peer_graphs[region]:
            return unavailable(PEER_GRAPH)
        if self.peers[region] and not self.launches[region]:
            return unavailable(PEER)
        value = self._of_countable_work(region, failure)
        return leaving_out(value, PEER) if self.peers[region] else value

    def _of_countable_work(self, region: int, failure: str | None) -> Value:
        if self.timing.only_captured(region):
            return unavailable(CAPTURED)
        if not self.additive and not self.launches[region]:
            return unavailable(NO_WORK)
        if self.exact[region]:
            return exact(self.value[region])
        if self.graphs[region]:
            return unavailable(failure or GRAPH)
        if self.unpatched[region]:
            return unavailable(UNPATCHED)
        if self.unknown[region] <= MOST_UNKNOWN:
            value = estimated(self.value[region], self.error[region], float(self.coverage[region]))
            partial = self.additive and self.unknown[region]
            return replace(value, reason=PART_UNSEEN) if partial else value
        if self.unread[region] and not self.detached:
            return unavailable(failure or NOT_READ)
        valueless = self.unread[region] or self.valueless[region]
        return unavailable(failure or (NO_VALUE if valueless else TOO_FEW))
