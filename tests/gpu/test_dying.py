"""Programs that die with the counters on."""

import json

import pytest

pytestmark = pytest.mark.gpu

CALLS = 4000  # of 1 ms


@pytest.mark.parametrize("group", ["MEM", "ROOFLINE"])
def test_a_kill_keeps_calls_and_counts_and_frees_the_counters(card, kernels, within, group):
    run = card.measure(f"-g {group}", kernels, "triad", "killed", CALLS, status=137)
    triad = run["triad"]
    assert run.result.partial
    assert triad.calls == CALLS
    within("read", triad["dram_read_bytes"], 16 * 2**27 * CALLS, 0.01)
    assert all(value.value is not None for value in triad.events.values())
    after = card.measure("-g FLOPS_DP", kernels, "fma", "inside", 20)
    within("next run", after["fma"]["dp_flops"], json.loads(after.stdout)["flops"], 0.005)


@pytest.mark.parametrize("group", ["TIME", "FLOPS_DP,MEM"])
def test_a_sticky_cuda_error_keeps_what_came_before(card, kernels, within, group):
    run = card.measure(f"-g {group}", kernels, "triad", "faulting", 2000, status=1)
    assert "kernels: an illegal memory access" in run.stderr
    assert (run.result.partial, run["triad"].calls) == (True, 2000)
    assert run["triad"]["gpu_time"].value > 0.5
    assert "illegal address" in run["fault"]["gpu_time"].reason
    if group != "TIME":
        within("flops", run["triad"]["dp_flops"], 2 * 2**27 * 2000, 0.001)
