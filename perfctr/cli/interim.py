"""--every: rewrites the output files while the program runs."""

import argparse
import contextlib
import os
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path

from perfctr.cli.console import say
from perfctr.model.errors import PerfctrError
from perfctr.nvidia.isolated import python_command
from perfctr.recording.folder import RunFolder


class _Reporter(threading.Thread):
    """Each report is made by a process of its own, which the program's end can cut short."""

    def __init__(self, folder: RunFolder, paths: list[Path], options: argparse.Namespace) -> None:
        super().__init__(name="perfctr interim reports", daemon=True)
        self._period, self._folder = options.every, folder
        self._claims = [options.claims[path] for path in paths if path in options.claims]
        targets = (options.claims[p].spare if p in options.claims else p for p in paths)
        flags = {"--stats": options.stats, "--summary": options.summary}
        self._command = [
            *python_command("perfctr.cli.main", "run"),
            *("report", str(folder.path), *(flag for flag in flags if flags[flag])),
            *(f"--output={path}" for path in targets),
        ]
        self._done, self._lock = threading.Event(), threading.Lock()
        self._child: subprocess.Popen[str] | None = None

    def _report(self) -> str | None:
        """Returns what went wrong."""
        with self._lock:
            if self._done.is_set():
                return None
            child = self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                errors="replace",
                start_new_session=True,
            )
        said = child.communicate()[1].strip().rpartition("\n")[2].removeprefix("perfctr: ")
        if child.returncode:
            return said or f"it ended with status {child.returncode}."
        for claim in self._claims:
            claim.settle()
        return None

    def run(self) -> None:
        complained = False
        while not self._done.wait(self._period) and self._folder.exists():
            try:
                problem = self._report()
            except (OSError, PerfctrError) as error:
                problem = str(error)
            if problem and not complained and not self._done.is_set():
                say(f"an interim report failed, and the run goes on: {problem}")
                complained = True

    def stop(self) -> None:
        with self._lock:
            self._done.set()
            if self._child:
                self._child.terminate()
        self.join()


@contextlib.contextmanager
def reporting(folder: RunFolder, paths: list[Path], options: argparse.Namespace) -> Iterator[None]:
    if not options.every or not paths:
        yield
        return
    reporter = _Reporter(folder, paths, options)
    reporter.start()
    try:
        yield
    finally:
        reporter.stop()
