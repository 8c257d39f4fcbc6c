"""CUPTI's range profiler with none of our C library, to tell its costs from ours."""

import ctypes
from ctypes import c_int, c_size_t, c_uint16, c_void_p
from typing import Any

from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.params import address, call, text, texts

RANGES, USER_RANGE, USER_REPLAY = 16, 2, 3


class Profiler:
    def __init__(self, cupti: Cupti, host: c_void_p, passes: list[list[str]]) -> None:
        self.library, self.host = cupti.library, host
        self.names = [name for batch in passes for name in batch]
        self.config = cupti.configure(host, *passes)

    def call(self, function: str, **fields: Any) -> Any:
        return call(self.library, f"cuptiRangeProfiler{function}", profiler=self.handle, **fields)

    def enable(self, context: c_void_p) -> None:
        made = call(self.library, "cuptiRangeProfilerEnable", context=context, profiler=c_void_p)
        self.handle = c_void_p(made.profiler)
        size = self.call(
            "GetCounterDataSize",
            names=texts(self.names),
            count=c_size_t(len(self.names)),
            ranges=c_size_t(RANGES),
            nodes=c_int(RANGES),
            size=c_size_t,
        ).size
        self.data = ctypes.create_string_buffer(size)
        self.image = {"size": c_size_t(size), "image": address(self.data)}
        self.clear()
        self.call(
            "SetConfig",
            config_size=c_size_t(len(self.config)),
            config=address(self.config),
            **self.image,
            range=c_int(USER_RANGE),
            replay=c_int(USER_REPLAY),
            ranges=c_size_t(RANGES),
            levels=c_uint16(1),
            lowest=c_uint16(1),
            first_pass=c_size_t(0),
            level=c_uint16(1),
        )

    def clear(self) -> None:
        self.call("CounterDataImageInitialize", **self.image)

    def start(self) -> None:
        self.call("Start")

    def stop(self) -> None:
        """Counts an empty range first, so that the pass has something to decode."""
        self.call("PushRange", name=text("empty"))
        self.call("PopRange")
        self.call("Stop", next_pass=c_size_t, level=c_size_t, done=ctypes.c_uint8)
        self.call("DecodeData", dropped=c_size_t)

    def evaluate(self) -> None:
        values = (ctypes.c_double * len(self.names))()
        call(
            self.library,
            "cuptiProfilerHostEvaluateToGpuValues",
            host=self.host,
            image=address(self.data),
            size=c_size_t(len(self.data)),
            range=c_size_t(0),
            names=texts(self.names),
            count=c_size_t(len(self.names)),
            values=address(values),
        )

    def disable(self) -> None:
        self.call("Disable")
