"""The fake sampler adds 30 W to an idle card, 24 W to a busy one, and nothing at the limit."""

import pytest
from support import covers

PROGRAM = """
    gpu.use(); gpu.head_start()
    for name, watts in (("idle", 101), ("busy", 400), ("limit", 700)):
        with region(name):
            gpu.launch(1, dfma=1e6, watts=watts)
    gpu.sync()
"""
WATTS = {"idle": 101, "busy": 400, "limit": 700}


@pytest.mark.soak
def test_the_sampler_s_power_is_measured_twice_and_then_remembered(fake):
    entries = []
    for _ in range(3):
        run = fake.python("-g MEM,ENERGY", PROGRAM)
        assert "less the 30 W that counting adds" in run.result.gpus[0].power_sensor
        for name, watts in WATTS.items():
            assert run[name]["mean_power"].value == pytest.approx(watts, rel=0.02)
            assert covers(run[name]["mean_power"], watts, width=0.15)
        (entry,) = (fake.folder / "cache").rglob("*.draw")
        entries.append(entry.read_text())
    assert entries[0] != entries[1] == entries[2]


def test_what_a_card_s_first_use_of_counters_adds_is_taken_out_of_that_run_alone(fake):
    first, second = (
        fake.python("-g MEM,ENERGY", PROGRAM, FAKE_LASTING_WATTS=10).result for _ in range(2)
    )
    for name, lasting in (("idle", 10), ("busy", 16)):
        assert first[name]["mean_power"].value == pytest.approx(WATTS[name], abs=2.5)
        assert second[name]["mean_power"].value == pytest.approx(WATTS[name] + lasting, abs=2.5)


def test_times_at_the_power_limit_allow_for_a_lower_clock(fake):
    counted = fake.python("-g MEM", PROGRAM)["limit"]["gpu_time"]
    assert counted.error == pytest.approx(0.02, rel=0.3)
    assert "power limit" in counted.reason
    assert fake.python("-g TIME", PROGRAM)["limit"]["gpu_time"].quality == "exact"


def test_what_windows_add_is_not_measured_and_so_is_in_the_interval(fake):
    run = fake.python("-g MEM,ENERGY --counting windows", PROGRAM)
    assert run["busy"]["mean_power"].error > 41
    assert fake.python("-g ENERGY", PROGRAM)["busy"]["mean_power"].error < 20
