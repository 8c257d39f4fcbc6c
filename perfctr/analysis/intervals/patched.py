"""The time that a patched launch would have taken, from launches of its kernel at full speed."""

import numpy as np

from perfctr.analysis.intervals.spans import is_clean, is_working, launches_in, whole_numbers
from perfctr.analysis.state.times import REFERENCE, LaunchTimes
from perfctr.analysis.tables import appended, find, groups, last_of_each, table
from perfctr.model.intervals import Array
from perfctr.recording import records as r
from perfctr.recording.records import has

CONVINCING = 4  # launches, whose scatter says how long another of their kernel takes
MOST_REFERENCES = 64  # of each kernel in each set of regions
# Counting its instructions has made a launch take 23 to 144 times as long, on an H200. Patching
# the code comes on top of that, in seconds.
LEAST_SLOWDOWN, MOST_SLOWDOWN, LONGEST_PATCHING = 20, 200, 0.5
SLIGHTEST = 4  # a few generated kernels have taken only 4.5 times as long as their references
EMPTY = 20e-6  # seconds. A patched launch takes longer, and two events in a row less
MOST_NAMED = 8192  # launches whose spans may still come: the clock's ring holds no more


def _subjects(
    launch_times: LaunchTimes, spans: Array, launches: Array, sampled: bool
) -> tuple[Array, Array, Array]:
    """Some launches, and for each span the one that it is known to consist of, or -1. Last, the
    launches whose windows could not close, and so took in later ones."""
    known = appended(launch_times.named, launches)
    named = has(spans, r.SPAN_TIMED | r.SPAN_WINDOW)
    numbers = whole_numbers(spans["launches"], known["number"].max(initial=0))
    subject = np.where(named, find(known["number"], numbers), -1)
    kept = has(known, r.LAUNCH_TIMED | r.LAUNCH_OPENS)
    kept[np.flatnonzero(kept)[:-MOST_NAMED]] = False
    if sampled:  # the only kernel of a set has that set's first record
        alone = np.where(has(spans, r.SPAN_SOLE), find(known["label"], spans["label"]), -1)
        kept[groups(known, "label")[1]] = True
        patched = np.flatnonzero(has(spans, r.SPAN_PATCHED) & (subject >= 0) & is_working(spans))
        opened, firsts = np.unique(subject[patched], return_index=True)
        later = np.delete(patched, firsts[has(known[opened], r.LAUNCH_COUNTED)])
        known["flags"][opened] &= ~np.uint16(r.LAUNCH_COUNTED)  # its own span has come
        outlasting = known[subject[later[spans["duration"][later] > EMPTY * 1e9]]]
        subject[later] = -1
    else:
        segments, outlasting = known["segment"], known[:0]
        lone = (np.diff(segments, prepend=-1) != 0) & (np.diff(segments, append=-1) != 0)
        alone = find(np.where(lone, segments, -1), spans["segment"])
    launch_times.named = known[kept]
    return known, np.where((subject < 0) & ~has(spans, r.SPAN_PATCHED), alone, subject), outlasting


def time_patched_spans(
    launch_times: LaunchTimes, spans: Array, launches: Array, sampled: bool
) -> tuple[Array, Array, Array, Array]:
    """For each patched span: its likely time, the error of that, and its time if neither is
    known. The best guide is the same kernel in the same regions, at the same size.

    Last come the sets whose counted instructions may include those of later launches.
    """
    known, subject, outlasting = _subjects(launch_times, spans, launches, sampled)
    seconds = spans["duration"] / 1e9

    def described(at: Array) -> Array:
        own = known[subject[at]]
        size = np.maximum(own["size"] * (not sampled), 1)  # its threads, if known
        return table(REFERENCE, own, size=size, seconds=seconds[at])

    single = np.flatnonzero(is_clean(spans) & (launches_in(spans) == 1) & (subject >= 0))
    references = appended(launch_times.references, described(single))
    alike = groups(references, "symbol", "label")[0]
    kept = last_of_each(alike, MOST_REFERENCES)
    by_length = np.argsort(-references["seconds"], kind="stable")
    kept[by_length[last_of_each(alike[by_length], 1)]] = True
    launch_times.references = references[kept]

    times, doubts, shortest = np.zeros((3, len(spans)))
    unknown = is_working(spans) & has(spans, r.SPAN_PATCHED) & (seconds > EMPTY * sampled)
    for keys in (["symbol", "label", "size"], ["symbol", "label"], ["symbol"]):
        if len(at := np.flatnonzero(unknown & (subject >= 0))):
            found, times[at], doubts[at], shortest[at] = _estimate(described(at), references, keys)
            unknown[at[found]] = False
    if sampled:
        # A reference can include a wait for the host, and is then too long for the slowed launch.
        likely, most = (np.maximum(seconds / by, shortest) for by in (LEAST_SLOWDOWN, SLIGHTEST))
        capped = np.minimum(times, likely)
        doubts = np.where(capped < times, np.minimum(times - capped + doubts, most), doubts)
        times = capped
        # A launch that took far too long even so, or no longer, was of another size.
        unlike = (seconds - LONGEST_PATCHING > MOST_SLOWDOWN * (times + doubts)) | (
            doubts > seconds
        )
        unlike &= times > 0
        times[unlike] = seconds[unlike] / np.sqrt(LEAST_SLOWDOWN * MOST_SLOWDOWN)
        doubts[unlike] = seconds[unlike] / LEAST_SLOWDOWN - times[unlike]
    return times, doubts + seconds * unknown, seconds * unknown, outlasting["set"]


def _estimate(slowed: Array, references: Array, keys: list[str]) -> tuple[Array, ...]:
    """Whether each has references with its `keys`, its time by those, the error of that, and the
    time of the shortest."""
    group, firsts = groups(appended(slowed, references), *keys)
    own, of, seconds = group[: len(slowed)], group[len(slowed) :], references["seconds"]
    n = np.bincount(of, minlength=len(firsts))

    def mean(values: Array) -> Array:
        means: Array = np.bincount(of, values, len(n)) / np.maximum(n, 1)
        return means

    usual = mean(seconds)
    variance = mean((seconds - usual[of]) ** 2) * (n + 1) / np.maximum(n - 1, 1)
    error = np.where((n >= CONVINCING) & (len(keys) > 1), 2 * np.sqrt(variance), usual)[own]
    scale = slowed["size"] / np.maximum(mean(references["size"])[own], 1)
    doubts = error * np.maximum(scale, 1) + usual[own] * np.abs(
        scale - 1
    )  # time may not follow size
    shortest, longest = usual.copy(), usual.copy()
    np.minimum.at(shortest, of, seconds)
    np.maximum.at(longest, of, seconds)
    if len(keys) == 1:  # it may be as long as any of them, as far as its own span allows
        most = np.minimum(longest[own], slowed["seconds"] / LEAST_SLOWDOWN)
        doubts = np.maximum(doubts, most - usual[own] * scale)
    return n[own] > 0, np.minimum(usual[own] * scale, slowed["seconds"]), doubts, shortest[own]
