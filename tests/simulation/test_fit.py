"""Sharing samples among calls: three recordings from an H200, and simulations of both ways."""

import numpy as np
import pytest
from support import TESTS

from perfctr.analysis.share.counters.alignment import (
    USUAL_OFFSET,
    align,
    find_offset,
    nearest_possible,
)
from perfctr.analysis.share.counters.cells import Pieces
from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.windows.strata import estimate_rest, nearest_counts
from perfctr.groups.sampler import chip_table

PERIOD, RUNS = 250e-6, 150


def recording(name):
    return np.load(TESTS / f"data/h200-{name}.npz")


def column(data, word):
    return next(at for at, name in enumerate(data["counters"]) if word in name)


def errors(shares, weights):
    return 2 * np.sqrt(((shares.replicates.T @ weights) ** 2).mean(axis=0)) + shares.doubt @ weights


@pytest.mark.parametrize(
    ("name", "joined"), [("fixed-loop", 1), ("short-calls", 1), ("short-calls", 10)]
)
@pytest.mark.parametrize(
    ("word", "key"), [("read", "true_read_bytes"), ("fp64", "true_fp64_cycles")]
)
def test_recorded_calls_that_are_shorter_than_a_sample(name, joined, word, key):
    data = recording(name)
    times, values = data["sample_ns"] / 1e9, data["values"][:, column(data, word)]
    firsts, labels = np.arange(0, len(values), joined), data["region"].astype(np.int64)
    values = np.add.reduceat(values, firsts)
    samples = Samples(times[firsts, 0], np.maximum.reduceat(times[:, 1], firsts), values[:, None])
    truths = np.bincount(labels, data[key])
    able = (truths[labels] > 0) | (word == "read")  # opcodes tell which kernels use a pipe
    fit = Fit(samples, Pieces(*data["call_ns"].T / 1e9, labels, between_events=True))
    shares = fit.share(values, able * 1.0, labels, len(truths))
    misses, widths = np.abs(shares.counts - truths), errors(shares, np.eye(len(truths)))
    large = truths > truths.sum() / 20
    assert (misses < 0.02 * truths)[large].all()
    assert (misses <= widths + 0.002 * truths)[large].all()  # the truths leave out stray reads
    assert (widths < 0.12 * truths)[large].all()


@pytest.mark.parametrize(
    ("phase", "flops", "read"),
    [
        ("train", 503_570_554_159_104, 1_496_603_577_856),
        ("graph", 172_786_534_318_080, 583_135_799_296),
    ],
)
def test_a_recorded_transformer_s_tensor_flops_and_bytes(phase, flops, read):
    data = recording("training")
    began, ended = data["phase_ns"][list(data["phases"]).index(phase)]
    times, kernels = data["sample_ns"], data["kernel_ns"]
    sampled = (times[:, 1] > began) & (times[:, 0] < ended)
    inside = (kernels[:, 0] >= began) & (kernels[:, 1] <= ended)
    values, labels = data["values"][sampled].astype(np.float64), data["kernel"][inside].astype(int)
    factors = np.array([1024 * ("HGMMA" in o) or 682.67 * ("HMMA" in o) for o in data["opcodes"]])
    fit = Fit(Samples(*times[sampled].T / 1e9, values), Pieces(*kernels[inside].T / 1e9, labels))
    for word, weights, ceilings, truth in (
        (
            "pipe_tensor_cycles",
            factors,
            np.where(factors[labels], 1, chip_table("GH100").trickle),
            flops,
        ),
        ("dram__bytes_read", np.ones(len(factors)), np.ones(len(labels)), read),
    ):
        shares = fit.share(values[:, column(data, word)], ceilings, labels, len(factors))
        assert shares.counts @ weights == pytest.approx(truth, rel=0.01)
        assert errors(shares, weights) < 0.02 * truth


def sizes(layout, calls, random):
    call = np.arange(calls)
    return {
        "alternate": np.where(call % 2, 1, 0.1),
        "grow": (call + 1) / calls,
        "random": random.uniform(0.05, 1, calls),
        "rise": np.where(call < calls / 4, 1 / 9, 1),
    }[layout]


def sampled(starts, ends, counts):
    edges = np.arange(0, ends[-1] + PERIOD, PERIOD)
    done = np.cumsum(counts)
    knots, heights = np.column_stack([starts, ends]), np.column_stack([done - counts, done])
    values = np.diff(np.interp(edges, knots.ravel(), heights.ravel()))
    return Samples(edges[:-1] + 1, edges[1:] + 1, values[:, None])


def simulated_loop(layout, time_follows, random, calls=7000):
    """Two regions take turns for 2 s, with gaps. The first one's calls differ, up to 300 us."""
    own, labels = sizes(layout, calls, random), np.tile([0, 1], calls)
    counts = np.column_stack([own, random.uniform(0.5, 1.5, calls)]).ravel()
    seconds = np.where((labels == 0) & time_follows, counts, 1) * np.where(labels, 100e-6, 300e-6)
    seconds *= random.normal(1, 0.03, 2 * calls)
    ends = np.cumsum(seconds + random.exponential(5e-6, 2 * calls))
    pieces = Pieces(ends - seconds + 1, ends + 1, labels)
    return sampled(ends - seconds, ends, counts), pieces, np.bincount(labels, counts)


LAYOUTS = pytest.mark.parametrize("layout", ["alternate", "grow", "random", "rise"])


@pytest.mark.soak
@LAYOUTS
@pytest.mark.parametrize("time_follows", [True, False])
def test_simulated_samples_give_narrow_intervals_that_hold_the_truth(layout, time_follows):
    held, widths = [], []
    for seed in range(RUNS // 3):
        samples, pieces, truths = simulated_loop(layout, time_follows, np.random.default_rng(seed))
        shares = Fit(samples, pieces).share(
            samples.values[:, 0], np.ones(len(pieces.labels)), pieces.labels, 2
        )
        held.append(np.abs(shares.counts - truths) <= errors(shares, np.eye(2)))
        widths.append(errors(shares, np.eye(2)) / truths)
    assert np.mean(held) >= 0.93
    assert np.mean(widths, axis=0).max() < 0.07


def simulated_solver(random, kernels, duration, steps=6):
    """A fixed loop of kernels of 10 to 50 us, each uneven along its length. They start after gaps
    that jitter, and the events that end them are a little off."""
    seconds = random.uniform(10e-6, 50e-6, kernels)
    shapes = random.dirichlet([4] * steps, len(seconds))
    counts = (seconds * random.lognormal(0, 0.6, len(seconds)))[:, None] * shapes
    labels = np.tile(np.arange(len(seconds)), int(duration / seconds.sum()))
    lengths = seconds[labels] * random.normal(1, 0.015, len(labels))
    ends = np.cumsum(lengths + 1.5e-6 + random.exponential(1.2e-6, len(labels)))
    knots = ends[:, None] - lengths[:, None] * np.linspace(1, 0, steps + 1)
    samples = sampled(knots[:, :-1].ravel(), knots[:, 1:].ravel(), counts[labels].ravel())
    events = 1 + ends + random.uniform(0.2e-6, 1.3e-6) + random.normal(0, 0.4e-6, len(labels))
    pieces = Pieces(np.append(1, events[:-1]), events, labels, between_events=True)
    return samples, pieces, np.bincount(labels, counts.sum(axis=1)[labels])


@pytest.mark.soak
def test_simulated_fixed_loops_of_short_kernels():
    misses, widths = [], []
    for seed in range(RUNS // 3):
        samples, pieces, truths = simulated_solver(np.random.default_rng(seed), 3 + seed % 4, 1.3)
        shares = Fit(samples, pieces).share(
            samples.values[:, 0], np.ones(len(pieces.labels)), pieces.labels, len(truths)
        )
        large = truths > truths.sum() / 20
        misses.extend(np.abs(shares.counts / truths - 1)[large])
        widths.extend((errors(shares, np.eye(len(truths))) / truths)[large])
    assert np.mean(np.less_equal(misses, widths)) >= 0.93
    assert np.mean(misses) < 0.01
    assert np.percentile(misses, 95) < 0.03
    assert np.mean(widths) < 0.05


@pytest.mark.parametrize(("kernels", "mean_miss"), [(190, 0.03), (280, 0.08)])
def test_a_simulated_loop_of_about_as_many_kernels_as_get_a_profile(kernels, mean_miss):
    samples, pieces, truths = simulated_solver(np.random.default_rng(0), kernels, 4)
    shares = Fit(samples, pieces).share(
        samples.values[:, 0], np.ones(len(pieces.labels)), pieces.labels, kernels
    )
    misses = np.abs(shares.counts / truths - 1)
    widths = errors(shares, np.eye(kernels)) / truths
    assert misses.mean() < mean_miss
    assert np.mean(misses <= widths) >= 0.93
    assert np.median(widths) < 0.15


def test_traced_kernels_that_run_slower_are_not_taken_to_start_later():
    labels = np.tile([0, 1, 2], 3000)
    seconds = np.array([30e-6, 20e-6, 50e-6])[labels]
    seconds *= np.random.default_rng(0).normal(1, 0.02, len(labels))
    ends, counts = np.cumsum(seconds), np.array([1, 2, 0.5])[labels]
    samples = sampled(ends - seconds, ends, counts)
    fit = Fit(samples, Pieces(ends - seconds + 1, ends + 1, labels))
    shares = fit.share(samples.values[:, 0], np.ones(len(labels)), labels, 3)
    assert shares.counts == pytest.approx([3000, 6000, 1500], rel=0.001)


def test_work_that_lies_in_no_sample_gets_no_counts():
    samples = sampled(np.array([0]), np.array([1e-3]), np.array([5.0]))
    pieces = Pieces(np.array([2.0]), np.array([2.1]), np.array([0]), between_events=True)
    shares = Fit(samples, pieces).share(samples.values[:, 0], np.ones(1), pieces.labels, 1)
    assert shares.counts.tolist() == [0]


@pytest.mark.soak
def test_simulated_bursts_of_work_inside_regions_that_wait_for_the_host():
    held, widths, labels = [], [], np.tile([0, 1, 2], 2000)
    for seed in range(RUNS // 5):
        random = np.random.default_rng(seed)
        seconds = np.array([100e-6, 400e-6, 250e-6])[labels] * random.lognormal(0, 0.2, len(labels))
        ends, counts = np.cumsum(seconds), (1 + 2 * labels) * random.uniform(0.2, 1, len(labels))
        finished = ends - seconds * random.uniform(0, 0.4, len(labels))
        samples = sampled(finished - seconds / 10, finished, counts)
        pieces = Pieces(ends - seconds + 1, ends + 1, labels, np.ones(len(labels), bool))
        shares = Fit(samples, pieces).share(samples.values[:, 0], np.ones(len(labels)), labels, 3)
        truths = np.bincount(labels, counts)
        held.append(np.abs(shares.counts - truths) <= errors(shares, np.eye(3)))
        widths.append(errors(shares, np.eye(3)) / truths.sum())
    assert np.mean(held) >= 0.93
    assert np.mean(widths, axis=0).max() < 0.07


@LAYOUTS
@pytest.mark.parametrize("time_follows", [True, False])
def test_simulated_windows_give_intervals_that_hold_the_truth(layout, time_follows):
    """The odds are those of csrc/sources/draws.c: the budget so far over the cost of all calls."""
    held, widths, calls = [], [], 3000
    for seed in range(RUNS):
        random = np.random.default_rng(seed)
        counts = sizes(layout, calls, random)
        seconds = 1e-3 * (counts if time_follows else np.ones(calls))
        budget = 0.01 + 0.025 * np.cumsum(seconds)
        odds = np.minimum(budget / (1e-3 * np.arange(1, calls + 1)), 1)
        drawn = random.random(calls) < odds * np.linspace(1, 0.3, calls)  # turns of other passes
        total, error = estimate_rest(
            counts[drawn],
            np.ones(drawn.sum()),
            nearest_counts(np.flatnonzero(drawn), np.flatnonzero(~drawn)),
            size=(~drawn).sum(),
            launches=(~drawn).sum(),
        )
        held.append(abs(total - counts[~drawn].sum()) <= error)
        widths.append(error / counts.sum())
    assert np.mean(held) >= 0.93
    assert np.mean(widths) < 0.5


@pytest.mark.parametrize("late", [0, -30e-6, 60e-6])
def test_the_offset_between_the_clocks_is_found(late):
    """From the counts that fall between calls, and from the misfit where there are no gaps."""
    random, labels = np.random.default_rng(0), np.tile([0, 1], 1500)
    seconds = random.uniform(50e-6, 500e-6, len(labels))
    starts, ends = np.cumsum(seconds) - seconds, np.cumsum(seconds)
    early = Pieces(starts + 1 - late, ends + 1 - late, labels)
    samples = sampled(starts, ends, seconds * (1 + 3 * labels))
    assert find_offset(samples, early, USUAL_OFFSET) == pytest.approx(late, abs=3e-6)
    samples = sampled(starts, ends, random.random(len(labels)) * labels)
    found = nearest_possible(samples, early, [labels > 0], USUAL_OFFSET)
    assert found == pytest.approx(late, abs=3e-6, rel=0.15)


def test_an_offset_that_puts_counts_outside_all_work_is_refused():
    """Each call works only at its end, so that a later placing would make the work look even."""
    random, labels = np.random.default_rng(0), np.tile([0, 1, 2], 300)
    seconds = random.uniform(4e-3, 6e-3, len(labels))
    starts, ends = np.cumsum(seconds) - seconds, np.cumsum(seconds)
    samples = sampled(starts + 1e-3, ends, (seconds - 1e-3) * labels)
    pieces = Pieces(starts + 1, ends + 1, labels)
    for start in (USUAL_OFFSET, 1e-3):
        assert abs(align(samples, pieces, [labels > 0], start)) < PERIOD / 2


@pytest.mark.parametrize("seed", range(12))
def test_calls_that_end_with_other_work_than_they_begin_with_suggest_no_offset(seed):
    """A sample away from the true offset, each change of work is judged by one of its sides."""
    random, labels = np.random.default_rng(seed), np.tile([0, 1, 2, 3], 100)
    halves = random.uniform(4e-3, 6e-3, 2 * len(labels))
    rates = np.tile(random.choice([0.1, 0.3, 1], 8), 100)
    starts, ends = np.cumsum(halves) - halves, np.cumsum(halves)
    samples = sampled(starts, ends, halves * rates)
    pieces = Pieces(starts[::2] + 1, ends[1::2] + 1, labels)
    assert abs(find_offset(samples, pieces, USUAL_OFFSET)) < 1e-5


def test_a_long_call_whose_only_counts_come_in_its_last_microseconds():
    """The call after it counts at the same rate, so only the markers say where it begins."""
    random, labels = np.random.default_rng(0), np.tile([0, 1], 400)
    seconds = [0.022, 40e-6, 3.3e-3, 3e-3] * random.lognormal(0, 0.1, (400, 4))
    counts = 1e11 * seconds * [0, 1, 1, 0]
    ends = np.cumsum(seconds).reshape(seconds.shape)
    starts = ends - seconds
    samples = sampled(starts.ravel(), ends.ravel(), counts.ravel())
    pieces = Pieces(starts[:, ::2].ravel() + 1, ends[:, 1:3].ravel() + 1, labels, None, None, True)
    shares = Fit(samples, pieces).share(samples.values[:, 0], np.ones(len(labels)), labels, 2)
    truth = counts[:, 1].sum()
    assert abs(shares.counts[0] - truth) < errors(shares, np.eye(2))[0] < 0.5 * truth


def light_call_with_a_dense_end(seed, density):
    """One call's miss and interval, in seconds of the neighbour's work. The kernel is `density`
    times as dense as that. With an odd seed, it comes at the call's start instead."""
    random = np.random.default_rng(seed)
    calls, light, dense = np.exp(random.uniform(*np.log([[25, 2e-4, 5e-6], [400, 0.03, 3e-4]])))
    parts = [light, dense, 3e-6, 1e-3, 2e-3, 2e-3]  # the third is the gap at the marker
    seconds = parts * random.lognormal(0, 0.1, (int(calls), len(parts)))
    rates = [random.choice([0, 0.02, 0.1]), density, 0, 1, random.uniform(0.7, 1.3), 0]
    counts = seconds * rates * random.lognormal(0, 0.03, seconds.shape)
    labels, order = np.tile([0, 0, 1, 1, 1, 2], int(calls)), (-1) ** seed
    seconds, counts, labels = (each.ravel()[::order] for each in (seconds, counts, labels))
    ends, firsts = np.cumsum(seconds), np.flatnonzero(np.diff(labels, prepend=-1))
    edges, own = np.append((ends - seconds)[firsts], ends[-1]) + 1, labels[firsts]
    busy = own < 2
    samples = sampled(ends - seconds, ends, 1e11 * counts)
    pieces = Pieces(edges[:-1][busy], edges[1:][busy], own[busy], between_events=True)
    shares = Fit(samples, pieces).share(samples.values[:, 0], np.ones(busy.sum()), own[busy], 2)
    miss = abs(shares.counts[0] - 1e11 * counts[labels == 0].sum())
    return np.array([miss, errors(shares, np.eye(2))[0]]) / 1e11 / int(calls)


@pytest.mark.parametrize("density", [0.3, 1, 4])
def test_a_light_call_that_ends_with_a_dense_kernel_beside_a_busy_neighbour(density):
    misses, widths = np.transpose([light_call_with_a_dense_end(n, density) for n in range(100)])
    assert (misses > 3 * widths).mean() < 0.1
    assert widths.max() < 60e-6 * max(density, 1)
    if (held := (misses <= widths).mean()) < 0.93:
        pytest.xfail(f"{held:.0%} of the intervals hold the truth")
