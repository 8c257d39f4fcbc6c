"""PyTorch workloads whose calls differ. Each one that is named prints its loop's seconds as JSON.

They need transformers, and resnet needs torchvision. The weights are random.
"""

import argparse
import contextlib
import json
import random
import time
from collections.abc import Callable, Iterable

import torch

from perfctr import marker
from perfctr.marker import region

Step = Callable[[int], object]
VOCABULARY, PHASES = 32000, ("step", "forward", "backward", "optimizer")
controls: list[float] = []  # the seconds of each control() in the loop that is being timed


def control() -> float:
    """Times some fixed work on the CPU. A shared host's speed drifts by tens of percent."""
    numbers, began = torch.ones(16), time.perf_counter()
    for _ in range(500):
        numbers.mul(2)
    return time.perf_counter() - began


def llama(layers: int = 8) -> torch.nn.Module:
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 1024, "intermediate_size": 2816, "num_attention_heads": 16}
    with torch.device("cuda"):
        return LlamaForCausalLM(
            LlamaConfig(vocab_size=VOCABULARY, num_hidden_layers=layers, **sizes)
        )


def bf16(**settings: bool) -> torch.autocast:
    return torch.autocast("cuda", torch.bfloat16, **settings)


def tokens(*shape: int) -> torch.Tensor:
    return torch.randint(3, VOCABULARY, shape, device="cuda")


def mark(module: torch.nn.Module, name: str) -> None:
    module.register_forward_pre_hook(lambda *_: (marker.start(name), None)[1])
    module.register_forward_hook(lambda *_: (marker.stop(name), None)[1])


def warmed_up(step: Step, times: int, index: int = 0, regions: Iterable[str] = ()) -> Step:
    for _ in range(times):
        step(index)
    torch.cuda.synchronize()
    for name in (*PHASES, *regions):
        marker.reset(name)
    return step


def training(model: Callable, optimizer: torch.optim.Optimizer, batch: torch.Tensor) -> None:
    with region("step"):
        with region("forward"), bf16():
            loss = model(input_ids=batch, labels=batch, use_cache=False).loss
        with region("backward"):
            loss.backward()
        with region("optimizer"):
            optimizer.step()
            optimizer.zero_grad()


def train(mark_layers: bool = False) -> tuple[Step, int]:
    """Sequences of 200 to 1024 tokens."""
    model, data, chance = llama(), tokens(8, 1024), random.Random(1)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
    lengths = [chance.randrange(200, 1025) for _ in range(120)] + [1024]
    endings = ("self_attn", "mlp", "lm_head", "norm") if mark_layers else ()
    layers = {name: module for name, module in model.named_modules() if name.endswith(endings)}
    for name, module in layers.items():
        mark(module, name)

    def step(index: int) -> None:
        training(model, optimizer, data[:, : lengths[index]].contiguous())

    return warmed_up(step, 2, index=-1, regions=layers), 120


def loader() -> tuple[Step, int]:
    """The same training, which waits 20 ms for each batch."""
    train_on_batch, _ = train()

    def step(index: int) -> None:
        with region("load_batch"):
            time.sleep(0.02)
        train_on_batch(index)
        torch.cuda.synchronize()

    return step, 40


def graph() -> tuple[Step, int]:
    """A whole training step as one CUDA graph."""
    model, batch = llama(), tokens(8, 512)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=True)
    mask = torch.ones(512, 512, dtype=torch.bool, device="cuda").tril()[None, None]

    def body(_: int) -> None:
        optimizer.zero_grad()
        with bf16(cache_enabled=False):
            logits = model(input_ids=batch, attention_mask=mask, use_cache=False).logits
            loss = torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch.flatten())
        loss.backward()
        optimizer.step()

    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        warmed_up(body, 2)
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        body(0)

    def step(_: int, kept: Step = body) -> None:  # the graph needs what `body` holds
        with region("step"):
            captured.replay()

    return warmed_up(step, 1), 120


def compiled() -> tuple[Step, int]:
    """torch.compile makes a graph each of the forward and the backward pass."""
    model, batch = llama(2), tokens(8, 1024)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)
    fast = torch.compile(model, mode="reduce-overhead")

    def step(_: int) -> None:
        torch.compiler.cudagraph_mark_step_begin()
        training(fast, optimizer, batch)

    return warmed_up(step, 4), 200


def generate(after_token: Callable[[], None] | None = None) -> tuple[Step, int]:
    """100 tokens a call, one at a time. The host is the limit."""
    model, prompt = llama().to(torch.bfloat16).eval(), tokens(4, 512)
    mark(model, "forward")
    if after_token:
        model.register_forward_hook(lambda *_: after_token())

    def step(index: int) -> None:
        lengths = dict.fromkeys(("min_new_tokens", "max_new_tokens"), 8 if index < 0 else 100)
        with region("step"):
            model.generate(
                prompt, attention_mask=torch.ones_like(prompt), pad_token_id=0, **lengths
            )

    return warmed_up(step, 1, index=-1), 3


def replays() -> tuple[Step, int]:
    """A graph of 0.3 ms, whose result the host waits for, as a server does for a token."""
    x, weights = (torch.randn(rows, 4096, device="cuda").bfloat16() for rows in (8, 4096))

    def body() -> torch.Tensor:
        y = x
        for _ in range(20):
            y = torch.nn.functional.silu(torch.nn.functional.rms_norm(y, (4096,)) @ weights)
        return y.argmax(-1)

    body()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        chosen = body()

    def step(_: int, kept: Callable = body) -> None:  # the graph needs what `body` holds
        for _ in range(60):
            with region("step"):
                captured.replay()
                chosen.clone().tolist()

    return warmed_up(step, 1), 20


def resnet() -> tuple[Step, int]:
    """With no markers."""
    import torchvision

    layout = torch.channels_last
    model = torchvision.models.resnet50().cuda().to(memory_format=layout)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    images = torch.randn(128, 3, 224, 224).contiguous(memory_format=layout)
    labels = torch.randint(0, 1000, (128,), device="cuda")

    def step(_: int) -> None:
        time.sleep(0.015)  # loading data
        with bf16():
            loss = torch.nn.functional.cross_entropy(model(images.cuda()), labels)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()

    return warmed_up(step, 2), 60


WORKLOADS = {"layers": lambda: train(mark_layers=True)}
WORKLOADS["controlled"] = lambda: generate(lambda: controls.append(control()))
WORKLOADS |= {make.__name__: make for make in (train, loader, graph, compiled, generate, resnet)}


def torch_profiler(enabled: bool) -> contextlib.AbstractContextManager:
    if not enabled:
        return contextlib.nullcontext()
    return torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--share", type=float, default=1, help="run only this share of the steps")
    parser.add_argument("--torch-profiler", action="store_true", help="trace the GPU in each loop")
    parser.add_argument(
        "--mark-loop", action="store_true", help="and print torch.profiler's kernels"
    )
    options = parser.parse_args()
    torch.backends.cuda.enable_cudnn_sdp(False)
    for name in options.workloads:
        step, steps = WORKLOADS[name]()
        controls.clear()
        profiler = torch_profiler(options.torch_profiler)
        with profiler, region("loop") if options.mark_loop else contextlib.nullcontext():
            began = time.perf_counter()
            for index in range(round(steps * options.share)):
                step(index)
            torch.cuda.synchronize()
            seconds = time.perf_counter() - began
        said = {"name": name, "seconds": seconds - sum(controls), "control": sum(controls)}
        if options.torch_profiler and options.mark_loop:
            events = [each for each in profiler.key_averages() if each.self_device_time_total]
            said["kernels"] = {e.key: [e.count, e.self_device_time_total / 1e6] for e in events}
        print(json.dumps(said), flush=True)


if __name__ == "__main__":
    main()
