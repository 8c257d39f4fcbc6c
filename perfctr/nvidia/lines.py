"""Finds an instruction's source line in a cubin. CUPTI needs no GPU for that."""

import ctypes
import os
from pathlib import Path

from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.failure import NOT_IMPLEMENTED, VendorError

FUNCTION = "cuptiGetSassToSourceCorrelation"
Instruction = tuple[str, str, int]  # a cubin's path, a function's symbol, and an offset in that


class _Params(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("cubin", ctypes.c_char_p),
        ("functionName", ctypes.c_char_p),
        ("cubinSize", ctypes.c_size_t),
        ("lineNumber", ctypes.c_uint32),
        ("pcOffset", ctypes.c_uint64),
        ("fileName", ctypes.c_char_p),
        ("dirName", ctypes.c_char_p),
    )


def source_lines(cupti: str, instructions: list[Instruction]) -> list[tuple[str, int] | None]:
    """Run it in a process of its own, as the names that CUPTI allocates are never freed."""
    if not (function := getattr(Cupti(cupti).library, FUNCTION, None)):
        raise VendorError(FUNCTION, NOT_IMPLEMENTED)
    cubins = {path: Path(path).read_bytes() for path in {path for path, _, _ in instructions}}
    found: list[tuple[str, int] | None] = []
    for path, symbol, offset in instructions:
        cubin = cubins[path]
        params = _Params(ctypes.sizeof(_Params), cubin, os.fsencode(symbol), len(cubin), 0, offset)
        if function(ctypes.byref(params)) or not params.fileName or not params.lineNumber:
            found.append(None)
        else:
            file = os.path.join(params.dirName or b"", params.fileName)
            found.append((os.fsdecode(file), params.lineNumber))
    return found
