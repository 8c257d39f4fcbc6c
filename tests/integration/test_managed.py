"""The group MANAGED, against the fake driver's counters."""

import subprocess
from dataclasses import replace

import pytest
from pytest import approx
from support import covers

from perfctr.groups.model import PAGING_NAMES
from perfctr.insight.merge import merge
from perfctr.insight.roofline.verdict import judge
from perfctr.model.value import exact
from perfctr.report.verdicts import Run, sentence

SIZE = 1 << 24
FAULTS = SIZE >> 16
# Work that pages lies between kernels that do not, so no value depends on how clocks are aligned.
PROGRAM = f"""
    gpu.use()
    gpu.allocate_managed()
    def padded(work, *arguments, **settings):
        gpu.launch(0.004, kernel="pad")
        work(*arguments, **settings)
        gpu.launch(0.004, kernel="pad")
    for _ in range(3):
        with region("step"):
            with region("faulting"):
                padded(gpu.launch_faulting, {SIZE}, 0.05, kernel="triad", dfma=1e6, read=1e6)
            with region("resident"):
                gpu.launch(0.01, kernel="triad", dfma=1e6, read=1e6)
            with region("read_back"):
                padded(gpu.touch_managed, {SIZE})
            with region("prefetch"):
                padded(gpu.prefetch, {SIZE})
    gpu.sync()
"""
TRUTHS = {
    "faulting": [3 * FAULTS, 0.15, 3 * SIZE, 0],
    "resident": [0, 0, 0, 0],
    "read_back": [0, 0, 0, 3 * SIZE],
    "prefetch": [0, 0, 3 * SIZE, 0],
    "step": [3 * FAULTS, 0.15, 6 * SIZE, 3 * SIZE],
}


@pytest.fixture
def fake(fake):
    """With the device that counts. The virtual clock is preloaded after it."""
    fake.environment["LD_PRELOAD"] = str(fake.virtual_clock.with_name("uvm.so"))
    return fake


def check(region, truths, options):
    """The virtual clock holds the readings up for all of a window, as a very busy host might."""
    width = 2.1 if "windows" in options else 0.2
    for name, truth, whole in zip(PAGING_NAMES, truths, TRUTHS["step"], strict=True):
        low, high = region[name].ends
        assert low * 0.975 <= truth <= high and high - low <= width * whole, name
        assert region[name].value == approx(truth, abs=0.05 * whole), name


def reasons(region):
    assert [region[name].value for name in PAGING_NAMES] == [None] * 4
    (reason,) = {region[name].reason for name in PAGING_NAMES}
    return reason


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("-g MANAGED", {}),
        ("-g MANAGED", {"FAKE_UVM": "550"}),
        ("-g MANAGED", {"FAKE_UVM": "560"}),
        ("-g MEM,MANAGED --counting windows", {}),
        ("-g MEM,MANAGED --replay", {}),
    ],
)
def test_each_region_has_its_faults_and_migrations(fake, options, settings):
    run = fake.python(options, PROGRAM, virtual_clock=True, **settings)
    for name, truths in TRUTHS.items():
        check(run[name], truths, options)
    assert {run["step"][name].quality for name in PAGING_NAMES} == {"estimated"}
    assert [run["step"][name].reason for name in PAGING_NAMES] == [None] * 4


@pytest.mark.parametrize("options", ["-g MANAGED", "-g MEM,MANAGED --counting windows"])
def test_each_kernel_has_its_own(fake, options):
    run = fake.python(f"{options} --kernels", PROGRAM, virtual_clock=True)
    check(run["faulting/triad"], TRUTHS["faulting"], options)
    for name in ("faulting/pad", "resident/triad"):
        check(run[name], [0] * 4, options)


def test_kernels_that_run_at_once_may_each_have_had_all_faults_or_none(fake):
    code = f"""
        gpu.use()
        with region("both"):
            gpu.launch(0.004, kernel="pad"); gpu.sync()
            gpu.launch(0.1, kernel="beside", stream=0)
            gpu.launch_faulting({SIZE}, 0.05, kernel="triad", stream=1)
            gpu.sync()
    """
    run = fake.python("-g MANAGED --kernels", code, virtual_clock=True)
    assert run["both"]["gpu_page_faults"].value == FAULTS
    ends = [run[f"both/{name}"]["gpu_page_faults"].ends for name in ("beside", "triad")]
    assert ends == [(0, FAULTS)] * 2


def test_the_verdict_is_page_faults_where_they_take_most_of_the_time(fake):
    run = fake.python("-g MANAGED", PROGRAM, virtual_clock=True)
    verdict = judge(run["faulting"])
    assert (verdict.bound, verdict.gain) == ("page faults", approx(0.15, rel=0.025))
    assert "% of its time. Prefetch with cudaMemPrefetchAsync" in sentence(verdict)
    assert judge(run["resident"]) is None
    both = merge([run.result, run.result])["faulting"]
    assert judge(both).gain == approx(2 * verdict.gain)
    assert both["page_fault_share"].value == approx(run["faulting"]["page_fault_share"].value)
    report = fake.run("report", run.path.rename(fake.folder / "kept.json")).stdout
    assert "bound by page faults" in " ".join(report.split())


def test_it_goes_with_the_roofline(fake):
    code = f"""
        gpu.use()
        gpu.head_start()
        for _ in range(3):
            with region("faulting"):
                gpu.launch(0.01, read=1e6)
                gpu.launch_faulting({16 * SIZE}, 0.5, read=1e6)
        gpu.sync()
    """
    run = fake.python("-g ROOFLINE,MANAGED -o roofline.svg -o report.html", code)
    assert run["faulting"]["migrated_to_gpu_bytes"].value == approx(48 * SIZE, rel=0.02)
    assert run["faulting"]["dram_read_bytes"].value > 0
    region = run["faulting"]  # a busy host may lengthen it
    region.metrics["gpu_time"] = replace(region["gpu_time"], value=1.533)
    assert judge(region).bound == "page faults"
    region.metrics["memory_of_peak"] = exact(90)
    assert judge(region).bound != "page faults"


@pytest.mark.parametrize("managed", [True, False])
def test_other_runs_leave_paging_alone_and_name_the_group_for_managed_memory(fake, managed):
    code = f"""
        gpu.use()
        {"gpu.allocate_managed()" * managed}
        for _ in range(12):
            with region("slow"):
                gpu.launch_faulting({SIZE}, 0.05, read=1e6)
        gpu.sync()
    """
    run = fake.python("-g ROOFLINE --replay", code, virtual_clock=True)
    assert "gpu_page_faults" not in run["slow"].metrics
    verdict = judge(run["slow"])
    assert (verdict.bound, "page faults" in verdict.unknown) == (None, True)
    assert ("-g ROOFLINE,CACHES,MANAGED" in sentence(verdict)) == managed
    assert "MANAGED" not in sentence(verdict, Run(groups=["MANAGED"]))


@pytest.mark.parametrize("cause", ["refused to count", "cannot be opened"])
def test_a_failure_gives_its_cause_and_no_number(fake, cause):
    settings = {"FAKE_UVM": "refusing" if "refused" in cause else "missing"}
    run = fake.python("-g MANAGED", PROGRAM, virtual_clock=True, status=125, **settings)
    assert all(cause in reasons(run[name]) for name in TRUTHS)
    assert any(cause in warning for warning in run.result.warnings)
    assert run["resident"]["gpu_time"].value == approx(0.03, rel=0.05)


def test_a_storm_of_faults_loses_none(fake):
    code = PROGRAM.replace(str(SIZE), str(1 << 34), 1)
    storm = fake.python("-g MANAGED", code, virtual_clock=True)["faulting"]
    assert storm["gpu_page_faults"].ends == (3 << 18, 3 << 18)
    assert storm["migrated_to_gpu_bytes"].ends == (3 << 34, 3 << 34)


def test_faults_at_a_marker_are_inside_the_intervals_on_both_sides(fake):
    code = f"""
        gpu.use()
        for _ in range(20):
            with region("short"): gpu.launch(1e-4)
            with region("faulting"): gpu.launch_faulting({SIZE}, 0.005, 0)
        gpu.sync()
    """
    run = fake.python("-g MANAGED", code, virtual_clock=True)
    assert run["short"]["gpu_page_faults"].ends[0] == 0
    low, high = run["faulting"]["gpu_page_faults"].ends
    assert 0.8 * 20 * FAULTS < low <= 20 * FAULTS <= high < 1.2 * 20 * FAULTS
    assert (judge(run["short"]), judge(run["faulting"]).bound) == (None, "page faults")


def test_a_process_with_no_fault_has_counted_none(fake):
    code = """
        gpu.use()
        with region("work"): gpu.launch(0.01)
    """
    work = fake.python("-g MANAGED", code)["work"]
    assert [work[name].ends for name in PAGING_NAMES] == [(0, 0)] * 4


def test_each_gpu_has_its_own_and_a_reset_loses_none(fake):
    code = f"""
        for device in (0, 1, 0):
            gpu.use(device)
            with region("work"):
                gpu.launch(0.004)
                gpu.launch_faulting({SIZE}, 0.05)
            gpu.sync()
            gpu.reset(device)
            gpu.cuda.cuCtxSetCurrent(None)
    """
    run = fake.python("-g MANAGED", code, virtual_clock=True, FAKE_GPUS=2)
    assert [run["work", gpu]["gpu_page_faults"].value for gpu in (0, 1)] == [2 * FAULTS, FAULTS]


def test_measure_counts_in_a_context_that_was_there_before(fake):
    code = f"""
        import perfctr
        gpu.use()
        for _ in range(2):
            with perfctr.measure("MANAGED") as measured, region("work"):
                gpu.launch(0.05)
                gpu.launch_faulting({SIZE}, 0.05, 0.05)
            print(round(measured.result["work"]["gpu_page_faults"].ends[1]))
    """
    printed = subprocess.check_output(fake.script(code), env=fake.environment, text=True)
    assert printed.split() == [str(FAULTS)] * 2


def test_a_timeline_refuses_it(fake):
    run = fake.run("-g", "ENERGY,MANAGED", "-t", "100ms", "true")
    assert (bool(run.status), "MANAGED is recorded inside" in run.stderr) == (True, True)


def test_a_killed_program_s_faults_allow_for_its_last_call(fake):
    code = f"""
        gpu.use()
        for _ in range(30):
            with region("work"):
                gpu.launch(0.004); gpu.launch_faulting({SIZE}, 0.02); gpu.launch(0.004)
            gpu.sync()
        os.kill(os.getpid(), 9)
    """
    work = fake.python("-g MANAGED", code, virtual_clock=True, status=137)["work"]
    assert covers(work["gpu_page_faults"], work.calls * FAULTS, width=0.05)


def test_forked_workers_and_their_parent_each_count_their_own_faults(fake):
    code = f"""
        def work(name):
            with region(name):
                gpu.launch(0.05); gpu.launch_faulting({SIZE}, 0.02); gpu.launch(0.05)
            gpu.sync()
        for _ in range(2):
            if not os.fork():
                gpu.use(); work("worker"); sys.exit()
            os.wait()
        gpu.use(); work("parent")
        if not os.fork():
            sys.exit()
        os.wait()
        work("parent")
    """
    run = fake.python("-g MANAGED", code)
    assert [run[name]["gpu_page_faults"].ends[1] for name in ("worker", "parent")] == [
        2 * FAULTS
    ] * 2
