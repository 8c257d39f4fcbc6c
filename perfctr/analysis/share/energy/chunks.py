"""Folds each card's sensor readings into the regions that ran on it, a chunk at a time."""

import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from perfctr.analysis.intervals.placing import place_under_way
from perfctr.analysis.intervals.spans import is_clean
from perfctr.analysis.share.energy.sensors import Sensors
from perfctr.analysis.share.energy.sums import MARGIN, joined_sums, means_of, next_sensors, sums_of
from perfctr.analysis.share.users import User
from perfctr.analysis.state.energy import CardSums, Member, PowerSums, RegionSums
from perfctr.analysis.state.samples import SamplerState
from perfctr.analysis.tables import appended, scramble, split_by
from perfctr.model.intervals import Array, Times, intersection, union, without
from perfctr.recording.ranks import find_rank

CHUNK_SECONDS = 120.0  # 6,000 power samples
CHUNK_SPANS = 150_000  # the fit takes about 0.3 kB for each
SPARE = 0.5  # of a chunk: so much more must have come, so that the last one is not too short
LONGEST_WAIT = 1  # chunks more, for the load of work that has ended
# These calls' starts show whether the work keeps step with the sensor.
MOST_STARTS, SHORTEST_CALL = 1000, 10e-6


class _Part(NamedTuple):
    """One process's time in a region, and the starts of all of its calls and listed kernels."""

    times: Times
    call_starts: Array
    rank: int | None

    def some_starts(self) -> Array:
        low, high = (np.searchsorted(self.call_starts, at - SHORTEST_CALL / 2) for at in self.times)
        after = np.cumsum(high - low)
        chosen = (
            np.arange(after[-1])
            if after[-1] <= MOST_STARTS
            else (scramble(np.arange(MOST_STARTS)) % np.uint64(after[-1])).astype(np.int64)
        )
        at = np.searchsorted(after, chosen, "right")
        return np.unique(self.call_starts[high[at] - (after[at] - chosen)])


def _seconds(rows: Array) -> Times:
    return rows["start"] / 1e9, rows["end"] / 1e9


def _ends(user: User) -> Array:
    """Of its spans, and of the kernels that are listed from the trace."""
    calls = user.work.calls
    ends: Array = np.append(user.work.undisturbed["end"], calls["end"][calls["region"] < 0]) / 1e9
    return ends


class _Chunk:
    def __init__(self, card: CardSums, users: list[User], until: float) -> None:
        self._card, self._until = card, until
        self._stopped: dict[Member, list[_Part]] = defaultdict(list)
        self._unstopped: dict[Member, list[_Part]] = defaultdict(list)
        for user in users:
            self._add(user)

    def _add(self, user: User) -> None:
        work, facts, card = user.work, user.process.facts, self._card
        under_way = user.span_until(self._until)
        under_way = under_way[is_clean(under_way)]
        starts, ends = _seconds(work.calls)
        call_starts = np.unique(starts[ends - starts > SHORTEST_CALL])
        starts, ends = _seconds(work.undisturbed)
        starts = np.append(starts, (under_way["end"] - under_way["duration"]) / 1e9)
        clean = union(starts, np.append(ends, under_way["end"] / 1e9))
        clean = intersection(clean, (np.array([card.until]), np.array([self._until])))
        calls = work.calls
        if self._until < math.inf:
            calls = appended(
                calls, place_under_way(work.placing, user.process.calls.open, under_way)
            )
        rank = find_rank(facts.variables)
        for region, at in split_by(calls["region"]).items():
            if facts.kernels.get(region, (work.index, region))[0] != work.index:
                continue
            own = calls[at]
            finished = own[own["finished"]]
            stopped = intersection(union(*_seconds(finished)), clean)
            found = [(self._stopped, stopped)]
            if len(finished) < len(own):
                found.append(
                    (self._unstopped, without(intersection(union(*_seconds(own)), clean), stopped))
                )
            identity, number = facts.identity(region), rank.number if rank else None
            for member in {(identity, None), (identity, number)}:
                if member in card.unstopped and (finished["start"] / 1e9 < card.until).any():
                    card.regions[member] = joined_sums(
                        sums_of(card, {identity}, member[1]), card.unstopped.pop(member)
                    )
                for parts, times in found:
                    parts[member] += [_Part(times, call_starts, number)] * bool(len(times[0]))
        work.calls = work.calls[work.calls["end"] / 1e9 > self._until]
        work.undisturbed = work.undisturbed[ends > self._until]

    def fold(self, names: set[str], sampler: SamplerState) -> None:
        card = self._card
        pairs = (card.regions, self._stopped), (card.unstopped, self._unstopped)
        # With one rank on the card, its times are those of all ranks.
        distinct = {
            tuple(id(p.times) for p in parts): parts
            for _, of in pairs
            for parts in of.values()
            if parts
        }
        times = {
            key: union(*map(np.concatenate, zip(*(p.times for p in parts), strict=True)))
            for key, parts in distinct.items()
        }
        sensors = next_sensors(card, names, self._until, list(times.values()), sampler.load)
        sampler.load = sampler.load[sampler.load["end"] > self._until - 2 * MARGIN]
        fresh = {key: _sums(sensors, times[key], parts) for key, parts in distinct.items()}
        for sums, of in pairs:
            for member, parts in of.items():
                if more := fresh.get(tuple(id(part.times) for part in parts)):
                    sums[member] = joined_sums(sums[member], more) if member in sums else more


def _sums(sensors: Sensors, times: Times, parts: list[_Part]) -> RegionSums:
    values = sensors.values(*times, np.concatenate([part.some_starts() for part in parts]))
    apart = sum(float((part.times[1] - part.times[0]).sum()) for part in parts)
    sums = RegionSums(means_of(float((times[1] - times[0]).sum()), values), apart)
    of_ranks = any(part.rank is not None for part in parts)
    return joined_sums(sums, RegionSums(latest=np.column_stack(times))) if of_ranks else sums


def read_power(power: PowerSums, path: Path) -> None:
    for line in power.reader.read(path):
        log = power.card(line["uuid"]).log
        log.add(line)
        for instance in log.instances:
            power.card(instance).log.add(line)


def fold_power(
    power: PowerSums,
    uuid: str,
    users: list[User],
    names: set[str],
    sampler: SamplerState | None,
    known_until: float,
    last: bool,
) -> None:
    """All whole chunks up to that time, and if it is the `last` time, the rest too."""
    card = power.card(uuid)
    reached = max([power.reader.reached, *(user.work.reached / 1e9 for user in users)])
    load = sampler.load["end"] if sampler else np.empty(0)
    reached = max([reached, *load[-1:]])
    known_until = min(
        known_until, power.reader.reached - MARGIN if not power.reader.at_end else reached
    )
    while True:
        ends = np.concatenate([[], *map(_ends, users)])
        began = max(card.until, np.append(ends, load[:1]).min(initial=card.log.began))
        length = CHUNK_SECONDS
        if len(ends) > CHUNK_SPANS:
            length = min(length, np.partition(ends, CHUNK_SPANS)[CHUNK_SPANS] - began)
        if length <= 0 or began + length * (1 + SPARE) > known_until:
            break
        # A sampler's last chunk is folded only at the end, which may be long after its work.
        overdue = began + length * (1 + SPARE + LONGEST_WAIT) < known_until
        waits = sampler and sampler.until < began + length + MARGIN
        if waits and not last and not (overdue and not any(user.running for user in users)):
            break
        _Chunk(card, users, began + length).fold(names, sampler or SamplerState())
    if last:
        _Chunk(card, users, math.inf).fold(names, sampler or SamplerState())
