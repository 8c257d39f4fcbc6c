"""A fault that meets another, or meets a change in the program's work."""

import pytest
from support import covers, right, true_steps

PRELUDE = """
        from upset import *
        SAMPLER, POLLER = "sources.counters", "sources.sensors"
"""


def test_both_helpers_are_killed_before_they_catch_up_on_a_whole_region(fake):
    code = """
        gpu.use()
        steps("before", 30)
        send("STOP", *(helpers := [helper(SAMPLER), helper(POLLER)]))
        steps("during", 10); steps("unseen", 5, kernel=6); steps("during", 10); gpu.sync()
        send("KILL", *helpers)
        steps("during", 60)
    """
    run = fake.python("-g FLOPS_DP,MEM,ENERGY", PRELUDE + code)
    assert covers(run["unseen"]["energy"], true_steps(run, "unseen", 5)["energy"], 0.01, 1)
    for metric in ("dp_flops", "dram_read_bytes"):
        assert run["unseen"][metric].value is None
        assert "lost" in run["unseen"][metric].reason
    assert [run.stderr.count(incident) for incident in run.result.incidents] == [1, 1]


@pytest.mark.parametrize("kills", [1, 3])
def test_a_second_gpu_is_first_used_while_the_sampler_restarts(fake, kills):
    code = f"""
        gpu.use(0)
        steps("before", 20)
        for _ in range({kills}):
            send("KILL", sampler := helper(SAMPLER))
            while sampler in processes():
                time.sleep(0.001)
        gpu.use(1)
        steps("after", 40)
    """
    run = fake.python("-g MEM", PRELUDE + code, FAKE_GPUS=2)
    assert [gpu.counting for gpu in run.result.gpus] == ["continuous"] * 2


@pytest.mark.parametrize("late", [40_000, -20_000])
def test_a_sampler_that_restarts_with_a_clock_far_off_is_started_once_more(fake, late):
    code = """
        gpu.use()
        steps("before", 20); gpu.sync(); fault(); steps("after", 100); steps("last", 20, kernel=4)
    """
    run = fake.python("-g ROOFLINE", PRELUDE + code, FAKE_LATE_US=late, FAKE_LATE_START=2)
    assert sum("timestamps" in incident for incident in run.result.incidents) == 1
    assert covers(run["last"]["dram_read_bytes"], 2e10, width=0.02)


@pytest.mark.parametrize("late", [40_000, -20_000])
def test_windows_count_if_the_sampler_s_clock_is_far_off_from_the_start(fake, late):
    code = """
        gpu.use(); steps("all", 20)
    """
    run = fake.python("-g MEM", PRELUDE + code, FAKE_LATE_US=late)
    assert run.result.gpus[0].counting == "windows" and "timestamps" in run.stderr
    assert covers(run["all"]["dram_read_bytes"], 2e10, width=1)


def test_a_sampler_that_is_waiting_for_its_restart_does_not_fail_the_run(fake):
    code = """
        gpu.use()
        steps("before", 60)
        kill_again_and_again(SAMPLER)
    """
    right(fake.python("-g MEM", PRELUDE + code)["before"]["dram_read_bytes"], 6e10)


def work_only_in_a_gap(fake, group, work):
    code = f"""
        gpu.use()
        with region("job"):
            gpu.launch(0.3, read=1e9); gpu.sync(); time.sleep(0.3)
            send("STOP", sampler := helper(SAMPLER))
            gpu.launch(0.2, {work}, kernel=3); gpu.sync()
            send("KILL", sampler)
            gpu.launch(1.5, read=1e9); gpu.sync()
    """
    return fake.python(f"-g {group}", PRELUDE + code, FAKE_PEAK_G=2)["job"]


@pytest.mark.parametrize("group", ["FLOPS_DP", "ROOFLINE"])
def test_flops_that_lie_only_in_a_gap_are_in_the_interval(fake, group):
    flops = work_only_in_a_gap(fake, group, "dfma=1e11")["dp_flops"]
    assert flops.ends[0] == 0 and 2e11 < flops.ends[1] < 1e13
    assert flops.quality == "estimated" and flops.coverage < 0.95 and "lost" in flops.reason


def test_fp32_flops_that_lie_only_in_a_gap_are_in_the_interval(fake):
    """Every kernel works out addresses on their pipe, so that it is never quite idle."""
    flops = work_only_in_a_gap(fake, "FLOPS_SP", "ffma=1e10")["sp_flops"]
    assert flops.ends[0] == 0 and 2e10 < flops.ends[1] < 1e13


def test_a_gap_leaves_flops_that_no_kernel_has_at_exactly_0(fake):
    flops = work_only_in_a_gap(fake, "FLOPS_DP", "written=1e9")["dp_flops"]
    assert (flops.value, flops.quality) == (0, "exact")


def test_bytes_that_lie_only_in_a_gap_say_that_samples_were_lost(fake):
    written = work_only_in_a_gap(fake, "MEM", "written=1e10")["dram_write_bytes"]
    assert "lost" in (written.reason or "")


def test_a_reader_of_power_that_loses_samples_says_so(fake):
    code = """
        gpu.use()
        steps("before", 10)
        send("STOP", poller := helper(POLLER)); time.sleep(3); send("CONT", poller)
        steps("after", 10)
    """
    (incident,) = fake.python("-g ENERGY", PRELUDE + code).result.incidents
    assert "reader of power and clocks was held up" in incident
