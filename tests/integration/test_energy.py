"""ENERGY and UTIL on the fake GPU."""

import pytest
from pytest import approx
from support import covers

LONG = """
    gpu.use({device}); gpu.head_start()
    with region("hot"):
        gpu.launch(0.8, watts=500, dfma=1, read=1)
    with region("cool"):
        gpu.launch(0.8, watts=200, dfma=1)
"""
LOOP = """
    gpu.use(); gpu.head_start()
    for _ in range(120):
        with region("step"):
            with region("hot"):
                gpu.launch(2e-3, watts=500, dfma=10, read=40)
            with region("cool"):
                gpu.launch(3.3e-3, watts=200)
"""


def test_queued_work_is_integrated_over_its_gpu_times_on_the_card_with_its_uuid(fake):
    run = fake.python("-g ENERGY", LONG.format(device=1), FAKE_GPUS=2)
    for name, watts in (("hot", 500), ("cool", 200)):
        region = run[name]
        assert covers(region["mean_power"], watts)
        for key, truth in {
            "energy": 0.8 * watts,
            "peak_power": watts,
            "idle_power": 100,
            "energy_above_idle": 0.8 * (watts - 100),
            "energy_delay_product": 0.64 * watts,
            "sm_clock": 1.98e9,
            "memory_clock": 2.619e9,
            "temperature": 45,
            "throttled": 0,
        }.items():
            assert region[key].value == approx(truth, rel=0.03), key
    assert "whole card, by NVML's power samples every 20 ms" in str(run.result)
    assert not run.result.warnings


@pytest.mark.soak
def test_a_run_longer_than_nvml_s_buffer_keeps_all_samples(fake):
    code = 'gpu.use(); gpu.head_start()\nwith region("work"): gpu.launch(3, watts=400)'
    assert fake.python("-g ENERGY", code)["work"]["energy"].value == approx(1200, rel=0.01)


def test_a_fixed_loop_gives_its_total_and_names_the_remedy_for_its_parts(fake):
    run = fake.python("-g ENERGY", LOOP)
    step = run["step"]["energy"]
    assert step.value == approx(199.2, rel=0.03)
    assert step.reason is None
    assert run["hot"]["energy"].value + run["cool"]["energy"].value == approx(step.value, rel=0.01)
    assert covers(run["hot"]["mean_power"], 500, width=0.7)
    assert "--pauses" in run["hot"]["energy"].reason
    assert run["hot"]["peak_power"].quality == "unavailable"
    if not covers(run["hot"]["mean_power"], 500, width=0.6):
        pytest.xfail("at about one phase of the sensor in forty, the interval is ±64%")


def test_pauses_split_a_fixed_loop_and_stay_out_of_its_time_and_energy(fake):
    run = fake.python("-g ENERGY --pauses", LOOP.replace("range(120)", "range(400)"))
    for name, joules in (("hot", 400), ("cool", 264), ("step", 664)):
        assert run[name]["energy"].value == approx(joules, rel=0.1)
        assert covers(run[name]["energy"], joules, slack=0.02, width=0.2)
    assert run["step"]["gpu_time"].value == approx(2.12, rel=0.01)
    assert "--pauses" in run["step"]["wall_time"].reason


def test_pauses_that_fail_are_reported_and_the_run_goes_on(fake):
    run = fake.python("-g ENERGY --pauses", LOOP, FAKE_FAIL="cuLaunchHostFunc:2")
    assert "the pauses stopped: out of memory" in run.stderr
    assert run["step"]["energy"].value == approx(199.2, rel=0.03)


def test_pauses_are_not_advised_once_given(fake):
    code = """
        gpu.use()
        for name, watts in [("hot", 500), ("cool", 200)] * 2:
            with region(name): gpu.launch(2e-3, watts=watts)
        gpu.sync()
    """
    reason = fake.python("-g ENERGY --pauses", code)["hot"]["energy"].reason
    assert ("power sensor" in reason, "--pauses" in reason) == (True, False)


def test_pauses_need_energy(fake):
    assert "Add ENERGY" in fake.python("-g MEM --pauses", "", status=2).stderr


def test_flops_and_bytes_per_joule_come_with_their_groups(fake):
    step = fake.python("-g ENERGY,FLOPS_DP,MEM", LOOP)["step"]
    for key, truth in (("dp_flops", 2400), ("dram_bytes", 4800)):
        assert step[f"{key}_per_joule"].value == approx(step[key].value / step["energy"].value)
        assert step[key].value == approx(truth, rel=0.02)
    assert "sp_flops_per_joule" not in step


def test_throttling_comes_with_its_reason(fake):
    code = """
        gpu.use(); gpu.head_start()
        with region("work"): gpu.launch(1, watts=700); gpu.launch(1, watts=300)
    """
    work = fake.python("-g ENERGY", code)["work"]
    assert work["throttled"].value == approx(50, abs=10)
    assert "the power limit" in work["throttled"].reason
    assert work["sm_clock"].value == approx(1.74e9, rel=0.03)


@pytest.mark.parametrize(
    ("variable", "warning"), [("FAKE_OTHERS", "other processes"), ("FAKE_MIG", "MIG instance")]
)
def test_a_shared_card_gets_a_warning(fake, variable, warning):
    assert warning in fake.python("-g ENERGY", LOOP, **{variable: 1}).stderr


def test_disagreement_with_the_energy_counter_is_reported(fake):
    run = fake.python("-g ENERGY", LONG.format(device=0), FAKE_COUNTER_PERCENT=50)
    assert "energy counter differ" in run.stderr
    assert run["hot"]["energy"].error > 100


def test_energy_never_comes_from_slowed_work(fake):
    code = 'gpu.use()\nwith region("work"): gpu.launch(0.01, watts=400, dfma=1)'
    assert (
        "--replay"
        in fake.python("--counting windows -g ENERGY,FLOPS_DP", code)["work"]["energy"].reason
    )


@pytest.mark.parametrize(
    ("sensor", "name"), [("counter", "energy counter"), ("instant", "instant")]
)
def test_a_card_without_samples_falls_back_on_a_slower_sensor(fake, sensor, name):
    code = "    time.sleep(0.5)" + LONG.format(device=0)
    result = fake.python("-g ENERGY", code, FAKE_SENSOR=sensor).result
    assert name in result.gpus[0].power_sensor
    for region, watts in (("hot", 500), ("cool", 200)):
        assert covers(result[region]["mean_power"], watts, width=0.6)
        assert result[region]["mean_power"].value == approx(watts, rel=0.25)
        assert covers(result[region]["idle_power"], 100, width=0.6)


def test_a_card_without_any_power_sensor_is_refused(fake):
    assert (
        "no power readings" in fake.python("-g ENERGY", "", status=125, FAKE_SENSOR="none").stderr
    )


def test_time_energy_and_util_need_no_counter_permission(fake):
    denied = {"FAKE_FAIL": "cuptiProfilerInitialize:35"}
    run = fake.python("-g TIME,ENERGY,UTIL", LONG.format(device=0), **denied)
    hot = run["hot"]
    assert (hot["gpu_time"].quality, hot["energy"].value) == ("exact", approx(400, rel=0.02))
    assert covers(hot["sm_utilization"], 100)
    assert hot["sm_utilization"].value > 85
    assert covers(hot["dram_utilization"], 50)
    assert run["cool"]["dram_utilization"].value <= run["cool"]["dram_utilization"].error < 15


def test_util_is_refused_on_a_card_without_performance_monitoring(fake):
    assert "Hopper" in fake.python("-g UTIL", "", status=125, FAKE_NO_GPM=1).stderr


@pytest.mark.parametrize("phase", [0.007, 0.017], ids=["reads high", "reads low"])
def test_a_loop_in_step_with_the_sensor_gets_an_interval_that_allows_for_it(fake, phase):
    code = f"""
        gpu.use(); gpu.head_start(phase={phase})
        for _ in range(30):
            with region("step"):
                gpu.launch(0.01, watts=650)
                gpu.launch(0.01, watts=120)
    """
    power = fake.python("-g ENERGY", code)["step"]["mean_power"]
    assert covers(power, 385, width=0.5)
    assert "keep step" in power.reason


def test_clocks_come_only_from_readings_inside_a_region(fake):
    code = """
        gpu.use(); gpu.head_start()
        for call in range(8):
            with region(f"call {call}"):
                gpu.launch(0.03, watts=700)
            gpu.launch(0.045, watts=200)
    """
    shares = [region["throttled"].value for region in fake.python("-g ENERGY", code).result]
    assert None in shares
    assert shares.count(0) <= 1  # a reading is stamped just before it is taken


def test_a_gpu_on_which_a_region_took_no_time_gives_it_no_power(fake):
    code = 'gpu.use(1); gpu.launch(0.2); gpu.use(0)\nwith region("work"): gpu.launch(0.1)'
    unused = fake.python("-g ENERGY", code, FAKE_GPUS=2)["work", 1]
    assert unused["energy"].value == 0
    assert "no time" in unused["mean_power"].reason


def test_joint_metrics_may_build_on_each_other(fake):
    (fake.folder / "own.yaml").write_text("joint_metrics: {half: dram_bytes / 2, all: half * 2}")
    assert fake.python("-g own.yaml,MEM", LOOP)["step"]["all"].value == 4800


def test_the_counters_show_that_a_dip_in_power_belongs_to_the_region_that_begins_with_it(fake):
    code = """
        gpu.use(); gpu.head_start()
        for step in range(100):
            seconds = 0.03 + 1e-3 * (step * 7 % 11)
            with region("long"):
                gpu.launch(4e-3, watts=120)
                gpu.launch(seconds, watts=600, read=1e12 * seconds)
            with region("short"):
                gpu.launch(4e-3, watts=600, read=4e9)
    """
    short = fake.python("-g MEM,ENERGY", code)["short"]["mean_power"]
    assert short.value == approx(600, rel=0.1)
    assert covers(short, 600, width=1)
