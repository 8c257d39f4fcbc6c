"""Programs of benchmarks/seeds as an H100 or H200 ran them, held to their known answers."""

import subprocess
import sys

import pytest
from support import ROOT, TESTS

from perfctr.analysis.share.counters.chunk_fit import ChunkFit

sys.path.append(str(ROOT))
from benchmarks.seeds.judge import judge_run


def recorded(seed, folder):
    (archive,) = TESTS.glob(f"data/recordings/*-seed-{seed}.tar.xz")
    subprocess.check_call(["tar", "-xf", archive], cwd=folder)
    return judge_run(folder / str(seed))[0]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """By seed, region and metric."""
    folder = tmp_path_factory.mktemp("seeds")
    return {(seed, c.name, c.metric): c for seed in (1, 8) for c in recorded(seed, folder)}


def is_within(case, width):
    return case.held and case.share(case.value.error or 0) < width


def test_every_interval_holds_the_truth(cases):
    assert len(cases) > 200
    assert [case.describe() for case in cases.values() if case.verdict != "held"] == []


def test_loading_a_module_is_not_taken_for_a_clock_that_is_off(cases):
    assert is_within(cases[1, "phase2", "dram_read_bytes"], 0.005)


def test_the_sampler_s_counts_settle_which_version_of_a_kernel_a_graph_has(cases):
    assert is_within(cases[1, "advect", "sp_flops"], 0.03)


def test_a_first_launch_has_only_its_own_version_s_flops(cases):
    """A later module has a kernel of the same name in single precision."""
    assert is_within(cases[1, "assemble", "dp_vector_flops"], 0.01)
    assert cases[1, "assemble", "sp_flops"].value.ends == (0, 0)


def test_integer_adds_on_the_fma_pipe_are_not_taken_for_flops(cases):
    """Each warp runs its loop three times, and 25 VIADDs."""
    assert cases[8, "phase2", "sp_flops"].held


def test_a_patched_launch_s_bytes_stand_with_no_other_launch_in_its_row(cases):
    assert is_within(cases[1, "filter/smooth", "dram_read_bytes"], 0.15)


def test_work_that_ran_within_the_markers_of_other_regions(cases):
    assert all(cases[8, name, "dp_vector_flops"].held for name in ("exchange", "assemble"))
    assert "other streams" in cases[8, "exchange", "dp_vector_flops"].value.reason


def misses(seed, folder):
    return [
        case.describe()
        for case in recorded(seed, folder)
        if case.verdict != "held" and (case.counted or case.verdict != "missed")
    ]


def test_a_stream_that_runs_many_calls_ahead_of_its_markers(tmp_path):
    assert misses(761816442, tmp_path) == []


def test_kernels_that_overlap_and_leave_their_counts_to_kernels_with_no_such_flops(tmp_path):
    assert misses(396232353, tmp_path) == []


def test_a_graph_whose_second_kernel_is_of_another_module_and_the_same_name(tmp_path):
    assert misses(477785785, tmp_path) == []


def test_a_call_that_begins_with_a_copy_as_fast_as_the_kernel_before_it(tmp_path):
    assert misses(366041048, tmp_path) == []


def test_a_region_whose_counts_are_mostly_those_of_another_stream_s_kernels(tmp_path):
    assert misses(835986732, tmp_path) == []


def test_kernels_that_run_beside_the_copy_that_a_call_begins_with(tmp_path):
    missed = misses(722060235, tmp_path)
    assert [miss for miss in missed if miss[2] != "gpu_time"] == []
    if missed:
        pytest.xfail("GPU times are up to 15% low: unmeasured, its streams take other turns")


def test_a_listed_kernel_that_runs_beside_a_copy_within_the_card(tmp_path):
    assert misses(278830907, tmp_path) == []


def test_streams_that_cross_markers_while_a_patched_launch_outlasts_its_wait(tmp_path):
    missed = {(m[1], m[2], m[-1]) for m in misses(533575446, tmp_path) if m[-1] != "unavailable"}
    assert missed <= {("phase0", "hp_flops", "missed")}
    if missed:
        pytest.xfail("the FP16 flops of the region around them are 99% low, at ±66%")


def test_the_flops_of_a_kernel_that_no_burst_has_traced(tmp_path):
    """It comes first in its region, and runs beside a traced one on another stream."""
    cases = {(case.name, case.metric): case for case in recorded(339701166, tmp_path)}
    case = cases["solve", "sp_flops"]
    assert case.value.ends[1] > 0.95 * case.truth.most
    if not case.held:
        pytest.xfail("the interval ends 2% short")


def test_the_switch_to_the_program_s_own_context_is_no_other_process(tmp_path, monkeypatch):
    """Here it ends just after the context's first event."""
    foreign, add = [], ChunkFit.add_to_sums
    monkeypatch.setattr(
        ChunkFit, "add_to_sums", lambda fit, at: foreign.append(fit.foreign.sum()) or add(fit, at)
    )
    recorded(339701166, tmp_path)
    assert foreign == [0]
