"""Energy beside the counter sampler, when the sampler or the reader of power fails."""

import math
from dataclasses import replace

import numpy as np
import pytest
import synthetic
from pytest import approx
from support import covers
from synthetic import GPU, IDLE, UUID, WATTS, with_text

from perfctr.analysis.fold.regions import Fold
from perfctr.recording import records as r

LONGEST_WAIT = 200  # seconds: one and a half chunks of power, and a little


class Training(synthetic.Run):
    """Each forward pass begins by waiting for the host, for about 30% of its time."""

    def __init__(self, path, period=4e-3, step=0.21):
        super().__init__(path, f"ENERGY,{synthetic.COUNTERS[0]}")
        box = self.folder.mailbox
        box.post(replace(box.order(), with_power=True))
        self.period, self.step, self.numbers = period, step, np.arange(len(WATTS))

    def steps(self, seconds, spoil=lambda rows: rows):
        """`spoil` gets the sampler's rows: start, end, processes and bytes."""
        count = round(seconds / self.step)
        lengths = np.resize([0.02, 0.3, 0.02, 0.55, 0.01, 0.1], 6 * count + 1)
        lengths *= self.random.normal(1, 0.02, len(lengths))
        times = self.now + (np.cumsum(lengths) * seconds / lengths.sum())[:-1]
        regions, starts, ends = np.resize([0, 1, 2], 3 * count), times[::2], times[1::2]
        self._write_calls((times * 1e9).astype(np.int64), self.numbers[regions])
        waiting = (regions == 0) * self.random.uniform(0.15, 0.45, len(regions))
        busy = (ends - starts) * (1 - waiting)
        added = (np.array([*WATTS.values()])[regions] - IDLE) * busy
        self.joules += np.bincount(regions, added + IDLE * (ends - starts))

        def in_periods(amounts, period):
            edges = self.now + period * np.arange(int(seconds / period + 1e-6) + 1)
            so_far = np.column_stack([np.cumsum(amounts) - amounts, np.cumsum(amounts)]).ravel()
            moments = np.column_stack([ends - busy, ends]).ravel()
            return edges, np.diff(np.interp(edges, moments, so_far))

        if self.powered:
            self._write_power(IDLE + 1e3 * in_periods(added, 1e-3)[1])
        edges, moved = in_periods(synthetic.BYTES_A_SECOND[regions] * busy, self.period)
        rows = spoil(np.column_stack([edges[:-1], edges[1:], np.ones(len(moved)), moved]))
        for some in filter(len, np.array_split(rows, seconds) * self.sampled):
            some.tofile(self.folder.mailbox.sample_file(GPU, some[0, 0]))
        self.now += seconds

    def energies(self):
        result = self.result()
        return [result[name]["energy"] for name in WATTS]

    def check(self, width):
        for name, found, truth in zip(WATTS, self.energies(), self.joules, strict=True):
            assert covers(found, truth, width=width), (name, found, truth)


def test_a_sampler_that_dies_for_good_does_not_hold_up_the_power(tmp_path):
    run = Training(tmp_path)
    run.steps(20)
    run.sampled = False
    for _ in range(5):
        run.steps(100)
        sums = run.fold_so_far().sums
        assert run.now - max(sums.power.cards[UUID].until, 100) < LONGEST_WAIT
    assert not len(sums.samplers[GPU].load)
    run.end()
    run.check(width=1.5)


def test_a_sampler_that_never_delivers_leaves_the_energy_as_it_is_with_none(tmp_path):
    silent, alone = Training(tmp_path / "silent"), synthetic.Run(tmp_path / "alone")
    silent.sampled = False
    for run in (silent, alone):
        for _ in range(4):
            run.train(100, 0.5)
            until = run.fold_so_far().sums.power.cards[UUID].until
        assert run.now - until < LONGEST_WAIT
        run.end()
    expected = alone.result()
    assert silent.energies() == [expected[name]["energy"] for name in WATTS]


@pytest.mark.parametrize(
    ("working", "powered"),
    [(True, True), (True, False), (False, True), (False, False)],
    ids=["working", "working without power", "one long span", "one long span without power"],
)
def test_the_load_is_kept_only_for_minutes(tmp_path, working, powered):
    run = Training(tmp_path, period=16e-3, step=0.53)
    run.steps(20)
    run.powered = powered
    for _ in range(5):
        run.steps(96) if working else run.go_on(96, 0)
        load = run.fold_so_far().sums.samplers[GPU].load
        assert run.now - load["end"].min(initial=run.now) < LONGEST_WAIT + 30


def test_a_long_time_after_the_last_work_is_folded_as_it_is_read(tmp_path):
    """As when the process that folds has failed, and the launcher is left with all of it."""
    run = Training(tmp_path)
    run.steps(2)
    run.end()
    run.sampled = False
    run.go_on(900, 0)
    fold = Fold(run.folder, 0)
    held = [len(fold.sums.power.card(UUID).log.samples) for _ in fold.advance(math.inf)]
    assert max(held) * synthetic.POWER_PERIOD < 2 * LONGEST_WAIT


def test_folding_in_pieces_gives_what_folding_at_once_gives(tmp_path):
    pieces, whole = Training(tmp_path / "pieces"), Training(tmp_path / "whole")
    for _ in range(10):
        pieces.steps(20)
        whole.steps(20)
        until = pieces.fold_so_far().sums.power.cards[UUID].until
    assert until > 0
    pieces.end()
    whole.end()
    pieces.check(width=0.03)
    expected = [approx(own.ends, rel=1e-6) for own in whole.energies()]
    assert [own.ends for own in pieces.energies()] == expected


def test_a_region_that_is_reset_while_its_power_waits(tmp_path):
    run = Training(tmp_path)
    run.steps(80)
    assert len(run.fold_so_far().sums.samplers[GPU].load)
    run.journal.write(with_text(r.RECORD_NOTE, flags=r.NOTE_RESET, number=3))
    run.journal.write(with_text(r.RECORD_NAME, "optimizer", number=5))
    run.numbers[2], run.joules[2] = 4, 0
    run.steps(20)
    run.end()
    run.check(width=0.05)


def test_two_processes_that_take_turns(tmp_path):
    run, other = Training(tmp_path / "run"), Training(tmp_path / "other")
    other.journal.path = other.journal.path.rename(run.folder.step(0) / "2.journal")

    def swap():
        for name in ("journal", "segment", "idle_since"):
            vars(run)[name], vars(other)[name] = vars(other)[name], vars(run)[name]

    for _ in range(4):
        run.steps(50)
        run.fold_so_far()
        swap()
    run.end()
    swap()
    run.end()
    run.check(width=0.05)


def lost(seconds):
    return lambda rows: rows[(rows[:, 0] < 103) | (rows[:, 0] > 103 + seconds)]


def changed(seconds, change):
    def spoil(rows):
        inside = (rows[:, 0] > 103) & (rows[:, 0] < 103 + seconds)
        rows[inside, 3] = change(rows[inside, 3])
        return rows

    return spoil


@pytest.mark.parametrize(
    ("spoil", "width"),
    [
        pytest.param(lost(0), 0.03, id="sound"),
        pytest.param(lost(5), 1, id="a quarter lost"),
        pytest.param(lost(9), 1, id="nearly half lost"),
        pytest.param(lost(16), 1, id="most lost"),
        pytest.param(changed(0.02, lambda moved: np.nan), 0.03, id="NaN for a moment"),
        pytest.param(changed(15, lambda moved: np.nan), 1, id="mostly NaN"),
        pytest.param(changed(0.005, lambda moved: 1e15), 1, id="a wild count"),
        pytest.param(changed(6, lambda moved: 0), 1, id="blind"),
        pytest.param(changed(6, lambda moved: moved + 8e9), 1, id="another program's bytes"),
    ],
)
def test_energy_is_inside_its_interval_whatever_the_sampler_gives(tmp_path, spoil, width):
    run = Training(tmp_path)
    run.steps(20, spoil)
    run.end()
    run.check(width)


@pytest.mark.parametrize(
    ("period", "step", "late"),
    [(4e-3, 0.21, 7e-3), (4e-3, 0.21, -7e-3), (16e-3, 0.53, -7e-3)],
)
def test_a_sampler_whose_clock_is_milliseconds_off(tmp_path, period, step, late):
    run = Training(tmp_path, period, step)
    run.steps(16, lambda rows: rows + np.array([late, late, 0, 0]))
    run.end(late=late)
    run.check(width=1)
