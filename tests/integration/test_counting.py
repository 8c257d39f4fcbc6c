"""Counts and rates by windows and by --replay, on the fake GPU."""

import pytest
from pytest import approx
from support import UNIFORM_LOOP, covers


def test_replay_is_exact_and_times_an_uncounted_run(fake):
    run = fake.python("-g FLOPS_DP,MEM --replay", UNIFORM_LOOP.format(calls=10), virtual_clock=True)
    work = run["work"]
    assert (work.calls, work.gpu) == (10, 0)
    for key, truth in {"dp_flops": 25000, "dram_read_bytes": 40960, "dram_bytes": 51200}.items():
        assert (work[key].value, work[key].quality) == (truth, "exact")
    assert work["gpu_time"].value == approx(0.02, rel=0.005)
    assert work["dp_flop_rate"].value == approx(25000 / work["gpu_time"].value)
    assert "run 3 of 3" in run.stderr


@pytest.mark.parametrize("calls", [3, 10, 200])
def test_one_run_gives_the_same_count_and_a_rate_free_of_the_slowdown(fake, calls):
    code = UNIFORM_LOOP.format(calls=calls)
    work = fake.python("--counting windows -g FLOPS_DP", code, virtual_clock=True)["work"]
    assert (work["dp_flops"].value, work["dp_flops"].quality) == (2500 * calls, "estimated")
    assert 0 < work["dp_flops"].coverage < 1
    assert work["gpu_time"].value == approx(2e-3 * calls, rel=0.002, abs=2e-4)


@pytest.mark.parametrize(("calls", "budget"), [(45, ""), (100, ""), (700, "--overhead 0")])
def test_calls_of_equal_time_whose_flops_rise_fourfold(fake, calls, budget):
    code = f"""
        gpu.use()
        for call in range({calls}):
            with region("work"):
                gpu.launch(2e-3, dfma=1e6 * (1 + 3 * call / {calls - 1}))
    """
    run = fake.python(f"--counting windows -g FLOPS_DP {budget}", code, virtual_clock=True)
    flops, truth = run["work"]["dp_flops"], calls * 2.5 * 2e6
    assert flops.value == approx(truth, rel=0.3)
    assert covers(flops, truth, width=1.3)
    if not covers(flops, truth, width=1):
        pytest.xfail("so few samples give an interval of up to ±125%")


def test_a_single_launch_keeps_what_one_pass_counts_and_names_the_remedy(fake):
    work = fake.python("--counting windows -g FLOPS_DP", UNIFORM_LOOP.format(calls=1))["work"]
    assert work["dp_vector_flops"].value == 2000
    for key in ("dp_flops", "dp_flop_rate", "gpu_time"):
        assert work[key].value is None
        assert "--replay" in work[key].reason


def test_a_single_launch_gets_a_rate_from_counters_that_do_not_slow_it(fake):
    code = UNIFORM_LOOP.format(calls=1)
    work = fake.python("--counting windows -g MEM", code, virtual_clock=True)["work"]
    assert (work["dram_read_bytes"].value, work["dram_read_bytes"].quality) == (4096, "exact")
    assert work["gpu_time"].quality == "estimated"
    assert work["gpu_time"].value == approx(2e-3, rel=0.05)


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


def test_a_marker_around_a_loop_gets_counts_and_a_rate_from_one_run(fake):
    code = """
        gpu.use()
        with region("loop"):
            for _ in range(100):
                gpu.launch(2e-3, dfma=100)
                gpu.launch(1e-3, tensor=30, kernel=3)
            gpu.sync()
    """
    loop = fake.python("--counting windows -g FLOPS_DP", code, virtual_clock=True)["loop"]
    assert loop["dp_flops"].value == 23000
    assert loop["gpu_time"].value == approx(0.3, rel=0.005)
    assert covers(loop["wall_time"], 0.3, width=0.03)
    assert loop["wall_time"].value == approx(0.3, rel=0.01)  # it has the patched launches too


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


def test_calls_of_two_sizes_are_told_apart(fake):
    code = """
        gpu.use()
        for call in range(400):
            with region("work"):
                gpu.launch(1e-4, read=1000 if call % 2 else 10, grid=1 + call % 2)
    """
    run = fake.python("--counting windows -g MEM", code, virtual_clock=True)
    read = run["work"]["dram_read_bytes"]
    assert read.value == 202_000
    assert covers(read, 202_000, width=0.8)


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


@pytest.mark.parametrize("way", ["--replay", "--counting windows"])
@pytest.mark.parametrize(
    ("withheld", "lost", "kept", "truth"),
    [
        ("dram__", "dram_bytes", "dp_vector_flops", 20_000),
        ("_sass_", "dp_flops", "dram_bytes", 51_200),
    ],
)
def test_a_counter_that_the_model_withholds_costs_no_other(fake, way, withheld, lost, kept, truth):
    code, card = UNIFORM_LOOP.format(calls=10), {"FAKE_CUPTI": 130300, "FAKE_LIMITED": withheld}
    work = fake.python(f"-g FLOPS_DP,MEM {way}", code, virtual_clock=True, **card)["work"]
    assert work[kept].value == truth
    assert "allows only some counters" in work[lost].reason


def test_replay_gives_every_run_the_same_input(fake):
    code = 'gpu.use()\nwith region("work"): gpu.launch(read=len(sys.stdin.read()))'
    run = fake.python("-g MEM --replay", code, input="x" * 300_000)
    assert run["work"]["dram_read_bytes"].value == 300_000


@pytest.mark.parametrize(("seconds", "grid"), [(0.02, "1"), (1e-4, "call + 1")])
def test_every_call_is_counted_while_that_is_cheap(fake, seconds, grid):
    code = f"""
        gpu.use()
        for call in range(4):
            with region("work"):
                gpu.launch({seconds}, read=call, grid={grid})
    """
    run = fake.python("--counting windows -g MEM", code, virtual_clock=True)
    read = run["work"]["dram_read_bytes"]
    assert (read.value, read.quality) == (6, "exact")


def test_overhead_sets_how_much_is_counted(fake):
    code = UNIFORM_LOOP.format(calls=100)
    runs = (
        fake.python(f"--counting windows -g MEM --overhead {p}", code, virtual_clock=True)
        for p in ("0", "100%")
    )
    least, most = (run["work"]["dram_bytes"].coverage for run in runs)
    assert least == 0.04  # a warm-up, a sample, and two renewals of that
    assert (most or 1) > 0.1  # an exact count has no coverage


def test_a_long_call_that_repeats_is_never_counted_whole(fake):
    code = """
        gpu.use()
        for _ in range(5):
            with region("solve"):
                for _ in range(200):
                    gpu.launch(5e-4, dfma=1)
    """
    run = fake.python("--counting windows -g FLOPS_DP", code, virtual_clock=True)
    flops = run["solve"]["dp_flops"]
    assert flops.value == 2000
    assert flops.coverage < 0.1
