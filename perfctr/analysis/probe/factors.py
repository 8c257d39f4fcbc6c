"""What one count of a pipe stands for in a kernel: so many adds, FMAs or tensor operations.

A matrix product's factor follows from its opcode. For CUDA cores it belongs to the code only if
every path has the same mix. Otherwise the paths bound it, and launches whose instructions were
counted narrow that, as far as they were drawn at random.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from perfctr.analysis.probe.bounds import RATIO_NOISE, Seen, by_flows, can_follow, holds, if_alike
from perfctr.analysis.probe.flows import Ends
from perfctr.analysis.probe.pipes import WARP, Bounds, Kernel, Mix, Pipe
from perfctr.analysis.statistics import TINY, ratio_estimate, unseen_share
from perfctr.groups.sampler import ISSUE, TENSOR
from perfctr.model.intervals import Array


@dataclass
class Factor:
    """Both arrays have the pipe's columns."""

    value: Array
    error: Array
    bounded: bool = False  # it is neither measured nor settled by the opcodes
    varying: Array | float = 0  # how far launches with other mixes can lower it, and raise it
    unseen: Array | float = 0  # the same at 95%, for those that random draws may all have missed

    def ends(self) -> Bounds:
        down, up = self.error + np.broadcast_to(self.varying + self.unseen, (2, len(self.value)))
        return (self.value - down).clip(0), self.value + up


def _between(value: Array, low: Array, high: Array) -> Factor:
    error = np.maximum(high - value, value - low).clip(0)
    error[error < 1e-9 * value] = 0
    return Factor(value, error, bool(error.any()))


def _moved(pipe: Pipe, value: Array, wanted: Array, high: Array) -> Array:
    """With each family's flops as `wanted`, and its counters adding up to those."""
    moved = wanted.copy()
    for column, parts in ((at, own) for at, own in pipe.sums.items() if own != [at]):
        mix = value[parts] if value[column] else high[parts]
        moved[parts] = mix * wanted[column] / max(mix @ pipe.flops[parts], TINY)
    return moved


def within_ends(pipe: Pipe, factor: Factor, low: Array, high: Array) -> Factor:
    """With those ends. A guess that they rule out goes to their middle."""
    wanted = np.clip(factor.value, low, high)
    if factor.bounded and not holds(pipe, (low, high), factor.value):
        wanted = np.where(low > 0, (low + high) / 2, wanted)
    value = _moved(pipe, factor.value, wanted, high)
    sides = np.array([value - low, high - value]).clip(0)
    error = np.minimum(np.inf if factor.bounded else factor.error, sides.min(axis=0))
    return Factor(value, error, factor.bounded, sides - error)


def narrowed(
    pipe: Pipe, factor: Factor, kernels: Sequence[Kernel], seen: Seen, shares: Sequence[Ends] = ()
) -> Factor | None:
    """To what fits the sampler's counts of those kernels, which had those `shares` of them. None
    if nothing does."""
    low, high = factor.ends()
    if (low == high).all():
        return factor
    tries = [(seen, shares)] * bool(shares) + [(seen, ())]
    tries += [(Seen(WARP / 2, 1), ())] * (pipe.name == TENSOR)  # lanes do not matter to products
    found = (
        if_alike(pipe, kernels, own, factor.value, parts) or by_flows(pipe, kernels, own, parts)
        for own, parts in tries
    )
    if not (bounds := next(filter(None, found), None)):
        return None
    both = np.maximum(low, bounds[0]), np.minimum(high, bounds[1])
    # Counts that rule a measured value out leave nothing of its interval either.
    agree = holds(pipe, both, both[0] if factor.bounded else factor.value)
    return within_ends(pipe, factor, *(both if agree else bounds))


def _of_products(pipe: Pipe, kernel: Kernel) -> Factor:
    counts, present = pipe.present(kernel)
    if not (kinds := present & pipe.products).any():
        return Factor(*np.zeros((2, pipe.feeds.shape[1])))
    low, high = pipe.of_products(kinds)
    cycles = pipe.cycles[kinds] if pipe.cycles[kinds].all() else 1
    shares = counts[kinds] * cycles if counts[kinds].any() else np.ones(len(low))
    return _between(shares @ (low + high) / 2 / shares.sum(), low.min(0), high.max(0))


def _by_code(pipe: Pipe, kernel: Kernel, seen: Seen) -> Factor:
    """The mix is taken to be the code's own. Its threads are as active as the average
    instruction's, or more, as far as predicates can explain the idle ones."""
    counts, active = pipe.present(kernel)[0], min(seen.lanes / WARP, 1)
    low, high = pipe.by_blocks(kernel, active * max(1 - seen.lanes_error, 0))
    if not (cost := counts @ pipe.costs):
        return _between((low + high) / 2, low, high)
    unpredicated = min(code.unpredicated for code in kernel.versions)
    value = counts @ pipe.feeds * WARP / cost * min(active / max(unpredicated, 0.5), 1)
    return _between(_moved(pipe, value, np.clip(value, low, high), high), low, high)


def _as_active(pipe: Pipe, kernel: Kernel, counted: Mix) -> Bounds:
    """By its blocks, if the pipe's lanes are as active as they were in the `counted` launches.
    Those that are active may all be in the instructions that do the most."""
    active = counted.active(pipe.on[pipe.name])
    low, high = pipe.by_blocks(kernel, active)
    return low, np.minimum(high, active * pipe.extremes(pipe.present(kernel)[1])[1])


def _by_draws(kernel: Kernel, counted: Factor, low: Array, high: Array) -> Factor:
    """The launches that were not counted may lie anywhere within those ends."""
    sides = np.array([counted.value - low, high - counted.value]).clip(0)
    error = np.minimum(counted.error, sides.max(axis=0))
    if drawn := kernel.drawn_launches():
        return Factor(counted.value, error, unseen=(sides * unseen_share(drawn) - error).clip(0))
    return Factor(counted.value, error, varying=(sides - error).clip(0))


def _measured(pipe: Pipe, kernel: Kernel, mixes: list[Mix], seen: Seen) -> Factor:
    """Its launches are taken to be like the counted ones, unless the sampler saw otherwise."""
    done = np.array([pipe.exact(mix) for mix in mixes])
    costs = np.array([mix.warps[:-1] @ pipe.costs for mix in mixes])
    value, scatter, _ = ratio_estimate(done, costs, np.ones(len(mixes)))
    counted = Factor(value, np.where(np.isfinite(scatter), scatter, 0))
    followed = seen.matters and can_follow(pipe, [kernel])
    if followed and seen.counts and (alike := if_alike(pipe, [kernel], seen, value)):
        return _by_draws(kernel, counted, *alike)

    whole = Mix(*np.sum([(mix.warps, mix.threads) for mix in mixes], axis=0))
    lanes, key = WARP * whole.active(pipe.on[ISSUE]), (*kernel.versions, *mixes)
    if followed and key not in pipe.solved:
        pipe.solved[key] = if_alike(pipe, [kernel], Seen(lanes), value)
    low, high = pipe.solved.get(key) or _as_active(pipe, kernel, whole)
    if not seen.counts:
        return _by_draws(kernel, counted, low, high)

    change = seen.lanes / lanes
    changed = abs(1 / change - 1) > seen.lanes_error + RATIO_NOISE
    rescaled = Factor(value * change, counted.error)
    if followed and (found := by_flows(pipe, [kernel], seen)):
        if not holds(pipe, found, value):
            return within_ends(pipe, rescaled, *found)
        if changed:
            return within_ends(pipe, counted, *found)
        # A misfit is no sign of a change if the counted launches fit no better themselves.
        if pipe.solved[key]:
            return _by_draws(kernel, counted, *found)
    if changed:
        return within_ends(pipe, rescaled, low * min(change, 1), high * max(change, 1))
    return _by_draws(kernel, counted, low, high)


def kernel_factor(pipe: Pipe, kernel: Kernel, seen: Seen) -> Factor:
    if mixes := pipe.counted(kernel):
        return _measured(pipe, kernel, mixes, seen)
    guess = _of_products(pipe, kernel) if pipe.name == TENSOR else _by_code(pipe, kernel, seen)
    if not seen.counts or not can_follow(pipe, [kernel]):
        return guess
    return narrowed(pipe, guess, [kernel], seen) or guess
