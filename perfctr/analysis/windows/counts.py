"""Each region's counts from windows.

The estimate needs many windows at once, and a run has few. So launches are first only merged, to
about two rows for each window, and are summed once there are many of those.
"""

from dataclasses import replace

import numpy as np

from perfctr.analysis import measured as m
from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import Counted
from perfctr.analysis.state.times import TimeSums
from perfctr.analysis.state.windows import (
    WINDOW_COLUMNS,
    WINDOW_ROW,
    WINDOW_SUMS,
    WINDOW_VALUE,
    WindowSums,
)
from perfctr.analysis.tables import appended, groups, last_of_each, summed, table
from perfctr.analysis.windows.strata import STRATUM, Estimate, Launches
from perfctr.groups.counters import adds_up
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, leaving_out, unavailable
from perfctr.recording import records as r
from perfctr.recording.records import has

MOST_ROWS, MOST_VALUES = 50_000, 200_000  # before they are summed: 9 MB
SAMPLES_KEPT = 16  # of each stratum in each pass, for launches that come before its next
SHORTEST_LAUNCH = 1e-6


def _rough_times(rows: Array, times: TimeSums) -> Array:
    """Each row's: by its kernel's mean where that was timed, or else by its regions' mean."""
    timed, sums, symbols = times.launch_times.references, times.sums, rows["symbol"]
    count = np.bincount(timed["symbol"], None, symbols.max(initial=0) + 1)
    own = np.bincount(timed["symbol"], timed["seconds"], len(count)) / np.maximum(count, 1)
    usual = sums["clean"] / np.maximum(sums["recorded"], 1)
    usual = np.bincount(sums["set"], usual, rows["set"].max(initial=0) + 1)[rows["set"]]
    seconds: Array = np.maximum(np.where(count[symbols] > 0, own[symbols], usual), SHORTEST_LAUNCH)
    seconds *= rows["count"]
    return seconds


def _merged(rows: Array) -> Array:
    """Launches of one stratum become one row if they share a window, or the nearest window."""
    opens = has(rows, r.LAUNCH_OPENS)
    place = groups(rows, *STRATUM)[0] * 2 * (rows["number"].max() + 1) + rows["number"]
    windows = np.sort(place[opens])
    keys = table(
        np.dtype([*WINDOW_ROW.descr, ("near", "<i8")]),
        rows,
        near=np.searchsorted((windows[1:] + windows[:-1]) / 2, place),
    )
    group, firsts = groups(keys, *STRATUM, "set", "flags", "window", "near")
    merged, weights = rows[firsts], np.maximum(rows["count"], 1)
    merged["number"] = np.bincount(group, rows["number"] * weights) / np.bincount(group, weights)
    merged["count"], merged["size"] = (np.bincount(group, rows[name]) for name in ("count", "size"))
    return merged[np.argsort(merged["number"], kind="stable")]


def add_window_values(windows: WindowSums, values: Array) -> None:
    size = np.abs(values["value"])
    sound = (size == 0) | ((size > 1e-50) & (size < 1e50))  # the rest are no counts
    windows.values = appended(windows.values, table(WINDOW_VALUE, values[sound]))


def add_window_launches(windows: WindowSums, launches: Array) -> None:
    size = np.maximum(launches["size"], 1)
    windows.rows = appended(
        windows.rows, table(WINDOW_ROW, launches, count=1, size=size, octave=np.log2(size))
    )


def shrink_windows(
    windows: WindowSums, passes: list[list[str]], counters: list[str], times: TimeSums
) -> None:
    if len(windows.rows) > MOST_ROWS:
        windows.rows = _merged(windows.rows)
    fresh = windows.rows["count"] > 0
    unsummed = np.isin(windows.values["launch"], windows.rows["window"][fresh])
    if fresh.sum() < MOST_ROWS / 2 and unsummed.sum() < MOST_VALUES:
        return
    # CUPTI still holds the values of the latest windows, and the last may be partly journalled.
    latest = windows.values["launch"].max(initial=1)
    waiting, values = windows.rows[windows.rows["window"] >= latest], windows.values
    windows.rows = windows.rows[windows.rows["window"] < latest]
    launches = sum_windows(windows, passes, counters, times)
    samples = windows.rows[launches.alone & launches.answered]
    at = np.searchsorted(samples["window"], values["launch"])
    own = np.append(samples["window"], -1)[at] == values["launch"]
    in_pass = np.bincount(at[own], values["counter"][own] + 1, len(samples)).astype(np.int64)
    kinds = groups(samples, *STRATUM)[0] * (in_pass.max(initial=0) + 1) + in_pass
    samples = samples[last_of_each(np.unique(kinds, return_inverse=True)[1], SAMPLES_KEPT)]
    samples["count"] = 0
    windows.rows = appended(samples, waiting)
    windows.values = values[np.isin(values["launch"], windows.rows["window"])]


def sum_windows(
    windows: WindowSums, passes: list[list[str]], counters: list[str], times: TimeSums
) -> Launches:
    launches, seconds = (
        Launches(windows.rows, windows.values, passes),
        _rough_times(windows.rows, times),
    )
    sets, own = np.unique(windows.rows["set"], return_inverse=True)
    for index, counter in enumerate(counters if len(sets) else ()):
        columns = Estimate(launches, seconds, counter).columns()
        totals = {name: np.bincount(own, column) for name, column in columns.items()}
        windows.sums = appended(
            windows.sums, table(WINDOW_SUMS, len(sets), set=sets, counter=index, **totals)
        )
    windows.sums = summed(windows.sums, "set", "counter")
    return launches


class _Counter:
    """One counter's sums by region."""

    def __init__(self, sums: Array, times: GpuTimes, counter: str, detached: bool) -> None:
        own = {
            name: times.members.total(sums["set"], sums[name]) for name in WINDOW_COLUMNS.split()
        }
        self._own, self._additive, self._detached = own, adds_up(counter), detached
        self._unknown = own["unknown"] / np.maximum(own["busy"], 1e-12)
        seen = 1 if self._additive else np.maximum(own["busy"] * (1 - self._unknown), 1e-12)
        self._value, self._error = own["value"] / seen, own["error"] / seen
        # Were it just like the rest, a sum would lack this share, so the interval must go beyond.
        self._error += 2 * np.abs(self._value) * self._unknown / np.maximum(1 - self._unknown, 0.5)

    def of(self, region: int, failure: str | None) -> Value:
        own = {name: column[region] for name, column in self._own.items()}
        if own["peer_graphs"]:
            return unavailable(m.PEER_GRAPH)
        if own["peers"] and not own["busy"]:
            return unavailable(m.PEER)
        value = self._of_countable_work(own, region, failure)
        return leaving_out(value, m.PEER) if own["peers"] else value

    def _of_countable_work(self, own: dict[str, float], region: int, failure: str | None) -> Value:
        number = float(
            f"{self._value[region]:.{15 if self._additive else 12}g}"
        )  # less is rounding
        if not self._additive and not own["busy"]:
            return unavailable(m.NO_WORK)
        if not own["unread"]:
            return exact(self._value[region] if self._additive else number)
        if own["graphs"]:
            return unavailable(failure or m.GRAPH)
        if own["unpatched"]:
            return unavailable(m.UNPATCHED)
        if self._unknown[region] <= m.MOST_UNKNOWN:
            coverage = float(own["read"] / (own["read"] + own["unread"]))
            value = estimated(number, self._error[region], coverage)
            partial = self._additive and self._unknown[region]
            return replace(value, reason=m.PART_UNSEEN) if partial else value
        if own["unanswered"] and not self._detached:
            return unavailable(failure or m.NOT_READ)
        valueless = own["unanswered"] or own["valueless"]
        return unavailable(failure or (m.NO_VALUE if valueless else m.TOO_FEW))


class WindowCounts(m.Counts):
    def __init__(self, sums: Array, times: GpuTimes, counters: list[str], detached: bool) -> None:
        self._times = times
        self._counters = {
            name: _Counter(sums[sums["counter"] == index], times, name, detached)
            for index, name in enumerate(counters)
        }
        self._unlisted = not times.per_set["recorded"].any()  # no window was planned

    def counted(self, region: int, failure: str | None) -> Counted:
        if self._times.only_captured(region):
            return Counted(dict.fromkeys(self._counters, unavailable(m.CAPTURED)))
        if self._unlisted and self._times.launches[region]:
            return Counted(dict.fromkeys(self._counters, unavailable(failure or m.NOT_READ)))
        return Counted({name: each.of(region, failure) for name, each in self._counters.items()})
