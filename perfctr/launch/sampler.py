"""Starts the PM sampler beside a program, and ends it afterwards."""

import contextlib
import os
import select
import subprocess
import threading
import time
from collections.abc import Iterator

from perfctr.nvidia.failure import VendorError
from perfctr.nvidia.isolated import python_command
from perfctr.recording.mailbox import Mailbox, Order

POLL_PERIOD = 0.005
START_TIMEOUT = 20.0  # as in csrc/sources/sampler.c
END_TIMEOUT = 3.0


class Sampling:
    def __init__(self, box: Mailbox, order: Order, cupti: str) -> None:
        self._box, self._order = box, order
        self._environment = {**os.environ, "PERFCTR_CUPTI": cupti, "OPENBLAS_NUM_THREADS": "1"}

    def follow(self, pid: int) -> None:
        """Sampling goes on while that process lives, even if the launcher is killed."""
        self._order.pids.append(pid)
        with contextlib.suppress(OSError):
            self._box.post(self._order)

    def _spawn(self, module: str) -> "subprocess.Popen[bytes]":
        """In its own session, so that signals for the program's group leave it alone."""
        return subprocess.Popen(
            [*python_command(module, "main"), str(self._box.path)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self._environment,
            start_new_session=True,
        )

    def _report_death(self, sampler: "subprocess.Popen[bytes]") -> None:
        """The program must not wait for a sampler that has crashed."""
        if status := sampler.wait():
            failure = VendorError("the sampler", detail=f"it ended with status {status}")
            self._box.set("all", "failed", failure.as_json())

    def start_now(self, gpus: list[str]) -> VendorError | None:
        """Has those GPUs sampled before any program asks. Returns what stood in the way."""
        deadline = time.monotonic() + START_TIMEOUT
        for gpu in gpus:
            self._box.set(gpu, "wanted")
        while waiting := [gpu for gpu in gpus if not self._box.has(gpu, "ready")]:
            for failure in filter(None, map(self._box.failure, waiting)):
                return VendorError.from_json(failure)
            if time.monotonic() > deadline:
                return VendorError("the sampler", detail="no sample came")
            time.sleep(POLL_PERIOD)
        return None

    def _has_reached(self, gpu: str, moment: float) -> bool:
        if not self._box.has(gpu, "ready") or self._box.failure(gpu):
            return True
        return self._box.sampled_until(gpu, len(self._order.counters[gpu])) > moment

    def _await_last_samples(self) -> None:
        ended = time.monotonic()
        while time.monotonic() < ended + END_TIMEOUT and not all(
            self._has_reached(gpu, ended) for gpu in self._order.counters
        ):
            time.sleep(POLL_PERIOD)

    @contextlib.contextmanager
    def running(self) -> Iterator["Sampling"]:
        self.follow(os.getpid())
        sampler = self._spawn("perfctr.sources.counters")
        threading.Thread(target=self._report_death, args=(sampler,), daemon=True).start()
        try:
            yield self
            self._await_last_samples()
        finally:
            self._box.set("all", "ended")
            if not any(self._box.has(gpu, "wanted") for gpu in self._order.counters):
                self._stop_unless_shared(sampler)
            assert sampler.stdout
            with sampler.stdout as closed_when_done:
                select.select([closed_when_done], [], [], END_TIMEOUT)

    def _stop_unless_shared(self, sampler: "subprocess.Popen[bytes]") -> None:
        """A program that never used a GPU does not wait for the sampler to finish starting."""
        if self._box.neighbours() == [self._box]:
            sampler.kill()
