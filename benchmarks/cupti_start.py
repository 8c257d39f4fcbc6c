"""Times what CUPTI itself needs to load, count an empty range and let go, without our library.

cupti_start.py PASSES, where PASSES is a JSON list of lists of counters.
"""

import json
import sys
import time
from ctypes import byref, c_void_p

from bare_cupti import Profiler

from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.libraries import find_libraries

libraries = find_libraries()
driver, context = Driver(libraries.driver.path), c_void_p()
driver.call("cuDevicePrimaryCtxRetain", byref(context), 0)
driver.call("cuCtxSetCurrent", context)

began = time.perf_counter()
cupti = Cupti(libraries.cupti.path)
with cupti.host(cupti.chip_of(0)) as host:
    profiler = Profiler(cupti, host, json.loads(sys.argv[1]))
    profiler.enable(context)
    profiler.count_an_empty_range()
    profiler.call("Disable")
print(json.dumps({"seconds": time.perf_counter() - began}))
