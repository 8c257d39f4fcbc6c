"""Each region's GPU and wall time, as they would have been without counting."""

import numpy as np

from perfctr.analysis.measured import CAPTURED, MOST_UNKNOWN, SLOWED, UNREAD
from perfctr.analysis.time.spans import Spans, has, launches_in
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, unavailable
from perfctr.recording import journal as j

START_DELAY = 90e-6  # the most that a window on an idle GPU has been seen to add to a launch
CONVINCING = 4  # launches, whose scatter says how long another of their kernel takes


class GpuTimes:
    """The `Times` of analysis.measured. A patched launch takes the time of its kernel's others."""

    def __init__(self, spans: Spans, mark_times: Array) -> None:
        self._spans = spans
        log, records, total = spans.log, spans.records, spans.per_region
        in_capture = has(records, j.SPAN_CAPTURE)
        self.captured = total(spans.per_set(in_capture))
        self._only_captured = (self.captured > 0) & (total(spans.per_set(~in_capture)) == 0)
        counted = np.bincount(spans.launch_set, minlength=spans.count)
        self.set_launches = spans.per_set(launches_in(records)) if log.sampled else counted
        if not log.sampled and not len(log.launches):
            self.set_launches = spans.per_set(launches_in(records))
        self.launches = total(self.set_launches)

        stand_ins, doubts, unknown = self._stand_ins()
        self.clean_seconds = spans.per_set(spans.seconds * spans.clean)
        self.patched_seconds = spans.per_set(stand_ins)  # that those launches would have taken
        filled = (self.clean_seconds + self.patched_seconds) * spans.lost_share()
        self._gpu = total(self.clean_seconds + self.patched_seconds + filled)
        cold = spans.clean & has(records, j.SPAN_WINDOW)
        errors = spans.per_set(doubts + cold * np.minimum(spans.seconds, START_DELAY)) + filled
        idled = log.held[log.held["flags"] == j.HELD_GPU]
        errors += np.bincount(spans.sets.of_visit[idled["a"]], idled["b"] / 1e9, spans.count)
        self._error = total(errors)
        self._unknown = total(spans.per_set(unknown))
        self.unread = total(spans.lost) > MOST_UNKNOWN * total(spans.visits)
        self._correct_wall(mark_times, total(spans.per_set(doubts)))

    def _references(self) -> tuple[Array, Array]:
        """The spans that are one launch at full speed, and the number of its LAUNCH record."""
        spans, launches = self._spans, self._spans.log.launches
        subject, single = spans.subject.copy(), launches_in(spans.records) == 1
        if spans.log.sampled:  # the only kernel of a set has that set's first record
            first = np.full(spans.count, -1)
            first[spans.launch_set[::-1]] = np.arange(len(launches))[::-1]
            alone = np.where(has(spans.records, j.SPAN_SOLE), first[spans.set], -1)
        else:
            only = np.full(spans.calls.visits, -1)
            only[launches["a"]] = np.arange(len(launches))
            only[np.bincount(launches["a"], minlength=len(only)) != 1] = -1
            alone = only[spans.records["a"]]
        subject = np.where(subject < 0, alone, subject)
        chosen = np.flatnonzero(spans.clean & single & (subject >= 0))
        return chosen, subject[chosen]

    def _stand_ins(self) -> tuple[Array, Array, Array]:
        """For each patched span: its likely time, the error of that, and its time if neither is
        known. The best guide is the same kernel in the same regions, at the same size."""
        spans, launches = self._spans, self._spans.log.launches
        times, doubts = np.zeros(len(spans.set)), np.zeros(len(spans.set))
        open_ = spans.patched & (spans.seconds > 0)
        if open_.any() and len(launches):
            references, of = self._references()
            size = np.maximum(launches["b"] * (not spans.log.sampled), 1)  # its threads, if known
            for columns in ([spans.launch_set, size], [spans.launch_set], []):
                keys = np.column_stack([launches["id"], *columns])
                group = np.unique(keys, axis=0, return_inverse=True)[1].ravel()
                seconds, count = spans.seconds[references], group.max() + 1
                n = np.bincount(group[of], minlength=count)
                mean = np.bincount(group[of], seconds, count) / np.maximum(n, 1)
                squares = np.bincount(group[of], (seconds - mean[group[of]]) ** 2, count)
                spread = 2 * np.sqrt(squares / np.maximum(n - 1, 1) * (1 + 1 / np.maximum(n, 1)))
                error = np.where((n >= CONVINCING) & bool(columns), spread, mean)
                usual_size = np.bincount(group[of], size[of], count) / np.maximum(n, 1)
                found = open_ & (spans.subject >= 0) & (n[group[spans.subject]] > 0)
                own = group[spans.subject[found]]
                # Its time may or may not follow its size.
                scale = size[spans.subject[found]] / usual_size[own]
                times[found] = np.minimum(mean[own] * scale, spans.seconds[found])
                doubts[found] = error[own] * np.maximum(scale, 1) + mean[own] * np.abs(scale - 1)
                open_ &= ~found
        unknown = spans.seconds * open_
        return times, doubts + unknown, unknown

    def _correct_wall(self, mark_times: Array, doubts: Array) -> None:
        """Had perfctr not made the host wait for earlier work, it would have at its next wait."""
        spans, calls = self._spans, self._spans.calls
        held = spans.log.held[spans.log.held["flags"] != j.HELD_GPU]
        visits = np.searchsorted(np.maximum.accumulate(mark_times), held["c"] - held["b"] // 2)
        seconds, waiting = held["b"] / 1e9, held["flags"] == j.HELD_WAITING

        def total(at: Array, values: Array) -> Array:
            return spans.sets.sum_by_region(spans.sets.of_visit[at], values)

        waits = np.unique(spans.records["a"][has(spans.records, j.SPAN_WAITED)])
        waits = np.append(waits, 0)  # no region is open in visit 0
        later = waits[np.searchsorted(waits[:-1], visits)]
        here, there = total(visits, seconds * waiting), total(later, seconds * waiting)
        self.delay = total(visits, seconds)
        measured = calls.stays_per_region(calls.wall)
        self._wall = np.maximum(measured - self.delay + there, 0)
        self._wall_error = np.abs(here - there) + np.where(self.delay > 0, self._error, doubts)
        self._wall_error += START_DELAY * (self.delay > 0)

    def only_captured(self, region: int) -> bool:
        return bool(self._only_captured[region])

    def gpu_time(self, region: int, failure: str | None) -> Value:
        if self.only_captured(region):
            return unavailable(CAPTURED)
        if self.unread[region]:
            return unavailable(failure or UNREAD)
        if self._unknown[region] > self._gpu[region]:
            return unavailable(SLOWED)
        error = self._error[region]
        return estimated(self._gpu[region], error) if error else exact(self._gpu[region])

    def wall_time(self, region: int, gpu_time: Value) -> Value:
        if gpu_time.reason == SLOWED:
            return gpu_time
        error = self._wall_error[region]
        return estimated(self._wall[region], error) if error else exact(self._wall[region])

    def undisturbed(self) -> Array:
        records = self._spans.records[self._spans.clean]
        ordered: Array = records[np.argsort(records["a"], kind="stable")]
        return ordered
