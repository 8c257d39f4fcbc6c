"""Where the wheel put the C library, its header and the groups, and what the library can hold."""

import contextlib
import os
from pathlib import Path

import _perfctr.binding

ROOT = Path(_perfctr.binding.__file__).parent
LIBRARY = ROOT / "lib" / "libperfctr.so"
MPI_LIBRARY = ROOT / "lib" / "libperfctr_mpi.so"
INCLUDE = ROOT / "include"
CMAKE = ROOT / "lib" / "cmake" / "perfctr"
GROUPS = ROOT / "groups"

MAX_GPUS = 64
MAX_PASSES = 64
MAX_COUNTERS = 1024


def plain_root() -> Path:
    """$(perfctr config) and LD_PRELOAD are split at any space, so such a path gets a link."""
    import hashlib

    root = ROOT
    data = Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"))
    link = data / "perfctr" / hashlib.sha256(bytes(root)).hexdigest()[:16]
    if len(str(root).split()) > 1 and len(str(link).split()) == 1:
        with contextlib.suppress(OSError):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(root)
        if os.path.realpath(link) == os.path.realpath(root):
            return link
    return root
