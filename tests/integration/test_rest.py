"""With --rest, a program that launches often rests between probes, and its values stay right.

The fake CUPTI aborts if it is finalized while a thread is in a callback, or a kernel waits.
"""

import subprocess

import pytest
from pytest import approx
from support import covers

import perfctr

RESTLESS = {"PERFCTR_RESTLESS": 1}
STEPS = """
    gpu.use()
    def steps(count, name="step", **load):
        for _ in range(count):
            with region(name):
                for kernel in (2, 3):
                    gpu.launch(5e-4, kernel=kernel, read=1e6, **(load or {"dfma": 1e6 * kernel}))
                gpu.sync()
                time.sleep(1e-3)
"""


def rests(fake):
    log = fake.folder / "finalized.0"
    return log.read_text().count("\n") if log.exists() else 0


def run_steps(fake, code, options="-g ROOFLINE", **variables):
    return fake.python(f"{options} --rest", STEPS + code, **RESTLESS, **variables)


def test_counts_and_launches_are_right_across_many_probes(fake):
    step = run_steps(fake, "    steps(1000)")["step"]
    assert rests(fake) >= 10
    assert step.launches == 2000
    assert covers(step["dp_flops"], 1e10, width=0.05)
    assert covers(step["dram_bytes"], 2e9, width=0.05)
    assert covers(step["gpu_busy_time"], 1.0, width=0.05)


def test_time_alone_rests_and_still_has_busy_time(fake):
    step = run_steps(fake, "    steps(1000)", "-g TIME")["step"]
    assert rests(fake) >= 10
    assert covers(step["gpu_busy_time"], 1.0, slack=0.03, width=0.3)


def test_kernels_that_first_run_after_a_rest_get_their_own_factors(fake):
    run = run_steps(fake, "    steps(300); steps(300, dadd=3e6); steps(50, 'late', ffma=1e6)")
    assert rests(fake) >= 5
    assert covers(run["step"]["dp_flops"], 300 * 1e7 + 300 * 6e6, width=0.3)
    assert covers(run["late"]["sp_flops"], 50 * 4e6, width=0.15)  # its pipe has IMADs too


def test_a_graph_that_is_captured_at_rest_is_whole_and_counted(fake):
    code = """
    steps(200)
    gpu.begin_capture()
    with region("capture"): gpu.launch(1e-3, kernel=5, dfma=1e7)
    graph = gpu.end_capture()
    for _ in range(500):
        with region("replay"):
            gpu.launch_graph(graph); gpu.sync()
    """
    assert covers(run_steps(fake, code)["replay"]["dp_flops"], 1e10, width=0.05)
    assert rests(fake) >= 5


def test_only_a_program_that_launches_often_rests(fake):
    code = """
        gpu.use()
        until = time.monotonic() + 4
        while time.monotonic() < until:
            with region("step"):
                for _ in range({launches}): gpu.launch(1e-6, read=1)
                gpu.sync(); time.sleep(1e-3)
    """
    fake.python("-g MEM --rest --overhead 10", code.format(launches=1))
    assert not rests(fake)
    result = fake.python("-g MEM --rest", code.format(launches=100)).result
    assert 1 <= rests(fake) <= 5
    assert result["step"].launches == 100 * result["step"].calls
    assert 0 < result.overhead.value < 2


@pytest.mark.parametrize("options", ["-g TIME --kernels", "-g MEM --counting windows"])
def test_a_run_that_cannot_rest_says_so(fake, options):
    warnings = run_steps(fake, "    steps(50)", options).result.warnings
    assert not rests(fake)
    assert any("--rest has no effect" in warning for warning in warnings)


IN_THE_WAY = {
    "waits": "gpu.launch(kernel='waiter'); marks(); gpu.release()",
    "syncs": "gpu.launch(1.0); beside(gpu.sync); time.sleep(0.1); marks()",
    "captured": "beside(lambda: (gpu.begin_capture(), gpu.end_capture())).join(); steps(200)",
}
BESIDE = """
    import threading
    def beside(function):
        thread = threading.Thread(target=lambda: (gpu.use(), function()), daemon=True)
        thread.start()
        return thread
    def marks():
        for _ in range(20):
            with region("mark"): time.sleep(1e-3)
"""


@pytest.mark.parametrize("case", IN_THE_WAY)
def test_it_stays_attached_where_letting_go_is_not_safe(fake, case):
    run_steps(fake, f"{BESIDE}    {IN_THE_WAY[case]}", "-g TIME")
    assert not rests(fake)


@pytest.mark.parametrize(("option", "count"), [("", 0), ("--rest", 1)])
def test_a_capture_that_begins_while_cupti_is_let_go_stays_whole(fake, option, count):
    """The thread begins its capture, and sleeps in it, as soon as CUPTI is finalized."""
    code = """
    def capture():
        while not os.path.exists("finalized.0") and not done: time.sleep(1e-3)
        gpu.use(); gpu.begin_capture(); time.sleep(0.3); gpu.end_capture()
        print("whole")
    done, thread = False, threading.Thread(target=capture)
    thread.start(); steps(200)
    done = True
    while thread.is_alive(): marks()
    steps(100, "later")
    """
    run = fake.python(f"-g TIME {option}", STEPS + BESIDE + code, **RESTLESS, FAKE_FINALIZE_MS=200)
    assert (run.stdout, rests(fake)) == ("whole\n", count)
    assert run["later"]["gpu_time"].value > 0.1


GRAPH = """
    gpu.use()
    gpu.begin_capture(); gpu.launch(1e-4, dfma=1e5); graph = gpu.end_capture()
    def replays(count):
        for _ in range(count):
            with region("replay"):
                gpu.launch_graph(graph); gpu.sync()
"""


def test_a_program_with_a_graph_never_rests(fake):
    assert run_steps(fake, f"{GRAPH}    replays(2000)")["replay"].calls == 2000
    assert not rests(fake)


def test_a_graph_that_was_traced_in_a_block_still_runs_after_it(fake):
    code = """
    import perfctr
    with perfctr.measure("TIME"):
        replays(2000)
    replays(10)
    """
    subprocess.run(fake.script(GRAPH + code), env=fake.environment, cwd=fake.folder, check=True)
    assert not rests(fake)


def test_threads_that_launch_now_and_then_lose_nothing(fake):
    code = """
    def other():
        for _ in range(200):
            gpu.launch(1e-4, kernel=7, read=1e6); time.sleep(7e-3)
    with region("all"):
        threads = [beside(other) for _ in range(2)]
        steps(700)
        for thread in threads: thread.join()
        gpu.sync()
    """
    assert covers(run_steps(fake, BESIDE + code, "-g MEM")["all"]["dram_bytes"], 1.8e9, width=0.05)


LONG_KERNELS = """
    def long_kernel():
        gpu.launch(0.03, kernel=7, read=1e6); gpu.sync()
    def beside_short_calls(function):
        with region("all"):
            thread = beside(function)
            while thread.is_alive():
                with region("short"): gpu.launch(1e-5)
                gpu.sync(); time.sleep(2e-4)
"""


@pytest.mark.soak
def test_a_kernel_that_another_thread_launches_while_a_marker_tries_to_rest_is_timed(fake):
    """Every try fails, as a thread never sleeps. They begin once the other is no longer new."""
    code = """
    import hashlib
    beside(lambda: (gpu.sync(), hashlib.pbkdf2_hmac("sha256", b"", b"", 10**9)))
    def other():
        gpu.launch(); time.sleep(2.1)
        with region("long"):
            for turn in range(60):
                long_kernel(); time.sleep(1e-3 + turn % 7 * 1e-3)
    beside_short_calls(other)
    """
    run = run_steps(fake, BESIDE + LONG_KERNELS + code, "-g TIME")
    assert not rests(fake)
    assert run["long"]["gpu_time"].value > 60 * 0.03


def test_threads_that_each_launch_once_lose_nothing(fake):
    code = """
    def other():
        for turn in range(40):
            beside(long_kernel).join(); time.sleep(turn % 7 * 4e-3)
    steps(1); beside(long_kernel).join()
    beside_short_calls(other)
    """
    run = run_steps(fake, BESIDE + LONG_KERNELS + code, "-g MEM", FAKE_FINALIZE_MS=20)
    assert covers(run["all"]["dram_bytes"], 4e7, width=0.05)


@pytest.mark.soak
def test_no_launch_is_lost_as_the_timer_ends_a_span(fake):
    code = """
    until = time.monotonic() + 8
    while time.monotonic() < until:
        with region("step"):
            for _ in range(500): gpu.launch(1e-7, read=1)
    """
    step = run_steps(fake, code, "-g MEM")["step"]
    assert rests(fake) >= 10
    assert step.launches == 500 * step.calls


def test_two_gpus_rest_together(fake):
    code = """
    for _ in range(300):
        for device in (0, 1):
            gpu.use(device); steps(1)
    """
    result = run_steps(fake, code, FAKE_GPUS=2).result
    assert rests(fake) >= 10
    assert [covers(own["dp_flops"], 3e9, width=0.05) for own in result] == [True, True]


def test_a_fork_an_unloading_and_resets_at_rest_lose_nothing(fake):
    code = """
    steps(100); marker.reset("step")
    for _ in range(3):
        steps(100)
        if not (child := os.fork()):
            with region("child"): sys.exit()
        os.waitpid(child, 0)
        gpu.cuda.cuModuleUnload(None)
        steps(50)
        gpu.reset(); gpu.use()
    """
    step = run_steps(fake, code)["step"]
    assert rests(fake) >= 10
    assert step.launches == 900
    assert covers(step["dp_flops"], 4.5e9, width=0.05)


@pytest.mark.parametrize("call", ["cuptiFinalize", "cuptiSubscribe:999:2"])
def test_a_failure_to_let_go_gives_no_wrong_value(fake, call):
    failure = call if ":" in call else f"{call}:999"
    status = 125 * (":" in call)
    step = run_steps(fake, "    steps(300)", FAKE_FAIL=failure, status=status)["step"]
    assert step.calls == 300
    assert step["dp_flops"].value is None if status else covers(step["dp_flops"], 3e9, width=0.05)


TURNS = """
    import ctypes, perfctr
    ctypes.CDLL(sys.argv[1])
    cupti = ctypes.CDLL(os.environ["PERFCTR_CUPTI"] + "/libcupti.so.13")
    nothing = ctypes.CDLL(None).abs
    for turn in range(3):
        gpu.use()
        with perfctr.measure("FLOPS_DP") as run:
            for _ in range(20):
                gpu.launch(1e-3, dfma=1e6, dadd=1e6)
        open(f"{turn}.json", "w").write(run.result.to_json())
        cupti.fake_set_foreign_clock()
        if turn:
            gpu.reset()
        else:
            assert not cupti.cuptiSubscribe(ctypes.byref(ctypes.c_void_p()), nothing, None)
"""


def test_measure_takes_turns_with_a_profiler_that_leaves_things_behind(fake):
    source, library = fake.folder / "torch.cpp", fake.folder / "libtorch_cpu.so"
    source.write_text("namespace torch::profiler::impl { int profilerType() { return 0; } }")
    flags = ["-shared", "-fPIC", f"-Wl,-soname,{library.name}"]
    subprocess.run(["c++", *flags, source, "-o", library], check=True)
    command = [*fake.script(TURNS), library]
    subprocess.run(command, env=fake.environment, cwd=fake.folder, check=True)
    for turn in range(3):
        result = perfctr.load(fake.folder / f"{turn}.json")
        assert result["total"]["dp_flops"].value == approx(6e7, rel=0.01)
        assert result["total"]["gpu_busy_time"].value == approx(0.02, rel=0.05)
        assert not result.warnings


def test_the_overhead_holds_what_the_fake_charged_and_is_shown_past_the_budget(fake):
    code = """
        gpu.use()
        with stopwatch.region("work"):
            for _ in range(3): gpu.launch(7e-3, dfma=6e10, dadd=5e10)
            gpu.sync()
    """
    run = fake.python("-g FLOPS_DP", code)
    patching = run.stopwatch("work", "overhead").least
    assert 0.9 < patching < run.result.overhead.ends[1]
    assert (
        "Measuring added about"
        in fake.run("report", fake.output.rename(fake.folder / "kept.json")).stdout
    )
    assert fake.python("-g TIME", code).result.overhead.reason is None
