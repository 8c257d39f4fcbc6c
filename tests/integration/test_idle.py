"""Busy and idle time, its causes, and what verdicts and comparisons make of them."""

import numpy as np
import pytest
from pytest import approx
from support import TESTS, compile_program, covers

import perfctr
from perfctr.report import verdicts

# Each prints its regions' true busy time. Calls differ, and most of the run is not traced.
LOOPS = """
    import random
    from collections import Counter
    chance, truth = random.Random(1), Counter()
    def spin(seconds):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end: pass
    def launch(name, seconds):
        truth[name] += seconds
        gpu.launch(seconds)
    gpu.use()
    for step in range(100):
        with region("host-bound"):
            for _ in range(chance.randrange(100, 300)):
                launch("host-bound", chance.uniform(5e-6, 25e-6)); spin(50e-6)
        with region("gpu-bound"):
            for _ in range(chance.randrange(50, 150)):
                launch("gpu-bound", chance.uniform(50e-6, 150e-6))
            gpu.sync()
        with region("one long kernel"):
            for _ in range(100):
                launch("one long kernel", 5e-6); spin(50e-6)
            launch("one long kernel", chance.uniform(0, 0.02)); gpu.sync()
        with region("read-back"):
            for _ in range(100):
                launch("read-back", 5e-6); spin(30e-6)
            launch("read-back", 0.006); gpu.transfer(4, to_host=True, pageable=True)
    print(dict(truth))
"""


@pytest.mark.parametrize("options", ["-g TIME", "-g MEM"])
@pytest.mark.soak
def test_slices_estimate_the_busy_time_of_calls_that_differ(fake, options):
    run = fake.python(f"{options} --overhead 10%", LOOPS, virtual_clock=True, FAKE_LAUNCH_US=3)
    truth = eval(run.stdout)
    for name, width in {
        "host-bound": 0.4,
        "gpu-bound": 0.1,
        "one long kernel": 0.15,
        "read-back": 0.15,
    }.items():
        busy, idle, whole = (run[name][f"gpu_{k}time"] for k in ("busy_", "idle_", ""))
        assert busy.quality == "estimated"
        assert covers(busy, truth[name], slack=0.03, width=width), (name, busy, truth)
        assert busy.value + idle.value == approx(whole.value)
    assert run["host-bound"].idle[0].cause == "launch"


@pytest.mark.parametrize("options", ["-g TIME", "-g FLOPS_DP --replay"])
@pytest.mark.soak
def test_a_queue_of_large_kernels_is_not_all_slowed_by_tracing(fake, options):
    """Traced whole, these would take 1.1% longer."""
    code = """
        gpu.use()
        gpu.launch()
        gpu.sync()
        with region("triads"):
            for call in range(100):
                gpu.launch(7e-4 * (1 + call % 3), grid=(1 + call % 3) << 19)
    """
    triads, truth = fake.python(options, code, virtual_clock=True)["triads"], 199 * 7e-4
    assert triads["gpu_time"].value == approx(truth, rel=0.004)
    assert covers(triads["gpu_busy_time"], truth, slack=0.004, width=0.03)


def test_with_kernels_it_is_exact(fake):
    run = fake.python("-g TIME --kernels", LOOPS.replace("range(100):", "range(10):", 1))
    for name, truth in eval(run.stdout).items():
        busy = run[name]["gpu_busy_time"]
        assert (busy.quality, busy.value) == ("exact", approx(truth, rel=1e-3))


def test_a_thread_preempted_between_two_clocks_moves_no_kernel(fake):
    """The kernels run back to back, so a buffer of them that is moved overlaps the next."""
    library = fake.folder / "preempted.so"
    compile_program(TESTS / "programs/preempted.c", library, "-shared", "-fPIC")
    code = """
        gpu.use()
        with region("queue"):
            gpu.launch(1.0)
            for _ in range(3000): gpu.launch(50e-6)
    """
    queue = fake.python("-g TIME --kernels", code, LD_PRELOAD=library)["queue"]
    assert queue["gpu_busy_time"].value == approx(1.15, abs=20e-6)


def test_a_thread_preempted_at_an_event_s_stale_time_loses_no_call(fake):
    code = """
        gpu.use()
        for _ in range(500):
            with region("work"): gpu.launch(1e-3)
    """
    (stretches,) = fake.python("-g TIME", code, FAKE_PREEMPTED=1).result.activity
    assert sum(stretches.calls) == 500
    assert min(np.divide(stretches.busy, stretches.calls)) > 0.99e6  # ns


def test_events_that_show_stale_times_for_a_time_slice_are_waited_for(fake):
    """The calls differ, so a time from an event's last use would be a wrong one."""
    code = """
        gpu.use(); gpu.head_start()
        for call in range(60):
            with region("long"): gpu.launch(call * 100e-6 + 2e-3)
            with region("short"): gpu.launch(500e-6)
    """
    result = fake.python("-g TIME", code, FAKE_STALE_US=4000).result
    assert result["short"]["gpu_time"].value == approx(60 * 500e-6, rel=0.001)
    assert result["long"]["gpu_busy_time"].value == approx(0.297, rel=0.01)


@pytest.mark.soak
def test_an_event_whose_time_stays_stale_gives_no_time_and_no_hang(fake):
    code = """
        gpu.use()
        with region("first"): gpu.launch(1e-3)
        time.sleep(1.5)
        with region("work"): gpu.launch(1e-3)
    """
    assert fake.python("-g TIME", code, FAKE_STALE_US=1e6)["work"]["gpu_time"].value is None


PLANTED = """
    gpu.use()
    for _ in range(10):
        with region("step"):
            with region("load"):
                time.sleep(0.015)
            gpu.transfer(5 * 10**7, pageable=True)
            with region("model"):
                gpu.launch(0.01, dfma=1e9, read=1e9, kernel="model")
            gpu.free()
            gpu.transfer(4, to_host=True, pageable=True)
            gpu.free()
"""


def test_each_planted_cost_is_named(fake):
    run = fake.python("-g TIME", PLANTED, virtual_clock=True)
    step = run["step"]
    causes = {(own.cause, own.region, own.call): own.seconds.value for own in step.idle}
    assert next(iter(causes)) == ("host", "load", None)
    assert causes["host", "load", None] == approx(0.15, rel=0.01)
    assert causes["allocation", "step", "cuMemFree"] == approx(0.01, rel=0.01)  # one is hidden
    assert ("sync", "step", "cuMemcpyAsync") in causes
    assert step["pageable_copy_time"].value == approx(0.05, rel=1e-3)
    assert step["gpu_busy_time"].value == approx(0.15, rel=1e-3)
    assert sum(causes.values()) == approx(step["gpu_idle_time"].value, rel=0.02)
    assert run["load"]["gpu_busy_time"].value == 0
    text = str(run.result)
    assert all(words in text for words in ("allocation with cuMemFree", "Pin the host's memory"))


def test_with_no_markers_host_code_is_told_by_the_wait_before_it(fake):
    code = "gpu.use()\nfor _ in range(10): gpu.launch(0.005); gpu.sync(); time.sleep(0.015)"
    first = fake.python("-g TIME", code, marked=False, virtual_clock=True)["total"].idle[0]
    assert (first.cause, first.region, first.call) == ("host", "total", "cuCtxSynchronize")
    assert first.seconds.value == approx(0.15, rel=0.01)


def test_a_data_loader_comes_first_in_the_ranking(fake):
    result = fake.python("-g ROOFLINE", PLANTED).result
    first = verdicts.ranked(result)[0]
    assert (first.region.name, first.bound) == ("load", "waiting")
    assert first.gain == approx(result["load"]["gpu_time"].value)
    assert "waits for host code" in verdicts.sentence(first)


PIPE = """
    gpu.use()
    for _ in range(20):
        with region("sweep"):
            for part in range(8):
                with region("in"): gpu.transfer(5 * 10**7, stream=part % STREAMS)
                with region("compute"): gpu.launch(2e-3, read=2e6, stream=part % STREAMS)
                with region("out"): gpu.transfer(10**8 // 4, to_host=True, stream=part % STREAMS)
            gpu.sync()
"""


def time_in_use(work):
    """The length of the union of the intervals."""
    work = np.sort(work, order="start")
    reached = np.maximum.accumulate(work["end"])
    gaps = np.maximum(work["start"][1:] - reached[:-1], 0)
    return reached[-1] - work["start"][0] - gaps.sum()


def test_overlapping_streams_get_their_own_time_and_no_exact_gpu_time(fake):
    """On the real clock, a stall of the host leaves idle time that tracing may have caused."""
    code = PIPE.replace("STREAMS", "4")
    result = fake.python("-g MEM --kernels", code, virtual_clock=True, FAKE_LOG=1).result
    work = fake.logged_work()
    assert time_in_use(work) < 0.75 * 160 * 3.5e-3  # they do overlap
    sweep, compute = result["sweep"], result["compute"]
    assert sweep["gpu_time"].quality == "exact"
    assert sweep["gpu_busy_time"].value == approx(time_in_use(work), rel=1e-3)
    assert "other streams" in compute["gpu_time"].reason
    assert compute["gpu_busy_time"].value == approx(time_in_use(work[work["kernel"]]), rel=1e-3)
    assert result.kernels("compute")[0]["gpu_time"].value == approx(160 * 2e-3, rel=1e-3)
    own = compute["gpu_busy_time"].value + compute["gpu_idle_time"].value
    assert compute["dram_bandwidth"].value == approx(compute["dram_bytes"].value / own)
    assert len(result.streams) == 4


def test_one_stream_keeps_its_exact_times(fake):
    result = fake.python("-g TIME", PIPE.replace("STREAMS", "1"), virtual_clock=True).result
    assert {region["gpu_time"].quality for region in result} == {"exact"}
    assert covers(result["compute"]["gpu_busy_time"], 160 * 2e-3, slack=1e-3, width=0.05)


@pytest.mark.parametrize(
    ("options", "variables", "reason"),
    [
        ("--overhead 0", {}, "--kernels"),
        ("--lines", {}, "--lines"),
        ("", {"FAKE_UNTRACED": 1}, "no record"),
        ("", {"FAKE_FAIL": "cuptiActivityEnable:999"}, "cuptiActivityEnable"),
    ],
)
def test_work_that_was_not_traced_is_never_called_idle(fake, options, variables, reason):
    model = fake.python(f"-g TIME {options}", PLANTED, **variables)["model"]
    assert model["gpu_time"].value > 0.099
    assert reason in model["gpu_idle_time"].reason
    assert reason in model["gpu_busy_time"].reason


def test_launches_are_not_watched_between_slices(fake):
    """The fake's trace takes 100 us a launch, so tracing them all would take 2 s."""
    code = """
        gpu.use()
        with stopwatch.region("loop"):
            for _ in range(20_000): gpu.launch(1e-6)
    """
    run = fake.python("-g TIME", code, virtual_clock=True, FAKE_LAUNCH_US=100)
    assert 0 < run.stopwatch("loop", "overhead").most < 0.2


STEPS = """
    gpu.use()
    for _ in range(20):
        with region("step"):
            with region("forward"):
                time.sleep({host}); gpu.launch({forward})
            with region("optimizer"):
                gpu.launch({optimizer})
        if {optimizer} < 0.01: gpu.sync()
"""


def test_compare_tells_waiting_that_moved_from_work_and_from_a_slower_host(fake):
    base = {"host": 0.01, "forward": 0.004, "optimizer": 0.012}
    for name, change in {
        "base": {},
        "fused": {"optimizer": 0.001},
        "heavier": {"optimizer": 0.001, "forward": 0.005},
        "slower": {"host": 0.03},
    }.items():
        run = fake.python("-g TIME", STEPS.format(**base | change), virtual_clock=True)
        run.path.rename(fake.folder / f"{name}.json")
    runs = {
        name: fake.run("compare", "base.json", f"{name}.json", "--fail-if", "forward:gpu_time>+10%")
        for name in ("fused", "heavier", "slower")
    }
    assert {name: run.status for name, run in runs.items()} == {
        "fused": 0,
        "heavier": 1,
        "slower": 1,
    }
    assert "only waiting has moved" in runs["fused"].stderr
    assert "higher, by waiting" in runs["fused"].stdout


def test_ranks_add_their_causes_up(fake):
    parts = [fake.python("-g TIME --kernels", PLANTED, RANK=n, WORLD_SIZE=2).result for n in (0, 1)]
    merged = perfctr.merge(parts)
    seconds = [part["step"].idle[0].seconds.value for part in (*parts, merged)]
    assert seconds[2] == approx(seconds[0] + seconds[1])
    assert merged["model/model"].shapes[0].calls == 20
    assert {stream.rank for stream in merged.streams} == {0, 1}
    fake.output.write_text(merged.to_json())
    assert perfctr.load(fake.output) == merged


def test_a_copy_with_no_record_is_not_idle_time(fake):
    code = "gpu.use()\nwith region('copy'): gpu.transfer(10**9); gpu.sync()"
    assert (
        "no record" in fake.python("-g TIME", code, FAKE_UNTRACED=1)["copy"]["gpu_idle_time"].reason
    )


@pytest.mark.parametrize("options", ["", "--kernels"])
def test_work_beside_a_kernel_from_outside_all_regions(fake, options):
    code = """
        gpu.use()
        for _ in range(20):
            gpu.launch(0.01, stream=1)
            with region("beside"): gpu.launch(0.008, stream=2)
            gpu.sync(); time.sleep(0.01)
    """
    beside = fake.python(f"-g TIME {options}", code, virtual_clock=True)["beside"]
    assert beside["gpu_busy_time"].value == approx(0.16, rel=0.01)
    assert covers(beside["gpu_busy_time"], 0.16, width=0.6, slack=0.01)
    assert "other streams" in beside["gpu_time"].reason


def test_launches_do_not_wait_for_another_thread_s_copy(fake):
    code = """
        import threading
        gpu.use()
        def copy(): gpu.use(); gpu.transfer(10**10, pageable=True)
        with region("step"):
            threading.Thread(target=copy).start()
            time.sleep(0.1)
            with region("launches"):
                for _ in range(10): gpu.launch()
            gpu.sync()
    """
    run = fake.python("-g TIME --kernels", code, FAKE_FAIL="cuptiActivityEnable:999")
    assert run["launches"]["wall_time"].value < 0.5
