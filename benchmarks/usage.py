"""What perfctr's own processes use, from /proc."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path


def family(pid: int) -> Iterator[int]:
    """With its descendants, except the measured program."""
    with contextlib.suppress(OSError):
        if b"perfctr" in b" ".join(Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1:3]):
            yield pid
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in path.read_text().split():
                yield from family(int(child))


def megabytes(pid: int) -> float:
    """Pages that processes share count once."""
    with contextlib.suppress(OSError):
        found = re.search(r"Pss:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())
        return int(found[1]) / 1e3 if found else 0
    return 0


def folder_megabytes(folder: Path) -> float:
    with contextlib.suppress(OSError):
        return sum(path.stat().st_size for path in folder.glob("perfctr-*/**/*")) / 1e6
    return 0


def cpu_seconds(pid: int) -> float:
    with contextlib.suppress(OSError):
        user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
    return 0
