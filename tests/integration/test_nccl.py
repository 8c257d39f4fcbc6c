"""--comm for NCCL: its ranges as a stand-in and as the real library push them, and fake kernels."""

import subprocess
import sys
from pathlib import Path

import pytest
from fakes.build import nvidia_wheel
from pytest import approx
from support import TESTS

import perfctr

PRELUDE = """
    import ctypes
    nccl = ctypes.CDLL(os.environ["NCCL"])
    def collective(name, size, root=0, seconds=2e-3, communicator=7):
        nccl.call(name.encode(), communicator, size, root)
        gpu.launch(seconds, kernel="_Z24ncclDevKernel_Generic_4v", stream=1)
    gpu.use()
    nccl.init(7, 4, int(os.environ.get("RANK", 1)))
"""
STEPS = """
    for step in range(1, 21):
        with region("step"):
            with region("backward"):
                gpu.launch(0.02, read=10**6, stream=0)
                collective("ncclAllReduce", 10**6 * step)
                gpu.sync()
            with region("gather"):
                collective("ncclAllGather", 1000)
                collective("ncclReduceScatter", 100)
                collective("ncclBroadcast", 10, root=0)
                collective("ncclBroadcast", 1, root=1)
                gpu.sync()
            with region("quiet"):
                gpu.launch()
                gpu.sync()
"""


@pytest.fixture
def measure(fake, tmp_path):
    source, library = TESTS / "programs/nccl.c", tmp_path / "nccl.so"
    include = nvidia_wheel() / "include"
    subprocess.check_call(["cc", "-shared", "-fPIC", f"-I{include}", source, "-o", library, "-ldl"])

    def run(options, code, **variables):
        settings = {"NCCL": library, "FAKE_PEERS_READY": 1, **variables}
        return fake.python(f"{options} --comm", PRELUDE + code, **settings).result

    return run


@pytest.mark.parametrize("options", ["-g TIME --overhead 0", "-g MEM", "-g MEM --counting windows"])
def test_calls_bytes_time_bandwidths_and_overlap(measure, options):
    result = measure(options, STEPS)
    assert ([region.name for region in result], result.warnings) == (
        ["step", "backward", "gather", "quiet"],
        [],
    )
    backward, gather, quiet = result.regions[1:]
    found = {key: backward[key].value for key in backward.metrics if key[:4] in ("nccl", "comm")}
    assert found.pop("comm_wait_time") is None
    hidden = found.pop("nccl_hidden")
    assert "alone" in backward["nccl_hidden"].reason if "windows" in options else hidden > 95
    assert found == approx(
        {
            "comm_calls": 20,
            "comm_sent_bytes": 210e6,
            "comm_time": 0.04,
            "nccl_time": 0.04,
            "nccl_algorithm_bandwidth": 210e6 / 0.04,
            "nccl_bus_bandwidth": 1.5 * 210e6 / 0.04,
        },
        rel=1e-4,
    )
    assert (gather["comm_sent_bytes"].value, gather["nccl_hidden"].value) == (20 * 1401, 0)
    assert gather["nccl_bus_bandwidth"].value == approx(20 * 3311 / 0.16, rel=1e-4)
    assert (quiet["comm_time"].value, quiet["comm_wait_time"].value) == (0, 0)
    assert result["step"].nccl[0] == backward.nccl[0]
    assert (backward.nccl[0].function, backward.nccl[0].ranks) == ("ncclAllReduce", 4)
    assert "ncclReduceScatter" in str(result)


def test_ranks_merge(measure):
    merged = perfctr.merge([measure("-g TIME", STEPS, RANK=n, WORLD_SIZE=2) for n in (0, 1)])
    assert merged["gather"]["comm_sent_bytes"].value == 20 * (1410 + 1401)
    assert merged["backward"]["nccl_algorithm_bandwidth"].value == approx(210e6 / 0.04, rel=1e-4)
    assert merged["backward"].nccl[0].calls == 40


def test_what_is_not_known_is_not_given_as_none(measure):
    code = """
    gpu.begin_capture()
    with region("captured"):
        nccl.call(b"ncclAllReduce", 7, 1000, 0); gpu.launch(1e-3, kernel="ncclDevKernel_AllReduce")
    graph = gpu.end_capture()
    with region("graph"): gpu.launch_graph(graph)
    with region("split"): collective("ncclAllReduce", 1000, communicator=8)
    """
    result = measure("-g TIME", code)
    assert result["captured"]["comm_calls"].value == 0
    assert result["graph"]["comm_time"].value == approx(1e-3, rel=1e-3)
    assert "graphs" in result["graph"]["comm_sent_bytes"].reason
    assert result["split"]["comm_sent_bytes"].value == 1000
    assert "how many ranks" in result["split"]["nccl_bus_bandwidth"].reason
    untraced = measure("-g TIME", STEPS, FAKE_UNTRACED=1)["backward"]
    assert (untraced["comm_time"].value, untraced["comm_sent_bytes"].value) == (None, 210e6)


def test_the_real_library_s_payloads(host):
    """With no GPU its calls fail, but only after they have pushed their ranges."""
    found = (Path(entry, "nvidia/nccl/lib/libnccl.so.2") for entry in sys.path)
    if not (library := next(filter(Path.exists, found), None)):
        pytest.skip("needs NCCL's wheel")
    code = f"""
        from ctypes import CDLL, c_size_t
        nccl, FLOAT = CDLL("{library}"), 7
        with region("step"):
            nccl.ncclAllReduce(None, None, c_size_t(5 * 10**9), FLOAT, 0, None, None)
            nccl.ncclSend(None, c_size_t(10), FLOAT, 5, None, None)
            nccl.ncclRecv(None, c_size_t(1), FLOAT, 5, None, None)
    """
    step = host.python("-g TIME --comm", code)["step"]
    assert [(call.function, call.bytes) for call in step.nccl] == [
        ("ncclAllReduce", 2e10),
        ("ncclSend", 40),
        ("ncclRecv", 4),
    ]
    assert step["comm_sent_bytes"].value == 2e10 + 40


def test_another_thread_s_copies_hide_no_kernel(measure):
    code = """
    import threading
    def load():
        gpu.use()
        while True: gpu.transfer(10**8, pageable=True, stream=3); time.sleep(1e-3)
    threading.Thread(target=load, daemon=True).start()
    for _ in range(20):
        time.sleep(0.01)
        with region("step"): collective("ncclAllReduce", 10**6)
    """
    assert measure("-g TIME", code)["step"]["nccl_time"].value == approx(0.04, rel=1e-3)


def test_a_process_with_two_gpus_has_all_under_the_first(measure):
    code = """
    gpu.use(1)
    with region("step"):
        for device in (0, 1) * 5:
            gpu.use(device); collective("ncclAllReduce", 10**6)
    """
    first, second = sorted(measure("-g TIME", code, FAKE_GPUS=2), key=lambda r: not r.nccl)
    assert first["nccl_algorithm_bandwidth"].value == approx(5e8, rel=1e-3)
    assert (second["comm_time"].value, second["nccl_algorithm_bandwidth"].value) == (0, None)
