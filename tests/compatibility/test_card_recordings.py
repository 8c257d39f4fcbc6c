"""Recordings of the tests in tests/gpu, held to the truths that those had on the same card."""

from collections import Counter

import pytest
from pytest import approx
from support import covers, kernels_of

import perfctr
from perfctr.insight.replay.network import unlimited
from perfctr.insight.replay.predict import predict_job
from perfctr.insight.roofline.shares import ROOFS
from perfctr.report import idle, verdicts

pytestmark = pytest.mark.soak
BF16 = "sm__ops_path_tensor_src_bf16_dst_fp32.sum"


@pytest.mark.parametrize(
    ("name", "busy", "longest", "seconds"),
    [
        ("h200-generate-traced", 0.1019142, "nvjet_sm90_tst_8x64_64x16_2x1_v_bz_TNN", 0.02025711),
        ("h100-graph-traced", 1.047081, "fmha_cutlassB_bf16_aligned_64x64_k64", 0.1019387),
    ],
)
def test_traced_times_are_torch_profiler_s(from_card, name, busy, longest, seconds):
    result, times = from_card(name), Counter()
    for kernel in kernels_of(result):
        times[kernel.name.partition("/")[2]] += kernel["gpu_time"].value
    ((first, ours),) = times.most_common(1)
    assert first.startswith(longest)
    assert ours == approx(seconds, rel=0.01)
    assert result["loop"]["gpu_busy_time"].value == approx(busy, rel=0.005)


def test_idle_time_that_tracing_may_have_added_is_not_put_down_to_the_program(from_card):
    result = from_card("h200-generate-traced")
    time, waited = (result["loop"][key] for key in ("gpu_time", "gpu_idle_time"))
    ours = time.value - time.ends[0] - (time.ends[1] - time.value)
    assert ours > 0.1 * waited.value
    assert waited.ends[0] <= waited.value - ours
    assert result["loop"]["wall_time"].ends[0] <= result["loop"]["wall_time"].value - 0.99 * ours
    longest = result["loop"].idle[0].seconds
    assert longest.ends[0] <= max(longest.value - 0.99 * ours, 0)


def test_nor_does_it_count_as_a_gain(from_card):
    found = verdicts.ranked(from_card("h200-tutorial-workloads"))
    (tiny,) = (own for own in found if own.bound == "launches")
    waited = tiny.region["gpu_idle_time"].value
    assert waited - tiny.region["gpu_time"].error < tiny.gain < 0.95 * waited


def test_slices_find_that_generation_keeps_the_gpu_12_percent_busy(from_card):
    result = from_card("h100-generate-sliced")
    busy = result["loop"]["gpu_busy_time"]
    assert busy.value == approx(0.3166746, rel=0.02)  # by torch.profiler
    assert covers(busy, 0.3166746, width=0.6)
    assert idle.render(result).startswith("The GPU was busy for 12%")


def test_regions_on_overlapping_streams_get_the_time_of_their_own_work(from_card):
    traced, sliced = from_card("h100-streams-traced"), from_card("h100-streams-sliced")
    for name in ("in", "compute", "out"):
        own = sum(kernel["gpu_time"].value for kernel in traced.kernels(name))
        assert traced[name]["gpu_busy_time"].value == approx(own, rel=0.01)
        assert sliced[name]["gpu_busy_time"].value == approx(own, rel=0.02)
        assert covers(sliced[name]["gpu_busy_time"], own, width=0.05)
        assert all((sliced[name].number(key) or 0) <= 100 for key in ROOFS)
    step = traced["step"]
    parts = step["gpu_busy_time"].value + step["gpu_idle_time"].value
    assert parts == approx(step["gpu_time"].value, rel=0.001)


def test_a_resnet_s_planted_costs(from_card):
    loop = from_card("h100-resnet-ops")["loop"]
    first = loop.idle[0]
    assert (first.cause, first.call) == ("host", "cuStreamSynchronize (aten::_local_scalar_dense)")
    assert first.seconds.value == approx(60 * 0.015, rel=0.05)
    assert loop["pageable_copy_time"].value > 60 * 77e6 / 50e9


def test_a_llama_s_kernels_lie_under_operators_and_modules(from_card):
    kernels = kernels_of(from_card("h100-llama-ops"))
    named = [own for kernel in kernels for own in kernel.operators if own.name]
    assert sum(own.seconds for own in named) > 0.99 * sum(k["gpu_time"].value for k in kernels)
    assert {own.backward for own in named if ".mlp" in (own.module or "")} == {False, True}


def test_emit_nvtx_s_ranges(from_card):
    product = from_card("h100-emit-nvtx")["aten::mm"]
    assert product.calls == 200
    assert product["tensor_flops"].value == approx(200 * 2 * 4096**3, rel=0.001)


def test_limits_of_occupancy(from_card):
    kernels = from_card("h100-occupancy").kernels("step")
    assert {kernel.name: kernel.shapes[0].occupancy.limit for kernel in kernels} == {
        "step/many_registers": "registers",
        "step/much_shared": "shared memory",
        "step/polynomial": "grid",
    }


@pytest.mark.parametrize(
    ("name", "file", "line"),
    [("h100-cuda-lines", "shapes.cu", 21), ("h100-triton-lines", "program.py", 11)],
)
def test_the_slow_line_comes_first(from_card, name, file, line):
    first = from_card(name).lines[0]
    assert (first.file.rpartition("/")[2], first.line) == (file, line)
    assert first.share > 0.9


def test_the_time_that_the_pc_sampler_takes_to_start_is_not_exact(from_card):
    """`start` has one launch of the kernel that `step` has 1,000 of."""
    result = from_card("h100-cuda-lines")
    first, later = result["start"]["gpu_time"], result["step"]["gpu_time"]
    assert first.ends[0] <= later.value / 1000 and "--lines" in first.reason
    assert later.quality == "exact"


def test_the_trace_s_own_instructions_are_not_taken_for_idle_threads(from_card):
    """1,000 launches of one warp with one FMA, most of them traced."""
    assert from_card("h100-tiny-kernels")["tiny"]["dp_flops"].value == approx(64_000, rel=0.005)


def test_a_patched_launch_moves_no_counts_to_its_neighbours(from_card):
    assert from_card("h100-triad")["triad"]["dp_flops"].value == approx(50 * 2**28, rel=0.0005)


def test_a_marker_on_each_layer(from_card):
    """The truths are from --replay. Layers wait for the host, and their bytes miss the 2%."""
    result = from_card("h100-layers")
    for name, flops, moved, tolerance in (
        ("step", 5.490621e14, 6.491415e12, 0.005),
        ("forward", 1.813404e14, 1.645267e12, 0.005),
        ("model.layers.0.self_attn", 6.555999e12, 6.184963e10, 0.02),
        ("model.layers.0.mlp", 1.097105e13, 4.402411e10, 0.06),
    ):
        assert result[name][BF16].value == approx(flops, rel=0.02)
        assert covers(result[name][BF16], flops, width=0.03)
        assert result[name]["dram_bytes"].value == approx(moved, rel=tolerance)
        assert covers(result[name]["dram_bytes"], moved, width=0.08)


def test_distributed_data_parallel_sends_its_gradients(from_card):
    ranks = from_card("h100-ddp").per_rank
    assert [rank["comm_sent_bytes"].value for rank in ranks] == [20 * 4 * 4 * 2**20] * 2
    assert all(rank["nccl_bus_bandwidth"].value > 0 for rank in ranks)


@pytest.mark.parametrize(("here", "there"), [("H100", "H200"), ("H200", "H100")])
def test_the_halo_example_s_time_on_the_other_card(from_card, here, there):
    """`mpirun -n 1 halo 1500 16384`."""
    result, network = from_card(f"{here.lower()}-halo"), unlimited("none")
    truth = predict_job(from_card(f"{there.lower()}-halo"), network).values["measured_time"].value
    job = predict_job(result, network, perfctr.predict(result, there)).values["job_time"]
    assert job.value == approx(truth, rel=0.1)
    assert covers(job, truth, width=0.3)


def test_a_wall_time_that_counting_left_uncertain_says_why(from_card):
    result = from_card("h100-triad")
    assert "made the host wait" in result["triad"]["wall_time"].reason
    assert result["all"]["wall_time"].reason is None


def test_a_run_too_short_to_align_the_clocks_has_intervals_that_allow_for_it(from_card):
    """`unmarked reset`, which is 40 rounds of three kernels in 55 ms."""
    result, threads = from_card("h200-short-loop"), 40 * 2**24
    for name, flops, width in (("<1000>", 2000, 0.005), ("<100>", 200, 0.04)):
        assert covers(result[f"solver::horner{name}"]["dp_flops"], threads * flops, width=width)


def test_work_that_lies_unevenly_in_its_calls_is_not_taken_for_a_clock_that_is_off(from_card):
    """`models.py train` on a slow host, with the cubins left out. The truths are from --replay."""
    result = from_card("h200-host-bound-training")
    truths = {"forward": 1.509315e12, "backward": 3.114288e12, "optimizer": 1.617046e12}
    for name, truth in truths.items():
        assert result[name]["dram_bytes"].value == approx(truth, rel=0.01)
        assert covers(result[name]["dram_bytes"], truth, width=0.02)


def test_a_region_gets_no_more_of_a_shared_sample_than_it_holds(from_card):
    """`kernels triad,fma around 12`. The triad's last sample has 5 us of the other's region."""
    flops = from_card("h200-twelve-calls")["triad"]["dp_flops"]
    assert flops.value == approx(12 * 2 * 2**27, rel=1e-4)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="its paths allow 13% fewer flops")
def test_the_width_of_a_dot_product_s_flops(from_card):
    assert covers(from_card("h200-drifting-solver")["dot"]["dp_flops"], 1.949536e11, width=0.06)


def test_a_solver_s_short_regions_on_a_card_whose_clock_drifts(from_card):
    """`solver 2 20`, in which the events gain 2.5 us on the samples."""
    result = from_card("h200-drifting-solver")
    truths = {"spmv": 2.097152e11, "dot": 1.949536e11, "axpy": 1.677722e11, "xpay": 8.388608e10}
    for name, truth in truths.items():
        assert result[name]["dp_flops"].value == approx(truth, rel=0.02)
        assert covers(result[name]["dp_flops"], truth, width=0.15 if name == "dot" else 0.06)


def test_steps_of_a_millisecond_of_which_some_wait_for_the_host(from_card):
    """Four layers in NVTX ranges."""
    result, product = from_card("h200-short-steps"), 400 * 2 * 4096 * 2048**2
    for name, products in (("forward", 4), ("backward", 7)):
        assert result[name]["tensor_flops"].value == approx(products * product, rel=0.015)
        assert covers(result[name]["tensor_flops"], products * product, width=0.03)


def test_work_that_crowds_into_the_end_of_a_call_stays_in_it(from_card):
    """`models.py compiled`, with the cubins left out. The truths are from --replay."""
    result = from_card("h200-compiled")
    for name, truth in (("forward", 6.492379e11), ("backward", 1.709429e12)):
        assert result[name]["dram_bytes"].value == approx(truth, rel=0.005)
        assert covers(result[name]["dram_bytes"], truth, width=0.015)
