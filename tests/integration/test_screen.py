"""What a user sees with no flags: one screen, with the findings first."""

import contextlib
import fcntl
import json
import os
import pty
import re
import struct
import subprocess
import termios
from dataclasses import replace

import pytest
from support import PERFCTR, TESTS, UNIFORM_LOOP

import perfctr
from perfctr.model.value import exact, unavailable
from perfctr.report import tables

WORKLOADS = TESTS / "data/workloads/h100.json"
ESCAPE = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
TWO_KERNELS = """
    gpu.use()
    for _ in range(50):
        gpu.launch(2e-3, dfma=1e6, read=4e6, kernel="triad", grid=1000, block=256)
        gpu.launch(1e-3, dfma=1e6, read=1e6, kernel="dot", grid=1000, block=256)
    gpu.sync()
    print("ran")
"""


def unmarked(result):
    """As a run with no markers would have it: one region, with all of the kernels."""
    step, load = result["step"], result["load_batch"]
    times = {
        key: replace(step[key], value=step[key].value + load[key].value)
        for key in ("wall_time", "gpu_time", "gpu_idle_time")
    }
    idle = [replace(cause, region="total") for cause in (*load.idle, *step.idle)]
    whole = replace(step, name="total", calls=1, metrics=step.metrics | times, idle=idle)
    kernels = {}
    for kernel in sorted(result, key=lambda region: region.number("gpu_time") or 0):
        if kernel.kernel_of is not None:
            name = kernel.name.partition("/")[2]
            kernels[name] = replace(kernel, name=name, kernel_of="total", parent=None)
    return replace(result, regions=[whole, *reversed(kernels.values())], activity=[], streams=[])


def on_a_terminal(cli, *arguments, columns=100, command=PERFCTR, **variables):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 60, columns, 0, 0))
    kept = {k: v for k, v in cli.environment.items() if k not in ("NO_COLOR", "COLUMNS")}
    environment, shown = {**kept, "TERM": "xterm", **variables}, b""
    with subprocess.Popen([*command, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(1 << 16):
                shown += part
    return shown.decode().replace("\r\n", "\n")


def assert_one_screen(text, width=100):
    lines = text.splitlines()
    assert len(lines) <= 60
    assert max(map(len, lines)) <= width
    assert max(map(float, re.findall(r"±([\d.e+]+)%", text)), default=0) <= 100


@pytest.mark.parametrize(
    ("recording", "change", "finding"),
    [
        ("h100-layers", None, "1. backward, up to"),
        ("h200-slow-loader", None, "1. load_batch, nearly all of its 804 ms"),
        ("h200-slow-loader", unmarked, "the GPU waits for host code after cuCtxSynchronize"),
        ("h100-resnet-ops", None, "The GPU was busy for 67%"),
        ("h200-drifting-solver", None, "bound by memory (DRAM)"),
        ("h200-short-loop", None, "The most time goes to solver::horner<1000>"),
        ("h100-straggler", None, "The others wait for rank 3"),
    ],
)
def test_the_default_output_is_one_screen(host, from_card, recording, change, finding):
    result = from_card(recording)
    result = change(result) if change else result
    (host.folder / "run.json").write_text(result.to_json())
    run = host.run("report", "run.json")
    assert_one_screen(run.stdout)
    assert len((run.stdout + run.stderr).splitlines()) <= 60
    assert finding in " ".join(run.stdout.splitlines()[:15])
    assert "\x1b" not in run.stdout + run.stderr
    for width in (60, 80, 200):
        assert_one_screen(tables.render(result, None, width), width)
    assert max(map(float, re.findall(r"±([\d.e+]+)%", result.tables()))) <= 100


def test_tables_that_fit_are_kept(fake):
    run = fake.run("-g", "FLOPS_DP", "-m", *fake.script(UNIFORM_LOOP.format(calls=20)))
    assert all(f"| {title} " in run.stdout for title in ("Region info", "Event", "Metric"))
    assert "FP64 on tensor cores" in run.stdout


def test_advice_and_table_name_a_kernel_alike_and_spare_libraries(from_card):
    result = unmarked(from_card("h200-slow-loader"))
    (flash,) = (region for region in result if "flash_bwd_dq_dk_dv" in region.name)
    flash.metrics["gpu_time"] = exact(0.2).named("GPU time", "s")
    flash.metrics |= {"dram_of_peak": exact(60), "tensor_of_peak": exact(0)}
    text = tables.render(result, None)
    (name,) = re.findall(r"^\d\. (flash_bwd\S+), ", text, re.M)
    assert f"\n. {name} " in text and f" {name} " in result.tables().partition("Kernels of")[2]
    assert "__launch_bounds__" not in text
    flash.name = "my_attention"
    assert "__launch_bounds__" in tables.render(result, None)


def test_a_gain_under_2_percent_of_the_run_is_no_finding():
    result = perfctr.load(WORKLOADS)
    assert re.findall(r"^\d\. (\w+)", tables.render(result, None), re.M) == [
        "tiny_kernels",
        "chase",
        "gather",
        "tiled_product",
    ]
    result.regions = [result["polynomial"]]
    assert "1. polynomial, up to 3.27 ms" in tables.render(result, None)


def test_unused_types_are_left_out_but_not_those_that_were_not_measured():
    result = perfctr.load(WORKLOADS)
    text = tables.render(result, None)
    assert "FP64" in text and "tensor" not in text
    result["polynomial"].metrics["tensor_bf16_flops"] = unavailable("a graph hid it")
    assert re.search(r"BF16\sn/a \[\d\]", text := tables.render(result, None))
    assert "a graph hid it" in text


def test_a_terminal_gets_its_width_and_colour(host):
    coloured = on_a_terminal(host, "report", WORKLOADS, columns=72)
    plain = on_a_terminal(host, "report", WORKLOADS, columns=72, NO_COLOR="1")
    summary = tables.render(perfctr.load(WORKLOADS), None, 72)
    assert_one_screen(summary, 72)
    assert summary in plain
    assert summary not in coloured and summary in ESCAPE.sub("", coloured)


def test_slow_work_shows_progress_on_a_terminal(host):
    code = """
        from perfctr.cli import terminal
        terminal.PATIENCE = 0
        with terminal.progress("reading [a]"):
            while "rich.progress" not in sys.modules:
                time.sleep(0.01)
    """
    assert "perfctr: reading [a]" in on_a_terminal(host, command=host.script(code))


@pytest.mark.parametrize(
    ("fault", "groups", "instead"),
    [
        ({}, {"ROOFLINE", "ENERGY"}, None),
        ({"FAKE_FAIL": "cuptiProfilerInitialize:35"}, {"ENERGY"}, "ENERGY"),
        ({"PERFCTR_NVML": __file__}, {"ROOFLINE"}, "ROOFLINE"),
    ],
)
def test_with_no_group_the_most_that_the_machine_allows_is_measured(fake, fault, groups, instead):
    run = fake.python("", TWO_KERNELS, marked=False, **fault)
    assert {group.name for group in run.result.groups} & {"ROOFLINE", "ENERGY", "TIME"} == groups
    assert re.findall(r"Measuring (\w+) instead", run.stderr) == [instead] * bool(instead)
    assert run.stdout == "ran\n"


def test_a_wrong_path_to_nvml_is_refused_before_the_run(fake):
    run = fake.run("true", PERFCTR_NVML=fake.folder / "missing")
    assert run.status == 2 and run.stderr.count("\n") == 1 and "Correct or unset" in run.stderr


@pytest.mark.parametrize("options", ["", "--counting windows"])
def test_with_no_group_a_chip_with_no_roofline_gets_the_groups_that_it_has(fake, options):
    run = fake.python(options, TWO_KERNELS, marked=False, FAKE_CHIP="GB20B")
    names = {group.name for group in run.result.groups}
    assert names >= {"FLOPS_DP", "FLOPS_SP", "TENSOR", "ENERGY"} and not names & {"MEM", "ROOFLINE"}
    assert "MEM cannot run on GB20B" in run.stderr and "TENSOR and ENERGY instead." in run.stderr
    assert "The group ROOFLINE" not in run.stdout


def test_with_no_group_and_no_gpu_time_is_measured(host):
    run = host.run("true")
    assert (run.status, "group TIME" in run.stdout) == (0, True)
    assert run.stderr.count("no NVIDIA driver") == run.stderr.count("Measuring TIME instead") == 1


@pytest.mark.parametrize("option", ["--replay", "--pauses", "--output=r.svg", "--lines"])
def test_with_no_group_an_option_that_needs_the_gpu_is_still_refused(host, option):
    run = host.run(option, "touch", "started")
    assert (run.status, (host.folder / "started").exists()) == (125, False)


def test_a_run_with_no_flags_prints_one_screen(fake):
    run = fake.run(*fake.script(TWO_KERNELS), FAKE_DRAM_GBS=2)
    assert_one_screen(run.stdout)
    assert re.search(r"\n\. triad +100 ms +50 +DRAM", run.stdout)


def test_an_unmarked_program_s_prediction_has_a_total(host):
    here, there = (perfctr.load(TESTS / f"data/workloads/{card}.json") for card in ("h100", "h200"))
    names = [region.name for region in here if region.calls > 1]
    measured, truth = (sum(run[n]["gpu_time"].value for n in names) for run in (here, there))
    whole = replace(here["streaming"], name="total")
    whole.metrics["gpu_time"] = exact(measured).named("GPU time", "s")
    kernels = [replace(here[name], kernel_of="total", parent=None) for name in names]
    (host.folder / "run.json").write_text(replace(here, regions=[whole, *kernels]).to_json())
    host.run("predict", "run.json", "--on", "H200", "-o", "p.json")
    total = json.loads((host.folder / "p.json").read_text())[-1]
    assert total["region"] == "total"
    assert total["predicted"] == pytest.approx(truth, rel=0.03)
    assert abs(total["predicted"] - truth) < total["error"] < 0.2 * truth
    latency = replace(here, regions=[whole, *(k for k in kernels if k.name == "chase")])
    assert perfctr.predict(latency, "H200")[-1].time.value is None


@pytest.mark.parametrize("counting", ["auto", "windows"])
def test_a_default_run_has_the_caches_only_where_they_need_no_windows(fake, counting):
    code = """
        gpu.use()
        with region("work"): gpu.launch(0.01, read=1e9)
    """
    groups = {group.name for group in fake.python(f"--counting {counting}", code).result.groups}
    assert "ROOFLINE" in groups
    assert ("CACHES" in groups) == (counting == "auto")
