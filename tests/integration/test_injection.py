"""A fault at every vendor call in turn. The program is unharmed, and no number is invented."""

import re

import pytest
from support import ROOT, TESTS, covers

PROGRAM = """
    gpu.use()
    for _ in range(6):
        with region("work"):
            gpu.launch(5e-3, dfma=1e7, read=100, watts=300, kernel="triad")
    gpu.begin_capture(); gpu.launch(); graph = gpu.end_capture()
    with region("graph"):
        gpu.launch_graph(graph); gpu.sync()
    gpu.launch()
    gpu.sync()
    print("done")
    sys.exit(7)
"""
TRUTH = {"dp_flops": 12e7, "dram_read_bytes": 600}
# What the C library calls, from its tables, and what the launcher does, from the fakes.
TABLES = (ROOT / "csrc/cuda/vendor.h").read_text()
LIBRARY = [
    *(f"cu{name}" for name in re.findall(r'X\((\w+), "', TABLES)),
    *(f"cupti{name}" for name in re.findall(r"X\((\w+)\)", TABLES.partition("CALLBACK_F")[2])),
]
LIBRARY = [name for name in dict.fromkeys(LIBRARY) if name != "cuptiX"]
FAKE_NVML = "".join(path.read_text() for path in sorted(TESTS.glob("fakes/nvml*.c")))
NVML = re.findall(r"^int (nvml\w+)\([^{]*{\n    MAY_FAIL", FAKE_NVML, re.M)
SAMPLER = re.findall(r"\b(cuptiPmSampling\w+)\(", (TESTS / "fakes/sampler.c").read_text())
LAUNCHER = [
    *("cuDriverGetVersion", "cuDeviceGetCount", "cuDeviceGetAttribute", "cuptiGetVersion"),
    *("cuptiProfilerDeviceSupported", "cuptiProfilerHostGetSupportedChips"),
]
# The names that NVIDIA's header gives the fakes.
RENAMED = {
    f"cu{n}": f"cu{n}_v2"
    for n in ("CtxPushCurrent", "CtxPopCurrent", "DeviceGetUuid", "EventDestroy", "StreamDestroy")
}
LINES = [call for call in LIBRARY if re.search("PCSampling|Crc", call)]
ONLY_WITH = {
    **dict.fromkeys(LINES, "--lines"),
    **dict.fromkeys(("cuptiFinalize", "cuptiGetGraphId"), "--rest"),
    **dict.fromkeys(("cuGraphCreate", "cuGraphDestroy"), "--rest"),
    "cuptiSassMetricsUnsetConfig": "windows after the sampler",
    "cuptiUnsubscribe": "another call's failure",
    "nvmlSystemGetDriverVersion": "-i",
    "nvmlGpmSampleFree": "--check-permissions",
    "nvmlDeviceGetFieldValues": "a card with no better sensor",
    "nvmlDeviceGetMigDeviceHandleByIndex": "MIG",
}


def reached(fake):
    return (fake.folder / "failed.0").exists()


def check(run, started_anyway):
    """A refusal before the program starts harms nothing either."""
    if not run.stdout:
        assert not started_anyway
        assert run.status in (2, 125)
        assert run.stderr.startswith("perfctr: ")
        return
    assert (run.stdout, run.status, run.result.exit_status) == ("done\n", 7, 7)
    work = run["work"]
    assert work.calls == 6
    for key, value in work.metrics.items():
        assert value.value is not None or value.reason, key
    for key, truth in TRUTH.items():
        value = work[key]
        width = 0.25 if (value.coverage or 1) == 1 else 2  # what was not measured is filled in
        assert value.value is None or covers(value, truth, width=width), (key, value)
    for key in ("gpu_time", "energy", "mean_power"):
        assert work[key].value is None or work[key].value > 0, key


@pytest.mark.soak
@pytest.mark.parametrize("call", [c for c in (*LIBRARY, *LAUNCHER, *NVML) if c not in ONLY_WITH])
def test_each_call_fails(fake, call):
    """The first run fills the cache of checks, so that faults get as far as the program."""
    options = ["-g", "FLOPS_DP,MEM,ENERGY,UTIL", "--pauses", "-m", "-o", fake.output]
    options += ["--counting=windows"] * bool(re.search("Range|OfPasses|MetricProp|HostFunc", call))
    program, name = fake.script(PROGRAM), RENAMED.get(call, call)
    if call in LIBRARY:
        fake.run(*options, "true")
    for first in (1, 3):
        run = fake.run(*options, *program, FAKE_FAIL=f"{name}:999:{first}")
        assert reached(fake) or first > 1, "the fault was never injected"
        check(run, started_anyway=call in LIBRARY)
        if not reached(fake):
            break
        (fake.folder / "failed.0").unlink()


@pytest.mark.parametrize(
    ("variables", "lost"),
    [
        ({"FAKE_NAN": 1}, ["dp_flops", "dram_read_bytes", "sm_utilization"]),
        ({"FAKE_NAN_TIME": 1}, ["gpu_time", "energy"]),
        ({"FAKE_FAIL": "cuptiGetCallbackName:1"}, ["dp_flops", "gpu_time"]),
        ({"FAKE_FAIL": "cuptiPmSamplingDecodeData:999:3"}, []),
        ({"FAKE_FAIL": "nvmlDeviceGetFieldValues:999", "FAKE_SENSOR": "instant"}, []),
        ({"FAKE_FAIL": "nvmlDeviceGetMigDeviceHandleByIndex:999", "FAKE_MIG": 1}, []),
    ],
)
def test_nan_and_other_faults(fake, variables, lost):
    options = ["-g", "FLOPS_DP,MEM,ENERGY,UTIL", "-m", "-o", fake.output]
    run = fake.run(*options, *fake.script(PROGRAM), **variables)
    check(run, started_anyway=bool(lost))
    assert [key for key in lost if run["work"][key].value is not None] == []


def test_a_kernel_of_one_thread_whose_instructions_cannot_be_counted(fake):
    code = PROGRAM.replace("dfma=1e7", "dfma=10")
    run = fake.python("-g FLOPS_DP", code, status=7, FAKE_FAIL="cuptiSassMetricsEnable:999")
    flops = run["work"]["dp_flops"]
    assert reached(fake)
    assert covers(flops, 120, width=32)
    if not covers(flops, 120, width=2):
        pytest.xfail("opcodes alone allow a whole warp for each thread")


@pytest.mark.parametrize(
    ("call", "key"),
    [
        ("nvmlDeviceGetClockInfo", "sm_clock"),
        ("nvmlGpmMetricsGet", "sm_utilization"),
        ("cuCtxGetDevice", "gpu_time"),
        ("cuEventElapsedTime", "dram_read_bytes"),
    ],
)
def test_the_reason_names_the_call_that_failed(fake, call, key):
    run = fake.python("-g MEM,ENERGY,UTIL", PROGRAM, status=7, FAKE_FAIL=f"{call}:999")
    assert call in run["work"][key].reason


@pytest.mark.soak
@pytest.mark.parametrize("call", dict.fromkeys(SAMPLER))
@pytest.mark.parametrize("first", [1, 3])
def test_each_call_of_the_sampler_fails(fake, call, first):
    options = ["-g", "MEM", "-t", "10ms", "-o", fake.output]
    release = {"FAKE_CUPTI": 130300} if "Availability" in call else {}  # none before is asked
    fault = f"{call}:999:{first}"
    run = fake.run(*options, *fake.script(PROGRAM), FAKE_FAIL=fault, FAKE_LOG=1, **release)
    assert reached(fake) or first > 1
    assert (run.stdout, run.status) in (("done\n", 7), ("", 125))
    if run.stdout and not run.result.partial:
        assert run["total"]["dram_read_bytes"].value in (None, pytest.approx(600))


def test_work_on_a_gpu_that_the_driver_does_not_name_is_not_taken_for_none(fake):
    code = """
        for device in (0, 1):
            gpu.use(device)
            with region(device): gpu.launch(read=100)
    """
    run = fake.python("-g MEM", code, status=125, FAKE_GPUS=2, FAKE_FAIL="cuCtxGetDevice:999:2")
    assert (run["0"]["dram_read_bytes"].value, run["1"]["dram_read_bytes"].value) == (100, None)


def test_a_disk_that_is_full_from_the_start_is_named_as_the_cause(fake):
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9)); gpu.use()"
    result = fake.python("-g TIME", code, marked=False).result
    assert (result.partial, ["TMPDIR" in warning for warning in result.warnings]) == (True, [True])


def test_an_output_may_be_a_link_to_a_pipe(host):
    (host.folder / "out.csv").symlink_to("/dev/stdout")
    assert host.run("-g", "TIME", "-o", "out.csv", "true").stdout.startswith("region,")


def test_a_full_disk_in_mid_run_keeps_the_rest_and_the_status(fake):
    code = """
        import resource
        gpu.use()
        with region("early"): gpu.launch()
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
        for _ in range(10_000):
            with region("late"): pass
        print("done"); sys.exit(7)
    """
    run = fake.python("-g TIME", code, status=7)
    assert (run.stdout, run.result.partial, run["early"].calls) == ("done\n", True, 1)
    assert run.stderr.count("could not grow") == 1


def test_an_output_that_cannot_be_written_spares_the_others_and_the_program_s_status(fake):
    (fake.folder / "full.csv").symlink_to("/dev/full")
    run = fake.python("-g TIME -o full.csv", PROGRAM, status=7)
    assert run["work"].calls == 6
    assert all(words in run.stderr for words in ("No space left", "measurements are kept"))


@pytest.mark.parametrize("name", ["/proc/result.json", "x" * 300 + ".json", "loop.json"])
def test_an_output_that_cannot_be_made_is_refused_before_the_run(host, name):
    (host.folder / "loop.json").symlink_to("loop.json")
    run = host.run("-g", "TIME", "-o", name, "touch", "started")
    assert (run.status, (host.folder / "started").exists()) == (2, False)


def test_a_result_replaces_an_old_one_whole_and_keeps_its_mode(host):
    (old := host.folder / "private.json").write_text("old")
    old.chmod(0o600)
    with old.open() as reader:
        host.run("-g", "TIME", "-o", old, "true")
        assert reader.read() == "old"
    assert (old.stat().st_mode & 0o777, old.read_text()[0]) == (0o600, "{")
    assert not list(host.folder.glob(".perfctr-*"))


@pytest.mark.soak
@pytest.mark.parametrize(
    "call", [c for c in LIBRARY if re.search("Activity|Attribute$|Ctx[RP]", c) and "PC" not in c]
)
@pytest.mark.parametrize("first", [1, 3])
def test_each_call_fails_while_kernels_are_listed(fake, call, first):
    options = ["-g", "FLOPS_DP,MEM,ENERGY", "--kernels", "-m", "-o", fake.output]
    fake.run(*options, "true")
    run = fake.run(
        *options, *fake.script(PROGRAM), FAKE_FAIL=f"{RENAMED.get(call, call)}:999:{first}"
    )
    check(run, started_anyway=False)
    if run.stdout:
        busy = run["work"].metrics.get("gpu_busy_time")
        assert not busy or busy.value is None or covers(busy, 0.03, width=1)


@pytest.mark.soak
@pytest.mark.parametrize("call", LINES)
def test_each_call_of_the_pc_sampler_fails(fake, call):
    run = fake.python("-g TIME --lines", PROGRAM, status=7, FAKE_FAIL=f"{call}:999")
    assert reached(fake)
    assert (run.stdout, run["work"].calls) == ("done\n", 6)
    assert re.search("cannot sample source lines|no line information", run.stderr)
