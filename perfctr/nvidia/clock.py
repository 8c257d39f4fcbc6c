"""NVIDIA's libraries give Unix times, and the journals are on the monotonic clock."""

import time


def unix_offset_ns() -> int:
    """The Unix time less the monotonic clock's. Being preempted between the readings lowers it."""
    return max(time.time_ns() - time.monotonic_ns() for _ in range(5))
