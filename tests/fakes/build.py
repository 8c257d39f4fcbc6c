"""Builds the fake libraries. As a script, it prints the shell commands that put them to use."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).absolute().parent
ROOT = HERE.parent.parent


def nvidia_wheel():
    """The folder of NVIDIA's CUDA 13 wheels, which the `test` extra installs."""
    folders = (Path(entry) / "nvidia" / "cu13" for entry in sys.path)
    return next(folder for folder in folders if (folder / "include" / "cupti.h").exists())


def build(folder, compiler="cc"):
    flags = ["-shared", "-fPIC", "-O1", "-g", "-Wall", "-Werror", "-D_GNU_SOURCE", "-pthread"]
    flags += ["-isystem", nvidia_wheel() / "include", "-isystem", ROOT / "csrc" / "shim"]
    driver = [folder / "libcuda.so.1", f"-Wl,-rpath,{folder}"]
    cupti = ["cupti.c", "metrics.c", "ranges.c", "sampler.c", "trace.c", "sass.c", "pcs.c"]
    for name, sources, others in (
        ("libcuda.so.1", ["cuda.c", "work.c", "cubin.c", "modules.c"], []),
        ("libcupti.so.13", cupti, driver),
        ("libnvidia-ml.so.1", ["nvml.c", "nvml_power.c", "nvml_gpm.c"], []),
        ("virtual_clock.so", ["clock.c"], ["-ldl"]),
        ("uvm.so", ["uvm.c"], ["-ldl"]),
    ):
        target = ["-o", folder / name, f"-Wl,-soname,{name}", *others, "-lm"]
        subprocess.run([compiler, *flags, *(HERE / each for each in sources), *target], check=True)
    return folder


def variables(libraries, shared):
    """`shared` is a folder for what the fakes of several processes share."""
    return {
        "PERFCTR_LIBCUDA": str(libraries / "libcuda.so.1"),
        "PERFCTR_CUPTI": str(libraries),
        "PERFCTR_NVML": str(libraries),
        "FAKE_DIR": str(shared),
    }


if __name__ == "__main__":
    target = ROOT / "build" / "fakes"
    target.mkdir(parents=True, exist_ok=True)
    for key, value in variables(build(target), tempfile.mkdtemp(prefix="fakes-")).items():
        print(f"export {key}={shlex.quote(value)};")
    for key, path in (
        ("PATH", Path(sys.executable).parent),
        ("PYTHONPATH", HERE.parent / "programs"),
    ):
        print(f'export {key}={shlex.quote(str(path))}"${{{key}:+:${key}}}";')
