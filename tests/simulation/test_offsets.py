"""The offset between the clocks, in random loops whose calls have uneven work and idle parts."""

import numpy as np
import pytest

from perfctr.analysis.share.counters.cells import Pieces
from perfctr.analysis.share.counters.far_offset import Placing, find_far_offset, refined
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.state.samples import FINEST, USUAL_OFFSET

NO_KERNELS = Pieces(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
CLOSE = 30e-6


def random_loop(seed):
    """Its calls, and rows with the start, end and rate of each stretch of work."""
    random = np.random.default_rng(seed)
    regions = [
        (
            10 ** random.uniform(-4, -2) * random.dirichlet(np.ones(parts)),
            random.choice([0, 0.03, 0.3, 1, 1, 10], parts),
            random.choice([0, 0, 1e-5, 3e-4, 5e-3]),
        )
        for parts in random.integers(1, 4, random.integers(1, 5))
    ]
    jitter, now, calls, work = random.choice([0.01, 0.1, 0.5]), 1.02, [], []
    for _ in range(random.choice([1, 3, 10, 40, 200])):
        for label, (lengths, rates, pause) in enumerate(regions):
            ends = now + np.cumsum(lengths * random.lognormal(0, jitter))
            work += zip([now, *ends[:-1]], ends, rates, strict=True)
            calls.append((now, ends[-1], label))
            now = ends[-1] + pause
    return np.array(calls), np.array(work)


def offsets_allowed(calls, work):
    """The least and the most that the intervals allow for."""
    edges = np.arange(1, work[-1, 1] + 0.03, FINEST)
    counts = 1e9 * (work[:, 1] - work[:, 0]) * work[:, 2]
    so_far = np.column_stack([np.cumsum(counts) - counts, np.cumsum(counts)])
    values = np.diff(np.interp(edges, work[:, :2].ravel(), so_far.ravel()))
    samples = Samples(edges[:-1], edges[1:], values[:, None])
    pieces = Pieces(*calls.T[:2], calls[:, 2].astype(np.int64), between_events=True)
    able = [np.ones(len(calls), bool)]
    far = find_far_offset(samples, pieces, able, NO_KERNELS, Placing(USUAL_OFFSET, []), False)
    placing = refined(samples, pieces, able, far)
    return min([placing.offset, *placing.others]), max([placing.offset, *placing.others])


@pytest.mark.soak
def test_clocks_that_agree_are_seldom_doubted_and_hardly_ever_set_apart():
    loops = (random_loop(seed) for seed in range(10_000, 10_600))
    least, most = np.transpose([offsets_allowed(*loop) for loop in loops if loop[1][:, 2].any()])
    assert np.mean((least < CLOSE) & (most > -CLOSE)) > 0.995
    assert np.mean((least > -CLOSE) & (most < CLOSE)) > 0.93


def test_one_dense_sample_does_not_move_the_work_away_from_it():
    calls = np.array([[1.0118, 1.0119, 0], [1.01196, 1.02157, 0], [1.02177, 1.26181, 1]])
    least, most = offsets_allowed(calls, np.column_stack([calls[:, :2], [96, 1, 0.04]]))
    assert least < CLOSE and most > -CLOSE
