"""Finds the driver, NVML and CUPTI without help from LD_LIBRARY_PATH."""

import ctypes
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from glob import escape, glob
from pathlib import Path

from perfctr.model.errors import UsageError

DRIVER_FOLDERS = (
    "/usr/local/nvidia/lib64",
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
    "/.singularity.d/libs",
    f"/usr/lib/{os.uname().machine}-linux-gnu",
    "/usr/lib64",
)
WHEEL_FOLDERS = ("nvidia/cu[0-9]*/lib", "nvidia/cuda_cupti/lib")
TOOLKIT_FOLDERS = ("extras/CUPTI/lib64", "lib64", "lib", "targets/*/lib")


@dataclass
class Search:
    """The library chosen, if any, and every place that was tried."""

    path: str | None = None
    origin: str = ""
    looked: list[str] = field(default_factory=list)
    rejected: dict[str, str] = field(default_factory=dict)


@dataclass
class Libraries:
    driver: Search
    cupti: Search
    cuda_version: int | None  # that the driver supports: 13000 for 13.0


def _mapped(stem: str) -> str | None:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = (line[line.find("/") :].rstrip("\n") for line in maps if "/" in line)
        return next((path for path in paths if os.path.basename(path).startswith(stem)), None)


def _override(variable: str, pattern: str) -> str | None:
    if not (setting := os.environ.get(variable)):
        return None
    found = sorted(glob(f"{escape(setting)}/{pattern}")) if os.path.isdir(setting) else [setting]
    if not found or not os.path.isfile(found[0]):
        raise UsageError(
            f"{variable}={setting} is neither {pattern} nor its folder. Correct or unset it."
        )
    return os.path.abspath(found[0])


def _load_driver_library(soname: str, variable: str) -> Search:
    """Loads it too, so that later requests for its bare name get this copy."""
    places = [("the system's library path", soname)]
    places += [(folder, f"{folder}/{soname}") for folder in DRIVER_FOLDERS]
    if override := _override(variable, soname):
        places = [(variable, override)]
    search = Search()
    for origin, path in places:
        search.looked.append(origin)
        try:
            ctypes.CDLL(path)
        except OSError as error:
            if os.path.isabs(path) and os.path.exists(path):
                search.rejected[path] = str(error)
            continue
        search.origin = origin
        search.path = path if os.path.isabs(path) else _mapped(soname.removesuffix(".1")) or path
        break
    return search


def check_nvml_setting() -> None:
    """The helpers that load NVML would find a wrong one only once the run has begun."""
    _override("PERFCTR_NVML", "libnvidia-ml.so.1")


def find_nvml() -> Search:
    return _load_driver_library("libnvidia-ml.so.1", "PERFCTR_NVML")


def _toolkits() -> Iterator[str]:
    for variable in ("CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "CONDA_PREFIX"):
        if os.environ.get(variable):
            yield os.environ[variable]
    if nvcc := shutil.which("nvcc"):
        yield str(Path(nvcc).resolve().parent.parent)
    yield from ("/usr/local/cuda", *sorted(glob("/usr/local/cuda-*"), reverse=True), "/opt/cuda")


def _cupti_candidates(search: Search) -> Iterator[tuple[str, str]]:
    library_path = os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    places = [
        ("NVIDIA's wheel", [p for p in sys.path if os.path.isdir(f"{p}/nvidia")], WHEEL_FOLDERS),
        ("CUDA toolkit", list(_toolkits()), TOOLKIT_FOLDERS),
        ("system", [*filter(None, library_path), *DRIVER_FOLDERS[-2:]], (".",)),
    ]
    for origin, roots, folders in places:
        for root in dict.fromkeys(roots):
            search.looked.append(root)
            for folder in folders:
                for path in sorted(glob(f"{escape(root)}/{folder}/libcupti.so.[0-9][0-9]"))[::-1]:
                    yield origin, os.path.abspath(path)


def find_cupti(cuda_version: int | None) -> Search:
    """A CUPTI of a later major release than the driver cannot start, so it is passed over."""
    search = Search(looked=["already mapped", "PERFCTR_CUPTI"])
    if path := _mapped("libcupti.so"):
        return Search(path, "already mapped", search.looked[:1])
    if path := _override("PERFCTR_CUPTI", "libcupti.so*"):
        return Search(path, "PERFCTR_CUPTI", search.looked)
    for origin, path in _cupti_candidates(search):
        major = cupti_major(path)
        if cuda_version and major and major > cuda_version // 1000:
            search.rejected[path] = f"it needs a driver for CUDA {major}"
        else:
            search.path, search.origin = path, origin
            break
    return search


def cupti_major(path: str) -> int | None:
    match = re.search(r"libcupti\.so\.(\d\d)$", path)
    return int(match[1]) if match else None


def find_libraries() -> Libraries:
    driver = _load_driver_library("libcuda.so.1", "PERFCTR_LIBCUDA")
    version = ctypes.c_int(0)
    if driver.path and hasattr(library := ctypes.CDLL(driver.path), "cuDriverGetVersion"):
        library.cuDriverGetVersion(ctypes.byref(version))
    return Libraries(driver, find_cupti(version.value or None), version.value or None)


def with_ptx_compiler(environment: dict[str, str], driver: Search) -> dict[str, str]:
    """The driver opens its PTX compiler by bare name, and the loader may not know its folder."""
    if not driver.path or driver.origin not in (*DRIVER_FOLDERS, "PERFCTR_LIBCUDA"):
        return environment
    folders = [os.path.dirname(driver.path), environment.get("LD_LIBRARY_PATH")]
    return {**environment, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}


def version_text(cuda_version: int) -> str:
    return f"{cuda_version // 1000}.{cuda_version % 1000 // 10}"
