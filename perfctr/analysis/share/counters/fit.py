"""Divides each sample's counts among the pieces of work in it, so that the parts add up to it.

A weighted ridge regression predicts every cell's count, and the sample is divided in proportion.
A sample that holds one label's work alone is simply added up, whatever the regression says.
"""

from copy import deepcopy
from functools import cached_property

import numpy as np
from scipy import sparse

from perfctr.analysis.share.counters.cells import Cells, Pieces
from perfctr.analysis.share.counters.crowding import crowding_misfit
from perfctr.analysis.share.counters.design import Design
from perfctr.analysis.share.counters.edges import Edges
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.share.counters.shares import Shares, draws_of
from perfctr.analysis.share.solver import Posterior, Regression, scaled
from perfctr.analysis.state.samples import REPLICATES
from perfctr.analysis.statistics import TINY, replicate_error
from perfctr.model.intervals import Array

# A class of pieces may differ this much from its label's rate, before any sample says so. Work
# crowds into part of a span that waits for the host. With 1 for those too, the intervals of a
# transformer's 38 regions held the bytes of 27, and with 3 those of 35.
CLASS_SPREAD, UNEVEN_SPREAD = 1.0, 3.0
# The noise that is assumed, as a share of a sample, until that many samples have shown it.
ASSUMED_NOISE, CONVINCING = 0.05, 4
LEAST_NOISE = 0.001
# A negative rate is pulled to 0 by this share of the data's pull on their best known coefficient.
STIFFNESS, MOST_ROUNDS = 1e-3, 2
# Misfit does not average out. On recordings of fixed loops, the counts that come from shared
# samples are off by up to this share.
MISFIT = 0.01
# Work that comes in bursts, as where the GPU waits for the host, can lie anywhere in its piece. Its
# misfit grows by this much with the square of a sample's relative noise, without which the
# interval of a transformer's layer misses its bytes.
UNEVEN = 0.6
FLAT = 0.1  # the misfit of a class with no profile, which that file's loop of 280 kernels needs
EDGES_SEED = 1  # for the draws of what the check of the edges finds
TRICKLE = 1e-9  # of the highest rate: what work that should count nothing is taken to do


def _summing(groups: Array, count: int) -> sparse.csr_array:
    members = np.arange(len(groups))
    return sparse.csr_array((np.ones(len(groups)), (groups, members)), (count, len(groups)))


def _without_negatives(totals: Array) -> Array:
    """With the same sum."""
    positive = np.maximum(totals, 0)
    kept: Array = positive * (max(totals.sum(), 0) / max(positive.sum(), TINY))
    return kept


class Fit:
    def __init__(self, samples: Samples, pieces: Pieces, for_misfit: bool = False) -> None:
        """`for_misfit` leaves the profiles out, which would hide a misplaced piece. It also fits
        every sample, so that the misfits of two placings are of the same samples."""
        self.samples, self.lost = samples, samples.lost
        cells = self.cells = Cells(pieces, samples.starts, samples.ends)
        design = self.design = Design(cells, samples.period, with_profiles=not for_misfit)
        self._by_sample = _summing(cells.sample, len(samples.starts))
        self._busy = self._by_sample @ cells.seconds
        # The inside of a long piece says nothing of its edges, where samples are shared.
        reach = np.minimum(cells.low, cells.length - cells.high) < 4 * samples.period
        self._used = np.flatnonzero(((self._by_sample @ reach > 0) | for_misfit) & ~self.lost)
        self._matrix = sparse.csr_array(self._by_sample @ design.matrix)[self._used]
        self._regression = Regression(self._matrix)
        self._exposure = self._matrix[:, : 2 * design.labels : 2]

    def _rates(self, seen: Array, ceilings: Array) -> tuple[Array, Array]:
        """For each label: the mean rate of the samples that it is in, and the limit of its own."""
        busy = self._busy[self._used]
        exposure = np.maximum(self._exposure.sum(axis=0), 1e-12)
        around = self._exposure.T @ (seen / np.maximum(busy, 1e-9)) / exposure
        highest = max(float(around.max()), float(seen.max()) / self.samples.period)
        usual = np.average(around, weights=exposure * (ceilings == ceilings.max()))
        limits = np.where(ceilings < 1, np.maximum(ceilings * usual, TRICKLE * highest), highest)
        return np.where(ceilings < 1, np.minimum(around, limits / 2), around), limits

    def _prior(self, seen: Array, ceilings: Array) -> tuple[Array, Array]:
        """Each coefficient's mean and spread. A label's rate may be anything up to its limit."""
        design, (around, limits) = self.design, self._rates(seen, ceilings)
        mean = np.zeros(len(design.owner))
        mean[: 2 * design.labels : 2] = around
        seconds = np.maximum(np.bincount(design.label, self.cells.seconds), TINY)
        uneven = np.bincount(design.label, self.cells.seconds * self.cells.uneven) / seconds
        factors = np.interp(uneven, (0, 1), (CLASS_SPREAD, UNEVEN_SPREAD))
        spread = design.spreads * (factors * np.maximum(around, limits / 100))[design.owner]
        spread[: 2 * design.labels : 2] = limits
        return mean, spread

    def _variances(self, seen: Array, predicted: Array, freedom: float) -> Array:
        """Each label adds its own scatter. A weight that followed the sample's own value would
        favour low samples, and move counts away from the labels whose work comes in bursts."""
        size = np.maximum(predicted, 0) + seen.mean()
        misses = ((seen - predicted) / size) ** 2
        shares = scaled(self._exposure, 1 / np.maximum(self._busy[self._used], 1e-12))
        count = shares.sum(axis=0) * freedom
        typical = (shares.T @ misses + CONVINCING * ASSUMED_NOISE**2 / (1 + count) ** 2) / (
            count + CONVINCING
        )
        variances: Array = (shares @ typical + LEAST_NOISE**2) * size**2
        return variances

    def _solve(
        self, seen: Array, ceilings: Array, known: Array | float = 0
    ) -> tuple[Posterior, Array]:
        """What explains the counts `seen` beyond those `known`, and the samples' variances."""
        mean, spread = self._prior(seen, ceilings)
        assumed = (ASSUMED_NOISE * seen.mean()) ** 2
        first = Posterior(self._regression, seen - known, assumed, mean, spread)
        freedom = max(1 - first.decided() / len(seen), 0)
        variances = self._variances(seen, known + self._matrix @ first.coefficients, freedom)
        del first  # a factorisation is most of the fold's memory
        return Posterior(self._regression, seen - known, variances, mean, spread), variances

    def _coefficients(self, posterior: Posterior) -> Array:
        """Periodic work leaves some undetermined, so negative rates are penalised."""
        return posterior.kept_positive(self.design.part_rates, STIFFNESS, MOST_ROUNDS)

    def misfit(self, values: Array) -> float:
        """The mean size of the residuals, as a share of the mean sample."""
        seen = values[self._used]
        if not seen.any():
            return 0
        coefficients = self._coefficients(self._solve(seen, np.ones(self.design.labels))[0])
        return float(np.abs(seen - self._matrix @ coefficients).mean() / seen.mean())

    @cached_property
    def _random(self) -> tuple[Array, Array, np.random.Generator]:
        """Draws for the samples and the coefficients, and what to draw more from. All counters have
        the same."""
        random = np.random.default_rng(int(self.samples.ends[0] * 1e6) % 2**63)
        noise, prior = (random.standard_normal((size, REPLICATES)) for size in self._matrix.shape)
        return noise, prior, random

    def _predict(self, values: Array, ceilings: Array, shape: Array) -> tuple[Array, Array, Array]:
        """Each cell's count, draws of the coefficients' errors, and each sample's noise."""
        design, seen = self.design, values[self._used]
        noise = np.zeros(len(values))
        if not seen.any():
            return np.zeros(len(ceilings)), np.zeros((len(design.owner), REPLICATES)), noise
        of_labels = np.zeros(design.labels)
        np.maximum.at(of_labels, design.label, ceilings)
        known = (self._by_sample @ shape)[self._used]
        posterior, variances = self._solve(seen, of_labels, known)
        errors = posterior.errors(*self._random[:2])
        coefficients = self._coefficients(posterior)
        residuals = np.abs(seen - known - self._matrix @ coefficients)
        noise[self._used] = np.minimum(np.maximum(residuals, np.sqrt(variances)), seen)
        predicted = (shape + design.matrix @ coefficients) * (ceilings > 0)
        # Work may crowd at the edge of a span, which a short neighbour then seems to have done.
        if self.cells.between_events:
            most = self._rates(seen, of_labels)[1][design.label] * self.cells.seconds
            predicted = np.where(ceilings < 1, predicted.clip(-most, most), predicted)
        return predicted, errors, noise

    def share(
        self,
        values: Array,
        ceilings: Array,
        rows: Array,
        count: int,
        bridge: bool = True,
        shape: Array | float = 0,
    ) -> Shares:
        """Of one counter. `rows` says where each piece's counts go, and `ceilings` how fast it can
        count, as a share of the usual rate. 1 is no limit. The `gaps` count nothing, and without
        `bridge` no lost sample does. `shape` is what each cell is expected to count beyond
        an even share of its call."""
        cells, random = self.cells, deepcopy(self._random[2])
        ceilings, row, lost = ceilings[cells.piece], rows[cells.piece], self.lost[cells.sample]
        predicted, draws, noise = self._predict(values, ceilings, shape * (ceilings > 0))
        expected = self._by_sample @ predicted
        values = np.where(self.lost, np.maximum(expected, 0) * ~self.samples.gaps * bridge, values)

        # Cutting negative predictions off would bias small counts, so only the weights are cut.
        least = (values / np.maximum(self._busy, 1e-12))[cells.sample] * cells.seconds / 100
        weights = np.maximum(predicted, least * ceilings) + TINY * (cells.seconds + 1e-12)
        part = weights / (self._by_sample @ weights)[cells.sample]
        counts = predicted + part * (values - expected)[cells.sample]
        empty = values[cells.sample] == 0
        counts[empty] = 0

        # Errors arise only in the samples that rows share.
        parts = sparse.coo_array((part * ~lost, (row, cells.sample)), (count, len(values)))
        parts.sum_duplicates()
        able = ceilings > 0
        shared = (self._by_sample @ able > self._own_cells(row, able)) & (values > 0)
        own, sample = parts.data, parts.col
        scatter = np.bincount(parts.row, noise[sample] ** 2 * own * (1 - own).clip(0), count)
        felt = shared[cells.sample] & able & ~lost
        misplaced = np.bincount(row, self._edges.misplaced(counts - predicted), count)
        counts = self._lifted(counts, row, felt)
        moved = scaled(self.design.matrix, felt * 1.0)
        slopes = _summing(row, count) @ moved - parts @ (self._by_sample @ moved)
        replicates = slopes @ draws
        relative_noise = np.divide(noise, values, out=np.zeros(len(values)), where=values > 0)
        uneven = UNEVEN * cells.uneven * relative_noise[cells.sample] ** 2
        share = MISFIT + uneven + FLAT * self.design.flat
        crowded = crowding_misfit(cells, self.design.label, counts, self.samples.period)
        misfit = np.maximum(np.minimum(share, 1) * np.abs(counts), crowded) * felt
        shifts = sparse.csr_array(
            (misfit, (np.arange(len(row)), self.design.label)), (len(row), self.design.labels)
        )
        slopes = _summing(row, count) @ shifts - parts @ (self._by_sample @ shifts)
        replicates += slopes @ self._misfit_draws
        replicates += np.sqrt(scatter)[:, None] * random.standard_normal(replicates.shape)
        beyond = misplaced**2 - replicate_error(replicates, axis=1) ** 2
        replicates += draws_of(np.sign(misplaced) * np.sqrt(beyond.clip(0)), EDGES_SEED)
        most = np.bincount(parts.row, (values * shared)[sample] * np.maximum(own, 1 - own), count)
        size = replicate_error(replicates, axis=1)
        replicates *= np.minimum(most / np.maximum(size, TINY), 1)[:, None]

        doubt = np.bincount(row, np.abs(counts) * (lost | (self.design.pooled & felt)), count)
        return Shares(
            _without_negatives(np.bincount(row, counts, count)), counts, replicates, doubt
        )

    def _lifted(self, counts: Array, row: Array, shared: Array) -> Array:
        """A row's cells in `shared` samples may be negative, but not their sum. What that lacks
        is taken back from the row's neighbours in those samples."""
        below, above = np.maximum(-counts, 0) * shared, np.maximum(counts, 0)
        lack = np.maximum(-np.bincount(row, counts * shared), 0)
        lift = below * (lack / np.maximum(np.bincount(row, below), TINY))[row]
        taken = (self._by_sample @ lift) / np.maximum(self._by_sample @ above, TINY)
        lifted: Array = counts + lift - above * taken[self.cells.sample]
        return lifted

    @cached_property
    def _edges(self) -> Edges:
        lengths = self.samples.ends - self.samples.starts
        return Edges(self.cells, self.design.label, lengths, self.lost, self.samples.period)

    @cached_property
    def _misfit_draws(self) -> Array:
        """Each label's are the same in every chunk, so that they do not average out either."""
        names = np.zeros(self.design.labels, np.uint64)
        names[self.design.label] = self.cells.name
        draws = np.array([np.random.default_rng(n).standard_normal(REPLICATES) for n in names])
        return np.asarray(draws / np.sqrt((draws**2).mean(axis=1, keepdims=True)))

    def _own_cells(self, row: Array, able: Array) -> Array:
        """For each sample, the most cells that can count which any one row has in it."""
        shape = int(row.max(initial=0)) + 1, len(self.lost)
        cells = sparse.csc_array((able * 1.0, (row, self.cells.sample)), shape)
        most: Array = cells.max(axis=0).toarray().ravel()
        return most
