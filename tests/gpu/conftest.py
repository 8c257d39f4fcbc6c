"""Fixtures for the known-answer tests, which run on a real GPU."""

import json
import shutil
import subprocess
import sys
from functools import cache

import pytest
from support import PERFCTR, ROOT, TESTS, Cli, compile_program

MISSES = pytest.StashKey[list]()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A known miss makes its test an xfail, but only once all its other checks have passed."""
    item.stash[MISSES] = []
    yield
    if item.stash[MISSES]:
        pytest.xfail(f"known to miss the target: {'; '.join(item.stash[MISSES])}")


@pytest.fixture(scope="session", autouse=True)
def needs_gpu():
    info = subprocess.run([*PERFCTR, "-i"], capture_output=True, text=True)
    if info.returncode:
        pytest.skip(f"needs a GPU: {info.stderr.partition('. ')[0]}")
    if not shutil.which("nvcc"):
        pytest.skip("needs nvcc")


def build(source, factory):
    target = factory.mktemp("cuda") / source.stem
    return compile_program(source, target, "-arch=native", compiler="nvcc")


@pytest.fixture(scope="session")
def triad(tmp_path_factory):
    return build(ROOT / "examples/triad.cu", tmp_path_factory)


@pytest.fixture(scope="session")
def kernels(tmp_path_factory):
    return build(TESTS / "gpu/kernels.cu", tmp_path_factory)


@pytest.fixture(scope="session")
def unmeasured(kernels):
    """A kernel's true totals, and its time with no perfctr."""

    @cache
    def run(kernel, layout, calls):
        return json.loads(subprocess.check_output([kernels, kernel, layout, str(calls)]))

    return run


@pytest.fixture
def card(tmp_path, environment):
    return Cli(tmp_path, environment)


@pytest.fixture(scope="session")
def shared_runs():
    """For the results of runs that take long to start, and serve several tests."""
    return {}


@pytest.fixture
def llama_step(tmp_path_factory, environment, shared_runs):
    """The true `flops` and `bytes` of a step of llama.py. A window counts a whole graph in one
    pass, and all steps are alike, so one run does what --replay would."""
    pytest.importorskip("torch")
    if "llama_step" not in shared_runs:
        counters = {
            "flops": ["sm__ops_path_tensor_src_bf16_dst_fp32.sum"],
            "bytes": ["dram__bytes_read.sum", "dram__bytes_write.sum"],
        }
        names = ",".join(name for own in counters.values() for name in own)
        cli = Cli(tmp_path_factory.mktemp("llama"), environment.copy())
        options = f"-G 0 -g {names} --counting windows --overhead 50%"
        step = cli.measure(options, sys.executable, TESTS / "gpu/llama.py", 10)["step"]
        shared_runs["llama_step"] = {
            key: sum(step[name].value for name in own) / step.calls for key, own in counters.items()
        }
    return shared_runs["llama_step"]


@pytest.fixture
def within(request):
    """Asserts a tolerance and prints the figure, so that `pytest -m gpu -s` is a record of them."""

    def check(what, measured, truth, tolerance):
        assert measured.value is not None, measured.reason
        off = measured.value / truth - 1
        print(f"\n  {request.node.name}: {what} {measured.value:.7g} of {truth:.7g}, {off:+.3%}")
        assert abs(off) <= tolerance

    return check


@pytest.fixture
def right(request, within):
    """Bounds the error and the interval's width, and has the interval hold the truth.

    `slack` is how far the truth itself may be off, as when a cache spares some reads.

    The bounds are the target. Where cards have missed it, `known_miss` has the wider ones that they
    kept. A value between the two is an xfail, and one beyond both is a failure.
    """

    def holds(measured, truth, tolerance, width, slack):
        off, error = abs(measured.value / truth - 1), (measured.error or 0) / truth
        low, high = (end / truth for end in measured.ends)
        return off <= tolerance and low - slack <= 1 <= high + slack and error <= width

    def check(what, measured, truth, tolerance=0.02, width=0.05, slack=0, known_miss=None):
        assert measured.value is not None, measured.reason
        target = {"tolerance": tolerance, "width": width, "slack": slack}
        allowed = target | (known_miss or {})
        what = f"{what} ±{(measured.error or 0) / truth:.2%}"
        within(what, measured, truth, allowed["tolerance"])
        assert holds(measured, truth, **allowed), what
        if not holds(measured, truth, **target):
            request.node.stash[MISSES].append(f"{what}, off by {measured.value / truth - 1:+.2%}")

    return check
