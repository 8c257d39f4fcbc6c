"""Turns a set of regions' pipe counts into adds, FMAs and tensor operations."""

from dataclasses import dataclass

import numpy as np

from perfctr.analysis.measured import NOTICEABLE
from perfctr.analysis.probe.bounds import LEAST_WORK, Seen, by_flows, can_follow, holds
from perfctr.analysis.probe.factors import Factor, kernel_factor, narrowed, within_ends
from perfctr.analysis.probe.pipes import WARP, Kernel, Pipe
from perfctr.analysis.state.samples import RANDOM_GROUPS
from perfctr.analysis.statistics import TINY, ratio_estimate, replicate_error
from perfctr.groups.sampler import ISSUE, TENSOR
from perfctr.model.intervals import Array

FEWEST_BURSTS = 3  # whose scatter may stand for the work that was not traced


@dataclass
class Traced:
    """One pipe's counts in a set's bursts. All but `count` are divided by their burst's odds."""

    count: float
    weights: Array  # a row for each group of bursts, and a column for each member
    replicates: Array  # a row for each member


def _unexplained(pipe: Pipe) -> Factor:
    """For counts on a pipe that none of the known kernels uses, as from a neighbour's stream."""
    anything = kernel_factor(pipe, Kernel(), Seen())
    return Factor(anything.value * 0, anything.value + anything.error, bounded=True)


def _may_be_copies(pipe: Pipe, seen: Seen) -> bool:
    """Whether the driver's own kernels can have made all of the counts."""
    (least, most), each = seen.counts.get(ISSUE, (0, 0)), pipe.copies.sum(axis=1)
    return pipe.in_copies and bool(least <= each.max() and most >= each.min())


def sole_factor(pipe: Pipe, kernel: Kernel, seen: Seen) -> Factor:
    return kernel_factor(pipe, kernel, seen) if pipe.ceiling(kernel) else _unexplained(pipe)


def _most_loading(pipe: Pipe, kernels: list[Kernel], seen: Seen) -> float:
    """The share of the tensor pipe's count that kernels which only load constants with it can have,
    if all instructions are theirs."""
    if ISSUE not in seen.counts or not all(kernel.mixes for kernel in kernels):
        return 1
    mixes = (mix for kernel in kernels for mix in kernel.mixes)
    each = max((mix.warps @ pipe.on[pipe.name] / mix.warps.sum() for mix in mixes), default=0)
    return float(each / LEAST_WORK * seen.counts[ISSUE][1])


def _untraced_share(traced: Traced, count: float) -> float:
    return float(np.clip(1 - traced.count / max(count, TINY), 0, 1))


def _mean_error(
    values: Array, bound: Array, traced: Traced, count: float, untraced: Array | float = np.inf
) -> Array:
    """Of the mean of `values`, which has a row for each member, by their shares of the bursts.
    It errs by no more than `bound`, and by no more than `untraced` for the work outside them."""
    # The bursts that were certain show how the mix varies, but only random ones stand for the rest.
    rows = traced.weights
    mean, scatter, bursts = ratio_estimate(rows @ values, rows.sum(axis=1), np.ones(len(rows)))
    enough = bursts >= FEWEST_BURSTS and rows[RANDOM_GROUPS].any()
    rest = _untraced_share(traced, count)
    sampling = np.minimum(scatter * np.sqrt(rest) if enough else np.inf, bound * rest)
    moves = (values - mean).T @ traced.replicates
    fitting = np.minimum(replicate_error(moves, axis=1) / rows.sum(), bound)
    errors: Array = np.hypot(np.minimum(sampling, untraced), fitting)
    return errors


def _own_factor(pipe: Pipe, kernel: Kernel, seen: Seen, share: float, together: bool) -> Factor:
    """Where the members are followed `together` afterwards, nothing need be assumed of one that
    has no random draws."""
    unsettled = together and not kernel.drawn_launches()
    alone = Seen(seen.lanes, seen.lanes_error, matters=share > NOTICEABLE and not unsettled)
    factor = kernel_factor(pipe, kernel, alone)
    if unsettled and pipe.name != TENSOR:
        up = factor.ends()[1] - factor.value - factor.error
        factor.varying = np.array([factor.value - factor.error, up]).clip(0)
    return factor


def _of_the_main_ones(
    pipe: Pipe, members: list[Kernel], seen: Seen, shares: Array, rest: Array, likely: Array
) -> Array | float:
    """The least that the members with the largest shares can have done, where all are too many for
    one linear program. `rest` has the most that is left of the count after each largest share.

    They may have had all of the other pipes' counts, instructions and idle lanes.
    """
    order = np.argsort(-shares)[: np.count_nonzero(shares > NOTICEABLE)]
    main = [members[at] for at in order]
    while main and not can_follow(pipe, main):
        main.pop()
    if not main or (part := 1 - rest[len(main) - 1]) <= 0:
        return 0
    counts = {name: (0.0, most / part) for name, (_, most) in seen.counts.items()}
    idle = (1 - seen.lanes * (1 - seen.lanes_error) / WARP) * counts[ISSUE][1] * pipe.costs.max()
    idle = min(idle, 1)
    alone = Seen(WARP * (1 - idle / 2), idle / (2 - idle), counts)
    bounds = by_flows(pipe, main, alone, alike=True)
    return bounds[0] * part if bounds and holds(pipe, (bounds[0] * part, likely), likely) else 0


def mixed_factor(
    pipe: Pipe, members: list[Kernel], seen: Seen, traced: Traced, count: float
) -> Factor:
    """The members' factors, each by its share of the pipe's `count` in the bursts."""
    using = [at for at, kernel in enumerate(members) if pipe.ceiling(kernel)]
    if not members and _may_be_copies(pipe, seen):
        return Factor(*np.zeros((2, pipe.feeds.shape[1])))
    if not using:
        return _unexplained(pipe)
    shares = traced.weights.sum(axis=0)
    if untraced := not shares[using].any():  # the trace may have failed for just those
        shares[using] = [pipe.ceiling(members[at]) for at in using]
    shares /= shares.sum()
    working = [at for at in using if pipe.ceiling(members[at]) == 1]
    loading = _most_loading(pipe, [members[at] for at in using if at not in working], seen)
    room = np.zeros(len(members))  # by how much each one's share may be off
    if not untraced:
        room = _mean_error(np.eye(len(members)), np.maximum(shares, 1 - shares), traced, count)

    def mean_factor(together: bool) -> Factor:
        factors = [
            _own_factor(pipe, kernel, seen, share, together)
            for kernel, share in zip(members, shares, strict=True)
        ]
        values, errors = np.array([f.value for f in factors]), np.array([f.error for f in factors])
        value = shares @ values
        varying = sum(share * f.varying for share, f in zip(shares, factors, strict=True))
        unseen = sum(share * f.unseen for share, f in zip(shares, factors, strict=True))
        bound = np.abs(values[using] - value).max(axis=0)
        bound[bound < 1e-9 * value] = 0
        open_share = shares @ [factor.bounded for factor in factors]
        if untraced:
            error = errors[using].max(axis=0) + bound
            return Factor(value, error, bool(bound.any() or open_share), varying, unseen)
        others = np.abs(values[working] - value).max(axis=0, initial=0)
        most = others * _untraced_share(traced, count) + bound * loading
        error = shares @ errors + _mean_error(values, bound, traced, count, most)
        # A kernel's own doubt counts by the share that it may have, and not by the likely one.
        sides = (np.abs(factors[at].ends() - values[at]) * room[at] for at in working)
        varying = varying + np.max([np.zeros((2, len(value))), *sides], axis=0)
        return Factor(value, error, open_share > 0.1, varying, unseen)

    if not seen.counts or not seen.matters:
        return mean_factor(together=False)
    if not can_follow(pipe, members):
        factor = mean_factor(together=False)
        if untraced or pipe.name == TENSOR or ISSUE not in seen.counts:
            return factor
        after = np.argsort(np.argsort(-shares))[:, None] > np.arange(len(members))
        rest = shares @ after + _mean_error(1.0 * after, np.ones(len(members)), traced, count)
        low, high = factor.ends()
        least = _of_the_main_ones(pipe, members, seen, shares, rest, factor.value)
        return within_ends(pipe, factor, np.maximum(low, least), high) if np.any(least) else factor
    lowest, highest = (shares - room).clip(0).tolist(), (shares + room).tolist()
    ends = [] if untraced else list(zip(lowest, highest, strict=True))
    found = narrowed(pipe, mean_factor(together=True), members, seen, ends)
    return found or mean_factor(together=False)
