"""What the paths through real machine code allow, and how counted launches narrow that."""

import io
import shutil
import struct
import subprocess

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from pytest import approx
from support import TESTS

from perfctr.analysis.probe.bounds import Seen
from perfctr.analysis.probe.code import Cubins
from perfctr.analysis.probe.factors import kernel_factor
from perfctr.analysis.probe.flows import Flows, Member
from perfctr.analysis.probe.mix import Traced, mixed_factor
from perfctr.analysis.probe.pipes import WARP, Kernel, Mix, Pipe
from perfctr.analysis.state.samples import ALL_GROUPS, REPLICATES
from perfctr.groups.sampler import ISSUE, chip_table

pytestmark = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
TABLE = chip_table("GH100")
ROWS = [row.name for row in TABLE.instructions]
FP64, FMA = Pipe(TABLE, "fp64"), Pipe(TABLE, "fma")
ADDS, FMAS = 16, 32  # flops for each cycle of the FP64 pipe


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("paths")
    for linked in (False, True):
        flags = "-std=c++17", "-arch=sm_90", f"-rdc={str(linked).lower()}", "-cubin"
        cubin = folder / f"{linked:016x}.cubin"
        subprocess.check_call(["nvcc", *flags, TESTS / "programs/paths.cu", "-o", cubin])
    return folder


@pytest.fixture(scope="module")
def code(folder):
    return lambda symbol, linked=False: Cubins(folder, TABLE).versions(symbol, [])[linked]


def counted(others=200, lanes=WARP, **kinds):
    """One warp's launch."""
    warps = np.array([*(kinds.get(name, 0) for name in ROWS), others], np.float64)
    return Mix(warps, warps * lanes, started=1)


def sampled(lanes=WARP, per_launch=None, **counts):
    """To within 0.5%. The `counts` are for one count of the pipe at hand."""
    ends = {name: (0.995 * count, 1.005 * count) for name, count in counts.items()}
    return Seen(lanes, 0, ends, per_launch and (0.995 * per_launch, 1.005 * per_launch))


def any_flow(code):
    flows = Flows([Member([code.paths])], np.append(FP64.costs, 0), np.empty((0, len(ROWS) + 1)))
    flows.limit_active_share((0, 1))
    return flows.ends(WARP * FP64.feeds[:, -1] @ flows.warps[:-1])


def flops(pipe, code, mixes=(), seen=None, own=True):
    """The least, the likely and the most for each count, of the pipe's first family."""
    kernel = Kernel([code], [*mixes], [*mixes] * own)
    factor, at = kernel_factor(pipe, kernel, seen or Seen()), len(pipe.counters)
    return factor.ends()[0][at], factor.value[at], factor.ends()[1][at]


def test_one_block_settles_its_mix_with_no_counted_launch(code):
    assert flops(FP64, code("stencil")) == approx([(ADDS + FMAS) / 2] * 3)


def test_a_bounds_check_does_not_widen_a_counted_kernel_s_interval(code):
    own = code("saxpy")
    mix = Mix(warps := own.paths.counts.sum(axis=0), warps * WARP, started=1)
    mix.threads[-1] -= WARP  # the exit that no thread takes
    count = warps[:-1] @ FMA.costs
    seen = sampled(WARP * (1 - 1 / warps.sum()), issue=warps.sum() / count)
    low, value, high = flops(FMA, own, [mix], seen)
    assert 0.99 * value < low <= high < 1.01 * value
    low, likely, high = flops(FMA, own, seen=seen)
    assert low <= value <= high and likely == approx(value, rel=0.1)


def test_one_counted_launch_says_nothing_of_another_path(code):
    seen = sampled(per_launch=2048, issue=1224 / 2048)
    low, value, high = flops(FP64, code("either"), [counted(DFMA=1024)], seen)
    assert (low, value) == approx((ADDS, FMAS), rel=0.002) and high < 1.02 * FMAS


def test_random_draws_narrow_the_interval_of_their_own_region_only(code):
    mixes = [counted(DFMA=1024) for _ in range(61)]
    assert flops(FP64, code("either"), mixes)[0] == approx(FMAS - 0.05 * ADDS, rel=0.002)
    assert flops(FP64, code("either"), mixes, own=False)[0] == approx(ADDS)


def test_lanes_that_fall_idle_after_the_counted_launch(code):
    """Half of the lanes go on to other work, so that the pipe's share falls too."""
    seen = sampled(16.5, per_launch=2048, issue=3300 / 2048)
    low, _, high = flops(FP64, code("split"), [counted(DFMA=1024)], seen)
    assert low <= FMAS * 16.5 / WARP <= high


def test_a_slow_path_runs_at_most_once_for_each_division(code):
    own = code("divide")
    first = own.paths.counts[own.paths.counts[:, :-1] @ FP64.costs > 0][0]
    low, value, _ = flops(FP64, own, [Mix(first, first * WARP)])
    assert own.paths.by_blocks(WARP * FP64.feeds, FP64.costs)[0][-1] < 0.6 * value < low < value


def test_a_launch_of_other_code_under_the_same_name_is_no_evidence(code):
    assert flops(FP64, code("split"), [counted(DADD=1024)], own=False)[1] == approx(FMAS)


def test_a_product_in_a_called_function_is_the_kernel_s(code):
    tensor = Pipe(TABLE, "tensor")
    factor = kernel_factor(tensor, Kernel([code("task", linked=True)]), Seen())
    assert (factor.value.sum(), factor.error.sum()) == approx((2048 / 3, 0))
    assert tensor.ceiling(Kernel([code("stencil")])) == 0


def test_an_assertion_does_no_flops(code):
    assert flops(FP64, code("checked"))[2] == approx(ADDS)


def test_a_bounds_check_alone_masks_no_thread_that_goes_on(code):
    diverging = [name for name in ("stencil", "saxpy", "split", "either") if code(name).may_diverge]
    assert diverging == ["split", "either"]


@pytest.mark.parametrize("counts", [{}, {ISSUE: 5 / 4}])
def test_flops_under_a_predicate_may_have_all_the_idle_lanes(code, counts):
    """Of the loop's five instructions, one is off. That is the add or the FMA."""
    low, _, high = flops(FP64, code("guarded"), seen=sampled(0.8 * WARP, **counts))
    assert round(low, 9) <= ADDS / 2 < FMAS / 2 <= high


@pytest.mark.parametrize(("off", "other_way"), [("DADD", ADDS / 2), ("DFMA", FMAS / 2)])
def test_one_counted_launch_says_nothing_of_another_predicate(code, off, other_way):
    mix = counted(others=3072, DADD=1024, DFMA=1024)
    mix.threads[ROWS.index(off)] = 0
    low, value, high = flops(FP64, code("guarded"), [mix], sampled(0.8 * WARP, issue=5 / 4))
    assert value == approx((ADDS + FMAS) / 2 - other_way) and low <= other_way <= high


def test_a_switch_s_edges_do_not_grow_with_the_square_of_its_cases(code):
    paths = code("interpreter").paths
    assert len(paths._edges) < 4 * len(paths.counts)
    assert any_flow(code("interpreter")) == approx((ADDS, FMAS))


def test_a_function_that_is_called_by_name_may_be_called_by_pointer_too(code):
    assert any_flow(code("by_name_and_pointer")) == approx((ADDS, FMAS))


def test_one_pipe_s_count_tells_two_kernels_apart_on_another(code):
    """Neither was counted or traced. Only the stencil uses the FP64 pipe, and it has no FP32."""
    stencil, saxpy = (code(name).paths.counts.sum(axis=0) for name in ("stencil", "saxpy"))
    both = 3 * stencil + saxpy
    count, truth = both[:-1] @ FMA.costs, 2 * WARP
    lanes = WARP * (1 - 4 / both.sum())  # each has an exit that no thread takes
    seen = sampled(lanes, issue=both.sum() / count, fp64=both[:-1] @ FP64.costs / count)
    untraced = Traced(0, np.zeros((ALL_GROUPS, 2)), np.zeros((2, REPLICATES)))
    kernels, at = [Kernel([code("stencil")]), Kernel([code("saxpy")])], len(FMA.counters)
    low, high = (end[at] * count for end in mixed_factor(FMA, kernels, seen, untraced, 1).ends())
    without = mixed_factor(FMA, kernels, Seen(lanes), untraced, 1).ends()[1][at] * count
    assert low <= truth <= high < 1.5 * truth < without / 2


def test_a_small_kernel_of_unknown_code_leaves_the_main_one_its_lower_bound(code):
    main = Kernel([code("search_and_multiply")], [counted(others=330, FFMA=6400, IMAD=10)])
    weights = np.zeros((ALL_GROUPS, 2))
    weights[0] = 0.99, 0.01
    traced, at = Traced(1, weights, np.zeros((2, REPLICATES))), len(FMA.counters)
    low, without = (
        mixed_factor(FMA, [main, Kernel()], seen, traced, 1).ends()[0][at]
        for seen in (sampled(issue=1.06), Seen())
    )
    assert without < 0.1 * 2 * WARP and 0.9 * 2 * WARP < low < 0.99 * 2 * WARP


def test_work_with_no_kernel_has_no_flops_if_it_looks_like_a_copy():
    untraced = Traced(0, np.zeros((ALL_GROUPS, 0)), np.zeros((0, REPLICATES)))
    copy, other = (mixed_factor(FMA, [], sampled(issue=n), untraced, 1) for n in (8.5, 1.2))
    assert not copy.ends()[1].any() and other.ends()[1].any()


def test_a_called_function_whose_size_is_damaged_may_have_any_mix(folder, tmp_path):
    raw = bytearray((folder / f"{1:016x}.cubin").read_bytes())
    elf = ELFFile(io.BytesIO(raw))
    at = next(at for at, own in enumerate(elf.iter_sections()) if ".text._Z7product" in own.name)
    struct.pack_into("<Q", raw, elf["e_shoff"] + at * elf["e_shentsize"] + 32, 1 << 50)  # sh_size
    (tmp_path / f"{1:016x}.cubin").write_bytes(raw)
    assert Cubins(tmp_path, TABLE).versions("task", [])[1].called is None
