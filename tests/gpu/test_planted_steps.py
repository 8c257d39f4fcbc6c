"""Slow steps that were planted in training with batches of varying size."""

import json
import sys

import pytest

pytestmark = pytest.mark.gpu

OTHER = """
import sys, time, torch
for _ in sys.stdin:
    a = torch.ones(8192, 8192, device="cuda"); until = time.monotonic() + 0.1
    print(flush=True)
    while time.monotonic() < until: (a @ a).sum().item()
    del a
    print(flush=True)
"""
TRAINING = f"""
import json, os, random, subprocess, sys, time, torch
from perfctr import marker
unmeasured = {{k: v for k, v in os.environ.items() if not k.startswith(("PERFCTR", "CUDA_INJ"))}}
pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
other = subprocess.Popen([sys.executable, "-c", {OTHER!r}], env=unmeasured, **pipes)
def start_other(): print(file=other.stdin); other.stdout.readline()
start_other(); other.stdout.readline()
seed, width, depth, fewest, most = map(int, sys.argv[1:])
random.seed(seed)
planted = dict(zip(random.sample(range(20, 2000), 30), ["host", "work", "other_process"] * 10))
layers = (torch.nn.Linear(width, width, dtype=torch.bfloat16) for _ in range(depth))
model = torch.nn.Sequential(*layers).cuda()
batches = torch.ones(2**17, width, dtype=torch.bfloat16, device="cuda")
model(batches).sum().backward()
for step in range(1, 2001):
    cause = planted.get(step)
    if cause == "other_process": start_other()
    with marker.region("step"):
        time.sleep(0.1 * (cause == "host"))
        rows = len(batches) if cause == "work" else 256 * random.randint(fewest, most)
        loss = model(batches[:rows]).sum(); loss.backward(); loss.item()
    if cause == "other_process": other.stdout.readline()
print(json.dumps(planted))
"""


# A seed, the layers' width and number, and the range of batches. The first two shaped the method.
@pytest.mark.parametrize("model", ["1 4096 8 16 48", "2 3072 12 12 56", "3 3584 10 14 44"])
def test_thirty_among_2000_are_found_with_their_causes(card, model):
    pytest.importorskip("torch")
    run = card.measure("-g ROOFLINE", sys.executable, "-c", TRAINING, *model.split())
    planted = {int(step): cause for step, cause in json.loads(run.stdout.splitlines()[0]).items()}
    found = {call.call: call.cause for call in run["step"].slow_calls}
    right, false = found.items() & planted.items(), found.keys() - planted.keys()
    print(f"\n  {len(right)} of 30 right, {len(false)} false alarms")
    print(*(call for call in run["step"].slow_calls if call.call in false), sep="\n")
    assert len(right) >= 28 and len(false) <= 2
