"""The package as users get it: built, installed outside the checkout, and compiled against."""

import json
import shutil
import subprocess
import sys

import pytest
from support import ROOT, TESTS

pytestmark = pytest.mark.soak
CMAKE = """\
cmake_minimum_required(VERSION 3.18)
project(user C)
find_package(perfctr 0.1 REQUIRED)
add_executable(program {source})
target_link_libraries(program perfctr::perfctr pthread)
"""


def shell(script, folder):
    clean = {"PATH": f"{folder}/venv/bin:/usr/local/bin:/usr/bin:/bin"}
    return subprocess.run(["sh", "-ec", script], cwd=folder, env=clean, check=True)


@pytest.fixture(scope="module", params=["wheel", "git"])
def installation(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    source = f"git+file://{ROOT}"
    if request.param == "wheel":
        pip = [sys.executable, "-m", "pip"]
        subprocess.run([*pip, "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
        (source,) = folder.glob("perfctr-*-py3-none-linux_*.whl")
    elif not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    subprocess.run([folder / "venv/bin/pip", "install", "-q", "--no-compile", source], check=True)
    return folder


def calls(folder):
    regions = json.loads((folder / "r.json").read_text())["regions"]
    return {region["name"]: region["calls"] for region in regions}


def test_it_measures_python(installation):
    shell(f"perfctr -g TIME -m -o r.json python {ROOT}/examples/host_only.py", installation)
    assert calls(installation) == {"generate": 5, "sort": 5}


def test_it_measures_c(installation):
    build = f"cc {TESTS}/programs/threads.c -o c -pthread $(perfctr config --cflags --libs)"
    shell(f"{build}; ./c; perfctr -g TIME -m -o r.json ./c 1 3", installation)
    assert calls(installation) == {"shared": 3, "thread 0": 3}


def test_it_lists_counters_with_the_cupti_that_a_plain_install_gets(installation):
    shell("perfctr -E dram__bytes_read --chip GH100 > list; perfctr -a --chip GH100", installation)
    assert (installation / "list").read_text().startswith("dram__bytes_read ")


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
def test_its_cmake_package_works(installation):
    (installation / "CMakeLists.txt").write_text(CMAKE.format(source=TESTS / "programs/threads.c"))
    cmake = shutil.which("cmake")
    build = f"{cmake} -B b -Dperfctr_DIR=$(perfctr config --cmake-dir); {cmake} --build b"
    shell(f"{build}; perfctr -g TIME -m -o r.json b/program 1 2", installation)
    assert calls(installation) == {"shared": 2, "thread 0": 2}
