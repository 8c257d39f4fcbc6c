"""Each region's GPU and wall time, as they would have been without counting."""

import numpy as np

from perfctr.analysis.intervals.patched import EMPTY, time_patched_spans
from perfctr.analysis.intervals.sets import Membership
from perfctr.analysis.intervals.spans import is_clean, is_working, launches_in
from perfctr.analysis.measured import CAPTURED, MOST_UNKNOWN, NOTICEABLE, SLOWED, UNREAD, UNTIMED
from perfctr.analysis.state.calls import Calls
from perfctr.analysis.state.times import HOST_WAIT, TIME_COLUMNS, TIME_SUMS, TimeSums
from perfctr.analysis.tables import appended, summed, table
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, unavailable
from perfctr.recording import records as r
from perfctr.recording.records import has

START_DELAY = 90e-6  # the most that a window on an idle GPU has been seen to add to a launch
PC_SAMPLER_START = 0.15, 0.6  # seconds. It has taken 0.3 and 0.36
WAITED = (
    "counting made the host wait for the GPU. That time is taken out, but the program might have "
    "had to wait too. -g TIME -m gives exact wall times"
)


def add_times(times: TimeSums, sets: Array, **columns: Array | float) -> None:
    distinct, own = np.unique(sets, return_inverse=True)
    totals = {
        name: np.bincount(own, np.broadcast_to(column, len(own)), len(distinct))
        for name, column in columns.items()
    }
    more = table(TIME_SUMS, len(distinct), set=distinct, **totals)
    times.sums = summed(appended(times.sums, more), "set")


def add_delays(times: TimeSums, delays: Array, calls: Calls) -> None:
    """One inside a stop marker is journalled before it, so its time says where it belongs."""
    seconds, on_gpu = delays["duration"] / 1e9, delays["cause"] == r.DELAY_GPU
    middles = delays["end"] - delays["duration"] // 2
    segments = np.where(on_gpu, delays["segment"], calls.segment_at(middles))
    waited = seconds * (delays["cause"] == r.DELAY_WAITING)
    add_times(
        times,
        calls.set_of(segments),
        idled=seconds * on_gpu,
        delay=seconds * ~on_gpu,
        waited=waited,
    )
    _add_waits(times, segments, waited)


def _add_waits(times: TimeSums, segments: Array, seconds: Array) -> None:
    """For work that the program itself might have waited for."""
    waits = table(HOST_WAIT, len(segments), segment=segments, seconds=seconds)
    times.waits = appended(times.waits, waits[seconds != 0])


def add_pc_sampler_start(times: TimeSums, spans: Array) -> None:
    """The PC sampler holds up the first kernel. Launches may not be counted then, so that is taken
    to be in the first span of a region that is long enough."""
    if not times.sums["idled"].any():
        least, most = PC_SAMPLER_START
        first = spans[(spans["duration"] > least * 1e9) & (spans["set"] > 0)][:1]
        add_times(times, first["set"], idled=np.minimum(first["duration"] / 1e9, most))


def _add_spared(times: TimeSums, spans: Array) -> None:
    """Had perfctr not made the host wait for earlier work, it would have at its next wait."""
    own = spans[has(spans, r.SPAN_WAITED)]
    own = own[np.argsort(own["segment"], kind="stable")]
    later = np.searchsorted(own["segment"], times.waits["segment"])
    found = later < len(own)
    add_times(times, own["set"][later[found]], spared=times.waits["seconds"][found])
    waits = times.waits[~found]
    reached = spans["segment"][spans["duration"] > 0].max(initial=0)
    waits["segment"] = np.maximum(waits["segment"], reached)
    times.waits = summed(waits, "segment")


def add_span_times(times: TimeSums, spans: Array, launches: Array, sampled: bool) -> None:
    patched, errors, unknown, outlasting = time_patched_spans(
        times.launch_times, spans, launches, sampled
    )
    seconds, clean, counts = spans["duration"] / 1e9, is_clean(spans), launches_in(spans)
    spoilt = np.isin(spans["segment"], spans["segment"][has(spans, r.SPAN_LOST)])
    times.lost += float(seconds[has(spans, r.SPAN_LOST)].sum())
    add_times(
        times,
        spans["set"],
        timed=has(spans, r.SPAN_LAST) & ~spoilt,
        captured=has(spans, r.SPAN_CAPTURE),
        uncaptured=~has(spans, r.SPAN_CAPTURE),
        # A range profiler's window may be cut into several spans. Its launches are all recorded.
        launches=counts * (sampled | ~has(spans, r.SPAN_WINDOW)),
        clean=seconds * clean,
        worked=seconds * (is_working(spans) & (counts > 0)),
        patched=patched,
        waited=patched,
        patched_error=errors,
        unknown=unknown,
        idled=(clean & has(spans, r.SPAN_WINDOW)) * np.minimum(seconds, START_DELAY),
    )
    add_times(times, outlasting, unknown=EMPTY)
    add_times(times, launches["set"], recorded=1)
    # A window also empties the GPU's queue, which makes the program's next wait longer.
    windows = has(spans, r.SPAN_WINDOW) & is_working(spans)
    _add_waits(times, spans["segment"], patched - START_DELAY * windows)
    _add_spared(times, spans)


class GpuTimes:
    """The arrays have an entry for each region, and `per_set` has the TIME_COLUMNS. A `failure`
    is the cause of what is missing.

    `complete`: the GPU's last span was read, so the lost spans hold all time that is missing.
    """

    def __init__(
        self,
        times: TimeSums,
        members: Membership,
        wall: Array,
        sampled: bool,
        complete: bool = False,
    ) -> None:
        self.members, total = members, members.per_region
        own = self.per_set = {
            c: members.per_set(times.sums["set"], times.sums[c]) for c in TIME_COLUMNS
        }
        self.captured = total(own["captured"])
        self._only_captured = (self.captured > 0) & (total(own["uncaptured"]) == 0)
        self.launches = total(np.maximum(own["launches"], own["recorded"] * (not sampled)))

        lost = np.maximum(own["segments"] - own["timed"], 0)
        self.lost_share = lost / np.maximum(own["timed"], 1)  # for each segment that was not
        known, most_lost = own["clean"] + own["patched"], times.lost if complete else 0
        if most_lost:
            self.lost_share = np.minimum(self.lost_share, most_lost / np.maximum(known, 1e-9))
        filled, seconds = total(known * self.lost_share), total(known)
        many = total(lost) > MOST_UNKNOWN * total(own["segments"])
        self.unread = many & ((seconds <= most_lost) | (not most_lost))
        self._gpu, self._unknown = seconds + filled, total(own["unknown"])
        self.idled = total(own["idled"])
        self._error = total(own["patched_error"]) + self.idled
        self._error += np.maximum(filled, many * (most_lost - filled))
        self.untimed = filled / np.maximum(self._gpu, 1e-9)  # the share of each region

        self._patched = np.array([total(own["patched"]), total(own["patched_error"])])
        self.delay, spared = total(own["delay"]), total(own["spared"])
        self._wall = np.maximum(wall - self.delay + spared, 0)
        self._wall_error = np.abs(total(own["waited"]) - spared) + np.where(
            self.delay > 0, self._error + START_DELAY, total(own["patched_error"])
        )

    def only_captured(self, region: int) -> bool:
        return bool(self._only_captured[region])

    def gpu_time(self, region: int, failure: str | None) -> Value:
        if self.only_captured(region):
            return unavailable(CAPTURED)
        if self.unread[region]:
            return unavailable(failure or UNREAD)
        if self._unknown[region] > self._gpu[region]:
            return unavailable(SLOWED)
        seconds, error, untimed = self._gpu[region], self._error[region], self.untimed[region]
        if untimed > NOTICEABLE:
            return estimated(seconds, error, 1 - untimed, UNTIMED)
        return estimated(seconds, error) if error else exact(seconds)

    def patched_time(self, region: int) -> Value:
        """What its patched launches would have taken."""
        seconds, error = self._patched[:, region]
        return estimated(seconds, error) if error else exact(seconds)

    def wall_time(self, region: int, gpu_time: Value) -> Value:
        seconds, error = self._wall[region], self._wall_error[region]
        reason = WAITED if error > MOST_UNKNOWN * seconds else None
        return estimated(seconds, error, reason=reason) if error else exact(seconds)
