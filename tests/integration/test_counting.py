"""Counts and rates from the real C library and command line, on the fake GPU."""

import pytest
from pytest import approx
from support import covers

HOST_STALL = 0.008  # a busy machine can hold the program up that long. Patching adds over 30 ms
LOOP = """
    gpu.use()
    for _ in range({calls}):
        with region("work"):
            gpu.launch(2e-3, dfma=1000, tensor=500, read=4096, written=1024)
    gpu.sync()
"""


@pytest.mark.timed
def test_replay_is_exact_and_times_an_uncounted_run(fake):
    run = fake.python("-g FLOPS_DP,MEM --replay", LOOP.format(calls=10))
    work = run["work"]
    assert (work.calls, work.gpu) == (10, 0)
    for key, truth in {"dp_flops": 25000, "dram_read_bytes": 40960, "dram_bytes": 51200}.items():
        assert (work[key].value, work[key].quality) == (truth, "exact")
    assert work["gpu_time"].value == approx(0.02, rel=0.1)
    assert work["dp_flop_rate"].value == approx(25000 / work["gpu_time"].value)
    assert "run 3 of 3" in run.stderr


@pytest.mark.timed
@pytest.mark.parametrize("calls", [3, 10, 200])
def test_one_run_gives_the_same_count_and_a_rate_free_of_the_slowdown(fake, calls):
    work = fake.python("--counting windows -g FLOPS_DP", LOOP.format(calls=calls))["work"]
    assert (work["dp_flops"].value, work["dp_flops"].quality) == (2500 * calls, "estimated")
    assert 0 < work["dp_flops"].coverage < 1
    assert work["gpu_time"].value == approx(2e-3 * calls, rel=0.15, abs=HOST_STALL)


def test_a_single_launch_keeps_what_one_pass_counts_and_names_the_remedy(fake):
    work = fake.python("--counting windows -g FLOPS_DP", LOOP.format(calls=1))["work"]
    assert work["dp_vector_flops"].value == 2000
    for key in ("dp_flops", "dp_flop_rate", "gpu_time"):
        assert work[key].value is None
        assert "--replay" in work[key].reason


@pytest.mark.timed
def test_a_single_launch_gets_a_rate_from_counters_that_do_not_slow_it(fake):
    work = fake.python("--counting windows -g MEM", LOOP.format(calls=1))["work"]
    assert (work["dram_read_bytes"].value, work["dram_read_bytes"].quality) == (4096, "exact")
    assert work["gpu_time"].quality == "estimated"
    assert work["gpu_time"].value == approx(2e-3, rel=0.3)


@pytest.mark.parametrize("mode", ["", "--replay"])
def test_an_outer_region_is_the_sum_of_its_parts_and_an_empty_one_is_zero(fake, mode):
    code = """
        gpu.use()
        with region("outer"):
            for _ in range(20):
                with region("a"):
                    gpu.launch(dfma=100)
                with region("empty"):
                    pass
                with region("b"):
                    gpu.launch(dfma=7, kernel=3)
                    gpu.launch(dfma=3, kernel=4)
    """
    run = fake.python(f"--counting windows -g FLOPS_DP {mode}", code)
    flops = {region.name: region["dp_flops"].value for region in run.result}
    assert flops == {"outer": 4400, "a": 4000, "empty": 0, "b": 400}
    assert run["empty"]["dp_flops"].quality == "exact"


def test_overlapping_and_recursive_regions_count_each_launch_once(fake):
    code = """
        gpu.use()
        marker.start("a"); gpu.launch(read=1)
        marker.start("b"); gpu.launch(read=10)
        marker.start("a"); gpu.launch(read=100); marker.stop("a")
        marker.stop("a"); gpu.launch(read=1000)
        marker.stop("b"); gpu.launch(read=10000)
    """
    run = fake.python("-g MEM --replay", code)
    assert (run["a"].calls, run["a"]["dram_read_bytes"].value) == (2, 111)
    assert (run["b"].calls, run["b"]["dram_read_bytes"].value) == (1, 1110)


@pytest.mark.parametrize("group", ["MEM", "FLOPS_DP"])
def test_more_windows_than_cupti_holds_are_all_kept(fake, group):
    code = """
        gpu.use()
        for call in range(300):
            with region("work"):
                gpu.launch(1e-6, dfma=call, read=2 * call)
    """
    work = fake.python(f"-g {group} --replay", code)["work"]
    count = work["dram_bytes" if group == "MEM" else "dp_flops"]
    assert (count.value, count.quality) == (299 * 300, "exact")


def test_many_counters_get_fewer_windows_at_a_time_and_lose_none(fake):
    code = """
        gpu.use()
        for call in range(100):
            with region(f"call {call}"):
                gpu.launch(1e-6, dfma=call)
    """
    result = fake.python("--counting windows -g ROOFLINE", code).result
    assert [region["dp_vector_flops"].value for region in result] == list(range(0, 200, 2))


@pytest.mark.soak
def test_no_window_is_lost_as_the_counter_image_fills_over_many_passes(fake):
    code = """
        gpu.use()
        for name in range(30):
            for _ in range(10):
                with region(name):
                    gpu.launch(1e-5, dfma=name, tensor=2 * name, read=4 * name)
    """
    result = fake.python("--counting windows -g ROOFLINE", code).result
    assert [(r["flops"].value, r["dram_bytes"].value) for r in result] == [
        (40 * name, 40 * name) for name in range(30)
    ]


@pytest.mark.soak
def test_a_hundred_thousand_calls_are_all_kept(fake):
    code = """
        gpu.use()
        for _ in range(100_000):
            with region("work"):
                gpu.launch(1e-6, dfma=5)
    """
    work = fake.python("--counting windows -g FLOPS_DP", code)["work"]
    assert (work.calls, work["dp_flops"].value) == (100_000, 1_000_000)


@pytest.mark.timed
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
    assert run["all"]["gpu_time"].value == approx(5e-3, rel=0.3)
    assert run["before"].gpu is None
    assert run["before"]["dram_read_bytes"].quality == "unavailable"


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


def test_a_region_covers_copies_and_other_threads_launches(fake):
    code = """
        from threading import Thread
        gpu.use()
        with region("step"):
            gpu.copy(1000)
            worker = Thread(target=lambda: (gpu.use(), gpu.launch(read=24)))
            worker.start(); worker.join()
    """
    assert fake.python("-g MEM", code)["step"]["dram_read_bytes"].value == 1024


@pytest.mark.timed
def test_asynchronous_work_is_timed_on_the_gpu(fake):
    work = fake.python("-g TIME", LOOP.format(calls=100))["work"]
    assert (work["gpu_time"].value, work["gpu_time"].quality) == (approx(0.2, rel=0.02), "exact")
    assert work["wall_time"].value < 0.05


@pytest.mark.timed
def test_work_still_queued_at_exit_is_measured(fake):
    code = 'gpu.use()\nwith region("work"): gpu.launch(0.3)'
    assert fake.python("-g TIME", code)["work"]["gpu_time"].value == approx(0.3, rel=0.05)


@pytest.mark.timed
def test_a_marker_around_a_loop_gets_counts_and_a_rate_from_one_run(fake):
    code = """
        gpu.use()
        with region("loop"):
            for _ in range(100):
                gpu.launch(2e-3, dfma=100)
                gpu.launch(1e-3, tensor=30, kernel=3)
            gpu.sync()
    """
    loop = fake.python("--counting windows -g FLOPS_DP", code)["loop"]
    assert loop["dp_flops"].value == 23000
    assert loop["gpu_time"].value == approx(0.3, rel=0.05)
    assert 0.29 < loop["wall_time"].value < 0.4  # a busy host adds to it


@pytest.mark.timed
def test_host_time_inside_a_long_call_stays_in_its_gpu_time(fake):
    code = """
        gpu.use()
        with region("call"):
            time.sleep(0.2)
            for _ in range(5):
                gpu.launch(1e-3, dfma=1)
            time.sleep(0.2)
    """
    assert fake.python("-g FLOPS_DP", code)["call"]["gpu_time"].value == approx(0.4, rel=0.1)


def test_a_heavy_warm_up_call_is_not_scaled_up(fake):
    code = """
        gpu.use()
        for call in range(300):
            with region("work"):
                gpu.launch(1e-4, dfma=10 if call else 5000)
    """
    assert fake.python("--counting windows -g FLOPS_DP", code)["work"]["dp_flops"].value == 2 * (
        5000 + 2990
    )


@pytest.mark.timed
def test_calls_of_two_sizes_are_told_apart(fake):
    code = """
        gpu.use()
        for call in range(400):
            with region("work"):
                gpu.launch(1e-4, read=1000 if call % 2 else 10, grid=1 + call % 2)
    """
    read = fake.python("--counting windows -g MEM", code)["work"]["dram_read_bytes"]
    assert read.value == 202_000
    assert covers(read, 202_000, width=0.8)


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


@pytest.mark.timed
def test_a_context_that_waits_for_another_holds_the_program_up_only_briefly(fake):
    code = """
        with region("both"):
            gpu.use(); gpu.launch(kernel="waiter")
            gpu.use_second_context(); gpu.launch(); gpu.launch()
            gpu.use(); gpu.release()
    """
    both = fake.python("-g TIME", code)["both"]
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


@pytest.mark.timed
@pytest.mark.parametrize(
    "options", ["-g TIME", "-g MEM", "-g FLOPS_DP,MEM", "-g FLOPS_DP,MEM --replay"]
)
def test_markers_do_not_break_a_stream_capture(fake, options):
    run = fake.python(f"--counting windows {options}", GRAPH)
    assert "capture" in run["captured"]["gpu_time"].reason
    assert run["replayed"]["gpu_time"].value == approx(0.01, abs=HOST_STALL)
    if "MEM" in options:
        assert run["replayed"]["dram_read_bytes"].value == 1000
    if options == "-g MEM":
        assert run["outer"]["dram_read_bytes"].value == 1001
    if "FLOPS" in options:
        assert "graph" in run["replayed"]["dp_flops"].reason
        assert "graph" in run["outer"]["dp_flops"].reason


def test_the_zero_that_tracing_causes_is_never_reported(fake):
    work = fake.python("--counting windows -g FLOPS_DP", LOOP.format(calls=10), FAKE_TRACE=1)[
        "work"
    ]
    assert work["dp_flops"].value is None
    assert "torch.profiler" in work["dp_flops"].reason


def test_nan_from_cupti_is_unavailable(fake):
    work = fake.python("-g MEM --replay", LOOP.format(calls=3), FAKE_NAN=1)["work"]
    assert "no value" in work["dram_read_bytes"].reason


def test_a_chip_gets_its_variant(fake):
    work = fake.python("-g MEM --replay", LOOP.format(calls=1), FAKE_CHIP="GB202")["work"]
    assert work["dram__bytes_op_read.sum"].value == work["dram_read_bytes"].value == 4096


def test_replay_scales_and_warns_when_runs_differ(fake):
    code = """
        gpu.use()
        calls = 4 if os.path.exists("ran") else 5
        open("ran", "w").close()
        for _ in range(calls):
            with region("work"):
                gpu.launch(read=10)
    """
    run = fake.python("-g MEM --replay", code)
    read = run["work"]["dram_read_bytes"]
    assert (read.value, read.quality) == (50, "estimated")
    assert "differed between the runs" in run.stderr


def test_replay_gives_every_run_the_same_input(fake):
    code = 'gpu.use()\nwith region("work"): gpu.launch(read=len(sys.stdin.read()))'
    run = fake.python("-g MEM --replay", code, input="x" * 300_000)
    assert run["work"]["dram_read_bytes"].value == 300_000


def test_raw_counter_names_and_the_passes_said_up_front(fake):
    run = fake.python("--counting windows -g dram__bytes_read,FLOPS_DP", LOOP.format(calls=10))
    assert run["work"]["dram__bytes_read.sum"].value == 40960
    assert run.stderr.startswith("perfctr: FLOPS_DP, COUNTERS: 2 counter passes")


def test_a_group_s_formulas_see_the_groups_that_it_uses(fake):
    work = fake.python("-g ROOFLINE", LOOP.format(calls=10))["work"]
    assert work["arithmetic_intensity"].value == approx(2500 / 5120)


def test_link_counters_join_others_only_under_replay(fake):
    code = LOOP.format(calls=2)
    assert "--replay" in fake.python("--counting windows -g PCIE,MEM", code, status=2).stderr
    assert (
        fake.python("--counting windows -g PCIE,MEM --replay", code)["work"][
            "pcie_read_bytes"
        ].value
        == 2
    )


@pytest.mark.parametrize(("seconds", "grid"), [(0.02, "1"), (1e-4, "call + 1")])
def test_every_call_is_counted_while_that_is_cheap(fake, seconds, grid):
    code = f"""
        gpu.use()
        for call in range(4):
            with region("work"):
                gpu.launch({seconds}, read=call, grid={grid})
    """
    read = fake.python("--counting windows -g MEM", code)["work"]["dram_read_bytes"]
    assert (read.value, read.quality) == (6, "exact")


@pytest.mark.timed
def test_overhead_sets_how_much_is_counted(fake):
    runs = (
        fake.python(f"--counting windows -g MEM --overhead {p}", LOOP.format(calls=100))
        for p in ("0", "100%")
    )
    least, most = (run["work"]["dram_bytes"].coverage for run in runs)
    assert least == 0.02  # a warm-up and a sample
    assert (most or 1) > 0.1  # an exact count has no coverage


@pytest.mark.timed
def test_a_long_call_that_repeats_is_never_counted_whole(fake):
    code = """
        gpu.use()
        for _ in range(5):
            with region("solve"):
                for _ in range(200):
                    gpu.launch(5e-4, dfma=1)
    """
    flops = fake.python("--counting windows -g FLOPS_DP", code)["solve"]["dp_flops"]
    assert flops.value == 2000
    assert flops.coverage < 0.1


def test_launches_that_race_with_other_threads_markers_are_all_counted(fake):
    code = """
        from threading import Thread

        def work():
            gpu.use()
            for _ in range(200):
                with region("work"):
                    gpu.launch(1e-6, dfma=1)

        gpu.use()
        threads = [Thread(target=work) for _ in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    """
    assert fake.python("-g FLOPS_DP --replay", code)["work"]["dp_flops"].value == 1600
