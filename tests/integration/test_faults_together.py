"""A fault that meets another, or meets a change in the program's work."""

import numpy as np
import pytest
from support import covers, true_steps

from perfctr.analysis.share.energy.power import NO_LOAD, Power
from perfctr.analysis.share.energy.response import H100
from perfctr.model.secrets import masked
from perfctr.recording.sensors import CardLog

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


def powers_with_a_gap(gap, forward):
    """The found and the true power of each region, in 15 s of steps that begin with a dip.

    In the gap the counters are lost, and the forward pass takes that long instead of 22 ms.
    """
    random, tick, now = np.random.default_rng(0), 1e-4, 10_000
    added, calls = np.zeros(180_000), {"forward": [], "backward": [], "optimizer": []}
    while now < 160_000:
        seconds = forward if gap[0] < now * tick < gap[1] else 0.022, 0.03, 0.005
        for own, length, watts, dip in zip(
            calls.values(), seconds, (480, 430, 400), (60, 0, 0), strict=True
        ):
            own.append((now, now := now + round(length * random.normal(1, 0.01) / tick)))
            added[own[-1][0] + dip : now] = watts
    times = {name: np.array(own).T for name, own in calls.items()}
    times["step"] = np.array([times["forward"][0], times["optimizer"][1]])

    memory = np.exp(-np.arange(1500) * tick / H100.memory)
    beats = np.arange(200, len(added), 200)
    seen = 120 + np.convolve(added, memory / memory.sum())[beats]
    log = CardLog(np.column_stack([beats * tick + H100.lag, seen]).tolist(), limit=700)
    load = np.zeros(len(added) // 10, NO_LOAD.dtype)
    load["end"] = np.arange(1, len(load) + 1) * 10 * tick
    load["counts"] = added.reshape(-1, 10).sum(axis=1)[:, None]
    load["counts"][(load["end"] > gap[0]) & (load["end"] < gap[1])] = np.nan

    power = Power(log, [tuple(own * tick) for own in times.values()], load)
    so_far = np.append(0, np.cumsum(120 + added))
    return {
        name: (power.mean(*own * tick), np.diff(so_far[own].T).sum() / np.diff(own.T).sum())
        for name, own in times.items()
    }


@pytest.mark.parametrize(
    ("gap", "forward"),
    [
        pytest.param((5, 10), 0.029, id="a little longer"),
        pytest.param(
            (5, 10),
            0.075,
            id="far longer",
            marks=fails("the filled load of a longer call does not average to 0"),
        ),
        pytest.param(
            (5, 12),
            0.066,
            id="mostly unseen",
            marks=fails("the unseen dips go to the optimizer, and no rival fit allows for that"),
        ),
    ],
)
def test_calls_in_a_gap_of_the_counters_are_longer_than_the_others(gap, forward):
    for name, (found, truth) in powers_with_a_gap(gap, forward).items():
        assert covers(found, truth, 0.005, 1.25), (name, found, truth)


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
