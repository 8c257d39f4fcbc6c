"""LIKWID's markers, flags, event sets and group files."""

import os
import subprocess

import pytest
from fakes.build import nvidia_wheel
from support import TESTS, compile_program

from perfctr import installed
from perfctr.groups.library import read_group
from perfctr.groups.likwid import counter_of
from perfctr.model.errors import UsageError
from perfctr.nvidia.catalog import list_counters
from perfctr.nvidia.isolated import isolated
from perfctr.nvidia.libraries import Libraries, Search

SOURCE = TESTS / "programs/likwid.c"
WORK = """
    gpu.use()
    with region("work"):
        gpu.launch(0.1, read=3e6, written=1e6)
"""
GROUP = """\
# A comment
SHORT Memory traffic

EVENTSET
GPU0 DRAM_BYTES_READ_SUM
gpu1 DRAM_BYTES_WRITE_SUM  # another

METRICS
Runtime (RDTSC) [s] time
Traffic [MByte] 1.E-6*(GPU0+GPU1)
Traffic [MByte/s] 1.0E-06*(GPU0+GPU1)/time
Read / write ratio GPU0/GPU1

LONG
Formulas:

METRICS # is text here
"""


@pytest.mark.parametrize("prefix", ["NVMON_MARKER_", "LIKWID_NVMARKER_", "LIKWID_GPUMARKER_"])
@pytest.mark.parametrize("compiler", ["cc", "c++"])
def test_each_spelling_of_the_macros(host, tmp_path, prefix, compiler):
    flags = [f"-DPREFIX={prefix}", "-DLIKWID_NVMON", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    program = compile_program(SOURCE, tmp_path / "program", *flags, compiler=compiler)
    assert subprocess.check_output([program], text=True, cwd=tmp_path) == "0 0 -1 0 -1\n"
    run = host.measure("-G 0 -W TIME -f -V 0", program)
    assert run.stdout == "1 0 -1 1 3\n"
    assert [(region.name, region.calls) for region in run.result] == [("work", 3)]
    assert "work,,3,metric,wall_time" in (tmp_path / "markers.csv").read_text()


def test_the_macros_vanish_without_a_define_and_likwid_s_own_header_keeps_cpu_markers(tmp_path):
    command = ["cc", "-DPREFIX=NVMON_MARKER_", f"-I{installed.INCLUDE}"]
    subprocess.run([*command, SOURCE, "-o", tmp_path / "program"], check=True)
    (tmp_path / "likwid-marker.h").write_text("#define LIKWID_MARKER_INIT theirs()\n")
    command += [f"-I{tmp_path}", "-DLIKWID_PERFMON", "-E", SOURCE]
    assert "theirs()" in subprocess.check_output(command, text=True)


def test_pylikwid(host):
    code = """
        from perfctr import pylikwid as p
        p.gpumarkerinit(); p.gpumarkernextgroup()
        for call in range(3):
            assert p.gpumarkerregisterregion("a") == p.gpumarkerstartregion("a") == 0
            assert p.gpumarkerstopregion("a") == 0
            assert call or p.gpumarkerreset("a") == 0
        gpus, events, values, (seconds,), count = p.gpumarkergetregion("a")
        print(gpus, events, values, seconds > 0, count, p.gpumarkergetregion("b"))
        p.gpumarkerclose()
    """
    run = host.python("-g TIME", code)
    assert (run.stdout, run["a"].calls) == ("1 0 [[]] True [2] (0, 0, [], [], [])\n", 2)


def test_a_custom_event_set(fake):
    run = fake.python("-W DRAM_BYTES_READ_SUM:GPU0,DRAM_BYTES_WRITE_SUM:GPU1 -V 2", WORK)
    assert [value.value for value in run["work"].events.values()] == [3e6, 1e6]
    assert "a pass on GH100: dram__bytes_read.sum, dram__bytes_write.sum" in run.stderr


def test_every_counter_of_a_chip_is_found_from_likwid_s_spelling():
    cupti = Search(str(nvidia_wheel() / "lib/libcupti.so.13"))
    suffixes = ["sum", "avg.per_second", "pct", "max_rate", "sum.peak_sustained_elapsed.per_second"]
    for base in isolated(list_counters, Libraries(Search(), cupti, None), "GH100"):
        for name in (f"{base}.{suffix}" for suffix in suffixes if base.islower()):
            assert counter_of(name.replace("__", "_").replace(".", "_").upper()) == name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_group_file_by_name_among_other_text_files(fake, tmp_path, encoding):
    (tmp_path / "MINE.txt").write_text(GROUP, encoding=encoding, newline="\r\n")
    (tmp_path / "README.txt").write_text("not a group")
    work = fake.python("-W mine", WORK, PERFCTR_GROUPS=tmp_path)["work"]
    assert (work["traffic"].value, work["traffic"].unit, work["read_write_ratio"].value) == (
        4,
        "MByte",
        3,
    )
    assert work["traffic_3"].value == pytest.approx(4 / work["gpu_time"].value)
    listing = fake.run("-a", PERFCTR_GROUPS=tmp_path)
    assert ("Memory traffic" in listing.stdout, listing.stderr) == (True, "")


def test_yaml_saved_as_txt_and_the_built_in_groups_are_left_as_they_are(host, tmp_path):
    (tmp_path / "FLOPS_DP.txt").write_text(GROUP)
    (tmp_path / "json.txt").write_text('{"summary": "EVENTSET", "metrics": {"n": "calls"}}')
    shown = host.run("-H", "-g", "ROOFLINE,./json.txt", PERFCTR_GROUPS=tmp_path).stdout
    assert "dp_vector_flops" in shown
    assert "JSON: EVENTSET" in shown


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("gpu1 D", "GPU0 D", "line 6: GPU0 appears twice"),
        ("READ_SUM", "READ", "line 5: DRAM_BYTES_READ is not an event"),
        ("GPU0/GPU1", "GPU0 / GPU1", "line 12: expected a label, then a formula with no spaces"),
        ("GPU0/GPU1", "GPU0 -GPU1", "line 12: expected a label"),
        ("GPU0/GPU1", "GPU0/GPU2", "line 12: GPU2 is neither"),
        ("METRICS\nRun", "METRIC\nRun", "line 8: METRIC is in no section. Did you mean METRICS?$"),
        ("\ngpu1", "\n\ngpu1", "line 7: .* A blank line ends a section"),
    ],
)
def test_a_bad_group_file_names_the_line(tmp_path, old, new, words):
    (tmp_path / "bad.txt").write_text(GROUP.replace(old, new))
    with pytest.raises(UsageError, match=words.replace("?", r"\?")):
        read_group(tmp_path / "bad.txt")


@pytest.mark.parametrize("flag", "cCsMIR")
def test_cpu_and_amd_flags_are_out_of_scope(host, flag):
    run = host.run(f"-{flag}", "0", "-g", "TIME", "true")
    assert (run.status, "out of scope" in run.stderr) == (2, True)


def test_placeholders_in_the_output_s_name(host):
    host.run("-g", "TIME", "-o", "%h-%j-%r-%%-%p.json", "true", SLURM_JOB_ID=77, PMI_RANK=3)
    (path,) = host.folder.glob(f"{os.uname().nodename}-77-3-%-*.json")
    assert path.stem.rpartition("-")[2].isdigit()


def test_statistics_over_gpus(fake):
    code = """
        with region("work"):
            for device in (0, 1):
                gpu.use(device); gpu.launch(read=10 + 20 * device)
    """
    read = fake.python("-g MEM --stats", code, FAKE_GPUS=2).result.spread("work")["dram_read_bytes"]
    found = [value.value for value in (read.sum, read.min, read.max, read.mean, read.imbalance)]
    assert found == [40, 10, 30, 20, 50]
