"""Looks after the run folder while the program runs, and has it folded in a process of its own."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from perfctr.nvidia.isolated import python_command
from perfctr.recording import series
from perfctr.recording.folder import POWER, RunFolder

CHECK_PERIOD = 0.5
SAVE_PERIOD = 2.0
SAMPLE_FILES = 6  # a chunk and a half, before which there is nothing to fold


def vanished(folder: RunFolder) -> str:
    return (
        f"the run folder {folder.path} was removed during the run, so the measurements are lost. "
        "Set TMPDIR to a folder that nothing cleans."
    )


def _has_grown(folder: RunFolder, step: int) -> bool:
    """A short run is folded at its end, which spares the node a process."""
    if folder.manifest.timeline:  # the launcher folds its samples
        return any(series.part(first, 1).exists() for first in folder.journals(step))
    gpus = {path.name.partition(".")[0] for path in folder.mailbox.path.glob("*.ready")}
    streams = [folder.path / POWER, *folder.journals(step)]
    return any(series.part(first, 1).exists() for first in streams) or any(
        len(folder.mailbox.sample_files(gpu)) >= SAMPLE_FILES for gpu in gpus
    )


def _spawn(folder: RunFolder, step: int) -> "subprocess.Popen[bytes]":
    """In its own session, so that signals for the program's group leave it alone."""
    # With a malloc arena for each thread, the fold would hold a quarter more memory.
    return subprocess.Popen(
        [*python_command(__name__, "main"), str(folder.path), str(step), str(os.getpid())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1"},
        start_new_session=True,
    )


@contextlib.contextmanager
def folding(folder: RunFolder, step: int, announce: Callable[[str], None]) -> Iterator[None]:
    done = threading.Event()
    folds: list[subprocess.Popen[bytes]] = []

    def watch() -> None:
        while not done.wait(CHECK_PERIOD):
            if not folder.exists():
                return announce(vanished(folder))
            with contextlib.suppress(OSError):
                if not folds and _has_grown(folder, step):
                    folds.append(_spawn(folder, step))
            if folds and (status := folds[0].poll()):
                return announce(
                    f"folding during the run ended with status {status}, so {folder.path} will "
                    "grow. Nothing is lost while it has room."
                )

    watcher = threading.Thread(target=watch, name="perfctr folding", daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        for fold in folds:
            fold.kill()  # its checkpoint is always whole
            fold.wait()


def main() -> None:
    """Should this fail, the recordings stay, and the launcher folds them at the end."""
    os.nice(10)
    from perfctr.analysis.fold import Fold

    path, step, launcher = sys.argv[1:]
    fold = Fold(RunFolder.open(Path(path)), int(step))
    while os.getppid() == int(launcher):
        fold.keep_up(SAVE_PERIOD)
        time.sleep(CHECK_PERIOD)
