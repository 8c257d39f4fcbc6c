"""A patched launch of over a second. If perfctr stops waiting, later launches are patched too."""

import pytest
from support import covers

PROGRAM = """
    gpu.use()
    for _ in range(3):
        with region("second"):
            gpu.launch(1e-3, ffma=1e8, kernel="single")
    with region("first"):
        gpu.launch({first}, kernel="long")
        gpu.sync()
        gpu.launch({second}, kernel="long")
        {more}
    with region("second"):
        gpu.launch(1e-3, ffma=1e8, kernel="single")
    gpu.sync()
"""
GAVE_UP = "from opening or closing"


def test_a_launch_that_was_known_to_be_long_is_waited_for(fake):
    dense = "7e-3, dfma=1.15e11"  # which takes 1.08 s when it is patched
    run = fake.python("-g FLOPS_DP,FLOPS_SP", PROGRAM.format(first=dense, second=dense, more=""))
    assert fake.logged_work()["patched"][-2] and GAVE_UP not in run.stderr
    assert covers(run["first"]["dp_flops"], 4.6e11, width=0.02)
    assert covers(run["second"]["sp_flops"], 8e8, width=0.05)


def holds(value, truth):
    return covers(value, truth, slack=0.002, width=25)  # patching adds work on the FP32 pipe


@pytest.mark.parametrize("options", ["", "--kernels"])
@pytest.mark.parametrize(
    ("more", "single", "third"),
    [
        ("", 0, 0),
        ("gpu.launch(1e-3, ffma=1e8, kernel='single')", 2e8, 0),
        ("with region('third'): gpu.launch(0.01, dfma=1e9, kernel='long')", 0, 2e9),
    ],
    ids=["another region", "the same region", "the same kernel"],
)
def test_otherwise_later_launches_get_bounds(fake, options, more, single, third):
    code = PROGRAM.format(first="1e-4, dfma=1e9", second="0.065, dfma=1e9", more=more)
    run = fake.python(f"-g FLOPS_DP,FLOPS_SP {options}", code)
    assert GAVE_UP in run.stderr
    assert holds(run["first"]["sp_flops"], single)
    assert holds(run["first"]["dp_flops"], 4e9 + third)
    assert holds(run["second"]["sp_flops"], 8e8)
    assert not third or holds(run["third"]["dp_flops"], third)
    assert not options or holds(run["first/long"]["gpu_time"], 0.0651)


def test_a_launch_that_overruns_its_price_has_no_later_kernel_patched(fake):
    code = PROGRAM.format(first="2e-3, dfma=1e9", second="0.1, dfma=1e9", more="")
    run = fake.python("-g FLOPS_DP,FLOPS_SP", code, virtual_clock=True)
    assert GAVE_UP in run.stderr and fake.logged_work()["patched"][-2:].tolist() == [True, False]
    assert holds(run["second"]["sp_flops"], 8e8)  # its marker came while the window was open


def test_a_kernel_that_waits_for_the_host_holds_it_up_for_only_the_first_wait(fake):
    code = """
        gpu.use()
        began = time.monotonic()
        for _ in range(3):
            with region("step"):
                gpu.launch(2e-3, dfma=1e6, kernel="waiter")
            gpu.release(); gpu.sync()
        print(time.monotonic() - began)
    """
    run = fake.python("-g FLOPS_DP", code)
    assert GAVE_UP in run.stderr and float(run.stdout) < 5  # both waits would take 7.4 s
