"""Times the transformer's steps while CUPTI is set up for ROOFLINE but counts nothing.

Our library takes no part. The states take turns in one process, as the card's speed drifts.
Needs a GPU and PyTorch, and takes about 70 s.
"""

import runpy
import statistics
import sys
import time
from collections import defaultdict
from ctypes import byref, c_void_p
from pathlib import Path

import pynvml
from bare_cupti import Profiler
from tabulate import tabulate

from perfctr.groups.library import find_groups
from perfctr.nvidia.cupti import Cupti
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.libraries import find_libraries
from perfctr.run.plan import Request, make_plan

ROUNDS, WARM_UP, SETTLING, TIMED = 4, 500, 30, 100  # the last three are in steps

sys.argv[1:] = [str(WARM_UP), "none"]
train = runpy.run_path(str(Path(__file__).with_name("transformer.py")))["train"]
(passes,) = make_plan(Request([], find_groups(["ROOFLINE"]), [0])).steps[0].passes.values()
libraries, context = find_libraries(), c_void_p()
Driver(libraries.driver.path).call("cuCtxGetCurrent", byref(context))
pynvml.nvmlInit()
card = pynvml.nvmlDeviceGetHandleByIndex(0)

cupti = Cupti(libraries.cupti.path)
found = defaultdict(list)
with cupti.host(cupti.chip_of(0)) as host:
    profiler = Profiler(cupti, host, passes)
    changes = {
        "Off": [],
        "Started, flop pass": [lambda: profiler.enable(context), profiler.start],
        "Started, plain pass": [profiler.stop, profiler.start],
        "Stopped after that": [profiler.stop],
    }
    for _ in range(ROUNDS):
        for state, calls in changes.items():
            began = time.perf_counter()
            for change in calls:
                change()
            switch = time.perf_counter() - began
            train(SETTLING)
            began = time.perf_counter()
            train(TIMED)
            step = (time.perf_counter() - began) / TIMED
            watts = pynvml.nvmlDeviceGetPowerUsage(card) / 1e3
            megahertz = pynvml.nvmlDeviceGetClockInfo(card, pynvml.NVML_CLOCK_SM)
            found[state].append((step * 1e3, watts, megahertz, switch * 1e3))
            print(state, *(f"{figure:.3f}" for figure in found[state][-1]), file=sys.stderr)
        profiler.disable()

rows = [
    [state, *map(statistics.median, zip(*rounds, strict=True))] for state, rounds in found.items()
]
print(tabulate(rows, ["CUPTI", "ms a step", "W", "MHz", "ms to get there"], floatfmt=".2f"))
