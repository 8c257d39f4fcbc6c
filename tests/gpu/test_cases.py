"""The programs of cases.cu, which mislead a count by kernels' names or by single launches.

Every interval must hold the truth. A value must also be within 2%, at ±5% or less, unless its flops
depend on the data.
"""

import pytest
from support import TESTS, compile_program

from perfctr.insight.roofline.verdict import judge

pytestmark = pytest.mark.gpu

CALLS, THREADS = 32, 4096 * 256
STEPS = CALLS * THREADS * 4096  # of a region
PRODUCT_FLOPS = CALLS * THREADS / 32 * 1024 * 2 * 16 * 8 * 16


def compiled(factory, *flags):
    target = factory.mktemp("cuda") / "cases"
    return compile_program(TESTS / "gpu/cases.cu", target, *flags, compiler="nvcc")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    return compiled(tmp_path_factory, "-arch=native")


def holds(value, truth, slack=1e-9):
    assert value.value is not None, value.reason
    low, high = value.ends
    print(f"\n  {value.label}: {value.value:.5g} in {low:.5g} to {high:.5g}, for {truth:.5g}")
    return low <= truth * (1 + slack) and truth * (1 - slack) <= high


def is_none(value, beside):
    """Up to 0.5% of the work beside it may leak in."""
    return holds(value, 0) and value.value <= 0.005 * beside


def test_flops_that_depend_on_the_data(card, cases):
    run = card.measure("-g ROOFLINE", cases, "branches")
    flops_a_step = {"half": 1, "falling": 33 / 32, "masked": 2 * 7 / 16, "fused": 2, "plain": 1}
    missed = [n for n, each in flops_a_step.items() if not holds(run[n]["dp_flops"], each * STEPS)]
    assert not missed


def test_a_long_launch_after_a_small_one_of_its_kernel_is_not_patched(card, cases):
    run = card.measure("-g ROOFLINE", cases, "sizes")
    alone, after_a_small_one = map(float, run.stdout.split())
    assert after_a_small_one < 2 * alone
    truth = run["alone"]["gpu_time"].value * 97 / 96
    assert run["sizes"]["gpu_time"].value == pytest.approx(truth, rel=0.02)
    assert holds(run["sizes"]["dp_flops"], 2 * 97 * STEPS / CALLS)


@pytest.mark.parametrize("options", ["", "--kernels"])
def test_regions_behind_a_patched_launch_that_outlasts_the_wait(card, cases, options):
    run = card.measure(f"-g ROOFLINE {options}", cases, "outlasting")
    assert "from opening or closing" in run.stderr
    truths = {"long": 2 * 129 / CALLS * STEPS, "around": 2 * STEPS, "after": STEPS}
    truths["all"] = truths["long"] + 2 * STEPS
    assert not [name for name, truth in truths.items() if not holds(run[name]["dp_flops"], truth)]


def test_other_code_under_the_same_name(card, cases, right):
    run = card.measure("-g ROOFLINE", cases, "reload")
    right("FP64 FMAs", run["fma64"]["dp_flops"], 2 * STEPS)
    right("FP64 adds", run["add64"]["dp_flops"], STEPS)
    right("FP32 FMAs", run["fma32"]["sp_flops"], 2 * STEPS)
    assert is_none(run["fma32"]["dp_flops"], STEPS)


@pytest.mark.parametrize(
    ("flags", "loading"),
    [("-arch=native -rdc=true", "LAZY"), ("-gencode=arch=compute_80,code=compute_80", "EAGER")],
    ids=["linked", "from-ptx"],
)
def test_arithmetic_in_called_functions(card, tmp_path_factory, right, flags, loading):
    program = compiled(tmp_path_factory, *flags.split())
    run = card.measure("-g ROOFLINE", program, "tasks", CUDA_MODULE_LOADING=loading)
    right("adds and FMAs", run["solve"]["dp_flops"], 1.75 * STEPS, known_miss={"width": 0.45})
    right("products", run["product"]["tensor_flops"], PRODUCT_FLOPS)


def test_halves_alone_in_a_graph_and_beside_products(card, cases, right):
    run = card.measure("-g ROOFLINE", cases, "halves")
    for name in ("alone", "graph", "beside"):  # loading constants adds a few flops
        right(name, run[name]["hp_flops"], 8 * STEPS, slack=0.001)
    right("products", run["beside"]["tensor_flops"], PRODUCT_FLOPS)
    assert is_none(run["alone"]["tensor_flops"], 8 * STEPS)
    assert is_none(run["alone"]["sp_flops"], 8 * STEPS)


def test_requests_to_a_persistent_kernel_are_right_or_unavailable(card, cases, right):
    run = card.measure("-g ROOFLINE", cases, "persistent")
    flops = 2 * 100 * 64 * 4096 * 64 * 256
    right("all requests", run["serve"]["dp_flops"], flops)
    counted, timed = run["request"]["dp_flops"], run["request"]["gpu_time"]
    assert counted.value is None or holds(counted, flops)
    assert timed.value is None or holds(timed, float(run.stdout), slack=0.1)


def test_managed_memory_that_migrates(card, cases, right):
    run, length = card.measure("-g ROOFLINE", cases, "managed"), 2**24
    for name, calls in (("faulting", 1), ("resident", 100), ("to_and_fro", 4)):
        right(name, run[name]["dp_flops"], 2 * length * calls)
    # The cache may hold 50 MB at either end of a region.
    right("read", run["resident"]["dram_read_bytes"], 1600 * length, slack=0.005)
    right("written", run["resident"]["dram_write_bytes"], 800 * length, slack=0.005)
    assert holds(run["read_back"]["dram_read_bytes"], 8 * length, slack=0.4)


@pytest.mark.parametrize("options", ["-g MANAGED", "-g ROOFLINE,MANAGED", "-g MANAGED --kernels"])
def test_page_faults_and_migrated_bytes(card, cases, within, options):
    """Each of the three arrays is written by the host first, and has 128 MiB."""
    run, size = card.measure(options, cases, "managed"), 2**27
    faulting = run.result.kernels("faulting")[0] if "--kernels" in options else run["faulting"]
    within("first touch", faulting["migrated_to_gpu_bytes"], 3 * size, 0.01)
    within("read back", run["read_back"]["migrated_to_host_bytes"], size, 0.02)
    within("to the host", run["to_and_fro"]["migrated_to_host_bytes"], 4 * size, 0.02)
    within("and back", run["to_and_fro"]["migrated_to_gpu_bytes"], 5 * size, 0.02)
    assert faulting["gpu_page_faults"].value > 0
    within("faulting", faulting["page_fault_time"], faulting["gpu_time"].value, 0.1)
    assert judge(faulting).bound == "page faults"
    assert run["resident"]["gpu_page_faults"].ends[0] == 0


def test_l2_is_counted_continuously_beside_flops(card, cases, right):
    """L1 serves most of `cached`, and L2's halves pass data to each other, so windows give the
    truth. They cannot tell the launches of `both` apart, which is the sum of the other two."""
    run = card.measure("-g FLOPS_DP,MEM,L2", cases, "cache").result
    windows = card.measure("-g L2 --counting windows", cases, "cache")
    assert run.gpus[0].counting == "continuous"
    moved = {name: windows[name]["l2_bytes"].value for name in ("cached", "streamed")}
    hits = {name: windows[name]["l2_hit_rate"].value * moved[name] for name in moved}
    moved["both"], hits["both"] = sum(moved.values()), sum(hits.values())
    assert run["streamed"]["l2_bytes"].value > 100 * 2**30
    assert run["cached"]["l2_hit_rate"].value > 95
    for name, launches in (("cached", 1), ("streamed", 1), ("both", 2)):
        own = run[name]
        right(f"{name}'s flops", own["dp_flops"], launches * 200 * THREADS, width=0.03, slack=0.005)
        right(name, own["l2_bytes"], moved[name], width=0.03, slack=0.02)
        assert own["l2_hit_rate"].value == pytest.approx(hits[name] / moved[name], abs=2)
        assert own["l2_hit_rate"].error <= 10


def test_a_conversion_is_a_flop_only_as_nvidia_s_counter_has_it(card, cases):
    adds, conversions = "smsp__sass_thread_inst_executed_op_hadd_pred_on.sum", STEPS / 16
    ours, theirs = (
        card.measure(f"-g FLOPS_HP --counting {way}", cases, "conversions")["widen"].events[adds]
        for way in ("continuous", "windows")
    )
    print(
        f"\n  HADD2 for each conversion: {ours.value / conversions}, {theirs.value / conversions}"
    )
    assert abs(ours.value - theirs.value) < 0.02 * conversions
