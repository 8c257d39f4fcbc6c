"""Each group against a kernel with a known answer, or against ncu."""

import csv
import json
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.gpu
N, CALLS = 2**27, 30


def measure(card, kernels, groups, names):
    run = card.measure(f"-g {groups}", kernels, names, "inside", CALLS)
    truths = map(json.loads, run.stdout.splitlines())
    return run.result, {truth["kernel"]: truth for truth in truths}


def test_single_and_half_precision(card, kernels, within):
    result, truth = measure(card, kernels, "FLOPS_SP,FLOPS_HP", "fma32,fma16")
    within("FP32", result["fma32"]["sp_flops"], truth["fma32"]["flops"], 0.005)
    within("FP16", result["fma16"]["hp_flops"], truth["fma16"]["flops"], 0.005)
    within("FP32 share of peak", result["fma32"]["sp_of_peak"], 95, 0.05)


def test_loads_shared_memory_and_divergence(card, kernels, within):
    result, truth = measure(card, kernels, "L1,DATA,SHARED,DIVERGENCE", "triad,conflicts,quarter")
    triad, conflicts = result["triad"], result["conflicts"]
    within("L1 bytes", triad["l1_bytes"], 24 * N * CALLS, 0.001)
    assert triad["global_loads"].value == 2 * triad["global_stores"].value == 2 * N / 32 * CALLS
    assert triad["sectors_per_load"].value == 8
    within("conflicts", conflicts["shared_conflicts"], truth["conflicts"]["read"] / 128, 0.001)
    within("conflict share", conflicts["shared_conflict_share"], 50, 0.001)
    within("warp efficiency", result["quarter"]["warp_efficiency"], 25, 0.001)


def test_pcie(card, kernels, within):
    result, truth = measure(card, kernels, "PCIE", "upload")
    # The counter includes each packet's header, about 12 bytes in 256.
    within(
        "received", result["upload"]["pcie_read_bytes"], truth["upload"]["read"] * 268 / 256, 0.02
    )


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs ncu")
def test_l2_occupancy_and_stalls_against_ncu(card, kernels, within):
    names = {
        "l2_bytes": "lts__t_bytes.sum",
        "l2_hit_rate": "lts__t_sector_hit_rate.pct",
        "occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
        "ipc": "sm__inst_executed.avg.pct_of_peak_sustained_active",
        "stall_long_scoreboard": "smsp__warp_issue_stalled_long_scoreboard_per_warp_active.pct",
    }
    command = ["ncu", "--clock-control", "none", "--cache-control", "none", "--csv"]
    command += ["--print-units", "base", "--metrics", ",".join(names.values())]
    lines = subprocess.check_output([*command, kernels, "triad", "inside", "2"], text=True)
    rows = csv.DictReader(line for line in lines.splitlines() if line.startswith('"'))
    theirs = {row["Metric Name"]: float(row["Metric Value"].replace(",", "")) for row in rows}
    theirs["lts__t_bytes.sum"] *= CALLS
    theirs[names["ipc"]] *= 4 / 100  # the peak is 4, and ncu gives the IPC itself to only 0.01
    triad = measure(card, kernels, "L2,OCCUPANCY,STALLS", "triad")[0]["triad"]
    for key, name in names.items():
        within(key, triad[key], theirs[name], 0.02)
    stalls = sum(value.value for key, value in triad.metrics.items() if key.startswith("stall_"))
    assert stalls == pytest.approx(100, abs=2)


def test_matrix_products_by_type_and_the_roofline(card, within):
    pytest.importorskip("torch")
    code = """
        import torch
        torch.backends.cuda.matmul.allow_tf32 = True
        types = torch.bfloat16, torch.float16, torch.float32, torch.float64
        for name, kind in zip(["bf16", "fp16", "tf32", "fp64"], types):
            a = torch.randn(4096, 2048, device="cuda").to(kind)
            b = torch.randn(2048, 4096, device="cuda").to(kind)
            for _ in range(15):
                with region(name):
                    a @ b
        x = torch.ones(2**28, device="cuda").mul_(1.5)  # which loads the kernel
        for _ in range(15):
            with region("scale"):
                x.mul_(1.5)
    """
    result = card.python("-g ROOFLINE", code).result
    for name in ("bf16", "fp16", "tf32", "fp64"):
        within(name, result[name][f"tensor_{name}_flops"], 15 * 2 * 4096 * 4096 * 2048, 0.01)
        assert result[name]["tensor_flops"].value == result[name][f"tensor_{name}_flops"].value
    assert result["bf16"]["compute_of_peak"].value > result["bf16"]["memory_of_peak"].value
    within("FP32 flops", result["scale"]["sp_flops"], 15 * 2**28, 0.02)
    within("intensity", result["scale"]["arithmetic_intensity"], 1 / 8, 0.05)
    assert result["scale"]["memory_of_peak"].value > 80
