"""Chips and counter names from libnvperf_host, for machines with no driver.

From 13.2 on, CUPTI's host API needs a driver. The library beneath it does not.
"""

import ctypes
from ctypes import POINTER, c_char_p, c_size_t, c_uint8, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.params import address, call, text

# By metric type: the function that describes it, and that function's last outputs.
DESCRIBERS: list[tuple[str, dict[str, Any]]] = [
    ("GetCounterProperties", {"unit": c_uint32}),
    ("GetRatioMetricProperties", {"unit": c_uint64}),
    (
        "GetThroughputMetricProperties",
        {"unit": c_uint32, **dict.fromkeys(("n", "counters", "m", "parts"), c_size_t)},
    ),
]


class NvPerf:
    def __init__(self, cupti_path: str) -> None:
        try:
            self.library = ctypes.CDLL(str(Path(cupti_path).with_name("libnvperf_host.so")))
        except OSError as error:
            raise VendorError("libnvperf_host", detail=str(error)) from error
        call(self.library, "NVPW_InitializeHost")

    def chips(self) -> list[str]:
        found = call(
            self.library, "NVPW_GetSupportedChipNames", names=POINTER(c_char_p), count=c_size_t
        )
        return [name.decode() for name in found.names[: found.count]]

    def names(self, chip: str) -> set[str]:
        return set(self.counters(chip))

    def counters(self, chip: str) -> dict[str, str]:
        target = {"chip": text(chip), "availability": c_void_p}
        prefix = "NVPW_CUDA_MetricsEvaluator_"
        sized = call(self.library, prefix + "CalculateScratchBufferSize", **target, size=c_size_t)
        scratch = ctypes.create_string_buffer(sized.size)
        created = call(
            self.library,
            prefix + "Initialize",
            scratch=address(scratch),
            size=c_size_t(sized.size),
            **target,
            image=c_void_p,
            image_size=c_size_t,
            evaluator=c_void_p,
        )

        def ask(function: str, **fields: Any) -> Any:
            name = f"NVPW_MetricsEvaluator_{function}"
            return call(self.library, name, evaluator=c_void_p(created.evaluator), **fields)

        described = {}
        for kind, (describer, outputs) in enumerate(DESCRIBERS):
            listing = {"names": c_void_p, "offsets": POINTER(c_size_t), "count": c_size_t}
            found = ask("GetMetricNames", kind=c_uint8(kind), **listing)
            for index in range(found.count):
                name = ctypes.string_at(found.names + found.offsets[index]).decode()
                about = ask(describer, index=c_size_t(index), description=c_char_p, **outputs)
                described[name] = (about.description or b"").decode(errors="replace")
        ask("Destroy")
        return described
