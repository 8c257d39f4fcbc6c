"""Takes CUPTI to the states that perfctr needs, with callbacks that do nothing.

turns.py times them, for the least that any tool on CUPTI can cost. Needs PyTorch for CUDA 13.
"""

import ctypes
import sys
from collections.abc import Callable

# Each state includes those before it.
STATES = ("subscribed", "with launch callbacks", "showing code", "after a trace")
# CUPTI's numbers for two domains of callbacks, for the calls that launch kernels and graphs, for
# the callback that shows a kernel's code, and for a kind of record.
DRIVER_API, RESOURCE = 1, 3
LAUNCH_CALLS, MODULE_PROFILED, CONCURRENT_KERNEL = (307, 442, 514, 515, 652, 653), 8, 10
Pointer = ctypes.POINTER(ctypes.c_size_t)

nothing, buffer = ctypes.CDLL(None).abs, ctypes.create_string_buffer(1 << 20)


@ctypes.CFUNCTYPE(None, Pointer, Pointer, Pointer)
def provide_buffer(address: ctypes.Array, size: ctypes.Array, most_records: ctypes.Array) -> None:
    address[0], size[0], most_records[0] = ctypes.addressof(buffer), len(buffer), 0


def call(name: str, *arguments: object) -> None:
    if status := getattr(ctypes.CDLL("libcupti.so.13"), f"cupti{name}")(*arguments):
        sys.exit(f"cupti{name} failed with {status}")


def enter(state: str, work: Callable[[], object]) -> None:
    """`work` launches some kernels, and waits for them."""
    reached = STATES[: STATES.index(state) + 1]
    call("Subscribe", ctypes.byref(subscriber := ctypes.c_void_p()), nothing, None)
    for launch in LAUNCH_CALLS if "with launch callbacks" in reached else ():
        call("EnableCallback", 1, subscriber, DRIVER_API, launch)
    if "showing code" in reached:
        call("EnableCallback", 1, subscriber, RESOURCE, MODULE_PROFILED)
    if "after a trace" in reached:
        call("ActivityRegisterCallbacks", provide_buffer, nothing)
        call("ActivityEnable", CONCURRENT_KERNEL)
        work()
        call("ActivityDisable", CONCURRENT_KERNEL)
        call("ActivityFlushAll", 1)
