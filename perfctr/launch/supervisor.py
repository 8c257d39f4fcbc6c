"""Starts the processes that work beside the program, and restarts any that dies or falls silent."""

import contextlib
import math
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from typing import ClassVar

from perfctr.launch import spares
from perfctr.launch.upkeep import Upkeep
from perfctr.recording.folder import RunFolder
from perfctr.recording.mailbox import process_state
from perfctr.sources.helper import ALIVE, DONE, INCIDENT, MARK

TICK = 0.1
START_PATIENCE = 20.0  # NVIDIA's libraries have taken 2.6 s to load on a cold machine
FIRST_DELAY, LONGEST_DELAY = 0.25, 60.0  # before a restart. It doubles while a helper keeps failing
SAME_INCIDENT = 60.0  # a fault that comes back within this many seconds is still the same one
MOST_INCIDENTS = 100  # that the result keeps


class Helper:
    """What to run, and when. Its process reports through sources/helper.py."""

    name: ClassVar[str]  # as messages call it
    module: ClassVar[str]  # whose `main` it runs
    outlook: ClassVar[str]  # what follows for the user when it fails
    patience: ClassVar[float] = 5.0  # seconds of silence, after which it is replaced
    can_stand_by: ClassVar[bool] = False  # its module has a `stand_by`, as spares.py needs

    def __init__(self, *arguments: object, **environment: str) -> None:
        self.arguments, self.environment = list(map(str, arguments)), environment
        self.process: subprocess.Popen[bytes] | None = None
        self.words: dict[str, str] = {}  # all that it has told, each with its latest text

    def is_due(self) -> bool:
        """Whether to start it now."""
        return True

    def is_awaited(self) -> bool:
        """Whether the program waits for it, so that a restart must not."""
        return False

    def ended(self, problem: str | None) -> None:
        """Its process has. The supervisor says the `problem`."""

    def ask_to_finish(self, process: "subprocess.Popen[bytes]") -> None:
        process.kill()


class _Job:
    """One helper, through all of its processes."""

    def __init__(self, helper: Helper, say: Callable[[str], None]) -> None:
        self.helper, self._say, self._patience = helper, say, helper.patience
        self._due = self._delay = self._started = self._silence = 0.0
        self._unread, self._last_output, self._killed_as = b"", "", ""
        self.pipe: int | None = None

    def _start(self) -> None:
        helper = self.helper
        environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **helper.environment}
        helper.process = spares.start(
            helper.module, helper.arguments, environment, helper.can_stand_by
        )
        assert helper.process.stdout
        self.pipe = helper.process.stdout.fileno()
        os.set_blocking(self.pipe, False)
        self._silence, self._last_output, self._killed_as = -START_PATIENCE, "", ""

    def _listen(self) -> None:
        with contextlib.suppress(BlockingIOError):
            while self.pipe is not None:
                if not (more := os.read(self.pipe, 1 << 16)):
                    self.pipe = None
                self._unread += more
        *lines, self._unread = self._unread.split(b"\n")
        for line in (line.decode(errors="replace") for line in lines if line):
            if not line.startswith(MARK):
                self._last_output = line.removeprefix("perfctr: ").rstrip(".")
                continue
            word, _, text = line.removeprefix(MARK).partition(" ")
            self.helper.words[word] = text
            if word == ALIVE:
                self._silence = 0
            elif word == INCIDENT:
                self._say(text)

    def _problem(self, status: int) -> str | None:
        if status < 0:
            return self._killed_as or f"was ended by signal {-status} ({signal.strsignal(-status)})"
        return f"failed: {self._last_output or f'its status was {status}'}" if status else None

    def _note_end(self, problem: str | None) -> None:
        now = time.monotonic()
        again = problem and self._due and now - self._started < SAME_INCIDENT
        self._delay = min(max(2 * self._delay, FIRST_DELAY), LONGEST_DELAY) if again else 0
        self._due = now + self._delay
        if problem:
            self._say(f"{self.helper.name} {problem}. {self.helper.outlook}")
        self.helper.ended(problem)

    def _replace_silent(self, process: "subprocess.Popen[bytes]") -> None:
        """One that was merely slow gets twice as long the next time."""
        stopped = process_state(process.pid) == "T"
        how = "was stopped by a signal" if stopped else "gave no sign of life"
        self._killed_as = f"{how} for {self._patience:g} s"
        self._patience *= 1 if stopped else 2
        process.kill()

    def hurry(self) -> None:
        self._due = self._delay = 0

    def let_go(self) -> None:
        if process := self.helper.process:
            for pipe in filter(None, (process.stdin, process.stdout)):
                pipe.close()
        self.helper.process = self.pipe = None

    def tend(self, seconds: float) -> None:
        """Called at least once a tick, with the time since the last call."""
        if process := self.helper.process:
            status = process.poll()
            self._silence += seconds * (DONE not in self.helper.words)  # it may serve other runs
            self._listen()
            if status is not None:
                self.let_go()
                self._note_end(self._problem(status))
            elif self._silence > self._patience and not self._killed_as:
                self._replace_silent(process)
        helper, rested = self.helper, time.monotonic() >= self._due
        if not helper.process and (rested or helper.is_awaited()) and helper.is_due():
            self._started = time.monotonic()
            try:
                self._start()
            except OSError as error:
                self._note_end(f"could not be started: {error.strerror}")


class Supervisor:
    """It has one thread, which also looks after the run folder."""

    def __init__(self, folder: RunFolder, announce: Callable[[str], None]) -> None:
        self._folder, self._announce = folder, announce
        self._upkeep = Upkeep(folder, self._say)
        self._jobs: list[_Job] = []
        self._said: dict[str, float] = {}  # when each incident was last seen
        self._tended, self._done = threading.Condition(), False

    def _say(self, incident: str) -> None:
        now, before = time.monotonic(), self._said.get(incident, -math.inf)
        self._said[incident] = now
        if now - before > SAME_INCIDENT + LONGEST_DELAY:
            incidents = self._folder.manifest.incidents
            incidents[:] = [*incidents, incident][-MOST_INCIDENTS:]
            self._folder.save_if_possible()
            with contextlib.suppress(Warning):  # measure() warns, which may be set to raise
                self._announce(incident)

    def _watch(self, alarm: int) -> None:
        """Time in which this thread did not run is no helper's silence: the whole job may have
        been suspended."""
        before = time.monotonic()
        while not self._done:
            waiting = select.poll()
            for pipe in (alarm, *(job.pipe for job in self._jobs)):
                if pipe is not None:
                    waiting.register(pipe, select.POLLIN)
            if any(pipe == alarm for pipe, _ in waiting.poll(TICK * 1e3)):
                os.read(alarm, 64)
            now = time.monotonic()
            with self._tended:
                for job in self._jobs if self._upkeep.tend() else ():
                    job.tend(min(now - before, 2 * TICK))
                self._tended.notify_all()
            before = now

    @contextlib.contextmanager
    def running(self, *helpers: Helper) -> Iterator["Supervisor"]:
        alarm, self._wake = os.pipe()
        thread = threading.Thread(
            target=self._watch, args=(alarm,), name="perfctr supervisor", daemon=True
        )
        thread.start()
        try:
            with contextlib.ExitStack() as stack:
                for helper in helpers:
                    stack.enter_context(self.employing(helper))
                yield self
        finally:
            self._done = True
            os.write(self._wake, b".")
            thread.join()
            os.close(alarm)
            os.close(self._wake)
            self.check_folder()

    def check_folder(self) -> None:
        """Notes in the manifest whether files have vanished."""
        with self._tended:
            self._upkeep.tend(at_once=True)

    @contextlib.contextmanager
    def employing(self, helper: Helper) -> Iterator[None]:
        """Keeps it running during the block."""
        job = _Job(helper, self._say)
        with self._tended:
            self._jobs.append(job)
            job.tend(0)
        os.write(self._wake, b".")
        try:
            yield
        finally:
            with self._tended:
                self._jobs.remove(job)
            if process := helper.process:
                helper.ask_to_finish(process)
                threading.Thread(target=process.wait, daemon=True).start()
            job.let_go()

    def hurry(self, helper: Helper) -> None:
        """Ends its wait for a restart."""
        with self._tended:
            for job in (job for job in self._jobs if job.helper is helper):
                job.hurry()

    def await_until(self, condition: Callable[[], object], seconds: float) -> None:
        """The condition is checked whenever the helpers have been heard."""
        with self._tended:
            self._tended.wait_for(lambda: condition() or not self._folder.exists(), seconds)
