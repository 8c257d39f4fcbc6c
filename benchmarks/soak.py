"""soak.py [SECONDS [OPTION ...]]: trains under ROOFLINE and ENERGY, and prints what perfctr uses.

The options go to perfctr. Needs a GPU and PyTorch. It runs for five minutes unless told otherwise.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from usage import cpu_seconds, family, folder_megabytes, megabytes

import perfctr

STEP = 0.024  # seconds, on an H100
PARTS = 5


def watch(launcher: "subprocess.Popen[bytes]", folder: Path) -> list[tuple[float, ...]]:
    """Each second: the memory of perfctr and of the program, the disk, and perfctr's CPU time."""
    samples = []
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children")
    while launcher.poll() is None:
        ours = list(family(launcher.pid))
        program = set(map(int, children.read_text().split())) - set(ours)
        memory = (sum(map(megabytes, pids)) for pids in (ours, program))
        samples.append((*memory, folder_megabytes(folder), sum(map(cpu_seconds, ours))))
        time.sleep(1)
    return samples


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 300
    script = [sys.executable, Path(__file__).with_name("transformer.py"), f"{seconds / STEP:.0f}"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.json")
        options = ["-g", "ROOFLINE,ENERGY", *sys.argv[2:], "-m", "-o", output]
        command = [sys.executable, "-m", "perfctr", *options, *script]
        launcher = subprocess.Popen(command, env={**os.environ, "TMPDIR": folder})
        *sizes, cpu = zip(*watch(launcher, Path(folder)), strict=True)
        if launcher.returncode:
            sys.exit("the run failed")
        result = perfctr.load(output)
    length = -(-len(cpu) // PARTS)
    for name, own in zip(("perfctr", "the program", "the run folder"), sizes, strict=True):
        peaks = (f"{max(own[at : at + length]):.0f}" for at in range(0, len(own), length))
        print(f"{name}: {', '.join(peaks)} MB at most, in each fifth of the run")
    print(f"perfctr's processes took {max(cpu) / len(cpu):.2f} cores")
    for verdict in result.verdicts():
        print(f"{verdict.region.name}: {verdict.region.calls} calls, {verdict}")


if __name__ == "__main__":
    main()
