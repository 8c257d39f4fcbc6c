"""Three regions with the same steps, of which a test upsets the second."""

import contextlib
import os
import signal
import time
from pathlib import Path

import fakegpu as gpu
import stopwatch

SECONDS, WATTS, FLOPS, BYTES = 0.023, 400, 2e9, 1e9  # of a step, which is off the sensor's beat


def steps(name, count, kernel=2, parts=1):
    """In two `parts`, the kernel with the flops is short enough to patch."""
    for step in range(count):
        with stopwatch.region(name):
            for _ in range(parts):
                gpu.launch(SECONDS / 2 / parts, dfma=FLOPS / 2 / parts, watts=WATTS, kernel=kernel)
            gpu.launch(SECONDS / 2, read=BYTES, watts=WATTS, kernel=kernel + 1)
        if step % 10 == 9:
            gpu.sync()


def fault():
    """What a kernel of another process does to the card, if it faults."""
    Path("reset.0").touch()
    with open("faults.0", "a") as faults:
        faults.write(".")


def processes():
    """The launcher's children."""
    tasks = Path(f"/proc/{os.getppid()}/task").glob("*/children")
    return [int(pid) for task in tasks for pid in task.read_text().split()]


def helper(module):
    """The ID of the launcher's helper that runs that module, as soon as there is one."""
    while True:
        for pid in processes():
            with contextlib.suppress(OSError):  # it has just ended
                if pid != os.getpid() and module in Path(f"/proc/{pid}/cmdline").read_text():
                    return pid
        time.sleep(0.05)


def send(name, *pids):
    for pid in pids:
        os.kill(pid, signal.Signals[f"SIG{name}"])


def kill_again_and_again(module):
    """Until that helper's restart is delayed by seconds."""
    for _ in range(6):
        send("KILL", pid := helper(module))
        while pid in processes():
            time.sleep(0.01)
