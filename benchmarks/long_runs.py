"""Memory, disk and time over long runs, for docs/long-runs.md. It uses the tests' fake GPU.

Name sections to run only those. All of them take about half an hour.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from usage import family, folder_megabytes, megabytes

import perfctr
from perfctr.groups.library import find_groups
from perfctr.model.result import GpuInfo
from perfctr.recording.folder import Timeline, stored_groups

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))

import synthetic  # noqa: E402
from fakes.build import build, variables  # noqa: E402
from support import PERFCTR, compile_program  # noqa: E402

CALL_SECONDS = 40e-6
NESTED = """
import fakegpu as gpu
from perfctr import marker
gpu.use()
for n in range({0}): marker.start(n); gpu.launch(1e-4)
for n in reversed(range({0})): gpu.launch(1e-4); marker.stop(n)
"""


@dataclass
class Cost:
    seconds: float = 0
    megabytes: float = 0  # the peak of perfctr's processes together
    folder_megabytes: float = 0
    ended: float = 0  # on the monotonic clock
    output: str = ""


def cost(folder: Path, *arguments: object, **environment: str) -> Cost:
    found, began = Cost(), time.monotonic()
    settings = {**os.environ, "TMPDIR": str(folder), **environment}
    command = [*PERFCTR, *map(str, arguments)]
    with subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.PIPE) as launcher:
        while launcher.poll() is None:
            found.megabytes = max(found.megabytes, sum(map(megabytes, family(launcher.pid))))
            found.folder_megabytes = max(found.folder_megabytes, folder_megabytes(folder))
            time.sleep(0.1)
        found.ended, found.output = time.monotonic(), launcher.communicate()[0].decode()
    if launcher.returncode:
        sys.exit(f"{command} failed")
    found.seconds = found.ended - began
    return found


def calls(folder: Path) -> Iterator[str]:
    flags = ["-I", HERE.parent / "tests/programs", folder / "libcuda.so.1", f"-Wl,-rpath,{folder}"]
    program = compile_program(HERE / "calls.c", folder / "calls", *flags)
    for count in (10**6, 10**7):
        options = ["-g", "MEM,ENERGY", "-m", "--kernels", "-o", "r.json"]
        found = cost(folder, *options, program, count, CALL_SECONDS)
        result = perfctr.load(folder / "r.json")
        off = sum(result[name]["dram_read_bytes"].value for name in "ab") / (100 * count) - 1
        yield (
            f"{count:,} calls in {found.seconds:.0f} s: {found.megabytes:.0f} MB of memory, "
            f"{found.folder_megabytes:.0f} MB on disk, bytes {off:+.2%}, "
            f"the result {found.ended - float(found.output):.1f} s after the program's end"
        )


def _write_run(path: Path, hours: int, timeline: bool) -> None:
    run = synthetic.Run(path)
    began = run.now
    for _ in range(hours * 12):
        run.go_on(300, 3000)
    if timeline:
        gpus = [GpuInfo(0, "Synthetic", synthetic.UUID)]
        groups = stored_groups(find_groups(["ENERGY"]))
        asked = Timeline(groups, gpus, interval=0.01, began=[began + 1], ended=run.now)
        run.folder.manifest.timeline = asked
    run.end()


def days(folder: Path) -> Iterator[str]:
    for what, timeline in (("ENERGY", False), ("-t 10ms", True)):
        for hours in (1, 24):
            with tempfile.TemporaryDirectory() as name:
                arguments = Path(name), hours, timeline
                writer = multiprocessing.Process(target=_write_run, args=arguments)
                writer.start()
                writer.join()
                found = cost(folder, "report", name, "-o", "r.json")
            rows = len(perfctr.load(folder / "r.json").timeline)
            yield (
                f"{hours} h of {what}: {found.megabytes:.0f} MB, {found.seconds:.0f} s to fold"
                + f", {rows:,} rows" * timeline
            )


def nested(folder: Path) -> Iterator[str]:
    programs = str(HERE.parent / "tests/programs")
    for count in (1, 2000, 8000):
        (folder / "nested.py").write_text(NESTED.format(count))
        options = ["-g", "ENERGY", "-m", "-o", "r.json"]
        found = cost(folder, *options, sys.executable, "nested.py", PYTHONPATH=programs)
        yield f"{count:,} nested regions: {found.megabytes:.0f} MB, {found.seconds:.1f} s"


def eight_gpus(folder: Path) -> Iterator[str]:
    """-t 3ms is the shortest that is accepted for rows that are written as they come."""
    found = cost(folder, "-g", "MEM", "-t", "3ms", "-o", "r.csv", "sleep", 5, FAKE_GPUS="8")
    end = float((folder / "r.csv").read_text().splitlines()[-1].split(",")[1])
    yield f"`sleep 5` on 8 GPUs, 3 ms to .csv: {end:.2f} s reported, {found.seconds:.1f} s in all"
    found = cost(folder, "-g", "MEM", "-t", "1ms", "-o", "r.json", "sleep", 5, FAKE_GPUS="8")
    end = max(region["wall_time"].value for region in perfctr.load(folder / "r.json"))
    yield f"The same, 1 ms to .json: {end:.2f} s reported, {found.seconds:.1f} s in all"


def main() -> None:
    sections = {section.__name__: section for section in (calls, days, nested, eight_gpus)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    chosen = parser.parse_args().sections or list(sections)
    if unknown := set(chosen) - set(sections):
        parser.error(f"no section {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as name:
        os.environ |= variables(build(Path(name)), name)
        for section in chosen:
            for line in sections[section](Path(name)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
