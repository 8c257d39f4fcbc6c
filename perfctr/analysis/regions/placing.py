"""Finds when each call ran on a GPU, which may be long after the host passed its markers."""

from dataclasses import dataclass, field

import numpy as np

from perfctr.analysis.regions.calls import CALL, NEVER
from perfctr.analysis.tables import appended, no_rows, table
from perfctr.model.intervals import Array
from perfctr.recording import records as r
from perfctr.recording.records import has

EDGE = np.dtype([(name, "<i8") for name in ("segment", "start", "end")])
# `start` and `end` are the GPU's times. A call that is not `finished` has only got that far.
PLACED = np.dtype([*((name, "<i8") for name in ("region", "start", "end")), ("finished", "?")])


@dataclass
class Placing:
    edges: Array = no_rows(EDGE)  # of the spans that a call may still begin or end with
    waiting: Array = no_rows(CALL)  # finished on the host, and not yet on the GPU
    segment: int = 0  # that the GPU is in
    # A marker that shares the event before it leaves an empty span, ahead of the GPU.
    empty: Array = field(default_factory=lambda: np.empty(0, np.int64))

    def add_spans(self, spans: Array) -> None:
        timed = spans[spans["duration"] > 0]
        edges = table(EDGE, timed, start=timed["end"] - timed["duration"])
        self.edges = appended(self.edges, edges)
        if len(timed):
            self.segment = int(timed["segment"][-1] + has(timed, r.SPAN_LAST)[-1])
        ended = spans["segment"][(spans["duration"] == 0) & has(spans, r.SPAN_LAST)]
        empty = np.union1d(self.empty, ended[ended >= self.segment])
        empty = empty[empty >= self.segment]
        passed = int((empty == self.segment + np.arange(len(empty))).sum())
        self.segment, self.empty = self.segment + passed, empty[passed:]

    def _placed(self, calls: Array, edges: Array, finished: bool) -> Array:
        segments = np.maximum.accumulate(edges["segment"])
        first, after = (np.searchsorted(segments, calls[name]) for name in ("first", "end"))
        ends = np.append(edges["end"], 0)[after - 1]
        starts = np.append(edges["start"], edges["end"][-1:].sum())[first]
        return table(PLACED, calls, start=starts, end=np.maximum(starts, ends), finished=finished)

    def finish(self, calls: Array, still_open: Array, given_up: int) -> Array:
        """Takes the calls that have finished on the host, and returns those that have on the GPU.

        No span is waited for in the segments before `given_up`.
        """
        calls = appended(self.waiting, calls)
        done = calls["end"] <= max(self.segment, given_up)
        placed, self.waiting = self._placed(calls[done], self.edges, True), calls[~done]
        known = (placed["end"] > placed["start"]) | (calls["end"][done] <= self.segment)
        firsts = np.concatenate([self.waiting["first"], still_open["first"]])
        needed = np.searchsorted(np.maximum.accumulate(self.edges["segment"]), firsts)
        count = len(self.edges)
        self.edges = self.edges[np.unique(np.append(needed, count - 1).clip(0, count - 1))[:count]]
        kept: Array = placed[known & (placed["start"] > 0)]
        return kept

    def under_way(self, still_open: Array, under_way: Array) -> Array:
        """The calls that the GPU is in. `under_way` is its span so far, or has no row."""
        edges = table(EDGE, under_way, start=under_way["end"] - under_way["duration"])
        edges = appended(self.edges, edges)
        waiting = self._placed(self.waiting, edges, True)
        unstopped = self._placed(table(CALL, still_open, end=NEVER), edges, False)
        return appended(waiting, unstopped)
