"""Reads a journal as it grows, and keeps the stretches of work that are not yet folded."""

import re
from pathlib import Path

import numpy as np

from perfctr.analysis.regions.calls import scramble, unstopped
from perfctr.analysis.time.spans import has, launches_in
from perfctr.model.errors import UsageError
from perfctr.model.intervals import Array
from perfctr.recording import journal as j


class Follower:
    """One process on one GPU. A visit's label is a hash of the calls that are open in it."""

    def __init__(self, path: Path, gpu: str) -> None:
        self.path, self._gpu = path, gpu
        self.symbols: dict[int, str] = {}
        self.places: j.Places = {}
        self.members: dict[int, set[int]] = {}  # by label, its kernels; 0 for any, as in a graph
        self.spans = self.traced = np.empty(0, j.RECORD)
        self.odds: dict[int, float] = {}  # of each burst
        self.began, self.reached, self.attached = np.inf, -np.inf, False
        self.pid = 0
        self._ordinal: int | None = None
        self._records = self._names = self._marks = 0  # that have been read
        self._labels, self._first_visit = np.zeros(1, np.uint64), 0
        self._open = np.empty(0, [("id", "<u4"), ("visit", "<i8")])  # starts with no stop yet

    def label(self, visits: Array) -> Array:
        labels: Array = self._labels[np.maximum(visits - self._first_visit, 0)]
        return labels

    def epoch(self, visits: Array) -> Array:
        """Visits of one label and epoch stay in the same regions, should open calls never end."""
        return np.searchsorted(self._open["visit"], visits, "right")

    def read(self) -> None:
        try:
            header, records = j.open_records(self.path, self._records)
        except UsageError:
            return
        self.pid = header.pid
        records = np.array(records[: j.sound_length(records, self._names, self._marks)])
        texts = np.flatnonzero(np.isin(records["kind"], j.WITH_TEXT))
        if len(texts) and len(j.text_at(records, texts[-1])) < records["c"][texts[-1]]:
            records, texts = records[: texts[-1]], texts[:-1]  # the rest is still to be written
        self._records += len(records)
        self._names += int((records["kind"] == j.NAME).sum())
        self._add_marks(records[(records["kind"] == j.START) | (records["kind"] == j.STOP)])
        for index in np.flatnonzero(np.isin(records["kind"], (j.ATTACH, j.DETACH))).tolist():
            self._note_attachment(records, index)
        j.add_symbols(records, self.symbols, self.places)
        self._add_work(records[records["gpu"] == self._ordinal])

    def _note_attachment(self, records: Array, index: int) -> None:
        attaches = records["kind"][index] == j.ATTACH
        if attaches and re.match(self._gpu.encode(), j.text_at(records, index)):
            self._ordinal = int(records["gpu"][index])
        if records["gpu"][index] == self._ordinal:
            self.attached = bool(attaches)

    def _add_marks(self, marks: Array) -> None:
        starts, hashes = marks["kind"] == j.START, scramble(marks["id"])
        changes = np.cumsum(np.where(starts, hashes, np.uint64(0) - hashes), dtype=np.uint64)
        self._labels = np.concatenate([self._labels, self._labels[-1:] + changes])
        regions = np.concatenate([self._open["id"], marks["id"]])
        visits = np.concatenate([self._open["visit"], self._marks + 1 + np.arange(len(marks))])
        steps = np.concatenate([np.ones(len(self._open), np.int8), np.where(starts, 1, -1)])
        order = np.argsort(regions, kind="stable")
        still = np.sort(order[unstopped(regions[order], steps[order], len(steps) + 1)])
        self._open = np.empty(len(still), self._open.dtype)
        self._open["id"], self._open["visit"] = regions[still], visits[still]
        self._marks += len(marks)

    def _add_work(self, records: Array) -> None:
        spans = records[(records["kind"] == j.SPAN) & (records["b"] > 0)]
        if len(spans):
            self.began = min(self.began, (spans["c"][0] - spans["b"][0]) / 1e9)
            self.reached = spans["c"][-1] / 1e9
        busy = (launches_in(spans) > 0) | has(spans, j.SPAN_LOST | j.SPAN_CAPTURE)
        spans["id"] *= busy
        self.spans = np.concatenate([self.spans, spans])
        self.traced = np.concatenate([self.traced, records[records["kind"] == j.TRACED]])
        for burst in records[records["kind"] == j.BURST]:
            self.odds[int(burst["id"])] = float(np.int64(burst["c"]).view(np.float64))
        launches = records[records["kind"] == j.LAUNCH]
        kernels = launches["id"] * ~has(launches, j.LAUNCH_GRAPH)
        for label, symbol in zip(self.label(launches["a"]).tolist(), kernels.tolist(), strict=True):
            self.members.setdefault(label, set()).add(symbol)

    def drop_before(self, moment: float) -> None:
        """The last span stays, as later ones cannot belong to an earlier visit."""
        keep = self.spans["c"] > moment * 1e9
        keep[-1:] = True
        self.spans, self.traced = self.spans[keep], self.traced[self.traced["c"] > moment * 1e9]
        first = int(self.spans["a"].min()) if len(self.spans) else self._first_visit
        self._labels = self._labels[max(first - self._first_visit, 0) :].copy()
        self._first_visit = max(first, self._first_visit)
