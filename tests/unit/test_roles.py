"""Work that the library does not see counts as none, so each call that queues any has a role."""

import ctypes
import re
import subprocess

import pytest
from fakes.build import nvidia_wheel
from support import ROOT

# These take a stream, and run no kernel and move no data.
WITHOUT_WORK = re.compile(
    "cu(Stream(Get|Set|Is|Query|Destroy|Copy|Update|Add|Attach|WaitEvent|Create)|EventRecord"
    "|MemAlloc|MemFree|MemMapArray|LaunchHostFunc|Graphics|SignalExternal|MulticastBind"
    "|LogicalEndpoint)"
)
QUEUES_WORK = re.compile("cu(Memcpy|Memset|Launch(?!HostFunc)|GraphLaunch)")


@pytest.fixture(scope="module")
def role_of(tmp_path_factory):
    library = tmp_path_factory.mktemp("roles") / "roles.so"
    subprocess.check_call(["cc", "-shared", "-fPIC", ROOT / "csrc/cuda/roles.c", "-o", library])
    return lambda name: ctypes.CDLL(library).role_of(name.encode())


def test_every_driver_call_that_can_queue_work_has_a_role(role_of):
    include = nvidia_wheel() / "include"
    declared = re.findall(r"CUresult CUDAAPI (\w+)\(([^;]*)\);", (include / "cuda.h").read_text())
    on_streams = {name for name, parameters in declared if re.search(r"CUstream \w", parameters)}
    headers = [include, *ROOT.glob("build/cupti/*/nvidia/*/include")]
    text = "".join((folder / "cupti_driver_cbid.h").read_text() for folder in headers)
    calls = [
        name
        for name in set(re.findall(r"CUPTI_DRIVER_TRACE_CBID_(cu[A-Z]\w+)", text))
        if QUEUES_WORK.match(name) or re.sub(r"_(v\d|ptsz|ptds)", "", name) in on_streams
    ]
    assert {"cuMemPrefetchBatchAsync_ptsz", "cuMemBatchDecompressAsync"} < set(calls)
    assert sorted(n for n in calls if not role_of(n) and not WITHOUT_WORK.match(n)) == []


@pytest.mark.parametrize("counting", ["continuous", "windows"])
def test_a_prefetch_is_counted(fake, counting):
    code = """
        gpu.use()
        for _ in range(5):
            with region("prefetch"):
                gpu.prefetch(10**9)
    """
    written = fake.python(f"-g MEM --counting {counting}", code)["prefetch"]["dram_write_bytes"]
    assert written.value == pytest.approx(5e9, rel=0.01)


@pytest.mark.parametrize("stream", ["ctypes.c_void_p(9)", "None"], ids=["another", "stream 0"])
def test_work_beside_a_capture_is_not_lost_in_silence(fake, stream):
    code = f"""
        import ctypes
        gpu.use()
        with region("beside"):
            gpu.launch(read=1e6)
            gpu.begin_capture()
            capturing, gpu.STREAM = gpu.STREAM, {stream}
            gpu.launch(read=1e9)
            gpu.STREAM = capturing
            gpu.end_capture()
    """
    assert "during a graph capture" in fake.python("-g MEM", code)["beside"]["dram_bytes"].reason


def test_a_thread_that_once_captured_is_not_taken_to_do_so_ever_after(fake):
    code = """
        import threading
        def elsewhere(call):
            thread = threading.Thread(target=lambda: (gpu.use(), call()))
            thread.start(); thread.join()
        gpu.use(); gpu.begin_capture(); gpu.end_capture()
        with region("copy"):
            gpu.copy(1000)
            elsewhere(gpu.begin_capture)
            gpu.copy(10**9)
            elsewhere(gpu.end_capture)
    """
    assert "during a graph capture" in fake.python("-g MEM", code)["copy"]["dram_bytes"].reason
