"""soak.py [SECONDS [OPTION ...]]: trains under ROOFLINE and ENERGY, and prints the memory of both
processes. The options go to perfctr.

Needs a GPU and PyTorch. It runs for five minutes unless told otherwise.
"""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import perfctr

STEP = 0.024  # seconds, on an H100
WARM_UP = 30


def status(pid: int, key: str) -> int | None:
    try:
        found = re.search(rf"{key}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return None
    return int(found[1]) if found else None


def megabytes(pid: int) -> float:
    return (status(pid, "VmRSS") or 0) / 1e3


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 300
    script = [
        sys.executable,
        Path(__file__).with_name("transformer.py"),
        str(round(seconds / STEP)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "result.json")
        options = ["-g", "ROOFLINE,ENERGY", *sys.argv[2:], "-m", "-o", output]
        launcher = subprocess.Popen([sys.executable, "-m", "perfctr", *options, *script])
        time.sleep(min(WARM_UP, seconds / 2))
        processes = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
        program = max((p for p in processes if status(p, "PPid") == launcher.pid), key=megabytes)
        samples = []
        while all(now := (megabytes(program), megabytes(launcher.pid))):
            samples.append(now)
            time.sleep(1)
        if launcher.wait():
            sys.exit("the run failed")
        result = perfctr.load(output)
    for name, sizes in zip(("program", "launcher"), zip(*samples[:-3], strict=True), strict=True):
        fifths = ", ".join(f"{sizes[(len(sizes) - 1) * part // 5]:.1f}" for part in range(6))
        print(f"{name}: {fifths} MB over {len(sizes)} s; growth {max(sizes) - sizes[0]:.1f} MB")
    for verdict in result.verdicts():
        print(f"{verdict.region.name}: {verdict.region.calls} calls, {verdict}")


if __name__ == "__main__":
    main()
