"""The known reasons why a GPU cannot be measured, each with its remedy."""

import shlex
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perfctr.diagnose.facts import Facts
from perfctr.model.secrets import masked
from perfctr.nvidia.catalog import Survey
from perfctr.nvidia.cupti import SIBLINGS
from perfctr.nvidia.failure import (
    NOT_IMPLEMENTED,
    OLD_SAMPLER,
    SAMPLER_CLOCK,
    SAMPLER_PROCESS,
    WSL_SAMPLER,
    VendorError,
)
from perfctr.nvidia.libraries import Libraries, cupti_major, version_text

PYTHON = shlex.quote(sys.executable)
OPTION = "options nvidia NVreg_RestrictProfilingToAdminUsers=0"
OPEN_TO_ALL = (
    f"`echo '{OPTION}' | sudo tee /etc/modprobe.d/nvidia-profiling.conf` and a reboot open the "
    "counters to all users, who can then infer what others run on the GPU."
)
REBUILD = "`sudo update-initramfs -u` (`sudo dracut -f` on Red Hat and SUSE)"


@dataclass(frozen=True)
class Cause:
    key: str
    problem: str
    remedy: str
    counters_only: bool = True  # TIME and ENERGY work all the same

    def __str__(self) -> str:
        return f"{self.problem}. {self.remedy}"


@dataclass
class Evidence:
    facts: Facts
    libraries: Libraries
    survey: Survey
    failure: VendorError | None
    mig: bool = False

    def cupti_said(self, *codes: int) -> bool:
        return bool(self.failure and not self.failure.from_driver and self.failure.code in codes)

    def driver_said(self, *codes: int) -> bool:
        return bool(self.failure and self.failure.from_driver and self.failure.code in codes)

    def obstacle(self, name: str) -> bool:
        return any(name in found for found in self.survey.obstacles.values())


def install_cupti(cuda_version: int | None) -> str:
    if cuda_version and cuda_version < 13000:
        wheel = "'nvidia-cuda-cupti-cu12>=12.6.80'"
        return f"Run `{PYTHON} -m pip install {wheel}`, which is perfctr's extra cu12."
    release = f"=={version_text(cuda_version)}.*" if cuda_version else ""
    return f"Run `{PYTHON} -m pip install 'nvidia-cuda-cupti{release}'`, or set PERFCTR_CUPTI."


def _driver(e: Evidence) -> Iterator[Cause]:
    path, version = e.libraries.driver.path, e.libraries.cuda_version
    if not path:
        yield Cause(
            "no_driver",
            "no NVIDIA driver was found (libcuda.so.1)",
            "Install the driver, or start the container with `--gpus all`. "
            "If the library is somewhere unusual, set PERFCTR_LIBCUDA to it.",
            False,
        )
    elif "/stubs/" in path or e.driver_said(34):
        yield Cause(
            "stub_driver",
            f"{path} is the toolkit's stub, not the driver",
            "Take the stubs folder out of LD_LIBRARY_PATH.",
            False,
        )
    elif e.driver_said(100, 101) and e.facts.visible_devices is not None:
        yield Cause(
            "hidden_gpu",
            f"CUDA_VISIBLE_DEVICES={e.facts.visible_devices!r} leaves no GPU visible",
            "Run `unset CUDA_VISIBLE_DEVICES`, or ask your scheduler for a GPU.",
            False,
        )
    elif e.failure and e.failure.call in ("cuInit", "cuDeviceGetCount"):
        absent = e.driver_said(100) and not e.facts.device_nodes and not e.facts.wsl
        yield Cause(
            "no_gpu",
            "the driver is installed but there is no /dev/nvidia* device"
            if absent
            else f"the driver finds no usable GPU: {e.failure}",
            "Check `nvidia-smi`. In a container, start it with `--gpus all`.",
            False,
        )
    elif (version and version < 12050) or (e.failure and e.failure.call == "cuCtxRecordEvent"):
        yield Cause(
            "old_driver",
            "this driver has no context-wide events",
            "Upgrade to a driver for CUDA 12.6 or later (560 or later).",
            False,
        )


def _libraries(e: Evidence) -> Iterator[Cause]:
    cupti, version = e.libraries.cupti, e.libraries.cuda_version
    install = install_cupti(version)
    failed = e.failure.call if e.failure else ""
    major = cupti_major(cupti.path or "")
    if cupti.rejected if not cupti.path else version and major and major > version // 1000:
        problem = f"CUPTI is newer than the driver, which is for CUDA {version_text(version or 0)}"
        yield Cause("cupti_too_new", problem, install, False)
    elif not cupti.path or failed == "libcupti":
        problem = f"CUPTI cannot be loaded: {e.failure}" if cupti.path else "CUPTI was not found"
        yield Cause("no_cupti", problem, install, False)
    elif e.cupti_said(NOT_IMPLEMENTED):
        yield Cause("cupti_too_old", f"{cupti.path} is older than CUPTI 12.6 Update 2", install)
    elif e.cupti_said(46) or failed == "cuptiProfilerHostInitialize":
        yield Cause("cupti_too_old", f"{cupti.path} does not know this GPU's chip", install)
    elif e.cupti_said(14, 15):
        if absent := [n for n in SIBLINGS if not Path(cupti.path).with_name(n).exists()]:
            yield Cause("no_nvperf", f"{absent[0]} is not beside {cupti.path}", install)
        else:
            yield Cause("cupti_mismatch", f"{cupti.path} does not start on this driver", install)
    if failed.startswith(("nvml", "libnvidia-ml")):
        yield Cause(
            "no_power",
            f"NVML gives no power readings ({e.failure})",
            "Check `nvidia-smi -q -d POWER`. If libnvidia-ml.so.1 is somewhere unusual, set "
            "PERFCTR_NVML to it; a container needs NVIDIA_DRIVER_CAPABILITIES=compute,utility.",
            False,
        )


def _permission(e: Evidence) -> Iterator[Cause]:
    facts = e.facts
    refused = e.cupti_said(35) or (facts.denied and not e.cupti_said(26))
    if facts.gvisor:
        yield Cause(
            "gvisor",
            "this is a gVisor sandbox, which hides the counters by default",
            "Its operator must add `profiling` to runsc's --nvproxy-allowed-driver-capabilities.",
        )
    elif (facts.wsl and e.cupti_said(35, 45)) or e.obstacle("wsl"):
        yield Cause(
            "wsl",
            "Windows does not allow WSL to read the counters",
            "Allow them in the NVIDIA Control Panel, under Developer > Manage GPU Performance "
            "Counters. sudo does not help.",
        )
    elif refused and facts.user_namespace:
        yield Cause(
            "rootless_container",
            "the driver is admin-only, and a rootless container's capabilities do not count",
            f"Only the host can change that: there, {OPEN_TO_ALL}",
        )
    elif refused and (facts.uid == 0 or facts.container):
        capability = "PERFMON" if facts.driver_major >= 565 else "SYS_ADMIN"
        yield Cause(
            "container_capability",
            f"this container lacks CAP_{capability} and the driver is admin-only",
            f"Start it as root with `--cap-add={capability}`; in Kubernetes, add {capability} to "
            "securityContext.capabilities.",
        )
    elif refused:
        command = shlex.join(["sudo", sys.executable, "-m", "perfctr", *masked(sys.argv[1:])])
        yield Cause(
            "admin_only",
            "the driver lets only administrators read the counters",
            f"Run `{command}`. Or, for good: {OPEN_TO_ALL}",
        )
    if refused and facts.admin_only and facts.option_configured:
        yield Cause(
            "option_not_in_effect",
            "/etc/modprobe.d opens the counters, but the loaded driver does not have that option",
            f"Run {REBUILD} and reboot.",
        )
    if facts.secure_execution:
        yield Cause(
            "setcap",
            "this executable has file capabilities, so it ignores the variables that load perfctr",
            f"Run `sudo setcap -r {PYTHON}`, and use an ambient capability: `sudo setpriv "
            "--reuid=$UID --regid=$(id -g) --init-groups --inh-caps=+sys_admin "
            "--ambient-caps=+sys_admin COMMAND`.",
        )


def _company(e: Evidence) -> Iterator[Cause]:
    if e.cupti_said(26):
        holders = ", ".join(e.facts.holders)
        yield Cause(
            "counters_busy",
            f"another process holds the counters{f', perhaps {holders}' if holders else ''}",
            "One process on a GPU can count at a time. Wait for it, or for DCGM run "
            "`dcgmi profile --pause`.",
        )
    if e.cupti_said(36, 38, 39) or e.facts.other_tool:
        tool = f" ({e.facts.other_tool})" if e.facts.other_tool else ""
        yield Cause(
            "other_tool",
            f"another tool{tool} is attached to the program",
            "Run without ncu, nsys, cuda-gdb, torch.profiler or any other profiler, and "
            "`unset CUDA_INJECTION64_PATH`.",
            False,
        )


def _hardware(e: Evidence) -> Iterator[Cause]:
    if e.obstacle("architecture") or any(gpu.capability < (7, 5) for gpu in e.survey.gpus):
        yield Cause("old_gpu", "counters need a Turing or later GPU", "Choose another with -G.")
    if e.obstacle("vgpu") or e.cupti_said(33, 40):
        yield Cause(
            "vgpu",
            "this virtual GPU does not allow profiling",
            "The host's administrator must set enable_profiling=1 for it.",
        )
    if e.obstacle("confidential_computing") or e.cupti_said(41):
        yield Cause(
            "confidential_computing",
            "confidential computing hides the counters",
            "The host's administrator must turn it off for this GPU.",
        )
    if e.obstacle("sli") or e.obstacle("mining") or e.cupti_said(42, 44):
        yield Cause("unsupported_gpu", "SLI and mining cards have no counters", "Use another GPU.")
    if e.mig or e.cupti_said(43):
        yield Cause(
            "mig",
            "this GPU is divided by MIG, and a shared instance cannot read shared counters",
            "Use a whole GPU, or a GPU instance with one compute instance (`nvidia-smi -L`).",
        )
    if any(gpu.mps for gpu in e.survey.gpus):
        yield Cause(
            "mps",
            "CUDA runs through MPS here, which mixes its clients' work",
            "Run outside MPS: `echo quit | nvidia-cuda-mps-control`.",
        )


def find_causes(evidence: Evidence) -> list[Cause]:
    """Every cause that applies. With a failure, there is at least one."""
    if evidence.failure and evidence.failure.call == SAMPLER_PROCESS:
        remedy = "Check whether a limit on memory or processes, or another program, ends it."
        return [Cause("sampler_ended", f"{SAMPLER_PROCESS} {evidence.failure.detail}", remedy)]
    if evidence.failure and evidence.failure.call == SAMPLER_CLOCK:
        problem = f"CUPTI's sampler gives {evidence.failure}"
        return [Cause("sampler_clock", problem, "Try again, or add --counting windows.")]
    if evidence.failure and evidence.failure.call in (OLD_SAMPLER, WSL_SAMPLER):
        problem = f"CUPTI has no usable sampler for {evidence.failure}"
        return [Cause("no_sampler", problem, "Without -t and -S, windows count instead.")]
    if evidence.failure and evidence.failure.finalized:
        remedy = (
            "The program ran on, and the GPU has no values from then on. Check that the host and "
            "the GPU have free memory, and try again."
        )
        return [Cause("cupti_stopped", str(evidence.failure), remedy, False)]
    causes = list(_driver(evidence))
    if not causes:
        for rule in (_libraries, _company, _permission, _hardware):
            causes += rule(evidence)
    if evidence.facts.sudo_user and any(c.key in ("no_driver", "no_cupti") for c in causes):
        command = shlex.join([sys.executable, "-m", "perfctr", *masked(sys.argv[1:])])
        keep = 'sudo env "PATH=$PATH" "LD_LIBRARY_PATH=$LD_LIBRARY_PATH"'
        problem = "sudo dropped PATH and LD_LIBRARY_PATH"
        causes.append(Cause("sudo", problem, f"Run `{keep} {command}`.", False))
    if evidence.failure and not causes:
        remedy = "`perfctr --check-permissions` shows the libraries in use. To try the driver's "
        remedy += f"own CUPTI release: {install_cupti(evidence.libraries.cuda_version)}"
        causes.append(Cause("unknown", str(evidence.failure), remedy))
    return causes
