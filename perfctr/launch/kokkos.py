"""Which variable a program's Kokkos reads to find a tool.

Releases before 3.7 know only the old one, and later ones warn of it on every rank.
"""

import contextlib
import mmap
import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from perfctr.recording.selection import KOKKOS_VARIABLE, OLD_KOKKOS_VARIABLE

LONGEST_SCRIPT = 1 << 16


def _programs(text: str, follow_scripts: bool = True) -> Iterator[str]:
    """The programs that some words name, with their Kokkos libraries."""
    for word in set(re.findall(r"[^\s\0;&|()'\"]+", text)) | set(text.split("\0")):
        path = shutil.which(word) or word
        if not os.path.isfile(path) or not os.access(path, os.R_OK):
            continue
        with open(path, "rb") as file:
            start = file.read(LONGEST_SCRIPT)
        if start.startswith(b"\x7fELF"):
            with contextlib.suppress(OSError):
                linked = subprocess.run(["ldd", path], capture_output=True).stdout
                yield from re.findall(r"(?i)kokkos\S* => (/.*) \(", os.fsdecode(linked))
            yield path
        elif follow_scripts and b"\0" not in start and len(start) < LONGEST_SCRIPT:
            yield from (path, *_programs(os.fsdecode(start), follow_scripts=False))


def _variables_in(path: str) -> set[str]:
    with (
        contextlib.suppress(OSError, ValueError),
        open(path, "rb") as file,
        mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data,
    ):
        names = KOKKOS_VARIABLE, OLD_KOKKOS_VARIABLE
        return {name for name in names if data.find(name.encode()) >= 0}
    return set()


def has_only_recent_kokkos(command: list[str]) -> bool:
    """False if none is found, as a warning does less harm than regions that go unseen."""
    found = list(filter(None, map(_variables_in, set(_programs("\0".join(command))))))
    return bool(found) and all(KOKKOS_VARIABLE in names for names in found)
