"""The C library under AddressSanitizer, UBSan and ThreadSanitizer, against the fakes."""

import shutil
import subprocess

import pytest
from fakes.build import nvidia_wheel
from support import ROOT, TESTS

pytestmark = pytest.mark.soak
SANITIZERS = ["address,undefined", "thread"]


@pytest.fixture(scope="module", params=SANITIZERS)
def build(request, tmp_path_factory, fakes):
    """Gives the command of a test program that is linked to a library built with the sanitizer."""
    folder = tmp_path_factory.mktemp("sanitized")
    flags = ["-g", "-O1", f"-fsanitize={request.param}", "-fno-sanitize-recover=all", "-pthread"]
    flags += ["-D_GNU_SOURCE", f"-I{ROOT}/csrc", f"-I{ROOT}/csrc/include"]
    flags += [f"-Wl,-rpath,{folder}:{fakes}"]
    library = folder / "libperfctr.so"
    sources = [path for path in ROOT.glob("csrc/*/*.c") if path.parent.name != "mpi"]
    headers = ["-isystem", nvidia_wheel() / "include", "-isystem", ROOT / "csrc/shim"]
    shared = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-soname,libperfctr.so"]
    subprocess.run(["cc", *flags, *headers, *shared, *sources, "-lm", "-o", library], check=True)
    # Older sanitizers cannot cope with the address randomisation of newer kernels.
    fixed = ["setarch", "-R"] if shutil.which("setarch") else []
    if fixed and subprocess.run([*fixed, "true"], capture_output=True).returncode:
        fixed = []

    def command(name):
        source, libraries = TESTS / f"programs/{name}.c", [library, fakes / "libcuda.so.1"]
        subprocess.run(["cc", *flags, source, *libraries, "-o", folder / name], check=True)
        return [*fixed, folder / name]

    return command


def clean(run):
    assert not any(word in run.stderr for word in ("Sanitizer", "runtime error")), run.stderr
    return {region.name: region.calls for region in run.result}


@pytest.mark.parametrize("options", ["-g TIME", "-g FLOPS_DP,MEM --kernels"])
def test_64_threads_make_a_million_pairs(fake, build, options):
    calls = clean(fake.measure(options, *build("stress"), timeout=600))
    launches = sum(calls.pop(name) for name in list(calls) if "/" in name)
    assert calls == {"shared": 200_000, **{f"thread {n}": 12_500 for n in range(64)}}
    assert launches == (64 * 16 if "--kernels" in options else 0)


def test_misuse(fake, build):
    assert clean(fake.measure("-g TIME", *build("misuse")))["after close"] == 20_000


@pytest.mark.parametrize("fault", ["", "cuptiRangeProfilerStart:999", "cuCtxRecordEvent:700:3"])
def test_work_at_exit_and_failures(fake, build, fault):
    run = fake.run("-g", "FLOPS_DP", "-m", "-o", fake.output, *build("late"), FAKE_FAIL=fault)
    assert clean(run) == {"early": 1, "late": 2}
