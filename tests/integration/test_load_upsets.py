"""Power dips at the start of a region, and the sampler that should show that is upset."""

import pytest
from support import covers

PROGRAM = """
    from upset import *
    def train(steps):
        for _ in range(steps):
            with stopwatch.region("step"):
                with stopwatch.region("forward"):
                    gpu.launch(0.019, watts=100, kernel=2)
                    gpu.launch(0.044, read=4e10, watts=600, kernel=3)
                with stopwatch.region("backward"):
                    gpu.launch(0.083, read=6e10, watts=450, kernel=4)
                with stopwatch.region("optimizer"):
                    gpu.launch(0.021, read=8e9, watts=300, kernel=5)
        gpu.sync()
    gpu.use()
    {}
"""
PARTS = {  # the joules and seconds of a call
    "forward": (0.019 * 100 + 0.044 * 600, 0.063),
    "backward": (0.083 * 450, 0.083),
    "optimizer": (0.021 * 300, 0.021),
}
CALLS = PARTS | {"step": tuple(map(sum, zip(*PARTS.values(), strict=True)))}


def run_with(fake, code, groups="MEM,ENERGY", **settings):
    return fake.python(f"-g {groups}", PROGRAM.format(code), FAKE_UPSET=1, **settings)


def check(run, names, width):
    for name in names:
        truth = run.true_energy(name, *(run[name].calls * each for each in CALLS[name]))
        assert covers(run[name]["energy"], truth, 0.01, width), (name, run[name]["energy"], truth)


def test_the_dip_is_not_charged_to_the_region_before_it(fake):
    check(run_with(fake, "train(20)"), CALLS, 0.25)


def test_with_no_sampler_the_interval_allows_for_the_dip(fake):
    check(run_with(fake, "train(20)", "ENERGY"), CALLS, 2)


@pytest.mark.soak
def test_a_sampler_that_dies_for_good_costs_the_step_no_energy(fake):
    fault = 'Path("fail-cuptiPmSamplingEnable.0").touch(); send("KILL", helper("sources.counters"))'
    run = run_with(fake, f"train(6); {fault}; train(14)", status=125)
    assert run["step"]["dram_read_bytes"].coverage < 0.5
    check(run, ["step"], 0.15)


def test_counters_that_are_all_nan_cost_the_step_no_energy(fake):
    run = run_with(fake, "train(12)", FAKE_NAN=1)
    assert run["step"]["dram_read_bytes"].value is None
    check(run, ["step"], 0.15)
