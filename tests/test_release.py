"""Letting go of the counters while the budget has no use for them, and taking them again."""

import pytest
from pytest import approx

PRELUDE = """
    import fcntl
    claim = open(os.environ["FAKE_DIR"] + "/counters.0", "w")

    def free(keep=False):
        try:
            fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if not keep:
            fcntl.flock(claim, fcntl.LOCK_UN)
        return True

    def work(name, calls, seconds=2e-3):
        for _ in range(calls):
            with region(name):
                gpu.launch(seconds, dfma=10, read=100)
                gpu.sync()

    def work_until_free(name):
        deadline = time.monotonic() + 60
        while not free():
            assert time.monotonic() < deadline
            work(name, 10)

    gpu.use()
"""


def assert_true_values(region):
    assert region["dp_flops"].value == approx(20 * region.calls)
    assert region["dram_read_bytes"].value == approx(100 * region.calls)
    assert region["gpu_time"].value >= 1.9e-3 * region.calls


@pytest.mark.parametrize("group", ["FLOPS_DP,MEM", "ROOFLINE"])
def test_new_work_takes_the_counters_again_and_the_next_release_waits_longer(fake, group):
    code = """
    for name in ("first", "second"):
        began = time.monotonic()
        work(name, 1)
        assert not free()
        work_until_free(name)
        print(time.monotonic() - began)
    """
    run = fake.python(f"-g {group} --overhead 0", PRELUDE + code)
    first, second = map(float, run.stdout.split())
    assert (first > 0.5, second > 2) == (True, True)
    assert not run.result.warnings
    assert_true_values(run["first"])
    assert_true_values(run["second"])


def test_the_counters_are_kept_while_the_budget_has_use_for_them(fake):
    code = """
    for _ in range(70):
        work("work", 10)
        assert not free()
    """
    assert_true_values(fake.python("-g FLOPS_DP,MEM --overhead 10%", PRELUDE + code)["work"])


def test_dear_first_samples_release_the_counters_under_the_usual_budget(fake):
    code = """
    work("dear", 1, seconds=0.05)
    work_until_free("work")
    """
    assert_true_values(fake.python("-g FLOPS_DP,MEM", PRELUDE + code)["work"])


def test_counters_taken_meanwhile_cost_only_the_new_work_its_counts(fake):
    code = """
    work("first", 1)
    work_until_free("first")
    assert free(keep=True)
    work("second", 10)
    work("first", 10)
    """
    run = fake.python("-g FLOPS_DP,MEM --overhead 0", PRELUDE + code, status=125)
    assert_true_values(run["first"])
    assert "another process holds the counters" in run["second"]["dp_flops"].reason
    assert run["second"]["gpu_time"].value >= 0.019


def test_a_release_that_fails_keeps_the_counts_and_the_program(fake):
    run = fake.python(
        "-g FLOPS_DP,MEM --overhead 0",
        PRELUDE + '    work("first", 600); work("second", 10)',
        status=125,
        FAKE_FAIL="cuptiRangeProfilerDisable:999",
    )
    assert_true_values(run["first"])
    assert "cuptiRangeProfilerDisable" in run["second"]["dp_flops"].reason
