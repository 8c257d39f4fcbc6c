"""transformer.py STEPS [around|none]: trains a BF16 transformer, timing all but two warm-up steps.

Each part of a step is a region. With `around` the timed loop is one, and with `none` nothing is.
A run of 10,000 steps or more also copies a checkpoint to the host.
"""

import json
import sys
import time
from contextlib import nullcontext

import torch

from perfctr import marker

steps, around = int(sys.argv[1]), sys.argv[2:] == ["around"]
part = nullcontext if sys.argv[2:] else marker.region

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(1024, 16, 4096, dropout=0, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6).to("cuda", torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)
inputs = torch.randn(32, 512, 1024, device="cuda", dtype=torch.bfloat16)


def train(count: int) -> None:
    for step in range(1, count + 1):
        with part("forward"):
            loss = torch.nn.functional.mse_loss(model(inputs), inputs)
        with part("backward"):
            loss.backward()
        with part("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
        if step % 10_000 == 0:
            torch.cuda.synchronize()
            with part("checkpoint"):
                for weights in model.parameters():
                    weights.cpu()
    torch.cuda.synchronize()


train(2)
began = time.perf_counter()
with marker.region("loop") if around else nullcontext():
    train(steps)
print(json.dumps({"seconds": time.perf_counter() - began}))
