"""Programs that die with the counters on."""

import json
import subprocess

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


FAULT = "env -u PERFCTR_RUN -u CUDA_INJECTION64_PATH {0} tiny faulting 1 >/dev/null 2>&1"


@pytest.mark.parametrize(
    ("script", "calls"),
    [
        ("sleep 2; {work}", 200),
        ("{work} >/dev/null; {fault}; sleep 1; {work}", 200),
        ("(sleep 2; {fault}; sleep 1; {0} tiny inside 1 >/dev/null) & {work}; wait", 4000),
    ],
    ids=["before the run", "between two programs", "beside the program"],
)
def test_flops_are_right_after_a_fault(card, kernels, right, script, calls):
    subprocess.run(FAULT.format(kernels), shell=True)
    work = f"{kernels} fma inside {calls}"
    command = script.format(kernels, work=work, fault=FAULT.format(kernels))
    run = card.measure("-g FLOPS_DP", "sh", "-c", command)
    truth = json.loads(run.stdout)["flops"] * script.count("{work}")
    right("flops", run["fma"]["dp_flops"], truth, width=0.05 if calls == 200 else 0.3)


def test_a_timeline_is_right_after_a_fault(card, kernels):
    def counted():
        run = card.measure("-g sm__inst_executed.sum -t 100ms", kernels, "fma", "inside", 200)
        return run["total"]["sm__inst_executed.sum"].value

    truth = counted()
    subprocess.run(FAULT.format(kernels), shell=True)
    assert counted() == pytest.approx(truth, rel=0.01)
