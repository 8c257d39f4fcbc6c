"""Each region's busy and idle time, from what its slices showed.

A GPU starves only while the host is late, so that time is estimated as a share of the host's time,
which slices sample evenly. As a share of the GPU's time it would hinge on whether a slice happened
to hold the launch of a long kernel. The host's long waits are all known, and are taken apart, as
the GPU seldom starves in them. What is left is work, and the small gaps between kernels.
"""

import numpy as np

from perfctr.analysis.intervals.sets import Membership
from perfctr.analysis.intervals.times import GpuTimes
from perfctr.analysis.measured import MOST_UNKNOWN, NOTICEABLE
from perfctr.analysis.probe.causes import RegionCauses
from perfctr.analysis.probe.counted_busy import Copies, narrower
from perfctr.analysis.state.facts import Facts
from perfctr.analysis.state.readings import Busy
from perfctr.analysis.state.trace import MEASURES, SLICE_GROUPS, SLICE_TOTAL, SliceSums
from perfctr.analysis.statistics import student
from perfctr.model.intervals import Array
from perfctr.model.value import Value, estimated, exact, unavailable, within

FEWEST_SLICES = 3  # whose scatter may stand for the time that was not traced
DEAREST_LAUNCH = 6e-6  # what callbacks and the trace may add to a launch's host time in a slice
DEAREST_COPY = 35e-6  # the same for a copy: 16 to 33 us on an H200
QUICKEST_LAUNCH = 2e-6  # without them, as `perfctr calibrate` finds on an H100
NO_SLICE = "too little of the region was traced. Add --kernels, or raise --overhead"
NO_RECORDS = (
    "CUPTI's kernel trace had no record of the work. Turn off whatever else traces kernels in this "
    "program, and let it exit normally"
)


def _over(tops: Array, bottoms: Array) -> Array:
    ratios: Array = tops / np.where(bottoms > 0, bottoms, np.inf)
    return ratios


def _ratios(tops: Array, bottoms: Array) -> tuple[Array, Array]:
    """Each column's ratio of sums, and half its 95% interval. The rows are groups of slices.

    This is `statistics.ratio_estimate` for many sets at once.
    """
    sums = bottoms.sum(axis=0)
    ratios, count = _over(tops.sum(axis=0), sums), _over(sums**2, (bottoms**2).sum(axis=0))
    freedom = np.maximum(count - 1, 0.5)
    variances = _over(((tops - ratios * bottoms) ** 2).sum(axis=0), sums**2) * count / freedom
    return ratios, student(1 / freedom) * np.sqrt(variances)


def _idle_of_rest(
    drawn: dict[str, Array], slices: Array, gpu: Array, host: Array, blocked: Array
) -> tuple[Array, Array]:
    """For each column, of that much time that was not traced: the idle part, and its error."""
    enough = slices >= FEWEST_SLICES
    most, scatter = _ratios(drawn["starved"], drawn["host"])
    # Tracing slows the host, and so starves a GPU more.
    launches, late, whole = (drawn[name].sum(axis=0) for name in ("launches", "starved", "host"))
    cost = np.minimum(launches * DEAREST_LAUNCH, whole - launches * QUICKEST_LAUNCH).clip(0)
    most = most.clip(max=1)
    least, share = (_over(late - own, whole - own).clip(0, most) for own in (cost, cost / 2))
    # However alike the slices were, the next one might not have been.
    doubt = np.hypot(scatter, _over(np.maximum(share, 1 - share), slices))
    low, high = (np.clip(end * host, 0, gpu) for end in (least - doubt, most + doubt))
    low, high = low * enough, np.where(enough, high, np.minimum(host, gpu))
    starved = np.minimum(share * host, gpu)
    error = np.maximum(high - starved, starved - low)
    share, scatter = _ratios(drawn["starved_blocked"], drawn["blocked"])
    starved = np.minimum(starved + share * blocked, gpu)
    error += np.where(enough, np.minimum(scatter, 1), share) * blocked

    between, scatter = _ratios(drawn["queued"], drawn["queued"] + drawn["covered"])
    scatter = np.where(enough, np.minimum(scatter, 1), between)
    error += scatter * (gpu - starved)
    return starved + between * (gpu - starved), np.minimum(error, gpu)


def added_by_tracing(sums: SliceSums, members: Membership) -> Array:
    """For each region whose launches were all traced: the most of its idle time that is ours."""
    starved, queued, launches, covered = (
        members.per_set(sums.totals["set"], sums.totals[name])
        for name in ("starved", "queued", "launches", "covered")
    )
    copying = _over(members.per_set(sums.copies["set"], sums.copies["copied"]), covered)
    each = np.interp(copying, (0, 1), (DEAREST_LAUNCH, DEAREST_COPY))
    return members.per_region(queued + np.minimum(starved, each * launches))


class BusyTimes:
    def __init__(
        self, sums: SliceSums, times: GpuTimes, facts: Facts, counts_launches: bool
    ) -> None:
        self._sums, self._members = sums, times.members
        members, of_times = times.members, times.per_set
        names = (SLICE_TOTAL.names or ())[1:]
        seen = {name: members.per_set(sums.totals["set"], sums.totals[name]) for name in names}
        drawn = {name: np.zeros((SLICE_GROUPS, members.count)) for name in ("squares", *MEASURES)}
        for name, cells in drawn.items():
            np.add.at(cells, (sums.drawn["group"] - 1, sums.drawn["set"]), sums.drawn[name])
        self._slices = _over(drawn["host"].sum(axis=0) ** 2, drawn["squares"].sum(axis=0))
        self._enough = self._slices >= FEWEST_SLICES
        pooled = {name: np.array(list(map(members.per_region, drawn[name]))) for name in MEASURES}
        for name in MEASURES:  # with too few random slices, all that was seen is the best guess
            drawn[name][:, ~self._enough] = 0
            drawn[name][0, ~self._enough] = seen[name][~self._enough]

        gpu = (of_times["clean"] + of_times["patched"]) * (1 + times.lost_share)
        traced = np.clip(seen["sliced"] - seen["unseen"], 0, gpu)
        rest = np.where(gpu - traced > 1e-9, gpu - traced, 0)
        host = np.maximum(seen["attached"] - seen["waited"] - seen["host"] - of_times["delay"], 0)
        blocked = (seen["waited"] - seen["blocked"]).clip(0)
        idle, error = _idle_of_rest(drawn, self._slices, rest, host, blocked)
        lacking = (seen["unseen"] > MOST_UNKNOWN * seen["sliced"]) & bool(sums.missed)
        unknown = rest * (lacking | (seen["host"] + seen["blocked"] == 0))
        if counts_launches:
            empty = (of_times["launches"] == 0) & (of_times["recorded"] == 0)
            idle, error, unknown = np.where(empty, rest, idle), error * ~empty, unknown * ~empty
        self._idle_seen, self._idle_rest = np.maximum(traced - seen["covered"], 0), idle
        work = np.where(unknown > 0, 0, rest - idle)
        pageable = _ratios(drawn["pageable"], drawn["covered"])[0].clip(max=1) * work

        total = members.per_region
        self._idle = total(traced - seen["covered"] + idle * (unknown == 0)).clip(0)
        self._unknown, self._covered = total(unknown), total(seen["covered"])
        # A region of many sets has enough slices long before each of them does. One slice can lie
        # in several sets, so the sum of their squares is known only by two upper bounds.
        squares = (pooled["host"] ** 2).sum(axis=0), total(drawn["squares"].sum(axis=0) ** 0.5) ** 2
        slices = _over(pooled["host"].sum(axis=0) ** 2, np.minimum(*squares))
        whole, doubt = _idle_of_rest(pooled, slices, *map(total, (rest, host, blocked)))
        doubt = np.where(slices >= FEWEST_SLICES, doubt + np.abs(whole - total(idle)), np.inf)
        self._copies = Copies(sums.copies, members, gpu, slices)
        self._error = np.minimum(total(error * (unknown == 0)), doubt)
        self._pageable, self._pageable_rest = total(seen["pageable"] + pageable), total(pageable)
        self._busy, self._crossed = total(seen["covered"] + work), np.zeros(members.size)
        self._busy_error = self._error.copy()
        if len(sums.overlaps):
            self._add_overlaps(total(work), seen)
        self._causes = RegionCauses(sums.causes, *self._shares_of_causes(error), members, facts)

    def _add_overlaps(self, work: Array, seen: dict[str, Array]) -> None:
        """`work` is each region's GPU time with work that was not traced.

        The region's own time in that follows from it. But if its work runs mostly beside others',
        its GPU time says little, and the number of its segments is the better guide.
        """
        rows, drawn, members = self._sums.overlaps, self._sums.drawn, self._members
        rows = rows[rows["region"] < members.size]
        excess, crossed = np.zeros((2, SLICE_GROUPS + 1, members.size))
        excess[rows["group"], rows["region"]] = rows["excess"]
        crossed[rows["group"], rows["region"]] = rows["crossed"]

        def by_group(name: str) -> Array:
            """Row 0 has what was seen."""
            parts = (
                drawn[name] * (drawn["group"] == group) for group in range(1, SLICE_GROUPS + 1)
            )
            weighted = [members.total(drawn["set"], part) for part in parts]
            return np.array([members.per_region(seen[name]), *weighted])

        covered, segments = by_group("covered"), by_group("segments")
        own = np.maximum(covered + excess, 0)

        def scaled(guide: Array, rest: Array) -> tuple[Array, Array]:
            ratios, scatter = _ratios(own[1:], guide[1:])
            few = (guide[1:] > 0).sum(axis=0) < FEWEST_SLICES
            ratios[few] = _over(own[0], guide[0])[few]
            return ratios * rest, np.where(few, ratios, scatter) * rest

        rest, error = scaled(covered, work)
        error += self._error * _over(rest, work)
        # Beside other streams, the events can cut the GPU's time elsewhere than the trace does.
        by_trace = sum(seen[name] for name in ("covered", "starved", "starved_blocked", "queued"))
        mismatch = members.per_region(seen["sliced"] - seen["unseen"] - by_trace)
        error += _over(np.abs(mismatch), covered[0]) * rest
        other = scaled(segments, (members.per_region(seen["all_segments"]) - segments[0]).clip(0))
        better = (
            (crossed[0] > 0) & (segments[0] > 0) & ((other[1] < error) | (own[0] > 2 * covered[0]))
        )
        overlaps = (crossed[0] > 0) | (np.abs(excess[0]) > NOTICEABLE * covered[0])
        rest, error = np.where(better, other, (rest, error))
        # At each edge of a slice, one segment's work overlaps work that was not traced.
        edges = _over(2 * members.per_region(self._slices), segments[0]).clip(max=1)
        error += edges * rest * (crossed[0] > 0)
        self._busy = np.where(overlaps, own[0] + rest, self._busy + excess[0])
        self._busy_error = np.where(overlaps, error, self._error)
        self._crossed = crossed[0] * _over(self._busy, own[0]).clip(1)

    def _shares_of_causes(self, errors: Array) -> tuple[Array, Array]:
        """Each row's part of its set's idle time, and the error of that."""
        rows, sets = self._sums.causes, self._sums.causes["set"]

        def shares(column: Array) -> Array:
            return _over(column, self._members.per_set(sets, column)[sets])

        of_rest = np.where(self._enough[sets], shares(rows["drawn"]), shares(rows["seen"]))
        seconds = shares(rows["seen"]) * self._idle_seen[sets] + of_rest * self._idle_rest[sets]
        split = 2 * np.sqrt(of_rest * (1 - of_rest).clip(0) / np.maximum(self._slices[sets], 1))
        return seconds, of_rest * errors[sets] + split * self._idle_rest[sets]

    def of(self, region: int, gpu_time: Value, failure: str | None, kernels: Value | None) -> Busy:
        """`kernels` is the sampler's time of its kernels."""
        traced = self._traced(region, gpu_time, failure)
        if not kernels or kernels.value is None or gpu_time.value is None:
            return traced
        return narrower(traced, self._copies.added(region, kernels, gpu_time), gpu_time)

    def was_traced(self, region: int, gpu_time: Value) -> bool:
        """Whether the slices show when its work ran."""
        known = self._unknown[region] <= MOST_UNKNOWN * (gpu_time.value or 0)
        return bool(self._crossed[region] or (known and self._covered[region]))

    def _traced(self, region: int, gpu_time: Value, failure: str | None) -> Busy:
        if gpu_time.value is None:
            return Busy(gpu_time, gpu_time)
        unknown = self._unknown[region]
        if unknown > MOST_UNKNOWN * gpu_time.value:
            missing = unavailable(failure or (NO_RECORDS if self._sums.missed else NO_SLICE))
            return Busy(missing, missing)
        scale = 1 + unknown / (gpu_time.value - unknown) if unknown else 1

        def value(seconds: float, error: float) -> Value:
            error += unknown + (gpu_time.error or 0)
            return estimated(seconds * scale, error) if error else exact(seconds)

        busy, pageable = value(self._busy[region], self._busy_error[region]), self._pageable[region]
        # Work that took longer than the time between its markers must have run across them.
        crossed = max(self._crossed[region], busy.ends[0] - gpu_time.ends[1])
        if crossed <= NOTICEABLE * gpu_time.value:
            crossed, busy = 0, within(busy, most=gpu_time.ends[1])
            busy = min(busy, gpu_time, key=lambda time: time.ends[0] > gpu_time.ends[1])
        idle = value(self._idle[region], self._error[region])
        return Busy(
            busy,
            idle if crossed else within(idle, most=gpu_time.ends[1]),
            self._causes.of(region, self._idle[region]),
            value(pageable, self._pageable_rest[region]) if pageable else None,
            crossed,
        )
