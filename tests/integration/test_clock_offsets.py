"""Short programs on a card whose samples' clock does or does not agree with the events'."""

import pytest
from support import covers

BYTES = {"light": 1e9, "heavy": 2e10, "medium": 5e9}


def three_regions(fake, seconds, calls=1, late=0):
    """One after another, each for that long."""
    code = f"""
        gpu.use()
        for name, size in {BYTES}.items():
            for _ in range({calls}):
                with region(name): gpu.launch({seconds / calls}, read=size / {calls})
        gpu.sync()
    """
    return fake.python("-g MEM", code, FAKE_LATE_US=late, FAKE_LAG_US=1000 if late else 10_000)


@pytest.mark.parametrize(("seconds", "calls"), [(0.03, 1), (0.05, 1), (0.03, 10)])
def test_regions_of_one_length_keep_their_counts_when_the_clocks_agree(fake, seconds, calls):
    run = three_regions(fake, seconds, calls)
    for name, size in BYTES.items():
        assert covers(run[name]["dram_read_bytes"], size, slack=0.02), run[name]["dram_read_bytes"]


@pytest.mark.parametrize(
    ("seconds", "late"), [(0.03, 20_000), (0.1, 10_000), (0.1, 40_000), (0.1, -40_000)]
)
def test_a_far_offset_in_a_short_run_gives_no_wrong_value(fake, seconds, late):
    run = three_regions(fake, seconds, late=late)
    for name, size in BYTES.items():
        value = run[name]["dram_read_bytes"]
        assert covers(value, size, slack=0.005, width=1), value
