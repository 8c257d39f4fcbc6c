"""Faults that overlap, repeat, or come at the very start or end of a run."""

import pytest
from support import covers, true_steps

METRICS = "energy", "dram_read_bytes"
PRELUDE = """
        from upset import *
        SAMPLER, POLLER = "sources.counters", "sources.sensors"
"""


def run_with(fake, options, code, **settings):
    return fake.python(options, PRELUDE + code, FAKE_UPSET=1, **settings)


def is_right(run, name, metric, width=0.1):
    return covers(run[name][metric], true_steps(run, name, run[name].calls)[metric], 0.01, width)


def test_both_helpers_are_killed_at_the_start_and_at_the_end(fake):
    code = """
        gpu.use()
        send("KILL", helper(SAMPLER), helper(POLLER))
        steps("step", 150)
        send("KILL", helper(SAMPLER), helper(POLLER))
    """
    run = run_with(fake, "-g MEM,ENERGY", code)
    assert all(is_right(run, "step", metric, 0.3) for metric in METRICS)
    assert [run.stderr.count(incident) for incident in run.result.incidents] == [1, 1]


def test_measure_restarts_its_helpers(fake):
    code = """
        import subprocess, warnings, perfctr
        KILL = "from upset import *; send('KILL', helper('sources.' + {!r}))"
        with warnings.catch_warnings(record=True) as said, perfctr.measure("MEM,ENERGY") as run:
            gpu.use()
            steps("before", 50)
            for module in ("counters", "sensors"):
                subprocess.run([sys.executable, "-c", KILL.format(module)], check=True)
            steps("during", 100)
            steps("after", 100)
        assert len(said) == 2, said
        Path("result.json").write_text(run.result.to_json())
    """
    fake.launcher = []
    run = fake.run(fake.script(PRELUDE + code)[1])
    assert run.status == 0, run.stderr
    assert all(is_right(run, "after", metric) for metric in METRICS)
    assert covers(run["total"]["dram_read_bytes"], 250e9, 0.01, 0.6)


def test_nvml_fails_for_a_moment_while_the_poller_restarts(fake):
    code = """
        gpu.use()
        steps("before", 100)
        open("fail-nvmlDeviceGetSamples.0", "w").close()
        send("KILL", helper(POLLER))
        steps("during", 50)
        os.remove("fail-nvmlDeviceGetSamples.0")
        steps("after", 150)
    """
    run = run_with(fake, "-g ENERGY", code)
    assert is_right(run, "before", "energy")
    assert is_right(run, "after", "energy")


def test_the_peak_of_power_falls_in_a_gap(fake):
    code = """
        gpu.use()
        with stopwatch.region("job"):
            gpu.launch(1.5, watts=150)
            gpu.sync()
            send("STOP", poller := helper(POLLER))
            gpu.launch(1, watts=650)
            gpu.launch(3, watts=150)
            gpu.sync()
            with contextlib.suppress(ProcessLookupError):  # a second later it is replaced
                send("CONT", poller)
            gpu.launch(0.5, watts=150)
        gpu.sync()
    """
    run = run_with(fake, "-g ENERGY", code)
    assert covers(run["job"]["energy"], run.true_energy("job", 1400, 6), 0.01)
    assert covers(run["job"]["peak_power"], 650, 0.01, 1)


def test_the_program_ends_while_the_poller_waits_for_its_restart(fake):
    code = """
        gpu.use()
        steps("before", 50)
        kill_again_and_again(POLLER)
        steps("after", 10)
    """
    assert is_right(run_with(fake, "-g ENERGY", code), "after", "energy", 1)


def test_a_worker_that_is_killed_does_not_blur_the_next(fake):
    code = """
        import subprocess
        WORKER = "from upset import *; gpu.use(); steps({!r}, 100); {}"
        for name, end in (("killed", "send('KILL', os.getpid())"), ("next", "")):
            subprocess.run([sys.executable, "-c", WORKER.format(name, end)])
            time.sleep(2 * bool(end))
    """
    assert is_right(run_with(fake, "-g MEM,FLOPS_DP", code), "next", "dram_read_bytes", 0.02)


def test_a_sampler_that_cannot_write_says_so(fake):
    code = """
        import resource
        gpu.use()
        steps("before", 50)
        limits = resource.prlimit(helper(SAMPLER), resource.RLIMIT_FSIZE)
        resource.prlimit(helper(SAMPLER), resource.RLIMIT_FSIZE, (0, limits[1]))
        steps("during", 50)
        resource.prlimit(helper(SAMPLER), resource.RLIMIT_FSIZE, limits)
        steps("after", 50)
    """
    run = run_with(fake, "-g MEM", code)
    assert is_right(run, "after", "dram_read_bytes")
    assert run["during"]["dram_read_bytes"].coverage in (None, pytest.approx(0, abs=0.5))
    assert any("TMPDIR" in incident for incident in run.result.incidents)
