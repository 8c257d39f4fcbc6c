"""Times what CUPTI itself needs to load, count an empty range and let go, without our library.

cupti_start.py PASSES, where PASSES is a JSON list of lists of counters.
"""

import ctypes
import json
import sys
import time
from ctypes import byref, c_int, c_size_t, c_uint16, c_void_p
from typing import Any

from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.libraries import find_libraries
from perfctr.nvidia.params import address, call, text, texts

RANGES, USER_RANGE, USER_REPLAY = 16, 2, 3

passes = json.loads(sys.argv[1])
names = [name for batch in passes for name in batch]
libraries = find_libraries()
driver, context = Driver(libraries.driver.path), c_void_p()
driver.call("cuDevicePrimaryCtxRetain", byref(context), 0)
driver.call("cuCtxSetCurrent", context)

began = time.perf_counter()
cupti = Cupti(libraries.cupti.path)
with cupti.host(cupti.chip_of(0)) as host:
    config = cupti.configure(host, *passes)
    made = call(cupti.library, "cuptiRangeProfilerEnable", context=context, profiler=c_void_p)

    def profiler(function: str, **fields: Any) -> Any:
        name = f"cuptiRangeProfiler{function}"
        return call(cupti.library, name, profiler=c_void_p(made.profiler), **fields)

    size = profiler(
        "GetCounterDataSize",
        names=texts(names),
        count=c_size_t(len(names)),
        ranges=c_size_t(RANGES),
        nodes=c_int(RANGES),
        size=c_size_t,
    ).size
    data = ctypes.create_string_buffer(size)
    image = {"size": c_size_t(size), "image": address(data)}
    profiler("CounterDataImageInitialize", **image)
    profiler(
        "SetConfig",
        config_size=c_size_t(len(config)),
        config=address(config),
        **image,
        range=c_int(USER_RANGE),
        replay=c_int(USER_REPLAY),
        ranges=c_size_t(RANGES),
        levels=c_uint16(1),
        lowest=c_uint16(1),
        first_pass=c_size_t(0),
        level=c_uint16(1),
    )
    profiler("Start")
    profiler("PushRange", name=text("empty"))
    profiler("PopRange")
    profiler("Stop", next_pass=c_size_t, level=c_size_t, done=ctypes.c_uint8)
    profiler("DecodeData", dropped=c_size_t)
    values = (ctypes.c_double * len(names))()
    call(
        cupti.library,
        "cuptiProfilerHostEvaluateToGpuValues",
        host=host,
        image=address(data),
        size=c_size_t(size),
        range=c_size_t(0),
        names=texts(names),
        count=c_size_t(len(names)),
        values=address(values),
    )
    profiler("Disable")
print(json.dumps({"seconds": time.perf_counter() - began}))
