"""Estimates from one run against the truth, and perfctr.measure()."""

import json
import subprocess
import sys

import pytest
from support import ROOT, covers

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("layout", ["alternate", "grow", "random"])
def test_the_interval_holds_the_truth_for_calls_that_differ(card, kernels, within, layout):
    run = card.measure("-g FLOPS_DP", kernels, "fma", layout, 3000)
    flops, truth = run["fma"]["dp_flops"], json.loads(run.stdout)["flops"]
    assert not run.result.warnings
    within(f"flops ±{flops.error / truth:.0%}", flops, truth, flops.error / truth)
    assert covers(flops, truth)


@pytest.mark.parametrize("calls", [12, 300])
def test_a_marker_around_the_loop(card, kernels, unmeasured, within, calls):
    run = card.measure("-g FLOPS_DP,MEM", kernels, "triad,fma", "around", calls)
    for kernel in ("triad", "fma"):
        truth = unmeasured(kernel, "around", calls)
        assert run[kernel]["dp_flops"].value == truth["flops"]
        within(kernel, run[kernel]["dp_flop_rate"], truth["flops"] / truth["seconds"], 0.02)


def test_a_single_launch_keeps_its_count(card, kernels):
    run = card.measure("-g FLOPS_DP", kernels, "fma", "inside", 1)
    assert run["fma"]["dp_flops"].value == json.loads(run.stdout)["flops"]
    assert "--replay" in run["fma"]["dp_flop_rate"].reason


def test_a_training_loop_counts_the_same_with_markers_inside_it_and_around_it(card, within):
    pytest.importorskip("torch")
    steps, script = 250, [sys.executable, ROOT / "benchmarks/transformer.py"]
    group = "-g sm__ops_path_tensor_src_bf16_dst_fp32,MEM"
    inside = card.measure(group, *script, 100).result
    # Only now, as the card is faster until it has warmed up at its power limit.
    seconds = json.loads(subprocess.check_output([*script, str(steps)]))["seconds"]
    loop = card.measure(group, *script, steps, "around")["loop"]
    for key, tolerance in (
        ("sm__ops_path_tensor_src_bf16_dst_fp32.sum", 0.05),
        ("dram_bytes", 0.05),
    ):
        per_step = sum(region[key].value for region in inside) / 102
        within(
            f"{key} ±{loop[key].error / loop[key].value:.1%}",
            loop[key],
            per_step * steps,
            tolerance,
        )
    within("time", loop["gpu_time"], seconds, 0.02)


def test_measure_repeats_and_detaches(card, kernels):
    pytest.importorskip("torch")
    code = f"""
        import perfctr, subprocess, torch
        x = torch.ones(2**27, dtype=torch.float64, device="cuda")
        keys = {{"FLOPS_DP": "dp_flops", "MEM": "dram_read_bytes", "ENERGY": "energy"}}
        for group in [*keys] * 2:
            with perfctr.measure(group) as run:
                for _ in range(10):
                    with region("scale"):
                        x.mul_(1.5)
            print(run.result["scale"][keys[group]].value)
        other = [sys.executable, "-m", "perfctr", "-g", "MEM", "-o", "o.json", "{kernels}"]
        subprocess.run([*other, "tiny", "inside", "3"], check=True, stdout=subprocess.DEVNULL)
        with torch.profiler.profile() as profile:
            x.mul_(1.5)
            torch.cuda.synchronize()
        print(sum(event.device_type.name == "CUDA" for event in profile.events()))
    """
    output = subprocess.check_output(card.script(code), env=card.environment, cwd=card.folder)
    *values, traced = map(float, output.split())
    assert values[0::3] == [10 * 2**27] * 2
    assert values[1::3] == pytest.approx([10 * 2**30] * 2, rel=0.01)
    assert min(values[2::3]) > 0
    assert traced >= 1


@pytest.mark.parametrize("layout", ["inside", "around", "threads"])
def test_counts_stay_right_when_the_counters_are_released_and_taken_again(
    card, kernels, within, layout
):
    run = card.measure("-g ROOFLINE --overhead 0", kernels, "fma,triad", layout, 2000)
    for kernel, line in zip(("fma", "triad"), run.stdout.splitlines(), strict=True):
        within(kernel, run[kernel]["dp_flops"], json.loads(line)["flops"], 0)
    read, truth = run["triad"]["dram_read_bytes"], 16 * 2**27 * 2000
    # Overlapping calls differ in time, and two samples cannot show that their bytes do not.
    within("read", read, truth, read.error / truth if layout == "threads" else 0.02)


def test_released_counters_serve_another_process_and_leave_graphs_working(card, kernels, within):
    pytest.importorskip("torch")
    code = f"""
        import subprocess, torch
        x = torch.zeros(2**27, dtype=torch.float64, device="cuda")
        with region("before"):
            x.add_(1)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            x.add_(1)
        for _ in range(2000):
            with region("graph"):
                graph.replay()
                torch.cuda.synchronize()
        other = [sys.executable, "-m", "perfctr", "-g", "MEM", "-o", "o.json", "{kernels}"]
        ours = "PERFCTR_RUN", "PERFCTR_LIBRARY", "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"
        outside = {{k: v for k, v in os.environ.items() if k not in ours}}
        subprocess.run([*other, "tiny", "inside", "3"], check=True, env=outside)
        for _ in range(20):
            with region("after"):
                x.add_(1)
        assert (x == 2021).all()
    """
    run = card.python("-g FLOPS_DP,MEM --overhead 0", code)
    within("graph", run["graph"]["dram_read_bytes"], 2000 * 2**30, 0.02)
    assert run["after"]["dp_flops"].value == 20 * run["before"]["dp_flops"].value > 0
