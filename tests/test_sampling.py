"""Seeded simulations of the real scheduler and the real estimator together."""

import ctypes
import subprocess

import numpy as np
import pytest
from perfctr.analysis.estimator import half_width
from perfctr.analysis.sampling import Guide, Sampled
from support import ROOT, TESTS

SEEDS = 400
PATTERNS = {
    "alternate": lambda index, _: np.where(index % 2, 0.4, 1.6),
    "period 7": lambda index, _: np.where(index % 7, 0.5, 4.0),
    "grow": lambda index, _: 0.1 + 1.8 * index / len(index),
    "uniform noise": lambda index, random: random.uniform(0.1, 1.9, len(index)),
    "step": lambda index, _: np.where(index < 0.7 * len(index), 0.5, 2.0),
    "skewed noise": lambda index, random: random.lognormal(0, 0.5, len(index)),
}


@pytest.fixture(scope="module")
def simulate(tmp_path_factory):
    target = tmp_path_factory.mktemp("simulation") / "simulate.so"
    sources = [ROOT / f"csrc/{name}.c" for name in ("schedule", "budget", "table")]
    sources.append(TESTS / "programs/simulate.c")
    flags = ["-O2", "-shared", "-fPIC", f"-I{ROOT}/csrc", "-lm", "-o", target]
    subprocess.run(["cc", *sources, *flags], check=True)
    library = ctypes.CDLL(str(target))
    function = library.simulate
    function.restype = ctypes.c_int64

    def run(milliseconds, passes, seed, budget=0.02, patching=True, kinds=1):
        durations = (milliseconds * 1e6).astype(np.int64)
        counted_in = np.zeros(len(durations), np.int32)
        settings = passes, ctypes.c_int64(int(budget * 1e6)), ctypes.c_uint64(seed << 32)
        settings += patching and passes > 1, kinds
        added = function(len(durations), durations.ctypes, *settings, counted_in.ctypes)
        run.releases, run.retakes = (
            ctypes.c_int.in_dll(library, name).value for name in ("releases", "retakes")
        )
        return counted_in, added / durations.sum()

    return run


def estimate(work, times, counted_in, wanted):
    """With several passes, the first slows its calls, so their times are no use."""
    read, slowed = counted_in == wanted, (counted_in == 0) & (counted_in.max() > 0)
    cold = np.roll(counted_in >= 0, 1)
    guide = Guide(
        np.where((counted_in < 0) & ~cold, times / 1e3, np.nan),
        np.where(slowed, np.nan, times / 1e3 + 30e-6),
    )
    sampled = Sampled(np.where(read, work, np.nan), np.ones(len(work)))
    sampled.borrow(np.zeros(len(work), np.uint64), read, guide)
    return sampled.weighted.sum(), half_width(sampled.variance.sum(), sampled.instability.sum())


@pytest.mark.parametrize(("calls", "passes"), [(60, 2), (2000, 1), (5000, 2), (5000, 7)])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_intervals_cover(simulate, pattern, calls, passes):
    covered = 0
    for seed in range(SEEDS):
        random = np.random.default_rng(seed)
        work = PATTERNS[pattern](np.arange(calls), random)
        times = (0.05 + work) * random.normal(1, 0.02, calls)
        value, error = estimate(work, times, simulate(times, passes, seed)[0], seed % passes)
        covered += abs(value - work.sum()) <= error
    assert covered >= 0.93 * SEEDS


@pytest.mark.parametrize("overhead", [0.004, 0.01, 0.02, 0.05, 0.1])
@pytest.mark.parametrize("last", [2, 4, 10, 40])
def test_the_interval_covers_calls_that_grow_far_beyond_the_few_that_were_sampled(overhead, last):
    """The samples' time is mostly that of launching, so their work per second says little."""
    work = (1 + np.arange(3000) * 2.5) / 7500
    counted_in = np.full(3000, -1)
    counted_in[[0, last // 2 + 1, last + 2, last + 3]] = 0, 1, 0, 0
    for seed in range(20):
        times = (overhead + work) * np.random.default_rng(seed).normal(1, 0.02, 3000)
        value, error = estimate(work, times, counted_in, 0)
        assert abs(value - work.sum()) <= error


@pytest.mark.parametrize("sampled", [[0, 3, 5], [0, 3, 5, 701, 1501]])
def test_a_call_that_seems_to_take_no_time_does_not_hide_that_calls_alternate(sampled):
    work, counted_in = PATTERNS["alternate"](np.arange(3000), None), np.full(3000, -1)
    counted_in[sampled], counted_in[2] = 0, 1
    times = work.copy()
    times[2000:2002] = 0, 2
    value, error = estimate(work, times, counted_in, 0)
    assert abs(value - work.sum()) <= error


@pytest.mark.parametrize(
    ("samples", "own", "others"),
    [
        ([29.7, 29.5, 29.0, 29.3], [200, 161, 134, 170], [47, 39, 38, 142, 36, 38, 40]),
        ([347.3, 347.2, 346.9], [405, 424, 345], [452, 229, 227]),
        ([462.8, 463.3, 463.5], [385, 270, 274], [259, 261, 516, 264, 262, 259]),
    ],
)
def test_samples_that_agree_are_not_scaled_by_times_that_only_scatter(samples, own, others):
    """Megabytes and microseconds of like units in a training loop, from an H100."""
    values, clean, unslowed = np.full((3, 1500), np.nan)
    values[: 2 * len(samples) : 2], unslowed[: 2 * len(own) : 2] = samples, own
    clean[1 : 2 * len(others) : 2] = others
    sampled = Sampled(values, np.ones(1500))
    sampled.borrow(np.zeros(1500, np.uint64), values > 0, Guide(clean / 1e6, unslowed / 1e6))
    assert sampled.weighted.mean() == pytest.approx(samples[-1], rel=0.001)


def test_early_samples_that_agree_are_still_scaled_when_later_calls_grow():
    work, counted_in = np.linspace(1, 3, 3000), np.full(3000, -1)
    counted_in[[0, 3, 6, 9]] = 0
    times = work * np.random.default_rng(1).normal(1, 0.02, 3000)
    assert estimate(work, times, counted_in, 0)[0] == pytest.approx(work.sum(), rel=0.05)


def test_a_few_equal_samples_with_no_times_are_not_taken_for_certain():
    counted_in = np.array([0, 1, 0, 0, -1, -1, -1, -1])
    assert estimate(np.ones(8), np.full(8, np.nan), counted_in, 0)[1] > 0


@pytest.mark.parametrize("passes", [1, 2, 7])
def test_uniform_calls_scale_exactly_within_the_budget_whatever_the_warm_up(simulate, passes):
    work = np.ones(20_000)
    work[0] = 3
    counted_in, overhead = simulate(work, passes, seed=1)
    assert estimate(work, work, counted_in, 0) == pytest.approx((20_002, 0), abs=1e-6)
    assert overhead < 0.02
    assert (counted_in[10_000:] >= 0).any()


def test_cheap_calls_are_all_counted_and_the_budget_sets_how_many_others_are(simulate):
    assert (simulate(np.full(500, 200.0), 1, seed=1)[0] == 0).all()
    counts = [(simulate(np.ones(20_000), 1, 1, budget)[0] == 0).sum() for budget in (0, 0.02, 0.5)]
    assert counts[0] == 2  # a warm-up and a sample
    assert 10 * counts[0] < counts[1] < counts[2] / 10


def test_sampling_resumes_in_every_pass_once_dear_first_samples_are_paid_off(simulate):
    counted_in, overhead = simulate(np.full(30_000, 30.0), 7, seed=1)
    assert (simulate.releases, simulate.retakes) == (1, 1)
    assert set(counted_in[15_000:]) == set(range(-1, 7))
    assert overhead < 0.008  # which leaves room for what held counters cost a card at its limit


def test_the_counters_are_kept_while_work_waits_for_its_first_samples(simulate):
    simulate(np.full(120_000, 0.5), 7, seed=1, kinds=300)
    assert simulate.releases == 0


@pytest.mark.parametrize("kinds", range(60, 100, 10))
def test_a_release_is_not_undone_for_a_pass_that_has_its_sample(simulate, kinds):
    simulate(np.full(40_000, 0.5), 6, seed=1, patching=False, kinds=kinds)
    assert (simulate.releases, simulate.retakes) == (1, 0)
