"""The sampler's added power, measured again on recordings of cards as it was switched on."""

import json
import subprocess

import numpy as np
import pytest
from pytest import approx
from support import TESTS

from perfctr.sources import draw

STARTING = 0.08  # seconds from the rise in power until CUPTI's calls have returned


class RecordedCard:
    """It also stands in for the module `time`."""

    uuid = "GPU-0"

    def __init__(self, samples, now):
        self.samples, self.now = samples, now

    def sleep(self, seconds):
        self.now += seconds

    def time(self):
        return self.now

    monotonic = time

    def power_samples(self, after_us):
        return [(t * 1e6, watts) for t, watts in self.samples if after_us / 1e6 < t <= self.now]

    def state(self, with_processes):
        return {"sm_clock": 1980e6, "processes": 1}

    def power_limit(self):
        return 700


@pytest.mark.parametrize(
    ("name", "switched_on", "idle_for"),
    [("h100-layers", 376.51, 1.05), ("h100-straggler", 492.85, 0.55)],
)
def test_the_step_is_that_of_the_settled_card(name, switched_on, idle_for, tmp_path, monkeypatch):
    """These cards stay 2 to 5 W lower for a fifth of a second, and seem steady there."""
    archive = TESTS / f"data/recordings/{name}.tar.xz"
    lines = subprocess.check_output(["tar", "-xOf", archive, "run/power.jsonl"]).splitlines()
    samples = [sample for line in map(json.loads, lines) for sample in line.get("samples", [])]
    card = RecordedCard(samples, switched_on - 0.1)
    monkeypatch.setattr(draw, "time", card)
    monkeypatch.setattr(draw, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(draw.nvml, "driver_version", lambda: "580")
    meter = draw.DrawMeter(card)
    meter._times = 1  # these runs had no brief use first
    meter.before(None)
    card.now = switched_on + STARTING
    meter.after()

    def level(start, end):
        return np.median([watts for t, watts in samples if start < t - switched_on < end])

    before, settled = level(-0.3, 0), level(0.3, idle_for)
    assert settled - meter.draw(0).watts == approx(before, rel=0.01)
