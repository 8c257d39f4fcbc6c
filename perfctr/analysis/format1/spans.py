"""The GPU time that was recorded for each unit, whatever counting did to it."""

import numpy as np

from perfctr.analysis.format1 import journal as j
from perfctr.analysis.format1.units import Units
from perfctr.model.intervals import Array


class Spans:
    def __init__(self, units: Units) -> None:
        self.visits = units.visits.count
        records = units.log.spans
        sound = (records["a"] >= 0) & (records["a"] < self.visits)
        self.records = records if sound.all() else records[sound]
        self.seconds = self.records["b"] / 1e9
        self.lost = (~self.visits_with(j.SPAN_LAST) | self.visits_with(j.SPAN_LOST))[units.visit]

        # A span with no unit of its own goes to the last unit of its visit.
        last_of_visit = np.full(self.visits, -1, np.int32)
        last_of_visit[units.visit[units.closes]] = np.flatnonzero(units.closes)
        number = self.records["id"].astype(np.int32)
        numbered = (number > 0) & (number <= units.recorded)
        owner = np.where(numbered, number - 1, last_of_visit[self.records["a"]])
        del last_of_visit, number
        working = (owner >= 0) & ~self.has(j.SPAN_CAPTURE | j.SPAN_PAUSE)
        self.owner = np.where(working, owner, -1)

        def per_unit(chosen: Array) -> Array:
            if not chosen.any():
                return np.zeros(units.count)
            return np.bincount(owner[chosen], self.seconds[chosen], units.count)

        # In a visit that was cut, the host's time before the first launch is part of no unit.
        leads = working & self.has(j.SPAN_LEAD)
        aside = working & ~numbered & ~self.has(j.SPAN_LAST)
        aside[working] &= units.launches[owner[working]] > 0
        aside[leads] = units.split[owner[leads]]
        self.aside = per_unit(aside)
        self.lead = per_unit(leads & ~aside)

        # Units that share a span get equal parts of it.
        ends_span = units.closes.copy()
        ends_span[owner[owner >= 0]] = True
        self.own, self.alone = per_unit(working & ~aside), ends_span
        if not ends_span.all():
            shared = np.cumsum(ends_span) - ends_span
            sharers = np.bincount(shared)[shared]
            self.own, self.alone = np.bincount(shared, self.own)[shared] / sharers, sharers == 1

    @property
    def elapsed(self) -> Array:
        """For each visit."""
        return self.per_visit(self.seconds)

    def has(self, flag: int) -> Array:
        mask: Array = self.records["flags"] & flag != 0
        return mask

    def per_visit(self, per_span: Array) -> Array:
        return np.bincount(self.records["a"], per_span, self.visits)

    def visits_with(self, flag: int) -> Array:
        return self.per_visit(self.has(flag)) > 0

    def of_units(self, units: Array) -> Array:
        """The indices of the spans in which those units worked, in order of visit."""
        chosen = (self.owner >= 0) & ~self.has(j.SPAN_LOST)
        chosen[chosen] = units[self.owner[chosen]]
        indices = np.flatnonzero(chosen).astype(np.int32)
        return indices[np.argsort(self.records["a"][indices], kind="stable")]
