"""Which launches are patched to count their instructions, and what time those then get."""

import pytest
from support import covers, right


def test_a_short_launch_in_another_region_does_not_make_a_long_one_seem_cheap_to_patch(fake):
    code = """
        gpu.use()
        for _ in range(2):
            for name, seconds in (("long", 0.1), ("short", 1e-3)):
                with stopwatch.region(name):
                    gpu.launch(seconds, dfma=1e9 * seconds, dadd=1e9 * seconds); gpu.sync()
                time.sleep(0.05)  # in which perfctr reads how long that took
    """
    run = fake.python("-g FLOPS_DP", code)
    assert run.stopwatch("long", "overhead").most < 0.01
    assert covers(run["long"]["dp_flops"], 6e8, width=1)


@pytest.mark.parametrize(("seconds", "patches"), [(2e-3, 1), (0.05, 0)])
def test_a_dense_kernel_is_patched_only_if_its_true_price_fits_the_budget(fake, seconds, patches):
    """It issues as fast as an H100 can, so patching makes it 300 times as long."""
    code = f"""
        gpu.use()
        for _ in range(4):
            with stopwatch.region("dense"):
                gpu.launch({seconds}, ffma={3.2e13 * seconds}); gpu.sync()
    """
    run = fake.python("-g FLOPS_SP", code, virtual_clock=True)
    assert fake.logged_work()["patched"].sum() == patches
    assert run.stopwatch("dense", "overhead").most < 1
    assert covers(run["dense"]["sp_flops"], 4 * 6.4e13 * seconds, width=1)


def test_a_kernel_that_the_trace_misses_does_not_get_the_time_of_its_patched_launches(fake):
    code = """
        gpu.use()
        with region("all"):
            for _ in range(50): gpu.launch(1e-3, dfma=1e6, dadd=1e6, kernel="relax")
            gpu.sync()
    """
    seconds = fake.python("-g FLOPS_DP --kernels", code, FAKE_UNTRACED=1)["all/relax"]["gpu_time"]
    assert seconds.value is None and "no record" in seconds.reason


SIZES = """
    gpu.use()
    for seconds, grid in ((2e-4, 1), (0.1, {grid})):
        with region("sizes"):
            gpu.launch(seconds, dfma=1e11 * seconds, kernel="sweep", grid=grid); gpu.sync()
"""


def test_a_launch_with_a_far_larger_grid_is_not_patched_at_a_small_one_s_price(fake):
    sizes = fake.python("-g FLOPS_DP", SIZES.format(grid=500))["sizes"]
    assert not fake.logged_work()["patched"].any()
    right(sizes["dp_flops"], 2e11 * 0.1002)


@pytest.mark.parametrize("first", ["warm-up", "step"])
def test_a_warm_up_on_a_small_grid_does_not_keep_a_kernel_from_being_patched(fake, first):
    code = f"""
        gpu.use()
        with region("{first}"):
            gpu.launch(1e-5, dfma=1e6, grid=1); gpu.sync()
        for _ in range(50):
            with region("step"):
                gpu.launch(1e-3, dfma=1e8, grid=4000); gpu.sync()
    """
    fake.python("-g FLOPS_DP", code, virtual_clock=True, FAKE_LOG=1)
    assert fake.logged_work()["patched"].any()


def test_a_patched_launch_does_not_get_the_wait_that_comes_before_the_others(fake):
    code = """
        gpu.use()
        for _ in range(30):
            with region("step"):
                time.sleep(4e-3); gpu.launch(1e-4, dfma=1e6)
    """
    step = fake.python("-g FLOPS_DP", code, virtual_clock=True)["step"]
    assert fake.logged_work()["patched"].any()
    assert step["gpu_busy_time"].value == pytest.approx(3e-3, rel=0.1)
    assert covers(step["gpu_busy_time"], 3e-3, slack=0.02, width=0.5)
    if not covers(step["gpu_busy_time"], 3e-3, slack=0.02, width=0.3):
        pytest.xfail("each patched launch may have been slowed only four times")


def test_busy_time_may_be_as_long_as_a_gpu_time_that_is_estimated(fake):
    """The patched launch is the longest, and gets the time of the others."""
    code = """
        gpu.use()
        for seconds in (2e-3, 3e-3, 2e-3):
            with region("step"): gpu.launch(seconds, dfma=1e6, dadd=1e6)
        gpu.sync()
    """
    step = fake.python("-g FLOPS_DP", code, virtual_clock=True)["step"]
    assert step["gpu_busy_time"].value <= step["gpu_time"].value < 7e-3
    assert 7e-3 < step["gpu_busy_time"].ends[1] <= step["gpu_time"].ends[1] < 1e-2


COUNTS = """
    gpu.use()
    for count in {counts}:
        with region("sizes"):
            gpu.launch({seconds}, dfma=1e6, dadd=1e6, kernel="repeat", count=count); gpu.sync()
"""


@pytest.mark.parametrize(
    ("counts", "patched"),
    [([100, 4800], []), ([0, 4800], []), ([100, 4800, 4800], [2]), ([100, 150], [1])],
)
def test_a_launch_with_a_far_larger_argument_is_timed_before_any_is_patched(fake, counts, patched):
    code = COUNTS.format(counts=counts, seconds="1e-6 * (count + 1)")
    sizes = fake.python("-g FLOPS_DP", code)["sizes"]
    assert fake.logged_work()["patched"].nonzero()[0].tolist() == patched
    assert covers(sizes["dp_flops"], 3e6 * len(counts), width=1)


def test_arguments_that_take_turns_at_being_large_are_timed_only_once_each(fake):
    fake.python("-g FLOPS_DP", COUNTS.format(counts=[9600, 9600 << 32] * 20, seconds=1e-4))
    assert fake.logged_work()["patched"][2]


def test_an_argument_that_numbers_the_launches_does_not_put_a_patch_off(fake):
    fake.python("-g FLOPS_DP", COUNTS.format(counts=range(3), seconds=1e-3))
    assert fake.logged_work()["patched"][1]


@pytest.mark.soak
def test_a_patched_launch_that_was_far_longer_has_its_time_in_the_interval(fake):
    """Only its data make it longer, so its price could not be known."""
    low, high = fake.python("-g FLOPS_DP", SIZES.format(grid=1))["sizes"]["gpu_time"].ends
    assert fake.logged_work()["patched"].any()
    assert low < 0.1002 < high < 0.3
