"""Each cause is recognised from a made-up /proc, /dev and /etc."""

import struct

import pytest

from perfctr.diagnose.causes import Evidence, find_causes
from perfctr.diagnose.facts import find_holders, gather
from perfctr.model.errors import UsageError
from perfctr.nvidia import libraries
from perfctr.nvidia.catalog import Survey
from perfctr.nvidia.driver import Gpu
from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.libraries import Libraries, Search, find_cupti

DENIED = VendorError("cuptiRangeProfilerEnable", 35)
MACHINE = {
    "proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module  580.1.04  Release",
    "proc/driver/nvidia/params": "ModifyDeviceFiles: 1\nRmProfilingAdminOnly: 1\n",
    "proc/self/status": "Uid:\t1000\t1000\t1000\t1000\nCapEff:\t0000000000000000\n",
    "proc/self/uid_map": "         0          0 4294967295\n",
    "dev/nvidia0": "",
}
OPTION = "options nvidia NVreg_RestrictProfilingToAdminUsers=0\n"


def status(uid, *capabilities):
    bits = sum(1 << bit for bit in capabilities)
    return {"proc/self/status": f"Uid:\t{uid}\t{uid}\t0\t0\nCapEff:\t{bits:016x}\n"}


def driver(version):
    return {"proc/driver/nvidia/version": f"NVRM version: Module  {version}  Release"}


def facts_of(root, files, environment=None):
    for name, content in {**MACHINE, **files}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return gather(root, environment or {})


def causes(facts, failure, survey=None, driver="/lib/libcuda.so.1", cupti="/c/libcupti.so.13"):
    found = Libraries(Search(driver), Search(cupti), 13000)
    return {c.key: c for c in find_causes(Evidence(facts, found, survey or Survey(), failure))}


NODE = {
    "proc/driver/nvidia/capabilities/profiler-device": "DeviceFileMinor: 4324\n",
    "dev/nvidia-caps/nvidia-cap4324": "",
}


@pytest.mark.parametrize(
    ("files", "denied"),
    [
        ({}, True),
        (status(0), True),
        ({"proc/driver/nvidia/params": "RmProfilingAdminOnly: 0\n"}, False),
        (status(1000, 21), False),
        (status(1000, 38), False),
        (status(1000, 38) | driver("560.35"), True),
        (NODE, True),
        (NODE | driver("610.43"), False),
        (status(0, 21) | {"proc/self/uid_map": "0 1000 1\n"}, True),
    ],
)
def test_the_driver_s_access_rules(tmp_path, files, denied):
    assert facts_of(tmp_path, files).denied == denied


@pytest.mark.parametrize(
    ("files", "key", "remedy"),
    [
        ({}, "admin_only", "NVreg_RestrictProfilingToAdminUsers=0"),
        ({"etc/modprobe.d/n.conf": OPTION}, "option_not_in_effect", "update-initramfs"),
        (status(0), "container_capability", "--cap-add=PERFMON"),
        (status(0) | driver("560.35"), "container_capability", "--cap-add=SYS_ADMIN"),
        ({"proc/self/uid_map": "0 1000 1\n"}, "rootless_container", "Only the host"),
        ({"proc/self/auxv": struct.pack("4Q", 23, 1, 0, 0)}, "setcap", "ambient"),
        ({"proc/sys/kernel/osrelease": "4.4.0\n"}, "gvisor", "profiling"),
        ({"dev/dxg": ""}, "wsl", "Control Panel"),
    ],
)
def test_a_refusal_gets_the_remedy_that_applies(tmp_path, files, key, remedy):
    assert remedy in causes(facts_of(tmp_path, files), DENIED)[key].remedy


def test_a_commented_out_option_is_not_one(tmp_path):
    facts = facts_of(tmp_path, {"etc/modprobe.d/n.conf": f"# {OPTION}"})
    assert list(causes(facts, DENIED)) == ["admin_only"]


@pytest.mark.parametrize(
    ("code", "key"),
    [(11, "cupti_too_old"), (33, "vgpu"), (39, "other_tool"), (43, "mig"), (999, "unknown")],
)
def test_cupti_s_errors_are_put_into_words(tmp_path, code, key):
    facts = facts_of(tmp_path, status(0, 21))
    assert list(causes(facts, VendorError("cuptiRangeProfilerStart", code))) == [key]


def test_the_holder_of_the_counters_is_named(tmp_path):
    facts = facts_of(tmp_path, {"proc/4000000/comm": "nv-hostengine\n", "proc/5/comm": "bash\n"})
    facts.holders = find_holders(tmp_path)
    found = causes(facts, VendorError("cuptiRangeProfilerStart", 26))
    assert found["counters_busy"].problem.endswith("perhaps nv-hostengine (pid 4000000)")


def test_old_gpus_mps_stubs_and_sudo(tmp_path):
    facts = facts_of(tmp_path, status(0, 21), {"SUDO_USER": "user"})
    survey = Survey([Gpu(0, "V100", "GPU-0", (7, 0), mps=True)])
    assert list(causes(facts, None, survey)) == ["old_gpu", "mps"]
    assert list(causes(facts, None, driver="/cuda/lib64/stubs/libcuda.so")) == ["stub_driver"]
    assert list(causes(facts, None, cupti=None)) == ["no_cupti", "sudo"]


def test_cupti_is_chosen_to_suit_the_driver(tmp_path, monkeypatch):
    new, old = tmp_path / "nvidia/cu13/lib/libcupti.so.13", tmp_path / "kit/lib64/libcupti.so.12"
    for path in (new, old):
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.setattr(libraries, "_mapped", lambda stem: None)
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "kit"))
    monkeypatch.delenv("PERFCTR_CUPTI", raising=False)
    assert find_cupti(13000).path == str(new)
    assert (find_cupti(12080).path, list(find_cupti(12080).rejected)) == (str(old), [str(new)])
    monkeypatch.setenv("PERFCTR_CUPTI", str(old.parent))
    assert find_cupti(13000).path == str(old)
    monkeypatch.setenv("PERFCTR_CUPTI", str(tmp_path))
    with pytest.raises(UsageError, match="Correct or unset"):
        find_cupti(13000)
