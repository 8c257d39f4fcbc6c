"""Programs with no markers of ours, and jobs of several ranks."""

import shutil
import subprocess
import sys

import pytest
from support import PERFCTR, TESTS, compile_program, mpirun

import perfctr

pytestmark = pytest.mark.gpu
THREADS, ROUNDS = 256 * 2**16, 40
FLOPS = {"solver::horner<1000>": 2000, "solver::horner<100>": 200, "shift": 1}


@pytest.fixture(scope="module")
def unmarked(tmp_path_factory):
    """With nvcc's default, a statically linked runtime."""
    target = tmp_path_factory.mktemp("cuda") / "unmarked"
    subprocess.run(
        ["nvcc", "-O2", "-arch=native", TESTS / "gpu/unmarked.cu", "-o", target], check=True
    )
    return target


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ("--replay", "reset"),
        ("", "reset"),
        ("--replay", "contexts"),
        ("--replay --profile-from-start off", "profiler"),
    ],
)
def test_each_kernel_s_flops_up_to_a_device_reset(card, unmarked, options, mode):
    result = card.measure(f"-g FLOPS_DP {options}", unmarked, mode, marked=False).result
    print(f"\n{result}" if not options else "")
    for name, each in FLOPS.items():
        flops = result[name]["dp_flops"]
        assert result[name].calls == ROUNDS
        error = flops.error or 0  # in a run of 55 ms, the least kernel is lost among the others
        assert abs(flops.value - ROUNDS * THREADS * each) <= error
        assert error <= 0.02 * result["total"]["dp_flops"].value
        assert result[name]["dp_flops"].quality == ("exact" if options else "estimated")
    truth = ROUNDS * THREADS * sum(FLOPS.values())
    assert result["total"]["dp_flops"].value == pytest.approx(truth, rel=0 if options else 0.01)
    assert result.kernels("total")[0].name == "solver::horner<1000>"
    assert not result.warnings


@pytest.mark.parametrize(
    ("options", "mode"),
    [
        ("--counting windows", "peer"),
        ("--replay", "peer"),
        ("--counting windows --peer-kernel waiter", "waiter"),
    ],
)
def test_a_kernel_that_waits_is_never_waited_for(card, unmarked, options, mode):
    result = card.measure(f"-g FLOPS_DP,MEM {options}", unmarked, mode, marked=False).result
    assert result["shift"]["dp_vector_flops"].value == 15 * THREADS
    assert "peer" in result["nccl_like" if mode == "peer" else mode]["dram_bytes"].reason


@pytest.mark.skipif(not shutil.which("mpicxx"), reason="needs MPI")
def test_two_mpi_ranks_on_one_gpu(card, tmp_path, within):
    program = compile_program(
        TESTS / "gpu/ranks.cu", tmp_path / "ranks", "-arch=native", "-ccbin=mpicxx", compiler="nvcc"
    )
    inside = card.measure("-g FLOPS_DP,ENERGY", *mpirun(2), program).result
    command = [*mpirun(2), *PERFCTR, "-g", "FLOPS_DP,ENERGY", "-m", "-o", "r.%r.json", program]
    subprocess.run(command, env=card.environment, cwd=tmp_path, check=True)
    outside = perfctr.merge([perfctr.load(tmp_path / f"r.{rank}.json") for rank in (0, 1)])
    for result in (inside, outside):
        solve = result.spread("solve")
        assert solve["dp_vector_flops"].count == 2
        within("flops of both", solve["dp_vector_flops"].sum, 2 * 500 * 8192 * 256 * 20_000, 0.01)
        within("energy of both", solve["energy"].sum, solve["energy"].max.value, 0.1)


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs MPI")
def test_a_rank_that_is_late_on_the_host_is_named(card):
    pytest.importorskip("cupy")
    pytest.importorskip("mpi4py")
    program = sys.executable, TESTS / "gpu/straggler.py"
    result = card.measure("-g ROOFLINE,ENERGY --comm", *mpirun(4), *program).result
    assert (result.straggler.rank, result.straggler.region) == (3, "prefetch")
