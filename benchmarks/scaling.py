"""Time and memory at a large but usual size, and at ten times that. Needs no GPU.

What an input of the least size costs is taken off both, so linear growth gives a ratio of 10.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import perfctr

PERFCTR = [sys.executable, "-m", "perfctr"]
RECORDED = Path(__file__).parent.parent / "tests/data/workloads/h100.json"
MARK = "from perfctr.marker import region\nfor n in range({}):\n  with region({}): pass"


def names(count: int) -> list[str]:
    return ["-g", "TIME", "-o", "r.json", sys.executable, "-c", MARK.format(count, "n")]


def overlapping(count: int) -> list[str]:
    loop = f"for mark in (marker.start, marker.stop):\n  for n in range({count}): mark(n)"
    return [
        "-g",
        "TIME",
        "-o",
        "r.json",
        sys.executable,
        "-c",
        f"from perfctr import marker\n{loop}",
    ]


def _group(metrics: str) -> list[str]:
    Path("group.yaml").write_text(f"metrics:\n{metrics}")
    return ["-g", "group.yaml", "-o", "r.json", "true"]


def metrics(count: int) -> list[str]:
    return _group("".join(f"  m{n}: {n} * wall_time / calls\n" for n in range(count)))


def aliases(count: int) -> list[str]:
    first = "  first: &same {unit: s, formula: wall_time / calls}\n"
    return _group(first + "".join(f"  m{n}: *same\n" for n in range(count)))


def formulas(length: int) -> list[str]:
    return _group(
        "".join(f"  m{n}: {'+'.join(['wall_time'] * (length // 10))}\n" for n in range(300))
    )


def _result(count: int) -> str:
    result = perfctr.load(RECORDED)
    leaves = [region for region in result if region.calls > 1]
    regions = [replace(leaves[n % len(leaves)], name=f"region {n}") for n in range(count)]
    Path("large.json").write_text(replace(result, regions=regions).to_json())
    return "large.json"


def html(count: int) -> list[str]:
    return ["report", _result(count), "-o", "r.html"]


def compare(count: int) -> list[str]:
    return ["compare", *[_result(count)] * 2]


def predict(count: int) -> list[str]:
    return ["predict", _result(count), "--on", "H200"]


CASES: list[tuple[str, Callable[[int], list[str]], int, int]] = [
    ("Region names", names, 1, 5_000),
    ("Regions open at once", overlapping, 1, 2_000),
    ("Metrics in a group file", metrics, 1, 2_000),
    ("YAML aliases", aliases, 1, 1_500),
    ("Characters in each of 300 formulas", formulas, 10, 190),
    ("ROOFLINE regions to HTML", html, 1, 300),
    ("ROOFLINE regions compared", compare, 1, 300),
    ("ROOFLINE regions predicted", predict, 1, 300),
]
# A child of this large process would begin with its peak memory, so a small one starts the command.
MEASURE = (
    "import resource, subprocess, sys;"
    "subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def cost(arguments: list[str]) -> tuple[float, float]:
    """The least seconds of three runs, and megabytes."""
    seconds = []
    for _ in range(3):
        began = time.perf_counter()
        kilobytes = subprocess.check_output([sys.executable, "-c", MEASURE, *PERFCTR, *arguments])
        seconds.append(time.perf_counter() - began)
    return min(seconds), int(kilobytes) / 1e3


def main() -> None:
    print("| Size | Added time | Added memory |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for what, command, least, usual in CASES:
            base, one, ten = (cost(command(size)) for size in (least, usual, 10 * usual))
            times = f"{one[0] - base[0]:.2f} s; {ten[0] - base[0]:.1f} s"
            memory = f"{one[1] - base[1]:.0f} MB; {ten[1] - base[1]:.0f} MB"
            print(f"| {what}: {usual:,}; {10 * usual:,} | {times} | {memory} |", flush=True)


if __name__ == "__main__":
    main()
