"""The group MANAGED, against the fake CUPTI's records of unified memory."""

import subprocess
from dataclasses import replace

import pytest
from pytest import approx
from support import kernels_of

from perfctr.groups.model import PAGING_NAMES
from perfctr.insight.merge import merge
from perfctr.insight.roofline.verdict import judge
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


def paging(region):
    return approx([region[name].value for name in PAGING_NAMES], rel=1e-5)


def reasons(region):
    assert [region[name].value for name in PAGING_NAMES] == [None] * 4
    (reason,) = {region[name].reason for name in PAGING_NAMES}
    return reason


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ("-g MANAGED", {}),
        ("-g MANAGED", {"FAKE_PAGING": "late"}),
        ("-g MANAGED", {"FAKE_CUPTI": 130401}),
        ("-g MANAGED", {"FAKE_CUPTI_12_6": 1}),
        ("-g MEM,MANAGED --counting windows", {}),
        ("-g MEM,MANAGED --replay", {}),
    ],
)
def test_each_region_has_its_faults_and_migrations(fake, options, settings):
    run = fake.python(options, PROGRAM, virtual_clock=True, **settings)
    assert {name: paging(run[name]) for name in TRUTHS} == TRUTHS
    assert {run["step"][name].quality for name in PAGING_NAMES} == {"estimated"}
    assert [run["step"][name].reason for name in PAGING_NAMES] == [None] * 4


@pytest.mark.parametrize("options", ["-g MANAGED", "-g MEM,MANAGED --counting windows"])
def test_each_kernel_has_its_own(fake, options):
    run = fake.python(f"{options} --kernels", PROGRAM, virtual_clock=True)
    assert paging(run["faulting/triad"]) == TRUTHS["faulting"]
    assert [paging(run[name]) for name in ("faulting/pad", "resident/triad")] == [[0] * 4] * 2


def test_kernels_that_run_at_once_may_each_have_had_all_faults_or_none(fake):
    code = f"""
        gpu.use()
        with region("both"):
            gpu.launch(0.1, kernel="beside", stream=0)
            gpu.launch_faulting({SIZE}, 0.05, kernel="triad", stream=1)
            gpu.sync()
    """
    run = fake.python("-g MANAGED --kernels", code, virtual_clock=True)
    assert run["both"]["gpu_page_faults"].value == FAULTS
    assert [own["gpu_page_faults"].ends for own in kernels_of(run.result)] == [(0, FAULTS)] * 2


def test_the_verdict_is_page_faults_where_they_take_most_of_the_time(fake):
    run = fake.python("-g MANAGED", PROGRAM, virtual_clock=True)
    verdict = judge(run["faulting"])
    assert (verdict.bound, verdict.gain) == ("page faults", approx(0.15))
    assert "for 85% of its time. Prefetch with cudaMemPrefetchAsync" in sentence(verdict)
    assert judge(run["resident"]) is None
    both = merge([run.result, run.result])["faulting"]
    assert judge(both).gain == approx(0.3)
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
                gpu.launch_faulting({SIZE}, 0.5, read=1e6)
        gpu.sync()
    """
    run = fake.python("-g ROOFLINE,MANAGED -o roofline.svg -o report.html", code)
    assert paging(run["faulting"]) == [3 * FAULTS, 1.5, 3 * SIZE, 0]
    assert run["faulting"]["dram_read_bytes"].value > 0
    region = run["faulting"]  # a busy host may lengthen it
    region.metrics["gpu_time"] = replace(region["gpu_time"], value=1.533)
    assert judge(region).bound == "page faults"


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
    assert not (fake.folder / "configured.0").exists()
    verdict = judge(run["slow"])
    assert (verdict.bound, "page faults" in verdict.unknown) == (None, True)
    assert ("-g ROOFLINE,CACHES,MANAGED" in sentence(verdict)) == managed
    assert "MANAGED" not in sentence(verdict, Run(groups=["MANAGED"]))


CONFIGURE = "cuptiActivityConfigureUnifiedMemoryCounter"


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"FAKE_FAIL": f"{CONFIGURE}:28"}, "this system cannot profile managed memory"),
        ({"FAKE_FAIL": f"{CONFIGURE}:30"}, "set CUDA_VISIBLE_DEVICES to one"),
        ({"FAKE_FAIL": "cuptiActivityEnable:29"}, "this GPU cannot profile"),
        ({"FAKE_FAIL": "cuptiActivityRegisterCallbacks:8"}, "out of memory"),
        ({"FAKE_FAIL": "cuptiActivityGetNumDroppedRecords:7"}, "an invalid operation"),
        ({"FAKE_DROPPED": 1}, "CUPTI dropped records"),
        ({"FAKE_PAGING": "untimed"}, "with no time"),
        ({"FAKE_CUPTI": 130000}, "13.0.48"),
    ],
)
def test_a_failure_gives_its_cause_and_no_number(fake, settings, cause):
    run = fake.python("-g MANAGED", PROGRAM, virtual_clock=True, status=125, **settings)
    assert all(cause in reasons(run[name]) for name in TRUTHS)
    assert any(cause in warning for warning in run.result.warnings)
    assert run["resident"]["gpu_time"].value == approx(0.03, rel=0.05)


def test_records_that_overflow_the_driver_s_queue_cost_only_their_own_region(fake):
    code = f"""
        gpu.use()
        for name, size in (("before", {SIZE}), ("storm", 1 << 33), ("after", {SIZE})):
            with region(name):
                gpu.launch(0.004)
                gpu.launch_faulting(size, 1e-4, 0.004)
                gpu.sync()
            time.sleep(0.5)
    """
    run = fake.python("-g MANAGED", code)
    assert "may have dropped" in reasons(run["storm"])
    assert [run[name]["gpu_page_faults"].value for name in ("before", "after")] == [FAULTS] * 2


def test_a_system_that_reports_nothing_gives_no_zeros(fake):
    run = fake.python("-g MANAGED", PROGRAM, virtual_clock=True, FAKE_PAGING="never")
    assert "may not report them" in reasons(run["faulting"])


def test_a_process_that_skips_its_exit_handlers_has_no_complete_value(fake):
    run = fake.python("-g MANAGED", PROGRAM + "    os._exit(0)", FAKE_PAGING="late")
    assert run["faulting"]["gpu_page_faults"].reason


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


def test_it_never_rests(fake):
    code = f"""
        gpu.use()
        for _ in range(200):
            with region("step"):
                gpu.launch_faulting({SIZE}, 1e-3)
                gpu.sync()
            time.sleep(0.003)
    """
    rests = [
        fake.python(f"-g {group} --rest", code, PERFCTR_RESTLESS=1).result.rests
        for group in ("TIME", "MANAGED")
    ]
    assert rests[0] > rests[1] == 0


def test_measure_counts_in_a_context_that_was_there_before(fake):
    code = f"""
        import perfctr
        gpu.use()
        for _ in range(2):
            with perfctr.measure("MANAGED") as measured, region("work"):
                gpu.launch(0.05)
                gpu.launch_faulting({SIZE}, 0.05, 0.05)
            print(measured.result["work"]["gpu_page_faults"].value)
    """
    printed = subprocess.check_output(fake.script(code), env=fake.environment, text=True)
    assert printed.split() == [str(FAULTS)] * 2


def test_a_timeline_refuses_it(fake):
    run = fake.run("-g", "ENERGY,MANAGED", "-t", "100ms", "true")
    assert (bool(run.status), "MANAGED is recorded inside" in run.stderr) == (True, True)
