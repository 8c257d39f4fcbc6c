"""Chips and counter names from libnvperf_host, for machines with no driver.

From 13.2 on, CUPTI's host API needs a driver. The library beneath it does not.
"""

import ctypes
from pathlib import Path
from typing import Any

from _perfctr import vendor

from perfctr.nvidia.calls import call
from perfctr.nvidia.failure import VendorError

# By metric type: the function that describes one, and its field for the index.
DESCRIBERS = {
    vendor.NVPW_METRIC_TYPE_COUNTER: ("GetCounterProperties", "counterIndex"),
    vendor.NVPW_METRIC_TYPE_RATIO: ("GetRatioMetricProperties", "ratioMetricIndex"),
    vendor.NVPW_METRIC_TYPE_THROUGHPUT: ("GetThroughputMetricProperties", "throughputMetricIndex"),
}


class NvPerf:
    def __init__(self, cupti_path: str) -> None:
        try:
            self.library = ctypes.CDLL(str(Path(cupti_path).with_name("libnvperf_host.so")))
        except OSError as error:
            raise VendorError("libnvperf_host", detail=str(error)) from error
        call(self.library, "NVPW_InitializeHost")

    def chips(self) -> list[str]:
        found = call(self.library, "NVPW_GetSupportedChipNames")
        return [name.decode() for name in found.ppChipNames[: found.numChipNames]]

    def names(self, chip: str) -> set[str]:
        return set(self.counters(chip))

    def counters(self, chip: str) -> dict[str, str]:
        prefix, name = "NVPW_CUDA_MetricsEvaluator_", chip.encode()
        sized = call(self.library, prefix + "CalculateScratchBufferSize", pChipName=name)
        scratch = ctypes.create_string_buffer(sized.scratchBufferSize)
        room = {"pScratchBuffer": ctypes.addressof(scratch), "scratchBufferSize": len(scratch)}
        evaluator = call(self.library, prefix + "Initialize", pChipName=name, **room)

        def ask(function: str, **fields: Any) -> Any:
            fields["pMetricsEvaluator"] = evaluator.pMetricsEvaluator
            return call(self.library, f"NVPW_MetricsEvaluator_{function}", **fields)

        described = {}
        for kind, (describer, index_field) in DESCRIBERS.items():
            found = ask("GetMetricNames", metricType=kind)
            names = ctypes.c_size_t.from_buffer(found, type(found).pMetricNames.offset).value
            for index in range(found.numMetrics):
                counter = ctypes.string_at(names + found.pMetricNameBeginIndices[index]).decode()
                about = ask(describer, **{index_field: index})
                described[counter] = (about.pDescription or b"").decode(errors="replace")
        ask("Destroy")
        return described
