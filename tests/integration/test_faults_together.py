"""A fault that meets another, or meets a change in the program's work."""

import pytest
from support import covers, true_steps

from perfctr.model.secrets import masked

PRELUDE = """
        from upset import *
        SAMPLER, POLLER = "sources.counters", "sources.sensors"
"""


def fails(reason):
    return pytest.mark.xfail(strict=True, raises=AssertionError, reason=reason)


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


@fails("a restart marks all GPUs as failed, so the program takes the new one for its windows")
def test_a_second_gpu_is_first_used_while_the_sampler_restarts(fake):
    code = """
        gpu.use(0)
        steps("before", 20)
        send("KILL", sampler := helper(SAMPLER))
        while sampler in processes():
            time.sleep(0.001)
        gpu.use(1)
        steps("after", 40)
    """
    run = fake.python("-g MEM", PRELUDE + code, FAKE_GPUS=2)
    assert [gpu.counting for gpu in run.result.gpus] == ["continuous"] * 2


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
    return fake.python(f"-g {group}", PRELUDE + code)["job"]


@fails("a derived count that the samples never showed is an exact 0, whatever was lost")
def test_flops_that_lie_only_in_a_gap_are_not_exactly_0(fake):
    flops = work_only_in_a_gap(fake, "FLOPS_DP", "dfma=1e9")["dp_flops"]
    assert flops.quality != "exact"


@fails("a cause is named only if its size is above 0, which that of a count of 0 never is")
def test_bytes_that_lie_only_in_a_gap_say_that_samples_were_lost(fake):
    written = work_only_in_a_gap(fake, "MEM", "written=1e10")["dram_write_bytes"]
    assert "lost" in (written.reason or "")


@fails("a patch is priced by the grid's growth, though a launch of the new grid has been timed")
def test_a_warm_up_on_a_small_grid_does_not_keep_a_kernel_from_being_patched(fake):
    code = """
        gpu.use()
        with region("warm-up"):
            gpu.launch(1e-5, dfma=1e6, grid=1); gpu.sync()
        for _ in range(50):
            with region("step"):
                gpu.launch(1e-3, dfma=1e8, grid=50); gpu.sync()
    """
    fake.python("-g FLOPS_DP", code, virtual_clock=True, FAKE_LOG=1)
    assert fake.logged_work()["patched"].any()


@fails("these spellings are not recognised")
@pytest.mark.parametrize(
    "argument",
    [
        "smtp://me@example.org:{}@host:587",
        "postgres://me:a'{}@host/db",
        "os.environ['HF_TOKEN'] = '{}'",
        '{{"password" : "{}"}}',
        "API_KEY_OPENAI={}",
        "--env=PASSWORD=a&{}",
    ],
)
def test_a_secret_in_another_spelling_is_masked(argument):
    assert "Zq7sEcr3t" not in masked(["app", argument.format("Zq7sEcr3t")])[1]
