"""Letting go of CUPTI, forced as often as can be, beside all that it could harm."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import PERFCTR, TESTS, compile_program

import perfctr

pytestmark = pytest.mark.gpu
RESTLESS = {"PERFCTR_RESTLESS": "1", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
SECONDS = 25
IN_C = ("alone", "launches", "busy", "allocates", "captures", "graphs", "waits")
# Different host IDs let two ranks share a card.
RANK = """MASTER_ADDR=127.0.0.1 MASTER_PORT=29517 WORLD_SIZE=2 RANK={0} NCCL_HOSTID=host{0}
    NCCL_SOCKET_IFNAME=lo NCCL_P2P_DISABLE=1 NCCL_SHM_DISABLE=1 NCCL_IB_DISABLE=1"""


@pytest.fixture(scope="module")
def probes(tmp_path_factory):
    target = tmp_path_factory.mktemp("cuda") / "probes"
    return compile_program(TESTS / "gpu/probes.cu", target, "-arch=native", compiler="nvcc")


def test_code_that_first_runs_after_a_rest_is_counted(card, probes, right):
    run, steps = card.measure("-g ROOFLINE --rest", probes, "late", 1, **RESTLESS), 400 * 2**28
    assert run.result.rests >= 10
    right("FMAs", run["fmas"]["dp_flops"], 2 * steps)
    right("FMAs and adds", run["both"]["dp_flops"], 3 * steps, width=0.15)
    right("a graph", run["graph"]["sp_flops"], 2 * steps)


def test_no_program_is_harmed(card, probes):
    pytest.importorskip("torch"), pytest.importorskip("jax")
    script = [sys.executable, TESTS / "gpu/probed.py"]
    programs = {name: [probes, name] for name in IN_C}
    programs |= {name: [*script, name] for name in ("torch", "compiled", "jax")}
    programs |= {f"rank{n}": ["env", *RANK.format(n).split(), *script, "nccl"] for n in (0, 1)}

    def run(name, group):
        output, began = card.folder / f"{name}-{group}.json", time.monotonic()
        seconds = SECONDS * (1 if name in IN_C else 0.5)
        command = [*PERFCTR, "-g", group, "-m", "--rest", "-o", output]
        command += [*programs[name], str(seconds)]
        settings = {"env": card.environment | RESTLESS, "capture_output": True, "text": True}
        done = subprocess.run(command, timeout=4 * SECONDS, **settings)
        rests = perfctr.load(output).rests if output.exists() else 0
        took, said = time.monotonic() - began, done.stderr[-1500:] * bool(done.returncode)
        print(f"\n  {name}, {group}: status {done.returncode}, {rests} rests, {took:.0f} s {said}")
        return done.returncode, rests

    groups = ["TIME", "FLOPS_SP"] * len(programs)
    with ThreadPoolExecutor(len(programs)) as pool:
        statuses, rests = zip(*pool.map(run, programs, groups), strict=True)
    assert not any(statuses)
    assert sum(rests) >= 2000


def test_a_graph_that_was_traced_in_a_block_still_runs_after_it(card):
    pytest.importorskip("torch")
    code = """
        import torch, perfctr
        x = torch.zeros(1024, device="cuda").add_(0)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            for _ in range(50): x.add_(1)
        for group in "TIME", "MEM", "TIME":
            with perfctr.measure(group):
                for _ in range(2000): graph.replay(); torch.cuda.synchronize()
            for _ in range(10): graph.replay(); x.mul_(1)
        assert x[0].item() == 3 * 2010 * 50
    """
    subprocess.run(card.script(code), env=card.environment, check=True)


TURNS = """
    import json, torch, perfctr
    x, seen = torch.ones(2**26, dtype=torch.float64, device="cuda"), []
    def work():
        for _ in range(20): x.mul_(1.0001)
        torch.cuda.synchronize()
    for turn in "mpmpm":
        if turn == "m":
            with perfctr.measure("FLOPS_DP", kernels=True) as run: work()
            total, kernels = run.result["total"], run.result.kernels("total")
            seen.append([total["dp_flops"].value, len(kernels), run.result.warnings])
        else:
            with torch.profiler.profile() as profile: work()
            seen.append(sum(e.count for e in profile.key_averages() if "elementwise" in e.key))
    print(json.dumps(seen))
"""


def test_measure_and_torch_profiler_take_turns(card):
    pytest.importorskip("torch")
    printed = subprocess.check_output(card.script(TURNS), env=card.environment, text=True)
    seen = json.loads(printed.splitlines()[-1])
    print(seen)
    assert seen[1::2] == [20, 20]
    assert seen[::2] == [[pytest.approx(20 * 2**26, rel=0.01), 1, []]] * 3
