"""The commands of the tutorial and of `make demo`, and the output that the manual quotes."""

import re
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from support import ROOT, TESTS
from tutorial import blocks, change, follow

from perfctr.report import summary

STAND_IN = f"{sys.executable} {TESTS}/programs/stand_ins.py"
# It builds the real program, and then puts one in its place that makes as many launches.
NVCC = f"""{shutil.which("nvcc")} "$@" || exit
launches=1; grep -q 'launch < 100' workloads.cu && launches=100
printf '#!/bin/sh\\nexec {STAND_IN} workloads %s\\n' $launches > workloads
"""


def command(folder, name, script):
    (folder / "bin").mkdir(exist_ok=True)
    (path := folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return [path.parent]


def quoted(page, beginning):
    (text,) = re.findall(rf"^```\n({beginning}.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    return text


@pytest.mark.soak
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_the_cuda_walk(fake):
    printed = follow(fake, "CUDA", command(fake.folder, "nvcc", NVCC))
    assert "\n1. tiny_kernels, " in printed[0]
    assert change(printed[-1], "tiny_kernels", "gpu_time") < -50


@pytest.mark.soak
@pytest.mark.skipif(not find_spec("torch"), reason="needs `make frameworks`")
def test_the_pytorch_walk(fake):
    printed = follow(
        fake, "PyTorch", command(fake.folder, "python", f'exec {STAND_IN} python "$1"')
    )
    assert "A steady step takes" in printed[0] and "\n1. data, " in printed[0]
    assert change(printed[-1], "data", "wall_time") < -50


@pytest.mark.parametrize(("walk", "name"), [("CUDA", "workloads"), ("PyTorch", "loader")])
def test_the_reports_that_the_tutorial_quotes_are_those_of_a_card(from_card, walk, name):
    quote = next(text for language, text in blocks(walk) if not language)
    assert quote in summary.render(from_card(f"h200-tutorial-{name}"))


def test_the_tutorial_s_commands_for_a_reader_with_no_gpu_run(host):
    (printed,) = follow(host, "With no GPU")
    assert "\n1. tiny_kernels, " in printed
    assert (host.folder / "report.html").exists()


def test_the_demo_with_no_gpu_shows_what_the_readme_quotes(host):
    paths = f"{sys.executable.rpartition('/')[0]}:{host.environment['PATH']}"
    printed = subprocess.check_output(
        ["sh", ROOT / "examples/demo.sh"], env=host.environment | {"PATH": paths}, text=True
    )
    assert quoted("README.md", "GPU 0") in printed.partition("RECORDED RUN")[2]


def test_the_quoted_summary_is_that_of_the_recording(from_card):
    assert quoted("docs/reports.md", "GPU 0") in summary.render(from_card("h200-slow-loader"))
