"""Turns a set of regions' pipe counts into adds, FMAs and tensor operations."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.kernels.factors import Factor, Kernel, Pipe, Seen
from perfctr.analysis.statistics import ratio_estimate
from perfctr.model.intervals import Array

FEWEST_BURSTS = 3  # whose scatter may stand for the work that was not traced


@dataclass
class Traced:
    """For each kernel in each burst: its count on the pipe, with the replicates of that."""

    kernels: list[int]  # indices into the set's members
    bursts: Array
    odds: Array
    counts: Array
    replicates: Array


def _unexplained(pipe: Pipe, seen: Seen) -> Factor:
    """For counts on a pipe that none of the known kernels uses, as from a neighbour's stream."""
    anything = pipe.factor(Kernel(), seen)
    return Factor(anything.value * 0, anything.value + anything.error, bounded=True)


def sole_factor(pipe: Pipe, kernel: Kernel, seen: Seen) -> Factor:
    return pipe.factor(kernel, seen) if pipe.ceiling(kernel) else _unexplained(pipe, seen)


def mixed_factor(
    pipe: Pipe, members: list[Kernel], seen: Seen, traced: Traced, count: float
) -> Factor:
    """The members' factors, each by its share of the pipe's `count` in the bursts."""
    using = [at for at, kernel in enumerate(members) if pipe.ceiling(kernel)]
    if not using:
        return _unexplained(pipe, seen)
    factors = [pipe.factor(kernel, seen) for kernel in members]
    values, errors = np.array([f.value for f in factors]), np.array([f.error for f in factors])
    weights = traced.counts / traced.odds
    shares = np.bincount(traced.kernels, weights, len(members)).astype(np.float64)
    if untraced := not shares.any():
        shares[using] = [pipe.ceiling(members[at]) for at in using]
    shares /= shares.sum()
    value, error = shares @ values, shares @ errors
    bound = np.abs(values[using] - value).max(axis=0)
    bound[bound < 1e-9 * value] = 0
    open_share = sum(share for share, factor in zip(shares, factors, strict=True) if factor.bounded)
    if untraced:
        return Factor(value, errors[using].max(axis=0) + bound, bool(bound.any() or open_share))

    burst = np.unique(traced.bursts, return_inverse=True)[1]
    tops = np.zeros((burst.max() + 1, len(value)))
    np.add.at(tops, burst, weights[:, None] * values[traced.kernels])
    drawn = np.bincount(burst, traced.odds < 1) > 0  # the others stand only for themselves
    _, scatter, bursts = ratio_estimate(tops, np.bincount(burst, weights), drawn * 1.0)
    rest = np.clip(1 - traced.counts.sum() / max(count, 1e-300), 0, 1)
    sampling = np.minimum(
        scatter * np.sqrt(rest) if bursts >= FEWEST_BURSTS else np.inf, bound * rest
    )
    moves = (values[traced.kernels] - value).T @ (traced.replicates / traced.odds[:, None])
    fitting = np.minimum(2 * np.sqrt((moves**2).mean(axis=1)) / weights.sum(), bound)
    return Factor(value, error + np.hypot(sampling, fitting), open_share > 0.1)
