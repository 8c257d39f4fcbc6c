"""CUPTI's range profiler with none of our C library, to tell its costs from ours."""

import ctypes
from typing import Any

from _perfctr import vendor

from perfctr.nvidia.calls import call, texts
from perfctr.nvidia.cupti import Cupti

RANGES = 16


class Profiler:
    def __init__(self, cupti: Cupti, host: int, passes: list[list[str]]) -> None:
        self.library, self.host, self.handle = cupti.library, host, 0
        self.names = texts([name for batch in passes for name in batch])
        self.config = cupti.configure(host, *passes)

    def call(self, function: str, **fields: Any) -> Any:
        fields["pRangeProfilerObject"] = self.handle
        return call(self.library, f"cuptiRangeProfiler{function}", **fields)

    def enable(self, context: ctypes.c_void_p) -> None:
        self.handle = self.call("Enable", ctx=context).pRangeProfilerObject
        size = self.call(
            "GetCounterDataSize",
            pMetricNames=self.names,
            numMetrics=len(self.names),
            maxNumOfRanges=RANGES,
            maxNumRangeTreeNodes=RANGES,
        ).counterDataSize
        self.data = ctypes.create_string_buffer(size)
        address = ctypes.addressof(self.data)
        self.image = {"counterDataImageSize": size, "pCounterDataImage": address}
        self.call("CounterDataImageInitialize", counterDataSize=size, pCounterData=address)
        self.call(
            "SetConfig",
            configSize=len(self.config),
            pConfig=ctypes.addressof(self.config),
            **self.image,
            range=vendor.CUPTI_UserRange,
            replayMode=vendor.CUPTI_UserReplay,
            maxRangesPerPass=RANGES,
            numNestingLevels=1,
            minNestingLevel=1,
            targetNestingLevel=1,
        )

    def count_an_empty_range(self) -> None:
        self.call("Start")
        self.call("PushRange", pRangeName=b"empty")
        for function in ("PopRange", "Stop", "DecodeData"):
            self.call(function)
        values = (ctypes.c_double * len(self.names))()
        call(
            self.library,
            "cuptiProfilerHostEvaluateToGpuValues",
            pHostObject=self.host,
            **self.image,
            ppMetricNames=self.names,
            numMetrics=len(self.names),
            pMetricValues=ctypes.addressof(values),
        )
