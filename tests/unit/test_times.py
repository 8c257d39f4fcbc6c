"""Durations as they are typed, the sampler's clock, and the rows that a timeline keeps."""

import argparse
import time
from unittest.mock import Mock

import numpy as np
import pytest
from pytest import approx

from perfctr.analysis.fold.track import add_stretches, stretches_of_samples, thin_track
from perfctr.analysis.state.energy import CardSums
from perfctr.analysis.state.timeline import Track
from perfctr.cli.parsing import duration
from perfctr.nvidia.sampling import Sampler

SECOND = 10**9


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("1h", 3600), ("1min", 60), ("10 ms", 0.01), (".5s", 0.5), ("250us", 25e-5), ("2d", 172800)],
)
def test_a_duration(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["10", "0s", "-1s", "1 fortnight", "s", "1e3s"])
def test_what_is_no_duration(text):
    with pytest.raises(argparse.ArgumentTypeError, match="such as 10ms"):
        duration(text)


@pytest.mark.parametrize("step", [3600 * SECOND, -SECOND])
def test_samples_go_on_in_order_when_the_unix_clock_steps(monkeypatch, step):
    sampler, unix, now = Sampler(None, []), time.time_ns, time.monotonic()
    sampler._last_end = began = unix()
    monkeypatch.setattr(time, "time_ns", lambda: unix() + step)
    assert sampler._monotonic(began, began + 10**6)[0] == approx(now, abs=0.01)
    sampler._last_end = began + 10**6
    after = sampler._monotonic(began + 10**6 + step, began + 2 * 10**6 + step)
    assert after == approx((now + 1e-3, now + 2e-3), abs=0.01)


@pytest.mark.parametrize(("held_up", "room"), [(0.05, 800), (1, 2010), (4, 6000), (20, 800)])
def test_an_image_has_room_for_a_stall_but_not_for_a_suspended_job(monkeypatch, held_up, room):
    sampler = Sampler(None, [])
    sampler._interval, sampler._address, sampler._memory = 1e-3, 0, Mock()
    monkeypatch.setattr(sampler, "_call", Mock())
    sampler._image_with_room(held_up)
    assert sampler._room == approx(room, abs=1)


def test_a_long_timeline_keeps_fewer_and_longer_rows_with_the_same_sum():
    track, edges = Track(0, 0), np.arange(10_001) * 1e-3
    samples = np.column_stack([edges[:-1], edges[1:], np.ones(10_000), np.arange(10_000)])
    for number, some in enumerate(np.array_split(samples, 7)):
        pieces = stretches_of_samples(track, some, ["dram__bytes_read.sum"], 1e-3)
        add_stretches(track, pieces, CardSums(), set(), False, last=number == 6)
        thin_track(track, 1000)
    assert 500 <= len(track.kept) <= 1000
    assert [row.start for row in track.kept[1:]] == [row.end for row in track.kept[:-1]]
    assert sum(row.counts[0] for row in track.kept) == track.total.counts[0] == samples[:, 3].sum()
