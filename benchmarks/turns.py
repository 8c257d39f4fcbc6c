"""turns.py [BATCH [REPEATS [ROUNDS]]]: slowdowns of the loops that the host limits.

A shared host's speed changes by tens of percent within seconds, and from core to core. Here several
processes run the same loops, each in its own way, and take turns of under 0.1 s on one core and one
GPU. Drift slows all alike. Needs a GPU with 60 GB, PyTorch and transformers.

BATCH is default, rest, kernels or cupti. REPEATS lengthens the loops, of which training takes 5 s,
generation 2.5 s and the replays 0.4 s.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict

import cupti_alone
from tabulate import tabulate

PEER = "torch.profiler"
# A batch shares the GPU with two bare processes. A card has one sampler, so none has two ROOFLINEs.
BATCHES = {
    "default": ("-g TIME", "-g ROOFLINE,ENERGY"),
    "rest": ("-g TIME --rest", "-g ROOFLINE,ENERGY --rest"),
    "kernels": ("-g TIME --kernels", "-g ROOFLINE --kernels", PEER),
    "cupti": cupti_alone.STATES,
}
STEPS_A_TURN, TOKENS_A_TURN = 2, 10
DEFAULT_OVERHEAD = 2  # percent, as in perfctr


def run_worker(way: str, repeats: int) -> None:
    """After each turn, prints the loop's name and the seconds, and waits for a line of input.

    A turn that only sets up has no name. The last line is `null`.
    """
    import models
    import torch

    loop, began, tokens = None, time.perf_counter(), 0

    def end_turn() -> None:
        nonlocal began
        torch.cuda.synchronize()
        print(json.dumps([loop, time.perf_counter() - began]), flush=True)
        input()
        began = time.perf_counter()

    def after_token() -> None:
        nonlocal tokens
        tokens += 1
        if loop and tokens % TOKENS_A_TURN == 0:
            end_turn()

    torch.backends.cuda.enable_cudnn_sdp(False)
    if way in cupti_alone.STATES:
        cupti_alone.enter(way, lambda: torch.ones(8, device="cuda").sum().item())
    loops = {
        "Training": models.train,
        "Generation": lambda: models.generate(after_token),
        "Graph replays": models.replays,  # last, as a program with a graph never rests
    }
    cores = os.sched_getaffinity(0)
    for name, make in loops.items():
        os.sched_setaffinity(0, cores)  # for the threads that begin meanwhile
        step, steps = make()
        os.sched_setaffinity(0, {max(cores)})
        with models.torch_profiler(way == PEER):
            end_turn()
            loop = name
            for index in range(1, repeats * steps + 1):
                step((index - 1) % steps)
                if index % STEPS_A_TURN == 0 or index == repeats * steps:
                    end_turn()
            loop = None
    print(json.dumps(None), flush=True)


def start(way: str, workers: int, repeats: str) -> "subprocess.Popen[str]":
    command = [sys.executable, __file__, "--worker", way, repeats]
    if way.startswith("-g"):
        # The budget is a share of the wall time, which includes the others' turns.
        options = [*way.split(), "-m", "--overhead", f"{DEFAULT_OVERHEAD / workers}"]
        command = [sys.executable, "-m", "perfctr", *options, *command]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    return subprocess.Popen(command, text=True, bufsize=1, **pipes)


def time_batch(ways: tuple[str, ...], repeats: str) -> dict[str, Counter]:
    """The seconds of each loop in each way."""
    workers = {way: start(way, len(ways), repeats) for way in ways}
    seconds = {way: Counter() for way in ways}
    running = [way for way, worker in workers.items() if json.loads(worker.stdout.readline())]
    while running:
        for way in random.sample(running, len(running)):
            workers[way].stdin.write("\n")
            if not (turn := json.loads(workers[way].stdout.readline())):
                running.remove(way)
            elif turn[0]:
                seconds[way][turn[0]] += turn[1]
    for way, worker in workers.items():
        worker.communicate()
        if worker.returncode:
            sys.exit(f"{way} failed")
    return seconds


def summary(slowdowns: list[float]) -> str:
    return f"{statistics.median(slowdowns):+.1%} ({min(slowdowns):+.1%} to {max(slowdowns):+.1%})"


def main(batch: str = "default", repeats: str = "1", rounds: str = "1") -> None:
    ways = "bare again", *BATCHES[batch]
    slowdowns = defaultdict(lambda: defaultdict(list))
    for _ in range(int(rounds)):
        seconds = time_batch(("bare", *ways), repeats)
        print(json.dumps(seconds), flush=True)
        for way in ways:
            for loop, bare in seconds["bare"].items():
                slowdowns[way][loop].append(seconds[way][loop] / bare - 1)
    rows = [
        {"Way": way} | {loop: summary(own) for loop, own in loops.items()}
        for way, loops in slowdowns.items()
    ]
    print(tabulate(rows, "keys", "github"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--worker"]:
        run_worker(sys.argv[2], int(sys.argv[3]))
    else:
        main(*sys.argv[1:])
