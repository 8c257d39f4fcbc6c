"""Under torchrun: ranks on one GPU scale arrays of different sizes between NCCL all-reduces."""

import os
import sys

import torch
import torch.distributed as dist

from perfctr import marker

rank, steps = int(os.environ["RANK"]), int(sys.argv[1])
# NCCL refuses two ranks on one GPU unless it takes them for two hosts.
os.environ |= {"NCCL_HOSTID": f"host{rank}", "NCCL_SOCKET_IFNAME": "lo"}
os.environ |= {f"NCCL_{transport}_DISABLE": "1" for transport in ("P2P", "SHM", "IB")}
dist.init_process_group("nccl", device_id=torch.device("cuda", 0))
data = torch.ones(2**27 * (rank + 1), dtype=torch.float64, device="cuda")
message = torch.ones(2**18, device="cuda")
with marker.region("job"):
    for _ in range(steps):
        with marker.region("scale"):
            data.mul_(1.0001)
        with marker.region("reduce"):
            dist.all_reduce(message, dist.ReduceOp.MAX)
    torch.cuda.synchronize()
dist.destroy_process_group()
