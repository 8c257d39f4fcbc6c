"""A program with a known flop count. The driver compiles its kernel, so it needs no nvcc."""

import sys

from perfctr import marker
from perfctr.nvidia.device import Device
from perfctr.nvidia.driver import Driver
from perfctr.nvidia.failure import VendorError

REGION = "known_answer"
BLOCKS, THREADS, STEPS, CALLS = 64, 128, 1000, 6
FLOPS = 2 * BLOCKS * THREADS * STEPS * CALLS

# Each thread does `steps` FP64 fused multiply-adds and stores the result.
KERNEL = b"""
.version 6.3
.target sm_75
.address_size 64
.visible .entry known_answer(.param .u64 out, .param .u32 steps) {
    .reg .pred more;
    .reg .u32 left;
    .reg .u64 where;
    .reg .f64 x;
    ld.param.u64 where, [out];
    ld.param.u32 left, [steps];
    cvta.to.global.u64 where, where;
    ld.global.f64 x, [where];
again:
    fma.rn.f64 x, x, x, x;
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra again;
    st.global.f64 [where], x;
    ret;
}
"""


def _run(driver: Driver, index: int) -> None:
    device = Device(driver, index, KERNEL)
    launch = device.launcher(REGION, BLOCKS, THREADS, device.allocate(8), STEPS)
    for _ in range(CALLS):
        with marker.region(REGION):
            launch()
    device.wait()


def main() -> None:
    """Arguments: the driver library and a GPU's ordinal."""
    try:
        _run(Driver(sys.argv[1]), int(sys.argv[2]))
    except VendorError as failure:
        sys.exit(str(failure))
