"""What CUPTI alone adds to a host-bound PyTorch loop, with callbacks that do nothing.

Needs a GPU, PyTorch and transformers. The host's speed drifts, so each pass of the model is timed
against some work on the CPU.
"""

import ctypes
import statistics
import time
from collections.abc import Callable

import torch
from models import control, llama, tokens

DRIVER_API, LAUNCH_CALLS, CONCURRENT_KERNEL = 1, (307, 442, 652, 653), 10
PASSES, BUFFER_SIZE = 200, 1 << 20
Pointer = ctypes.POINTER(ctypes.c_size_t)
buffers = []


@ctypes.CFUNCTYPE(None, Pointer, Pointer, Pointer)
def provide_buffer(address: ctypes.Array, size: ctypes.Array, most_records: ctypes.Array) -> None:
    buffers.append(ctypes.create_string_buffer(BUFFER_SIZE))
    address[0], size[0], most_records[0] = ctypes.addressof(buffers[-1]), BUFFER_SIZE, 0


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    torch.set_grad_enabled(False)
    torch.backends.cuda.enable_cudnn_sdp(False)
    model, token = llama().to(torch.bfloat16).eval(), tokens(4, 1)
    cupti, nothing = ctypes.CDLL("libcupti.so.13"), ctypes.CDLL(None).abs

    def one_pass() -> None:
        model(input_ids=token)
        torch.cuda.synchronize()

    def cost() -> float:
        return statistics.median(seconds(one_pass) / control() for _ in range(PASSES))

    def call(name: str, *arguments: object) -> None:
        if status := getattr(cupti, f"cupti{name}")(*arguments):
            raise SystemExit(f"cupti{name} failed with {status}")

    bare, subscriber = cost(), ctypes.c_void_p()
    call("Subscribe", ctypes.byref(subscriber), nothing, None)
    for launch in LAUNCH_CALLS:
        call("EnableCallback", 1, subscriber, DRIVER_API, launch)
    print(f"Launch callbacks: {cost() / bare - 1:+.1%}")
    call("ActivityRegisterCallbacks", provide_buffer, nothing)
    call("ActivityEnable", CONCURRENT_KERNEL)
    one_pass()
    call("ActivityDisable", CONCURRENT_KERNEL)
    call("ActivityFlushAll", 1)
    print(f"After the kernel trace was on for one pass: {cost() / bare - 1:+.1%}")
    call("Finalize")
    print(f"After cuptiFinalize: {cost() / bare - 1:+.1%}")


if __name__ == "__main__":
    main()
