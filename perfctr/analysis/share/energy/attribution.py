"""Shares power samples out among regions whose calls may be far shorter than one sample.

Each activity gets a level, fitted to the samples around its boundaries. Every sample's energy is
then divided in proportion to those levels, so long calls are simply integrated, and parts add up.
Where counters show how the load swings inside the activities, its effect is fitted and taken out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from perfctr.analysis.share.energy.activities import Activities
from perfctr.analysis.share.energy.load import Load
from perfctr.analysis.share.energy.response import CANDIDATES, H100, Response
from perfctr.analysis.share.energy.steps import Steps
from perfctr.analysis.share.solver import Posterior, Regression
from perfctr.model.intervals import Array, ranges

MOST_ACTIVITIES, MOST_CELLS = 200, 8_000_000
SEARCH_PERIODS, SEARCH_PIECES, FEWEST_CHANGES = 1500, 30_000, 20
# Misfit does not average out, so an activity's samples count as at most this many.
INDEPENDENT = 24
# In shares of the card's range of power: how far a level may be from its neighbours', what scatter
# to assume until samples show it, and what is noise.
LEVEL_SPREAD, ASSUMED_SCATTER, NOISE = 0.3, 0.04, 0.003
PLAUSIBLE = 1.2  # a response may fit this much worse than the best


@dataclass
class Samples:
    beats: Array
    watts: Array
    steps: Steps
    lowest: float
    highest: float
    gaps: Array  # for each period, the number of the gap that the energy counter bridged, or 0
    load: Array  # of the type LOAD


class _Fit:
    def __init__(
        self,
        samples: Samples,
        activities: Activities,
        load: Load,
        response: Response,
        at: slice = slice(None),
    ) -> None:
        period, span = samples.steps.period, samples.highest - samples.lowest
        self.edges = samples.beats[at] - response.lag
        self.valid = samples.steps.valid[at][: len(self.edges) - 1]
        self.says = activities.shares(self.edges, response)
        fresh = response.fresh(samples.watts[at], period)

        # Far from its boundaries, an activity such as unmarked time may be quite another thing.
        mixed = self.says.max(axis=1) < 0.999
        gaps = samples.gaps[at][: len(self.valid)]
        near = self.valid & (gaps == 0) & (np.convolve(mixed, np.ones(3))[1:-1] > 0)
        near &= ~load.blind(self.edges)
        self.swings = load.swings(self.edges, response)
        says, seen = self.says[near], fresh[near]
        exposure = says.sum(axis=0, dtype=np.float64)
        around = (seen @ says + 1e-9 * fresh.mean()) / (exposure + 1e-9)
        design = np.hstack([says, self.swings[near]])
        regression, mean = Regression(sparse.csr_array(design)), np.pad(around, (0, load.count))
        self._spread, assumed = (
            np.full(len(mean), LEVEL_SPREAD * span),
            (ASSUMED_SCATTER * span) ** 2,
        )
        first = Posterior(regression, seen, assumed, mean, self._spread).coefficients
        squares = (seen - design @ first) ** 2 @ says
        scatter = (squares + 2 * assumed) / (exposure + 1)
        variances = says @ (scatter + (NOISE * span) ** 2)
        variances *= np.maximum(says @ exposure / INDEPENDENT, 1)
        self._weighted = partial(Posterior, regression, variances=variances, mean=mean)
        # The load's effects stay those of the first fit, as the weights favour rare activities.
        fresh = fresh - self.swings @ first[activities.count :]
        held = np.pad(self._spread[: activities.count], (0, load.count))
        self._seen = fresh[near]
        levels = self._weighted(self._seen, spread=held).coefficients[: activities.count]
        self.levels = np.clip(levels, samples.lowest / 2, 1.25 * samples.highest)

        expected = np.maximum(self.says @ self.levels.astype(np.float32), 1e-3)
        # Of a gap only the total is known, so each activity keeps its usual part of that.
        of_gaps = np.bincount(gaps, fresh) / np.maximum(np.bincount(gaps, expected), 1e-3)
        self.ratios = np.where(gaps > 0, of_gaps[gaps], fresh / expected) * self.valid
        carried = response.carried(period)
        misses = np.convolve((fresh - expected) * near, (1 - carried) * carried ** np.arange(8))
        self.misfit = float(np.sqrt((misses**2).sum() / max(near.sum(), 1)))

    def covariance(self) -> Array:
        """Of the levels, and then the load's effects."""
        return self._weighted(self._seen, spread=self._spread).covariance()

    def seconds(self, activities: Activities) -> Array:
        """Each activity's time in each period."""
        widths = (np.diff(self.edges) * self.valid).astype(np.float32)
        seconds: Array = activities.shares(self.edges, Response(0, 0)) * widths[:, None]
        return seconds

    def joules(self, seconds: Array) -> Array:
        joules: Array = np.einsum("k,kc->c", self.ratios, seconds) * self.levels
        return joules


def _responses(
    samples: Samples, activities: Activities, load: Load
) -> tuple[Response, set[Response]]:
    """The response to use, and the most different ones that fit the busiest stretch as well."""
    pieces = np.searchsorted(activities.bounds, samples.beats)
    changing = np.cumsum(np.diff(pieces, prepend=pieces[0]) > 0)
    length = min(SEARCH_PERIODS, len(pieces) - 1)
    first = int(np.argmax(changing[length:] - changing[:-length]))
    affordable = int(np.searchsorted(pieces, pieces[first] + SEARCH_PIECES))
    at = slice(first, min(first + length + 1, max(affordable, first + 50)))
    misfits = dict.fromkeys(CANDIDATES, 0.0)
    if changing[at][-1] - changing[first] >= FEWEST_CHANGES:
        misfits = {each: _Fit(samples, activities, load, each, at).misfit for each in CANDIDATES}
    limit = PLAUSIBLE * min(misfits.values()) + NOISE * (samples.highest - samples.lowest)
    plausible = [
        each for each in sorted(misfits, key=misfits.__getitem__) if misfits[each] <= limit
    ]
    chosen = H100 if H100 in plausible else plausible[0]
    others = {pick(plausible, key=lambda r: r.memory) for pick in (min, max)}
    others |= {pick(plausible, key=lambda r: r.delay(samples.steps.period)) for pick in (min, max)}
    return chosen, others - {chosen}


class _Rival(NamedTuple):
    """Another model. If it fits that well, the intervals allow for how it divides the energy."""

    load: Load
    response: Response
    most_misfit: float = np.inf


def _rivals(
    load: Load, period: float, chosen: Response, others: set[Response], misfit: float
) -> Iterator[_Rival]:
    """A dip at a piece's end can pass for a slower sensor, so the usual one is tried with it."""
    yield from (_Rival(load, response) for response in others)
    if (uneven := load.with_uneven_ends(period, only_in_gaps=False)).count > load.count:
        yield from (_Rival(uneven, response, misfit / PLAUSIBLE) for response in {chosen, H100})
    if (uneven := load.with_uneven_ends(period, only_in_gaps=True)).count > load.count:
        yield _Rival(uneven, chosen)


class Attribution:
    """`regions` are the times, each a `union`, of all regions that ran on the card."""

    def __init__(self, samples: Samples, regions: Sequence[tuple[Array, Array]]) -> None:
        self.period, self.span = samples.steps.period, samples.highest - samples.lowest
        most = max(min(MOST_ACTIVITIES, MOST_CELLS // len(samples.beats)), 16)
        activities = self.activities = Activities(regions, self.period, most)
        load = Load(samples.load, activities, samples.beats)
        self.response, others = _responses(samples, activities, load)

        fit = _Fit(samples, activities, load, self.response)
        seconds = fit.seconds(activities)
        self.totals = seconds.sum(axis=0, dtype=np.float64)
        # How each activity's energy moves with each level: not at all where it fills its samples.
        self.leverage = np.hstack(
            [np.diag(self.totals) - seconds.T @ fit.says, -seconds.T @ fit.swings]
        )
        self.covariance, joules = fit.covariance(), fit.joules(seconds)

        def per_piece(per_second: Array) -> Array:
            running = np.concatenate([[0], np.cumsum(per_second * np.diff(fit.edges))])
            sums: Array = np.diff(np.interp(activities.bounds, fit.edges, running))
            return sums

        self.seconds = per_piece(fit.valid)
        self.joules = per_piece(fit.ratios) * fit.levels[activities.of_piece]
        rivals = list(_rivals(load, self.period, self.response, others, fit.misfit))
        self.shifts = np.zeros((len(rivals), activities.count))
        for row, rival in enumerate(rivals):
            del fit, seconds
            fit = _Fit(samples, activities, rival.load, rival.response)
            seconds = fit.seconds(activities)
            if fit.misfit < rival.most_misfit:
                covered = np.maximum(seconds.sum(axis=0, dtype=np.float64), 1e-12)
                self.shifts[row] = fit.joules(seconds) * self.totals / covered - joules

    def mean_power(self, starts: Array, ends: Array) -> tuple[float, float] | None:
        """Watts and their error, apart from the sensor's own, for one of the regions."""
        activities = self.activities
        pieces = ranges(*(np.searchsorted(activities.bounds, at) for at in (starts, ends)))
        own = np.bincount(activities.of_piece[pieces], self.seconds[pieces], activities.count)
        if not own.any():
            return None
        parts = own / np.maximum(self.totals, 1e-12)
        slope = parts @ self.leverage
        error = 2 * np.sqrt(max(slope @ self.covariance @ slope, 0))
        error += np.abs(self.shifts @ parts).max(initial=0)
        if activities.pooled:
            at_edges = np.minimum(ends - starts, 2 * self.period).sum()
            error += 2 * LEVEL_SPREAD * self.span * min(own[-1], at_edges)
        seconds = own.sum()
        return float(self.joules[pieces].sum() / seconds), min(float(error / seconds), self.span)
