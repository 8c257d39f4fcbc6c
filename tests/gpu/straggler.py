"""Under mpirun: ranks share a GPU, and rank 3 takes 70 ms longer to prefetch in each step."""

import time

import cupy
from mpi4py import MPI

from perfctr.marker import region

world, data = MPI.COMM_WORLD, cupy.ones(2**26)
data *= 1.0001
for step in range(10):
    with region("reduce"):
        world.allreduce(step)
    with region("solve"):
        for _ in range(20):
            data *= 1.0001
        cupy.cuda.Device().synchronize()
    with region("prefetch"):
        time.sleep(0.08 if world.rank == 3 else 0.01)
    if step == 6:
        with region("write_log"):
            time.sleep(0.015)
