"""Which counters a group reads, and values that cannot be trusted, on the fake GPU."""

from pytest import approx
from support import UNIFORM_LOOP


def test_the_zero_that_tracing_causes_is_never_reported(fake):
    work = fake.python(
        "--counting windows -g FLOPS_DP", UNIFORM_LOOP.format(calls=10), FAKE_TRACE=1
    )["work"]
    assert work["dp_flops"].value is None
    assert "torch.profiler" in work["dp_flops"].reason


def test_nan_from_cupti_is_unavailable(fake):
    work = fake.python("-g MEM --replay", UNIFORM_LOOP.format(calls=3), FAKE_NAN=1)["work"]
    assert "no value" in work["dram_read_bytes"].reason


def test_a_chip_gets_its_variant(fake):
    work = fake.python("-g MEM --replay", UNIFORM_LOOP.format(calls=1), FAKE_CHIP="GB202")["work"]
    assert work["dram__bytes_op_read.sum"].value == work["dram_read_bytes"].value == 4096


def test_raw_counter_names_and_the_passes_said_up_front(fake):
    run = fake.python(
        "--counting windows -g dram__bytes_read,FLOPS_DP", UNIFORM_LOOP.format(calls=10)
    )
    assert run["work"]["dram__bytes_read.sum"].value == 40960
    assert run.stderr.startswith("perfctr: FLOPS_DP, COUNTERS: 2 counter passes")


def test_a_group_s_formulas_see_the_groups_that_it_uses(fake):
    work = fake.python("-g ROOFLINE", UNIFORM_LOOP.format(calls=10))["work"]
    assert work["arithmetic_intensity"].value == approx(2500 / 5120)


def test_link_counters_join_others_only_under_replay(fake):
    code = UNIFORM_LOOP.format(calls=2)
    assert "--replay" in fake.python("--counting windows -g PCIE,MEM", code, status=2).stderr
    assert (
        fake.python("--counting windows -g PCIE,MEM --replay", code)["work"][
            "pcie_read_bytes"
        ].value
        == 2
    )
