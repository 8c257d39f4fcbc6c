"""Work on several streams, where the kernel trace has failed and cannot show when it ran."""

import pytest
from support import covers

PROGRAM = """
    gpu.use(); gpu.head_start()
    for _ in range(2):
        with region("loop"):
            for _ in range(20):
                with region("heavy"): gpu.launch(4e-3, read=4e9, stream=1)
                with region("light"): gpu.launch(3e-3, read=1e9, stream={stream})
                {wait}
            gpu.sync()
"""
TRUTHS = {"heavy": 40 * 4e9, "light": 40 * 1e9}


def measure(fake, **parts):
    return fake.python("-g MEM", PROGRAM.format(**parts), FAKE_FAIL="cuptiActivityEnable:999")


@pytest.mark.parametrize("wait", ["", "gpu.sync()"])
def test_regions_that_may_overlap_have_intervals_that_allow_for_it(fake, wait):
    run = measure(fake, stream=2, wait=wait)
    for name, truth in TRUTHS.items():
        assert covers(run[name]["dram_read_bytes"], truth, width=5.5)
        assert "other streams" in run[name]["dram_read_bytes"].reason
    assert covers(run["loop"]["dram_read_bytes"], sum(TRUTHS.values()), slack=1e-3, width=0.02)


def test_regions_on_one_stream_keep_narrow_intervals(fake):
    run = measure(fake, stream=1, wait="")
    for name, truth in TRUTHS.items():
        assert covers(run[name]["dram_read_bytes"], truth, slack=1e-3, width=0.03)
