"""When a vendor call fails, the program is unharmed and the user learns why."""

import json
import os
import subprocess

import pytest

PROGRAM = """
    open("started", "w").close()
    gpu.use()
    for _ in range(8):
        with region("work"):
            gpu.launch(dfma=10, read=100)
    gpu.sync()
    print("done")
"""
FAULTS = [
    *(f"cuptiRangeProfiler{name}:999" for name in ("Enable", "SetConfig", "Start", "Stop")),
    *(f"cuptiRangeProfiler{name}:999" for name in ("PushRange", "PopRange", "DecodeData")),
    "cuptiRangeProfilerStart:999:2",
    "cuptiRangeProfilerPushRange:999:2",
    "cuptiProfilerHostEvaluateToGpuValues:999",
    "cuptiSubscribe:39",
    "cuptiEnableCallback:999",
    "cuEventCreate:2",
    "cuCtxRecordEvent:700:5",
    "cuEventElapsedTime:700",
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failing_call_leaves_the_program_alone_and_invents_nothing(fake, fault):
    options = ["-g", "FLOPS_DP", "--counting", "windows", "-o", fake.output]
    run = fake.run(*options, *fake.script(PROGRAM), FAKE_FAIL=fault)
    assert (run.stdout, run["work"].calls) == ("done\n", 8)
    assert run.status == (125 if fault.startswith("cupti") else 0)
    assert run["work"]["dp_flops"].value in (None, 160)
    assert run.result.warnings


def test_the_program_s_failure_outranks_ours(fake):
    run = fake.python("-g MEM", PROGRAM + "    exit(3)", status=3, FAKE_FAIL="cuptiSubscribe:39")
    assert "another tool" in run["work"]["dram_read_bytes"].reason


def test_a_refusal_in_mid_run_gets_the_full_diagnosis_and_keeps_the_times(fake):
    run = fake.python(
        "--counting windows -g MEM", PROGRAM, status=125, FAKE_FAIL="cuptiRangeProfilerEnable:35"
    )
    assert "admin" in run.stderr
    assert "35" not in run.stderr
    assert run["work"]["gpu_time"].value > 0


def test_a_second_process_is_told_that_the_counters_are_busy(fake):
    holder = subprocess.Popen(
        ["flock", fake.folder / "counters.0", "-c", "echo; read line"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )
    holder.stdout.readline()
    run = fake.python("-g MEM", PROGRAM, status=125)
    holder.communicate(b"\n")
    assert "another process holds the counters" in run["work"]["dram_read_bytes"].reason


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"FAKE_FAIL": "cuptiProfilerInitialize:35"}, "admin"),
        ({"FAKE_FAIL": "cuptiProfilerInitialize:15"}, "libnvperf_host.so is not beside"),
        ({"FAKE_FAIL": "cuInit:803"}, "differ in version"),
        ({"FAKE_FAIL": "cuInit:34"}, "stub"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "unset CUDA_VISIBLE_DEVICES"),
        ({"CUDA_INJECTION64_PATH": "/opt/tool.so"}, "another tool"),
        ({"FAKE_VGPU": 1}, "virtual GPU"),
        ({"FAKE_CHIP": "GB20B"}, "no DRAM counters"),
        ({"FAKE_CUDA": 12080, "PERFCTR_CUPTI": ""}, "cupti-cu12"),
    ],
)
def test_what_can_be_known_beforehand_stops_the_run_beforehand(fake, variables, words):
    run = fake.measure("-g MEM", *fake.script(PROGRAM), status=125, **variables)
    assert words in run.stderr
    assert not (fake.folder / "started").exists()


def test_a_bad_counter_or_gpu_is_a_usage_error_before_the_run(fake):
    (fake.folder / "bad.yaml").write_text("events:\n  r: dram__bytes_raed.sum\n")
    assert "mean dram__bytes_read.sum?" in fake.python("-g bad.yaml", PROGRAM, status=2).stderr
    assert "CUDA sees 0 (Fake GPU)" in fake.python("-g MEM -G 1", PROGRAM, status=2).stderr
    assert not (fake.folder / "started").exists()


def test_time_and_energy_need_no_counter_permission(fake):
    run = fake.python("-g TIME,ENERGY", PROGRAM, FAKE_FAIL="cuptiProfilerInitialize:35")
    assert run["work"]["gpu_time"].quality == "exact"
    assert run["work"]["energy"].value > 0


def test_a_killed_program_does_not_report_unread_counters_as_zero(fake):
    run = fake.python(
        "--counting windows -g MEM", PROGRAM.replace("range(8)", "range(3)") + "    os._exit(0)"
    )
    assert "ended before the counters were read" in run["work"]["dram_read_bytes"].reason


def test_check_permissions_ends_with_a_known_answer(fake):
    run = fake.run("--check-permissions", FAKE_GPUS=2)
    assert run.status == 0, run.stdout
    assert "GPU 1: 98304000 flop, counted 98304000: passed" in run.stdout
    report = json.loads(fake.run("--check-permissions", "--json").stdout)
    assert (report["ok"], report["causes"]) == (True, [])
    assert report["libraries"]["cupti"]["origin"] == "PERFCTR_CUPTI"
    assert all(report["groups"][name]["works"] for name in ("TIME", "ENERGY", "FLOPS_DP", "MEM"))


@pytest.mark.parametrize(
    ("variables", "key"),
    [
        ({"FAKE_FAIL": "cuptiRangeProfilerStart:26"}, "counters_busy"),
        ({"FAKE_FAIL": "cuptiProfilerInitialize:41"}, "confidential_computing"),
        ({"FAKE_TRACE": 1}, "unknown"),
    ],
)
def test_check_permissions_fails_with_the_cause_and_says_what_works(fake, variables, key):
    run = fake.run("--check-permissions", "--json", **variables)
    report = json.loads(run.stdout)
    assert (run.status, report["ok"]) == (125, False)
    assert key in [cause["key"] for cause in report["causes"]]
    assert {name for name, group in report["groups"].items() if group["works"]} == {
        "TIME",
        "ENERGY",
        "UTIL",
        "FOOTPRINT",
        *["MANAGED"] * os.access("/dev/nvidia-uvm-tools", os.W_OK),
    }


def test_check_permissions_with_no_driver(host):
    run = host.run("--check-permissions")
    assert run.status == 125
    assert "no NVIDIA driver was found" in run.stdout
    assert "Groups that work now: TIME\n" in run.stdout


def test_info_describes_the_gpu(fake):
    assert all(word in fake.run("-i").stdout for word in ("Fake GPU", "GH100", "700 W"))
