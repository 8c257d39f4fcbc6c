"""Steps, callbacks and bench on a card."""

import json
import subprocess
import sys
import time
from functools import cache
from importlib import import_module
from importlib.util import find_spec

import pytest
from pytest import approx
from support import PERFCTR, TESTS

import perfctr
from perfctr.insight import operators
from perfctr.launch import bench, inprocess, poller, sampler, spares
from perfctr.report import files

pytestmark = pytest.mark.gpu

TRAINING = [sys.executable, TESTS / "gpu/training.py"]
FRAMEWORKS = "transformers", "lightning"


@pytest.fixture(scope="module")
def callbacks(tmp_path_factory):
    """A function that has both trainings run, once. Until then their process does its imports,
    which can take half a minute."""
    if not all(map(find_spec, FRAMEWORKS)):
        pytest.skip("needs Transformers and Lightning")
    folder, command = tmp_path_factory.mktemp("callbacks"), [*TRAINING, "callbacks"]

    @cache
    def train():
        print(file=process.stdin, flush=True)
        import_module("torch")  # meanwhile, for the tests of bench
        process.wait()
        return json.loads((folder / "seen.json").read_text())

    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, text=True) as process:
        yield train
        process.kill()


@pytest.mark.usefixtures("callbacks")
def test_an_unedited_trainer_s_steady_step_and_its_stall(card):
    command = "sh", "-c", '"$@" && touch ended', "sh", *TRAINING, "unedited"
    result = card.measure("", *command, marked=False).result
    seen = json.loads((card.folder / "seen.json").read_text())
    peaks = [result[name]["torch_allocated_peak"] for name in ("warm_up", "step")]
    lead = " ".join(files.render(result, ".txt", True).split("\n\n")[1].split())
    waited = card.output.stat().st_mtime - (card.folder / "ended").stat().st_mtime
    print(f"\n  {lead}\n  the script's own: {seen}\n  peaks: {[peak.ends for peak in peaks]}")
    print(f"  the result came {waited:.1f} s after the program's end")
    assert max(peak.ends[0] for peak in peaks) == max(peak.value for peak in peaks) == seen["peak"]
    assert result["step"]["gpu_time_median"].value == approx(seen["median"], rel=0.02)
    for words in ("steady step", "busy for", "flop/s", " J", "memory peaks", "reserved"):
        assert words in lead
    assert "from a late host" in lead and "in __iter__ (training.py:" in lead


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_callback_is_prompt_adds_up_and_costs_next_to_nothing(callbacks, framework):
    seen = callbacks()[framework]
    slowdown = seen["with"][1] / seen["without"][1] - 1
    print(
        f"\n  {framework}: values at most {max(seen['delays']):.1f} s late, {slowdown:+.3%} slower"
    )
    print(*(f"    {key}: {value}" for key, value in seen.items()), sep="\n")
    assert seen["logged"] == approx(seen["totals"], rel=0.01)
    assert max(seen["delays"]) < 5 and slowdown < 0.005


@pytest.fixture(scope="module")
def first_bench():
    ones = pytest.importorskip("torch").ones(4096, 4096, device="cuda")
    perfctr.bench(lambda: ones @ ones)


@pytest.fixture
def stages(monkeypatch):
    """The seconds of bench's stages. The warm-up waits for the sampler to start, and `__exit__`
    includes the four stages after it. `_dismiss` shows that a spare did not suit."""
    seconds = {}

    def timed(name, function):
        def call(*arguments):
            began = time.monotonic()
            found = function(*arguments)
            seconds[name] = round(seconds.get(name, 0) + time.monotonic() - began, 3)
            return found

        return call

    for owner, name in (
        (bench._Loop, "time_a_call"),
        (inprocess.measure, "__enter__"),
        (spares, "_dismiss"),
        (spares, "replenish"),
        (bench._Loop, "warm_up"),
        (inprocess.measure, "__exit__"),
        (poller.Polling, "_await_last_readings"),
        (sampler.Sampling, "_await_last_samples"),
        (inprocess, "build_result"),
        (sampler.Sampling, "_await_release"),
    ):
        monkeypatch.setattr(owner, name, timed(name, getattr(owner, name)))
    return seconds


@pytest.mark.usefixtures("first_bench")
@pytest.mark.parametrize("name", ["product", "attention", "softmax"])
def test_bench_agrees_with_a_loop_between_two_events(name, stages):
    """Zeros keep the card below its power limit, at which no two loops take the same time."""
    import torch

    a = torch.zeros(8192, 8192, device="cuda", dtype=torch.bfloat16)
    q, attend = a.view(4, 32, 4096, 128), torch.nn.functional.scaled_dot_product_attention
    function, flops = {
        "product": (lambda: a @ a, 2 * 8192**3),
        "attention": (lambda: attend(q, q, q), 4 * 4 * 32 * 4096**2 * 128),
        "softmax": (lambda: a.softmax(1), None),
    }[name]
    function()  # which loads its kernel
    began = time.monotonic()
    found = perfctr.bench(function)
    waited, calls = time.monotonic() - began, round(0.4 / found["gpu_time"].value)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for event, count in ((start, calls // 4), (end, calls)):  # the first loop warms up
        for _ in range(count):
            function()
        event.record()
    end.synchronize()
    seconds = start.elapsed_time(end) / 1e3 / calls
    print(f"\n  {name}: bench took {waited:.2f} s. The loop has {seconds:.6g} s and {flops} flops")
    print(f"    seconds by stage: {stages}")
    for key in ("gpu_time", "tensor_flops", "dram_bytes", "energy", "throttled"):
        print(f"    {key}: {found.metrics.get(key)!r}")
    assert found["gpu_time"].value == approx(seconds, rel=0.02)
    assert not flops or found["tensor_flops"].value == approx(flops, rel=0.02)
    assert waited < 2


def test_the_card_s_memory_grows_by_what_pytorch_reserves(card):
    pytest.importorskip("torch")
    code = """
        import torch
        torch.ones(1, device="cuda")
        with region("hold"):
            time.sleep(0.5)
            held = torch.empty(1 << 30, dtype=torch.uint8, device="cuda")
            time.sleep(0.5)
        time.sleep(0.5)
    """
    region = card.python("-g FOOTPRINT", code)["hold"]
    assert region["torch_allocated_growth"].value == 1 << 30
    assert region["gpu_memory_growth"].value == approx(1 << 30, rel=0.01)


def test_a_hang_is_reported_within_15_s_and_says_that_the_gpu_spins(card):
    pytest.importorskip("torch")
    script = card.script("""
        import torch
        for cycles in (1000, 1000, 1000, 40 * 10**9):
            with region("step"):
                print(time.monotonic(), flush=True)
                torch.cuda._sleep(cycles)
                torch.cuda.synchronize()
    """)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PERFCTR, "-g", "TIME", *script], env=card.environment, **pipes) as run:
        said, moment = run.stderr.readline(), time.monotonic()
        assert moment - float(run.communicate()[0].split()[3]) < 15
    assert all(words in said for words in ("'step'", "always busy", "program.py:10"))


def test_recomputation_has_the_flops_of_the_forward_pass(card):
    pytest.importorskip("torch")
    code = """
        import torch
        from torch.utils.checkpoint import checkpoint
        layer = torch.nn.Sequential(torch.nn.Linear(8192, 8192, bias=False), torch.nn.Tanh())
        layer.to("cuda", torch.bfloat16)
        optimizer = torch.optim.AdamW(layer.parameters())
        x = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16, requires_grad=True)
        for _ in range(100):
            with region("step"):
                checkpoint(layer, x, use_reentrant=False).sum().backward()
                optimizer.step()
        torch.cuda.synchronize()
    """
    kernels = card.python("-g TENSOR --ops", code).result.kernels("step")
    sums = operators.sums_by(kernels, lambda own: own.phase)
    assert sums["optimizer"].calls >= 100
    for phase, products in {"forward": 100, "recomputation": 100, "backward": 200}.items():
        flops = operators.count(kernels, sums[phase], "tensor_flops")
        assert flops.value == approx(products * 2 * 8192**3, rel=0.05), phase
