"""The cost of markers, start-up and each group on uniform work, beside ncu.

Needs a GPU, nvcc, ncu and PyTorch, and takes about ten minutes. Name sections to run only those.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import perfctr

HERE = Path(__file__).resolve().parent
PERFCTR = [sys.executable, "-m", "perfctr"]
LIMITS = {"TIME": "1%", "ENERGY": "1%", "MEM": "2%", "FLOPS_DP": "2%", "ROOFLINE": "2%"}
Row = tuple[str, str, str]


def timed(*command: object, **settings: Any) -> dict[str, Any]:
    """The JSON that the program prints, and under `whole` the time of the whole command."""
    began = time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    whole = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")
    lines = [line for line in done.stdout.splitlines() if line.startswith("{")]
    return {**json.loads(lines[-1]), "whole": whole}


class Bench:
    def __init__(self, folder: Path, seconds: float, groups: list[str]) -> None:
        self.folder, self.seconds, self.groups = folder, seconds, groups
        self.pairs = self.build(HERE / "markers.cu")
        self.kernels = self.build(HERE.parent / "tests/gpu/kernels.cu")
        self.calls = round(seconds * 100 / timed(self.kernels, "fma", "steady", 100)["seconds"])
        self.loop = cache(lambda group: self.run(group, self.kernels, "fma", "steady", self.calls))

    def build(self, source: Path) -> Path:
        flags = subprocess.check_output([*PERFCTR, "config", "--cflags", "--libs"], text=True)
        target = self.folder / source.stem
        command = ["nvcc", "-O2", "-arch=native", str(source), "-o", str(target), *flags.split()]
        subprocess.run(command, check=True)
        return target

    def run(
        self, group: str | None, *command: object, marked: bool = True, **settings: Any
    ) -> dict[str, Any]:
        if not group:
            return timed(*command)
        output = self.folder / "result.json"
        answer = timed(*PERFCTR, "-g", group, *["-m"] * marked, "-o", output, *command, **settings)
        return {**answer, "result": perfctr.load(output)}

    def markers(self) -> Iterator[Row]:
        for group in (None, "TIME", "ENERGY"):
            count, scale, unit = (100_000, 1e6, "us") if group else (5_000_000, 1e9, "ns")
            c_limit, python_limit = ("5 us", "8 us") if group else ("10 ns", "300 ns")
            python = self.run(group, sys.executable, HERE / "markers.py", count)
            costs = {
                "C": self.run(group, self.pairs, count, 0)["seconds"],
                "Python, start and stop": python["calls"],
                "Python, `with`": python["with"],
            }
            if group:
                costs["C, 10 us apart"] = self.run(group, self.pairs, count, 10)["seconds"]
            for form, seconds in sorted(costs.items()):
                limit = c_limit if form[0] == "C" else python_limit
                cost = f"{seconds / count * scale:.1f} {unit}"
                yield f"Marker pair, {group or 'no launcher'}, {form}", cost, limit

    def kernel_loop(self) -> Iterator[Row]:
        for group in self.groups:
            slowdown = self.loop(group)["seconds"] / self.loop(None)["seconds"] - 1
            what = f"Slowdown, {self.seconds:g} s of 1 ms FMA kernels, {group}"
            yield what, f"{slowdown:+.2%}", LIMITS.get(group, "2%")

    def training(self) -> Iterator[Row]:
        """The card warms up at its power limit, so it runs bare both before and after."""
        script = [sys.executable, HERE / "transformer.py"]
        steps = round(self.seconds * 100 / timed(*script, 100)["seconds"])
        before = timed(*script, steps)["seconds"]
        runs = {group: self.run(group, *script, steps)["seconds"] for group in self.groups}
        unmarked = self.run("TIME", *script, steps, "none", marked=False)["seconds"]
        after = timed(*script, steps)["seconds"]
        bare = (before + after) / 2
        what = f"{bare:.0f} s of PyTorch in {bare / steps * 1e3:.0f} ms steps"
        yield f"Second bare run against the first, {what}", f"{after / before - 1:+.2%}", ""
        for group, seconds in runs.items():
            yield (
                f"Slowdown, {what}, {group}",
                f"{seconds / bare - 1:+.2%}",
                LIMITS.get(group, "2%"),
            )
        yield f"Slowdown, {what}, TIME of each kernel", f"{unmarked / bare - 1:+.2%}", ""

    def start_up(self) -> Iterator[Row]:
        def median(group: str | None, fresh: bool = False) -> float:
            def once() -> float:
                cache_home = tempfile.mkdtemp(dir=self.folder) if fresh else str(self.folder)
                environment = {**os.environ, "XDG_CACHE_HOME": cache_home}
                return float(self.run(group, self.pairs, 0, 0, env=environment)["whole"])

            return statistics.median(once() for _ in range(3))

        bare = median(None)
        for group in self.groups:
            first, later = (median(group, fresh) - bare for fresh in (True, False))
            limit = "0.3 s" if group in ("TIME", "ENERGY") else "1 s"
            yield f"Start-up, {group}", f"{later:.2f} s ({first:.2f} s the first time)", limit

    def ncu(self) -> Iterator[Row]:
        """ncu is timed on two slices of the loop, and the line through them is extended."""
        for group, limit in (("MEM", "15x"), ("FLOPS_DP", "50x")):
            ours = self.loop(group)
            counters = ",".join(ours["result"].groups[0].events)
            command = ["ncu", "--clock-control", "none", "--metrics", counters, self.kernels]
            few, many = (timed(*command, "fma", "inside", calls) for calls in (5, 45))
            per_call = (many["seconds"] - few["seconds"]) / 40
            theirs = many["whole"] + per_call * (self.calls - 45)
            speed = f"{theirs / ours['whole']:.0f}x ({ours['whole']:.1f} s against {theirs:.0f} s)"
            yield f"Whole command against `ncu`, {group}", speed, limit

    def memory(self) -> Iterator[Row]:
        bare = self.run(None, self.pairs, 1, 0)["megabytes"]
        first = self.run("FLOPS_DP", self.pairs, 1, 0)["megabytes"]
        yield "Memory added, with CUPTI's, FLOPS_DP, 1 call", f"{first - bare:.0f} MB", ""
        for calls in (10**6, 10**7):
            more = self.run("FLOPS_DP", self.pairs, calls, 0)["megabytes"] - first
            yield f"Memory added after that, {calls:,} calls", f"{more:.1f} MB", "64 MB"


def main() -> None:
    sections = ["markers", "kernel_loop", "training", "start_up", "ncu", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--seconds", type=float, default=20, help="the length of a slowdown run")
    parser.add_argument("--groups", default=",".join(LIMITS), help="each is run on its own")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no section {', '.join(unknown)}")
    subprocess.run([*PERFCTR, "-i"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.seconds, options.groups.split(","))
        print("\n| Measure | Measured | Target |\n|---|---|---|")
        for section in options.sections or sections:
            for row in getattr(bench, section)():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
