"""What test programs call to use the fake driver."""

import ctypes
import os
import time
from ctypes import byref, c_double, c_void_p
from functools import cache

cuda = ctypes.CDLL(os.environ["PERFCTR_LIBCUDA"])
STREAM = c_void_p(7)


@cache
def _address_of(symbol):
    """The trace reads it after Python has ended."""
    duplicate = ctypes.CDLL(None).strdup
    duplicate.restype = c_void_p
    return duplicate(symbol.encode())


def check(code):
    assert code == 0, f"CUDA error {code}"


def use(device=0):
    context = c_void_p()
    check(cuda.cuInit(0))
    check(cuda.cuDevicePrimaryCtxRetain(byref(context), device))
    check(cuda.cuCtxSetCurrent(context))


def use_second_context():
    context = c_void_p()
    check(cuda.fake_create_context(byref(context), 0))
    check(cuda.cuCtxSetCurrent(context))


def launch(
    seconds=1e-4,
    dfma=0,
    tensor=0,
    read=0,
    written=0,
    watts=0,
    kernel=2,
    grid=1,
    *,
    dadd=0,
    ffma=0,
    hgmma=0,
    hmma=0,
    stream=None,
    block=32,
    shared=0,
    registers=32,
    count=0,
):
    """`kernel` is a number or a symbol. One with ncclDev or waiter in it runs until `release`.

    `dfma`, `dadd` and `ffma` are threads' instructions. `tensor` is FP64 flops on the tensor cores,
    and `hgmma` and `hmma` are BF16 flops by those instructions. Streams 0 to 15 overlap.
    A kernel with "repeat" in its symbol has `count` as an argument, which it ignores.
    """
    if isinstance(kernel, str):
        kernel = _address_of(kernel)
    load = (c_double * 10)(seconds, dfma, tensor, read, written, watts, dadd, ffma, hgmma, hmma)
    count = ctypes.c_uint64(count)
    arguments = (c_void_p * 2)(ctypes.addressof(load), ctypes.addressof(count))
    if registers != 32:
        cuda.fake_set_registers(registers)
    shape = grid, 1, 1, block, 1, 1, shared
    check(cuda.cuLaunchKernel(c_void_p(kernel), *shape, _stream(stream), arguments, None))
    if registers != 32:
        cuda.fake_set_registers(32)


def _stream(number):
    return STREAM if number is None else c_void_p(100 + number)


def head_start(seconds=0.3, phase=None):
    """The GPU begins that late. What is queued by then runs with no gap, however slow the host.

    `phase` has it begin that many seconds after a beat of the power sensor.
    """
    from perfctr import marker

    # perfctr sets its clock at the first marker, which needs an idle GPU. The reset hides it.
    with marker.region("head start"):
        pass
    marker.reset("head start")
    start = time.monotonic() + seconds
    cuda.fake_delay_queue(c_double(start if phase is None else start + (phase - start) % 0.02))


def release():
    check(cuda.fake_release())


def copy(size):
    check(cuda.cuMemcpyDtoD_v2(None, None, ctypes.c_size_t(size)))


def transfer(size, to_host=False, pageable=False, stream=None):
    """At 50 GB/s. From or to pageable memory it is 10 GB/s, and the call waits."""
    ends = c_void_p(3), c_void_p(1 if pageable else 2)
    to, source = reversed(ends) if to_host else ends
    check(cuda.cuMemcpyAsync(to, source, ctypes.c_size_t(size), _stream(stream)))


def free():
    """It takes the host a millisecond."""
    check(cuda.cuMemFree_v2(None))


def prefetch(size):
    check(cuda.cuMemPrefetchAsync_v2(None, ctypes.c_size_t(size), None, 0, STREAM))


def allocate_managed():
    check(cuda.cuMemAllocManaged(None, ctypes.c_size_t(1), 1))


def launch_faulting(size, faulting, seconds=1e-3, **settings):
    """Before its `seconds` of work, it faults for that long on each 64 kiB of so many bytes."""
    cuda.fake_set_faults(ctypes.c_size_t(size), c_double(faulting))
    launch(faulting + seconds, **settings)


def touch_managed(size):
    cuda.fake_touch_managed(ctypes.c_size_t(size))


def make_green_context():
    check(cuda.cuGreenCtxCreate(None, None, 0, 0))


def sync():
    check(cuda.cuCtxSynchronize())


def reset(device=0):
    check(cuda.cuDevicePrimaryCtxReset_v2(device))


def begin_capture():
    check(cuda.cuStreamBeginCapture_v2(STREAM, 0))


def end_capture():
    graph = c_void_p()
    check(cuda.cuStreamEndCapture(STREAM, byref(graph)))
    return graph


def launch_graph(graph):
    check(cuda.cuGraphLaunch(graph, STREAM))
