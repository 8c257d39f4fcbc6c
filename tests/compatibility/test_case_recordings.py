"""Programs of tests/gpu/cases.cu and one in JAX as an H200 ran them, held to known answers."""

import pytest
from pytest import approx
from support import covers

WARPS = 32 * 4096 * 8  # of a region
STEPS = WARPS * 32 * 4096


def is_right(value, truth, width):
    return covers(value, truth, slack=0, width=width)


def test_halves_and_products_that_share_the_tensor_pipe(from_card):
    """One launch of the halves was patched, which cut the product before it off from the rest."""
    result = from_card("h200-halves")
    assert is_right(result["beside"]["tensor_flops"], WARPS * 1024 * 2 * 16 * 8 * 16, width=0.01)
    for name in ("alone", "graph", "beside"):
        assert is_right(result[name]["hp_flops"], 8 * STEPS, width=0.02)
    assert result["alone"]["tensor_flops"].value == result["graph"]["tensor_flops"].value == 0


def test_a_conversion_counts_as_one_fp16_addition(from_card):
    """That is what NVIDIA's counter gave by windows."""
    events = from_card("h200-conversions")["widen"].events
    adds = events["smsp__sass_thread_inst_executed_op_hadd_pred_on.sum"]
    assert is_right(adds, STEPS / 16, width=0.005)


@pytest.fixture
def windows(from_card):
    return from_card("h200-cache-windows")


@pytest.fixture
def cache(from_card, windows):
    """The continuous result, and the bytes and hit rates by windows on each kernel alone."""
    result = from_card("h200-cache")
    assert (result.gpus[0].counting, windows.gpus[0].counting) == ("continuous", "windows")
    truths = {
        name: (windows[name]["l2_bytes"].value, windows[name]["l2_hit_rate"].value)
        for name in ("cached", "streamed")
    }
    moved = sum(size for size, _ in truths.values())
    return result, truths | {"both": (moved, sum(a * b for a, b in truths.values()) / moved)}


def test_l2_s_continuous_counts_agree_with_windows(cache):
    result, truths = cache
    for name, (moved, hit_rate) in truths.items():
        assert result[name]["l2_bytes"].value == approx(moved, rel=0.002)
        assert is_right(result[name]["l2_bytes"], moved, width=0.05)
        assert result[name]["l2_hit_rate"].value == approx(hit_rate, abs=0.6)


def test_the_width_of_a_short_region_s_l2_bytes(cache):
    result, truths = cache
    assert covers(result["cached"]["l2_bytes"], truths["cached"][0], width=0.03)


def test_the_hit_rate_of_kernels_in_turn_is_theirs_alone_less_what_one_evicts(cache):
    """Each streamed launch evicts the other's 4 MiB, which then miss in both halves of L2. DRAM's
    reads show that. Windows cannot be the truth here, as they counted the hits of one launch."""
    result, _ = cache
    alone = [result["cached"], result["streamed"]]
    evicted = 100 * 2**22
    low, high = result["both"]["dram_read_bytes"].ends
    least, most = alone[1]["dram_read_bytes"].ends
    assert 0 < low - most < evicted < high - least
    hits = sum(own.events["lts__t_sectors_lookup_hit.sum"].value for own in alone)
    lookups = sum(own["l2_bytes"].value for own in alone) / 32
    assert covers(result["both"]["l2_hit_rate"], 100 * (hits - 2 * evicted / 32) / lookups)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="47% low, and its end is 8% low")
def test_windows_on_launches_of_one_size_whose_traffic_differs(cache, windows):
    assert is_right(windows["both"]["l2_bytes"], cache[1]["both"][0], width=1)


def test_a_jax_step_and_an_update_with_and_without_a_wait_between_them(from_card):
    """XLA's graph has products that never ran by themselves. With no wait, the GPU reached the
    markers' events 0.2 ms late. The recording lacks the libraries' code."""
    result, product, moved = from_card("h200-jax"), 2 * 8192 * 4096**2, 60 * 2**31
    for mode in ("sync", "async"):
        fused = result[f"step_{mode}/gemm_fusion_dot_7"]["tensor_flops"]
        assert is_right(fused, 420 * product, width=0.02)
        assert covers(result[f"ema_{mode}/loop_add_fusion"]["dram_bytes"], moved, 0.01, 0.01)
    assert covers(result["ema_sync"]["dram_bytes"], moved, slack=0.01, width=0.01)
    assert covers(result["ema_async"]["dram_bytes"], moved, width=1.3)
    if not covers(result["ema_async"]["dram_bytes"], moved, width=0.05):
        pytest.xfail("the update's bytes are 43% low, and only bounded")
