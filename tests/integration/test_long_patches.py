"""A patched launch of over a second. If perfctr stops waiting, later launches are patched too."""

import pytest
from support import covers

PROGRAM = """
    gpu.use()
    for _ in range(3):
        with region("second"):
            gpu.launch(1e-3, ffma=1e8, kernel="single")
    with region("first"):
        gpu.launch({first}, dfma=1e9, kernel="long")
        gpu.sync()
        gpu.launch(0.065, dfma=1e9, kernel="long")
    with region("second"):
        gpu.launch(1e-3, ffma=1e8, kernel="single")
    gpu.sync()
"""
GAVE_UP = "from opening or closing"


def test_a_launch_that_was_known_to_be_long_is_waited_for(fake):
    run = fake.python("-g FLOPS_DP,FLOPS_SP", PROGRAM.format(first=0.065))
    assert fake.logged_work()["patched"][-2] and GAVE_UP not in run.stderr
    assert covers(run["first"]["dp_flops"], 4e9, width=0.02)
    assert covers(run["second"]["sp_flops"], 8e8, width=0.05)


@pytest.mark.parametrize("options", ["", "--kernels"])
def test_otherwise_the_flops_of_later_launches_stay_with_their_own_regions(fake, options):
    run = fake.python(f"-g FLOPS_DP,FLOPS_SP {options}", PROGRAM.format(first=1e-4))
    assert GAVE_UP in run.stderr
    assert run["first"]["sp_flops"].ends == (0, 0)
    assert covers(run["first"]["dp_flops"], 4e9, width=0.02)
    assert covers(run["second"]["sp_flops"], 8e8, width=5)  # patching adds work on its pipe
