"""The launcher's side of the PM sampler's process."""

import contextlib
import os
import subprocess
import time
from collections import Counter
from collections.abc import Iterator

from perfctr.launch.supervisor import Helper, Supervisor
from perfctr.nvidia.failure import SAMPLER_PROCESS, VendorError
from perfctr.recording.folder import RunFolder
from perfctr.recording.mailbox import Draw, Order
from perfctr.sources.helper import DONE

POLL_PERIOD = 0.005
START_TIMEOUT = 20.0  # as in csrc/sources/sampler.c
END_TIMEOUT = 3.0
TRIES = 2  # to start, after which the program counts by windows


class Sampling(Helper):
    name, module = "the counter sampler", "perfctr.sources.counters"
    outlook = "It is started again, and the result fills the gap and says how much was measured."
    can_stand_by = True

    def __init__(self, folder: RunFolder, order: Order, cupti: str) -> None:
        super().__init__(folder.mailbox.path, PERFCTR_CUPTI=cupti)
        self._folder, self._box, self._order = folder, folder.mailbox, order
        self._failed_starts, self._over, self._served = 0, False, False
        self._tries = Counter[str]()  # by GPU: the samplers that ended while it was awaited

    def follow(self, pid: int) -> None:
        """Sampling goes on while that process lives, even if the launcher is killed."""
        self._order.pids.append(pid)
        self._folder.post(self._order)

    def is_due(self) -> bool:
        return not self._over and not self._box.has("all", "ended")

    def _awaited(self) -> list[str]:
        box = self._box
        wanted = (gpu for gpu in self._order.counters if box.has(gpu, "wanted"))
        return [gpu for gpu in wanted if not box.has(gpu, "ready") and not box.failure(gpu)]

    def is_awaited(self) -> bool:
        return bool(self._awaited())

    def ended(self, problem: str | None) -> None:
        """The program must not wait for a sampler that cannot start, or share the GPU with one."""
        sampled = [gpu for gpu in self._order.counters if self._box.has(gpu, "ready")]
        self._failed_starts += not sampled
        self._over = not problem or self._failed_starts >= TRIES
        self._tries.update(awaited := self._awaited())
        if problem and not self._served:
            given_up = [gpu for gpu in awaited if self._tries[gpu] >= TRIES]
            for gpu in ["all"] if self._over else sampled + given_up:
                self._box.set(gpu, "failed", VendorError(SAMPLER_PROCESS, detail=problem).as_json())
        for gpu in sampled if problem else ():
            self._box.note_draw(gpu, Draw(time.monotonic()))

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
        if not self._box.has(gpu, "ready"):
            return True
        return self._box.sampled_until(gpu, len(self._order.counters[gpu])) > moment

    def _await_last_samples(self) -> None:
        """A sampler that has just failed gets the time to come back. If the samples came all the
        same, as from another run's sampler, that failure has cost nothing."""
        ended, gpus = time.monotonic(), self._order.counters
        while not all(self._has_reached(gpu, ended) for gpu in gpus):
            if self._over or time.monotonic() > ended + END_TIMEOUT:
                return
            time.sleep(POLL_PERIOD)
        self._served = True
        if all(self._box.has(gpu, "ready") for gpu in gpus):
            for gpu in ("all", *gpus):
                self._box.clear(gpu, "failed")

    def _is_needless(self) -> bool:
        """A program that never used a GPU does not wait for the sampler to finish starting."""
        used = any(self._box.has(gpu, "wanted") for gpu in self._order.counters)
        return not used and self._box.neighbours() == [self._box]

    def ask_to_finish(self, process: "subprocess.Popen[bytes]") -> None:
        """One that is done with this run may still serve others."""
        if DONE not in self.words:
            process.kill()

    def _await_release(self, supervisor: Supervisor) -> None:
        if not self._is_needless():
            supervisor.await_until(lambda: DONE in self.words or not self.process, END_TIMEOUT)

    @contextlib.contextmanager
    def running(
        self, supervisor: Supervisor, later: contextlib.ExitStack | None = None
    ) -> Iterator["Sampling"]:
        """The sampler takes up to 0.25 s to release the counters. With `later`, it is that stack
        which waits for it, so that the caller can analyse the samples meanwhile."""
        self.follow(os.getpid())
        with contextlib.ExitStack() as own:
            (later or own).enter_context(supervisor.employing(self))
            (later or own).callback(self._await_release, supervisor)
            try:
                yield self
                supervisor.hurry(self)
                self._await_last_samples()
            finally:
                self._box.set("all", "ended")
