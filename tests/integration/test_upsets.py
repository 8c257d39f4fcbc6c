"""A fault in mid-run loses its own moment. What comes before and after it is right."""

import subprocess
import sys
import textwrap
import time

import pytest
from support import TESTS, covers, kernels_of, true_steps

import perfctr

PROGRAM = """
from upset import *
gpu.use()
steps("before", {before})
{fault}
steps("after", 100)
"""
ALL = "-g FLOPS_DP,MEM,ENERGY"


def run_with(fake, fault, options=ALL, before=100, **settings):
    code = PROGRAM.format(fault=textwrap.dedent(fault), before=before)
    return fake.python(options, code, FAKE_UPSET=1, **settings)


def check(run):
    """No value is wrong. Outside the fault, none is missing either, and each is close.

    Windows count only a few launches of so short a run, and their power is not taken out.
    """
    tolerance, width = (0.08, 1) if run.result.gpus[0].counting == "windows" else (0.02, 0.1)
    assert not run.result.partial
    for name in ("before", "during", "after"):
        region = run[name]
        truths = true_steps(run, name, region.calls)
        for metric in truths.keys() & region.metrics.keys():
            value, truth = region[metric], truths[metric]
            if name != "during":
                assert covers(value, truth, 0.01, width), (name, metric)
                assert value.value == truth.within(tolerance), (name, metric)
            elif value.value is not None:
                assert covers(value, truth, 0.01, 1.2), (name, metric)


def failed(fake):
    return {path.stem.removeprefix("failed-") for path in fake.folder.glob("failed-*")}


EACH = """
    open("fail-each.0", "w").close()
    steps("during", {count}, kernel=4, parts={parts})
    os.remove("fail-each.0")
"""
CLOCK = "cuCtxRecordEvent cuEventElapsedTime cuCtxPushCurrent_v2"
SENSORS = "nvmlDeviceGetSamples nvmlDeviceGetTotalEnergyConsumption nvmlDeviceGetClockInfo"
SAMPLER = "Start Stop SetConfig Enable Disable DecodeData"
MIXES = "Enable Disable FlushData GetDataProperties"
RANGES = "Start Stop PushRange PopRange DecodeData"


def named(prefix, calls):
    return [prefix + call for call in calls.split()]


@pytest.mark.soak
def test_each_vendor_call_fails_once_under_the_sampler(fake):
    """The sampler's restart then meets a failure in each of its calls."""
    run = run_with(fake, EACH.format(count=1000, parts=2))
    expected = [*named("cuptiPmSampling", SAMPLER), *named("cuptiSassMetrics", MIXES)]
    assert failed(fake) >= {*expected, *CLOCK.split(), *SENSORS.split(), "cuptiActivityEnable"}
    check(run)
    assert run["during"]["dram_read_bytes"].coverage < 1


@pytest.mark.soak
def test_each_vendor_call_fails_once_under_windows(fake):
    run = run_with(fake, EACH.format(count=200, parts=1), f"{ALL} --counting windows")
    assert failed(fake) >= {*named("cuptiRangeProfiler", RANGES), *CLOCK.split(), *SENSORS.split()}
    check(run)
    assert covers(run["during"]["dp_flops"], 4e11, width=1)
    assert any("a later try worked" in warning for warning in run.result.warnings)


def test_each_vendor_call_fails_once_while_kernels_are_listed(fake):
    run = run_with(fake, EACH.format(count=100, parts=1), "-g TIME,UTIL --kernels")
    assert failed(fake) >= {"nvmlGpmSampleGet", "cuptiActivityGetNextRecord"}
    assert [own.calls for own in kernels_of(run.result)] == [100] * 6
    check(run)


def test_each_vendor_call_fails_once_between_pauses(fake):
    run = run_with(fake, EACH.format(count=100, parts=1), "-g ENERGY --pauses")
    assert failed(fake) >= {"cuLaunchHostFunc", "cuStreamWaitEvent", "cuCtxWaitEvent"}
    check(run)


@pytest.mark.parametrize(
    ("call", "counting"),
    [
        *((call, "continuous") for call in CLOCK.split()),
        ("nvmlDeviceGetSamples", "continuous"),
        ("cuptiPmSamplingDecodeData", "continuous"),
        ("cuptiSassMetricsFlushData", "continuous"),
        ("cuptiActivityEnable", "continuous"),
        *((call, "windows") for call in named("cuptiRangeProfiler", "PushRange PopRange")),
    ],
)
@pytest.mark.soak
def test_a_call_fails_for_half_a_second(fake, call, counting):
    parts = 2 if counting == "continuous" else 1
    fault = f"""
        open("fail-{call}.0", "w").close()
        steps("during", 25, kernel=4, parts={parts})
        os.remove("fail-{call}.0")
        steps("during", 125, kernel=4, parts={parts})
    """
    run = run_with(fake, fault, f"{ALL} --counting {counting}")
    assert failed(fake) == {call}
    check(run)
    for metric, truth in true_steps(run, "during", 150).items():
        found = run["during"][metric].value
        assert found is None or found == truth.within(0.08), (metric, found)


def test_another_process_s_kernel_faults(fake):
    run = run_with(fake, 'gpu.sync(); fault(); steps("during", 100)')
    check(run)
    assert covers(run["during"]["dp_flops"], true_steps(run, "during", 100)["dp_flops"], width=0.5)
    assert run.stderr.count("a kernel has faulted") == 1


def test_a_kernel_faulted_before_the_run(fake):
    (fake.folder / "reset.0").touch()
    code = 'from upset import *; time.sleep(1.5); gpu.use(); steps("after", 20)'
    assert covers(fake.python("-g FLOPS_DP", code)["after"]["dp_flops"], 4e10, width=0.02)


def test_one_long_call_keeps_its_values_when_events_fail_in_it(fake):
    fault = """
        with stopwatch.region("during"):
            steps("inner", 100)
            open("fail-cuCtxRecordEvent.0", "w").close()
            steps("inner", 10)
            os.remove("fail-cuCtxRecordEvent.0")
            steps("inner", 20)
    """
    run = run_with(fake, fault, "-g MEM", before=10)
    for metric in ("gpu_time", "dram_read_bytes"):
        assert covers(run["during"][metric], true_steps(run, "during", 130)[metric], 0.01, 0.3)
        assert 0.8 < run["during"][metric].coverage < 1


@pytest.mark.soak
def test_each_write_fails_once(fake):
    library = fake.folder / "failing_writes.so"
    source = TESTS / "programs/failing_writes.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    fault = """
        open("fail-writes.0", "w").close()
        steps("during", 50, kernel=4)
        send("KILL", helper("sources.counters"))
        for _ in range(5000):
            with region("host"):
                pass
        while not os.path.exists("failed-rename-checkpoint.0"):
            steps("during", 50, kernel=4)
        steps("during", 50, kernel=4)
        os.remove("fail-writes.0")
    """
    run = run_with(fake, fault, f"{ALL} --every 2s", LD_PRELOAD=library)
    kinds = {name.partition("-")[2] for name in failed(fake)}
    assert kinds >= {"journal", "samples", "jsonl", "checkpoint", "run.json", "result", "draw"}
    assert failed(fake) >= {"mkostemp-", "fallocate-journal"}
    check(run)
    assert run["host"].calls == 5000


@pytest.mark.parametrize(
    ("module", "words"),
    [
        ("sources.counters", "the counter sampler"),
        ("sources.sensors", "the reader of power"),
        ("launch.folding", "the process that sums"),
        ("cli.interim", "an interim report"),
    ],
)
@pytest.mark.soak
def test_a_helper_that_is_killed_is_started_again(fake, module, words):
    fault = f"""
        steps("during", {600 if module == "launch.folding" else 50})
        send("KILL", first := helper("{module}"))
        steps("during", 150)
        assert helper("{module}") != first
    """
    run = run_with(fake, fault, f"{ALL} --every 5s")
    check(run)
    (incident,) = run.result.incidents
    assert incident.startswith(words)
    assert "signal 9" in incident
    assert run.stderr.count(incident) == 1


@pytest.mark.parametrize("variables", [{}, {"FAKE_CUPTI_12_6": 1}], ids=["latest", "oldest"])
@pytest.mark.soak
def test_the_sampler_s_buffer_overflows(fake, variables):
    """The buffer holds 1.5 s, and a helper that is silent for 5 s is replaced."""
    fault = """
        import threading
        send("STOP", sampler := helper("sources.counters"))
        threading.Timer(3, send, ("CONT", sampler)).start()
        steps("during", 400)
    """
    run = run_with(fake, fault, **variables)
    check(run)
    assert 0.3 < run["during"]["dram_read_bytes"].coverage < 0.95
    (incident,) = run.result.incidents
    assert "held up" in incident


@pytest.mark.soak
def test_helpers_that_stay_stopped_are_replaced(fake):
    fault = """
        send("STOP", helper("sources.counters"), helper("sources.sensors"))
        steps("during", 500)
    """
    run = run_with(fake, fault)
    check(run)
    assert ["stopped by a signal" in incident for incident in run.result.incidents] == [True] * 2


@pytest.mark.soak
def test_a_launcher_that_is_stopped_loses_nothing(fake):
    fault = """
        send("STOP", os.getppid())
        steps("during", 300)
        send("CONT", os.getppid())
    """
    run = run_with(fake, fault)
    check(run)
    assert covers(run["during"]["energy"], true_steps(run, "during", 300)["energy"], 0.01, 0.1)
    assert not run.result.incidents


@pytest.mark.soak
def test_a_slow_host_gets_longer_samples(fake):
    run = run_with(fake, 'steps("during", 500)', before=0, FAKE_SAMPLE_US=500)
    assert covers(run["after"]["dram_read_bytes"], 1e11, 0.01, 0.1)
    assert (run["after"]["dram_read_bytes"].coverage or 1) > 0.99
    assert any("could not keep up" in incident for incident in run.result.incidents)


@pytest.mark.parametrize(
    ("signal", "module", "later"),
    [
        ("KILL", "launch.folding", 100),
        ("STOP", "launch.folding", 100),
        ("KILL", "sources.counters", 100),
        ("STOP", "launch.folding", 0),
        ("KILL", "launch.folding", 0),
    ],
)
@pytest.mark.soak
def test_a_helper_is_upset_while_a_chunk_is_on_trial(fake, signal, module, later):
    """The first chunk is on trial from 10 s to 13 s. With no later steps, the program ends then."""
    code = f"""
        from upset import *
        gpu.use()
        steps("before", 100); steps("during", 280); steps("after", 100); gpu.sync()
        send("{signal}", helper("{module}"))
        steps("during", {later})
    """
    check(fake.python(ALL, code))


@pytest.mark.parametrize("signal", ["STOP", "KILL"])
@pytest.mark.parametrize("module", ["sources.counters", "sources.sensors"])
@pytest.mark.soak
def test_a_helper_is_upset_as_the_program_ends(fake, signal, module):
    code = f"""
        from upset import *
        gpu.use()
        steps("before", 100); steps("after", 100); steps("during", 50)
        send("{signal}", helper("{module}"))
    """
    check(fake.python(ALL, code))


SLOW_REPORT = """
import os, runpy, time
from perfctr.cli import measure
from upset import send
def report(*arguments, report=measure._report):
    {delay}
    return report(*arguments)
measure._report = report
runpy.run_module("perfctr", run_name="__main__")
"""
OWNER = """
    from upset import *
    gpu.use()
    steps("work", 10)
    open("sampler", "w").write(str(helper("sources.counters")))
    while not os.path.exists("guest"): time.sleep(0.05)
"""
GUEST = """
    from upset import *
    gpu.use()
    steps("work", 10)
    open("guest", "w").close()
    while not os.path.exists("owner.json"): steps("work", 10)
"""


def share_a_sampler(fake, delay, **variables):
    """The run that owns it ends first, and runs that code before it works out its result."""
    (script := fake.folder / "owner.py").write_text(textwrap.dedent(OWNER))
    command = [sys.executable, "-c", SLOW_REPORT.format(delay=delay), "-g", "MEM", "-m"]
    command += ["-o", "owner.json", sys.executable, script]
    with subprocess.Popen(command, env=fake.environment | variables, cwd=fake.folder) as owner:
        while not (fake.folder / "sampler").exists() and owner.poll() is None:
            time.sleep(0.05)
        guest = fake.python("-g MEM", GUEST, **variables)
    assert owner.returncode == 0
    return perfctr.load(fake.folder / "owner.json"), guest.result


@pytest.mark.soak
def test_a_sampler_serves_other_runs_while_its_own_is_slow_to_report(fake):
    owner, guest = share_a_sampler(fake, "time.sleep(7)")
    assert not owner.incidents + guest.incidents
    assert (guest["work"]["dram_read_bytes"].coverage or 1) > 0.99


@pytest.mark.soak
def test_a_sampler_that_is_killed_after_its_last_samples_costs_its_run_nothing(fake):
    delay = "send('KILL', int(open('sampler').read())); time.sleep(3)"
    owner, _ = share_a_sampler(fake, delay, FAKE_GPUS="2")
    assert covers(owner["work"]["dram_read_bytes"], 1e10, 0.01, 0.1)
