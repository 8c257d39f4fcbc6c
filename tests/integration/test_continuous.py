"""Continuous counting by the real C library, sampler process and launcher, on the fake GPU."""

import json
import subprocess

import pytest
from pytest import approx
from support import covers, right

from perfctr.recording.mailbox import Mailbox, Order
from perfctr.sources.delivery import Delivery

VARYING = """
    import json, random
    chance, truth = random.Random(1), dict.fromkeys(["dp", "read", "tensor"], 0)
    gpu.use()
    for call in range({calls}):
        size, other = chance.uniform(0.1, 1), chance.uniform(0.1, 1)
        with region("step"):
            with region("solve"):
                gpu.launch({seconds}, dfma=1e8 * size, dadd=2e8 * size, read=4e7 * size)
            with region("multiply"):
                gpu.launch(1e-3 * other, hgmma=1e11 * other, read=3e7 * other, kernel="new")
                gpu.launch(5e-4, hmma=2e10, kernel="old")
        if call % 100 == 0:
            gpu.sync()
        truth["dp"] += 4e8 * size
        truth["read"] += 4e7 * size
        truth["tensor"] += 1e11 * other + 2e10
    gpu.sync()
    json.dump(truth, open("truth.json", "w"))
"""
STEADY = """
    gpu.use()
    for _ in range({calls}):
        with region("work"):
            gpu.launch(1e-3, read=1e6)
        gpu.sync()
"""


def check_varying(fake, result):
    truth = json.loads((fake.folder / "truth.json").read_text())
    right(result["solve"]["dp_flops"], truth["dp"])
    right(result["solve"]["dram_read_bytes"], truth["read"])
    right(result["multiply"]["tensor_flops"], truth["tensor"])
    right(result["step"]["flops"], truth["dp"] + truth["tensor"])


@pytest.mark.parametrize("seconds", ["2e-3 * size", "1e-3"], ids=["time follows", "steady time"])
def test_calls_that_differ_are_all_counted_in_one_run(fake, seconds):
    run = fake.python("-g ROOFLINE", VARYING.format(calls=400, seconds=seconds))
    check_varying(fake, run.result)
    assert run.result.gpus[0].counting == "continuous"
    assert "counted continuously" in run.stderr
    unused = run["multiply"]["tensor_fp16_flops"]
    assert (unused.value, unused.quality) == (0, "exact")
    assert run["solve"]["tensor_flops"].value == 0
    assert run["multiply"]["tensor_flop_rate"].value > 0


def test_samples_on_a_clock_that_is_off(fake):
    run = fake.python(
        "-g ROOFLINE", VARYING.format(calls=400, seconds="2e-3 * size"), FAKE_LATE_US=80
    )
    check_varying(fake, run.result)


def test_a_clock_that_is_off_by_more_than_a_call_swaps_no_counts(fake):
    code = """
        gpu.use()
        for step in range(500):
            with region("big"): gpu.launch(1e-3, read=1e9)
            with region("small"): gpu.launch(2e-3, read=1e7)
            if step % 10 == 9: gpu.sync()
    """
    run = fake.python("-g MEM", code, FAKE_LATE_US=1500, virtual_clock=True)
    right(run["big"]["dram_bytes"], 5e11)
    assert covers(run["small"]["dram_bytes"], 5e9, width=1)


@pytest.mark.soak
def test_a_long_run_is_folded_as_it_goes(fake):
    code = """
    while not os.path.exists(os.environ["PERFCTR_RUN"] + "/checkpoint"):
        with region("wait"):
            gpu.launch(1e-2); gpu.sync()
    """
    run = fake.python("-g ROOFLINE", VARYING.format(calls=3000, seconds="2e-3 * size") + code)
    check_varying(fake, run.result)


def test_requests_to_a_kernel_that_is_already_running_have_no_counts_of_0(fake):
    code = """
        gpu.use()
        with region("serve"):
            gpu.launch(1, dfma=1e9)
            for _ in range(20):
                with region("request"): time.sleep(1e-3)
        gpu.sync()
        for _ in range(20):
            with region("idle"): time.sleep(1e-3)
        gpu.launch(0.5)
        for _ in range(20):
            with region("load"): time.sleep(1e-3)
            gpu.launch(1e-4)
    """
    run = fake.python("-g FLOPS_DP", code)
    right(run["serve"]["dp_flops"], 2e9)
    assert all("mark its launch" in run["request"][key].reason for key in ("dp_flops", "gpu_time"))
    assert [run[name]["dp_flops"].value for name in ("request", "idle", "load")] == [None, 0, 0]


def test_two_processes_whose_kernels_overlap(fake):
    code = """
        parent = os.fork()
        gpu.use()
        with region("heavy" if parent else "light"):
            gpu.launch(1.5, read=9e11 if parent else 1e11); gpu.sync()
        if parent: os.wait()
    """
    run = fake.python("-g MEM", code)
    for name, truth in (("heavy", 9e11), ("light", 1e11)):
        low, high = run[name]["dram_bytes"].ends
        assert low <= truth <= high
    if max(region["dram_bytes"].ends[1] for region in run.result) >= 2e12:
        pytest.xfail("the fit's own error can take an interval past twice all that the card read")


def test_managed_memory_that_migrates_with_no_launch(fake):
    code = """
        gpu.use()
        for _ in range(3):
            with region("kernel"): gpu.launch(1e-2, read=1e10); gpu.sync()
            with region("read_back"): gpu.touch_managed(2**28)
            with region("nothing"): time.sleep(0.05)
    """
    run = fake.python("-g MEM", code)
    assert covers(run["read_back"]["dram_read_bytes"], 3 * 2**28, width=0.05)
    right(run["kernel"]["dram_bytes"], 3e10)
    assert (run["nothing"]["dram_bytes"].value, run["nothing"]["dram_bytes"].quality) == (
        0,
        "exact",
    )


def test_the_interval_allows_for_a_neighbour_s_full_warps_beside_a_kernel_of_one_thread(fake):
    """The neighbour's kernel runs in the last sample of `work`, and its region then idles."""
    code = """
        gpu.use()
        for _ in range(6):
            with region("work"):
                gpu.launch(5e-3, dfma=10)
        gpu.begin_capture(); gpu.launch(2e-5); graph = gpu.end_capture()
        with region("neighbour"):
            gpu.launch_graph(graph); gpu.sync(); time.sleep(0.02)
    """
    flops = fake.python("-g FLOPS_DP", code)["work"]["dp_flops"]
    assert covers(flops, 120, slack=0.1, width=0.7), flops


def test_a_program_with_no_markers_and_measure(fake):
    loop = """for call in range(200):
            gpu.launch(1e-3, dfma=1e6 * call, kernel="rising")
            gpu.launch(2e-5 * call, read=1e6 * call, kernel="growing")"""
    run = fake.python("-g FLOPS_DP,MEM", f"if gpu.use() is None:\n    {loop}", marked=False)
    right(run["rising"]["dp_flops"], 199 * 2e8)
    right(run["growing"]["dram_bytes"], 199 * 1e8)
    code = f"""import perfctr
for _ in range(2):
    with perfctr.measure("FLOPS_DP") as run:
        gpu.use()
        {loop}
    print(run.result["total"]["dp_flops"].value)"""
    said = subprocess.check_output(fake.script(code), env=fake.environment, text=True)
    assert list(map(float, said.split())) == approx([199 * 2e8] * 2, rel=0.01)


@pytest.mark.parametrize(("lost", "width"), [(40, 0.05), (600, 0.6)])
def test_lost_samples_are_filled_in(fake, lost, width):
    run = fake.python("-g MEM", STEADY.format(calls=300), FAKE_LOSE=f"300:{lost}")
    read = run["work"]["dram_bytes"]
    assert covers(read, 300e6, width=width)
    assert 1 - lost / 1200 - 0.01 < read.coverage < 1
    assert "not measured" in read.reason


def test_flops_in_a_gap_are_filled_in_as_far_as_the_region_s_code_allows(fake):
    code = """
        gpu.use()
        for _ in range(60):
            with region("solve"):
                gpu.launch(1e-2, dfma=1e9)
            with region("multiply"):
                gpu.launch(1e-2, hgmma=1e12, kernel="product")
        gpu.sync()
    """
    run = fake.python("-g ROOFLINE", code, FAKE_LOSE="3000:800")
    for flops, truth in (
        (run["solve"]["dp_flops"], 12e10),
        (run["multiply"]["tensor_flops"], 6e13),
    ):
        assert covers(flops, truth)
        assert 0.8 < flops.coverage < 1
    for none in (run["solve"]["tensor_flops"], run["multiply"]["dp_vector_flops"]):
        assert (none.value, none.quality) == (0, "exact")


def test_another_program_s_work_is_never_silently_added(fake):
    (fake.folder / "other.py").write_text(
        "import fakegpu as gpu\ngpu.use(); print(flush=True)\n"
        "while True: gpu.launch(1e-3, read=1e6); gpu.sync()"
    )
    command = [fake.script("")[0], fake.folder / "other.py"]
    with subprocess.Popen(command, env=fake.environment, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        try:
            run = fake.python("-g MEM", STEADY.format(calls=200))
        finally:
            other.kill()
    # The interval allows for all that the card read meanwhile, and no more.
    work = fake.logged_work()
    own = work[work["pid"] != other.pid]
    meanwhile = (work["end"] > own["start"][0]) & (work["start"] < own["end"][-1])
    assert covers(run["work"]["dram_bytes"], 200e6, width=1.02 * meanwhile.sum() / 200)
    assert "another process used this GPU" in run.stderr


def test_a_kernel_that_waits_for_the_host_is_not_waited_for(fake):
    """The fake holds back events but not the work behind a waiter, so the release comes first."""
    code = """
        gpu.use()
        for call in range(5):
            gpu.head_start(1.5 if call == 1 else 0.2)  # perfctr waits 1 s to patch the second
            gpu.launch(kernel="waiter")
            with region("trial"):
                gpu.launch(5e-3, dfma=1e8, read=1e8)  # short enough to patch
            gpu.release(); gpu.sync()
    """
    for group, key, truth in (("MEM", "dram_bytes", 5e8), ("FLOPS_DP", "dp_flops", 1e9)):
        trial = fake.python(f"-g {group}", code)["trial"]
        right(trial[key], truth)


@pytest.mark.parametrize(
    ("options", "variables", "why"),
    [
        ("-g MEM --counting windows", {}, "asked for"),
        ("-g L1", {}, "l1tex__"),
        ("-g MEM", {"FAKE_FAIL": "cuptiPmSamplingStart:999"}, "did not start"),
    ],
)
def test_the_result_says_why_windows_were_used(fake, options, variables, why):
    result = fake.python(options, STEADY.format(calls=20), **variables).result
    assert result.gpus[0].counting == "windows"
    assert why in result.gpus[0].counting_reason
    assert all(value.value is not None for value in result["work"].events.values())


def test_l2_s_hits_are_its_sectors_times_each_sample_s_hit_rate(fake):
    """The fake has a sector for each launch, and no hit rate in a sample without one."""
    code = """
        gpu.use()
        for _ in range(10):
            with region("work"):
                for _ in range(200):
                    gpu.launch(1e-4, dfma=1e6)
            gpu.sync(); time.sleep(0.005)
    """
    run = fake.python("-g FLOPS_DP,MEM,L2", code)
    assert run.result.gpus[0].counting == "continuous"
    right(run["work"]["l2_bytes"], 32 * 2000)
    right(run["work"]["l2_hit_rate"], 75)


def test_continuous_counting_that_is_asked_for_is_not_replaced(fake):
    run = fake.python("-g L1 --counting continuous", "print('started')", status=125)
    assert (run.stdout, "l1tex__" in run.stderr) == ("", True)


def test_the_sampler_lists_tmpdir_only_when_another_run_knocks(tmp_path, monkeypatch):
    own, listings = Mailbox(tmp_path), []
    monkeypatch.setattr(Mailbox, "neighbours", lambda *_: listings.append(1) or [])
    delivery = Delivery(own, Order({"gpu": ["dram__bytes_read.sum"]}, 1e-3, {}, False), "gpu")
    delivery.admit()
    assert not listings
    own.set("gpu", "knocked")
    delivery.admit()
    delivery.admit()
    assert len(listings) == 1
