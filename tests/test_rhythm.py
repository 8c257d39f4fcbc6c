"""Rare work that begins as commoner work does, on the fake GPU. `--overhead 0` rules out luck."""

import pytest
from pytest import approx

LAST_LAYER_DIFFERS = """
    gpu.use()
    with region("loop"):
        for step in range(60):
            for layer in range({layers}):
                for kernel in (5, 10, 11, 5, 12):
                    gpu.launch(5e-5, dfma=1, read=1, kernel=kernel)
            gpu.launch(5e-5, dfma=50, read=50, kernel=13)
"""

SOME_CALLS_DO_MORE = """
    gpu.use()
    for call in range(1, 121):
        with region("loop"):
            gpu.launch(2e-4, dfma=1, read=1)
            gpu.launch(2e-4, dfma=1, read=1, kernel=3)
            for kernel, period in enumerate({periods}, 10):
                if call % period == 0:
                    gpu.launch(2e-4, dfma=50, read=50, kernel=kernel)
"""


def assert_all_counted(region, work):
    for key, truth in (("dp_flops", 2 * work), ("dram_bytes", work)):
        assert (region[key].value, region[key].reason) == (approx(truth), None)


@pytest.mark.parametrize("groups", ["FLOPS_DP,MEM", "ROOFLINE"])
@pytest.mark.parametrize("layers", [2, 6, 24])
def test_a_last_layer_that_differs_is_counted(fake, groups, layers):
    run = fake.python(f"-g {groups} --overhead 0", LAST_LAYER_DIFFERS.format(layers=layers))
    assert_all_counted(run["loop"], 60 * (5 * layers + 50))


@pytest.mark.parametrize("groups", ["FLOPS_DP,MEM", "ROOFLINE"])
@pytest.mark.parametrize("periods", [[2], [3], [4], [10], [5, 10]], ids=str)
def test_every_nth_call_that_does_more_is_counted(fake, groups, periods):
    run = fake.python(f"-g {groups} --overhead 0", SOME_CALLS_DO_MORE.format(periods=periods))
    assert_all_counted(run["loop"], 240 + sum(50 * 120 // period for period in periods))


def test_calls_with_no_rhythm_get_few_more_samples_than_one_kind_needs(fake):
    code = """
        import random
        gpu.use()
        random.seed(1)
        for call in range(1500):
            with region("loop"):
                for _ in range(random.randint(4, 23)):
                    gpu.launch(1e-5, read=1)
    """
    read = fake.python("-g FLOPS_DP,MEM --overhead 0", code)["loop"]["dram_bytes"]
    assert read.coverage * read.value < 30
