"""Regions across GPUs, CUDA contexts and stream captures, on the fake GPU."""

import subprocess

import pytest
from pytest import approx


@pytest.mark.parametrize("mode", ["", "--replay"])
def test_a_region_may_start_before_cuda_does(fake, mode):
    code = """
        with region("before"):
            pass
        with region("all"):
            gpu.use()
            gpu.launch(5e-3, read=64)
    """
    run = fake.python(f"-g MEM {mode}", code)
    assert run["all"]["dram_read_bytes"].value == 64
    assert run["before"].gpu is None
    assert run["before"]["dram_read_bytes"].quality == "unavailable"
    run = fake.python(f"-g MEM {mode or '--counting windows'}", code, virtual_clock=True)
    assert run["all"]["gpu_time"].value == approx(5e-3, rel=0.02)


def test_markers_never_create_a_context(fake):
    code = """
        import ctypes
        gpu.check(gpu.cuda.cuInit(0))
        with region("host"):
            pass
        active = ctypes.c_int()
        gpu.cuda.cuDevicePrimaryCtxGetState(0, None, ctypes.byref(active))
        print(active.value)
    """
    run = fake.python("-g MEM", code)
    assert (run.stdout, run["host"].gpu) == ("0\n", None)


def test_each_gpu_gets_its_own_values_and_g_chooses_among_them(fake):
    code = """
        gpu.use(0); gpu.use(1)
        with region("work"):
            gpu.use(0); gpu.launch(read=1)
            gpu.use(1); gpu.launch(read=2)
    """
    both = fake.python("-g MEM", code, FAKE_GPUS=2).result
    assert [both["work", index]["dram_read_bytes"].value for index in (0, 1)] == [1, 2]
    assert "another GPU" in both["work", 1]["gpu_time"].reason  # GPU 0 was set up inside it
    with pytest.raises(KeyError, match="ran on GPUs"):
        both["work"]
    one = fake.python("-g MEM -G 1", code, FAKE_GPUS=2).result
    assert [(region.gpu, region["dram_read_bytes"].value) for region in one] == [(1, 2)]


def test_a_device_reset_loses_nothing(fake):
    code = """
        with region("all"):
            for _ in range(2):
                gpu.use()
                with region("work"):
                    gpu.launch(dfma=4)
                gpu.reset()
    """
    run = fake.python("-g FLOPS_DP --replay", code)
    assert run["work"]["dp_flops"].value == run["all"]["dp_flops"].value == 16


def test_work_is_followed_from_context_to_context_and_past_a_limit_is_unavailable(fake):
    code = """
        for name, changes in (("few", 2), ("many", 5)):
            with region(name):
                for _ in range(changes):
                    gpu.use(); gpu.launch(read=1)
                    gpu.use_second_context(); gpu.launch(read=10)
    """
    run = fake.python("-g MEM --replay", code)
    assert (run["few"]["dram_read_bytes"].value, run["few"]["dram_read_bytes"].quality) == (
        22,
        "exact",
    )
    assert "contexts" in run["many"]["dram_read_bytes"].reason


def test_a_context_that_waits_for_another_holds_the_program_up_only_briefly(fake):
    code = """
        with region("both"):
            gpu.use(); gpu.launch(kernel="waiter")
            gpu.use_second_context(); gpu.launch(); gpu.launch()
            gpu.use(); gpu.release()
    """
    both = fake.python("-g TIME", code, virtual_clock=True)["both"]
    assert "contexts" in both["gpu_time"].reason
    assert both["wall_time"].value - both["wall_time"].error < 0.5 < both["wall_time"].value < 5


GRAPH = """
    gpu.use()
    with region("outer"):
        gpu.launch(dfma=1, read=1)
        gpu.begin_capture()
        with region("captured"):
            gpu.launch(1e-3, dfma=50, read=100)
            time.sleep(0.02)
        graph = gpu.end_capture()
        for _ in range(10):
            with region("replayed"):
                gpu.launch_graph(graph)
"""


@pytest.mark.parametrize(
    "options", ["-g TIME", "-g MEM", "-g FLOPS_DP,MEM", "-g FLOPS_DP,MEM --replay"]
)
def test_markers_do_not_break_a_stream_capture(fake, options):
    run = fake.python(f"--counting windows {options}", GRAPH, virtual_clock=True)
    assert "capture" in run["captured"]["gpu_time"].reason
    assert run["replayed"]["gpu_time"].value == approx(0.01, rel=0.05)
    if "MEM" in options:
        assert run["replayed"]["dram_read_bytes"].value == 1000
    if options == "-g MEM":
        assert run["outer"]["dram_read_bytes"].value == 1001
    if "FLOPS" in options:
        assert "graph" in run["replayed"]["dp_flops"].reason
        assert "graph" in run["outer"]["dp_flops"].reason


@pytest.mark.parametrize("ending", ["gpu.reset()", "atexit.register(gpu.reset)"])
def test_a_context_that_ends_before_the_process_does_not_crash_it(fake, ending):
    code = f"""
        import atexit
        gpu.use()
        with region("work"): gpu.launch(1e-3, dfma=1e6)
        {ending}
    """
    assert not fake.python("-g FLOPS_DP", code).result.warnings


def test_nor_does_one_that_ends_after_measure(fake):
    code = """
        import perfctr
        gpu.use()
        with perfctr.measure("FLOPS_DP"): gpu.launch(1e-3, dfma=1e6)
        gpu.reset()
    """
    assert subprocess.run(fake.script(code), env=fake.environment).returncode == 0


def test_flops_stay_inside_their_intervals_as_two_gpus_are_reset(fake):
    code = """
        import atexit
        def work(name, device, dfma, dadd):
            gpu.use(device)
            for _ in range(10):
                with region(name): gpu.launch(2e-3, dfma=dfma, dadd=dadd, kernel="same")
            gpu.sync()
        work("first", 0, 1e8, 3e7)
        work("other", 1, 1e8, 3e7)
        gpu.reset(0)
        work("again", 0, 1e7, 1.2e8)
        for device in (0, 1):
            atexit.register(gpu.reset, device)
    """
    run = fake.python("-g FLOPS_DP", code, FAKE_GPUS=2)
    for key, truth in {("first", 0): 2.3e9, ("other", 1): 2.3e9, ("again", 0): 1.4e9}.items():
        low, high = run[key]["dp_flops"].ends
        assert low <= truth <= high, key
