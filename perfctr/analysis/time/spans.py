"""One GPU's spans and launches as columns, with the set of open regions that each belongs to."""

import numpy as np

from perfctr.analysis.regions.calls import Calls, OpenSets
from perfctr.model.intervals import Array
from perfctr.recording import journal as j
from perfctr.recording.journal import GpuLog


def has(records: Array, flag: int) -> Array:
    mask: Array = records["flags"] & flag != 0
    return mask


def launches_in(spans: Array) -> Array:
    """A span around one launch names that launch instead. Pauses and captures have none."""
    counts = np.where(has(spans, j.SPAN_TIMED | j.SPAN_WINDOW), 1, spans["id"])
    launches: Array = counts * ~has(spans, j.SPAN_PAUSE | j.SPAN_CAPTURE)
    return launches


class Spans:
    def __init__(self, log: GpuLog, calls: Calls, sets: OpenSets) -> None:
        self.log, self.calls, self.sets = log, calls, sets
        records = self.records = log.spans
        self.seconds = records["b"] / 1e9
        self.set = sets.of_visit[records["a"]]
        self.count = len(sets.hashes)

        # A visit is lost if its last span never came, or if one of its ticks had to be skipped.
        ended, spoilt = np.zeros(calls.visits, bool), np.zeros(calls.visits, bool)
        ended[records["a"][has(records, j.SPAN_LAST)]] = True
        spoilt[records["a"][has(records, j.SPAN_LOST)]] = True
        attached = log.attached_visits(calls.visits)
        self.visits = np.bincount(sets.of_visit, attached, self.count)
        self.lost = np.bincount(sets.of_visit, attached & (~ended | spoilt), self.count)
        self.working = ~has(records, j.SPAN_PAUSE | j.SPAN_CAPTURE | j.SPAN_LOST)
        self.patched = self.working & has(records, j.SPAN_PATCHED)
        self.clean = self.working & ~self.patched

        # For each span, the launch that it is known to consist of, or -1.
        named = has(records, j.SPAN_TIMED | j.SPAN_WINDOW) & (records["id"] <= len(log.launches))
        self.subject = np.where(named, records["id"].astype(np.int64) - 1, -1)
        self.launch_set = sets.of_visit[log.launches["a"]]

    def per_set(self, per_span: Array) -> Array:
        return np.bincount(self.set, per_span, self.count).astype(np.float64)  # even of no spans

    def per_region(self, per_set: Array) -> Array:
        return self.sets.sum_by_region(np.arange(self.count), per_set).astype(np.float64)

    def lost_share(self) -> Array:
        """For each set, the visits that were lost for each one that was not."""
        shares: Array = self.lost / np.maximum(self.visits - self.lost, 1)
        return shares
