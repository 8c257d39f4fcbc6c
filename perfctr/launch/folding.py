"""The helper that folds the run folder while the program runs."""

import contextlib
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from perfctr.launch.supervisor import Helper
from perfctr.recording import series
from perfctr.recording.folder import POWER, RunFolder
from perfctr.sources import helper

if TYPE_CHECKING:  # it is slow to load
    from perfctr.analysis.fold.regions import Fold

CHECK_PERIOD = 0.5
LONG_CHECK_PERIOD = 1.5  # where samples are long and so are chunks. Each look takes about 15 ms
SAVE_PERIOD = 2.0
SAMPLE_FILES = 5  # more than a chunk, before which there is nothing to fold
MANY_JOURNALS = 50  # of 256 kB or more each
END_TIMEOUT = 3.0  # for the chunk that it is folding as the program ends
# With it the helper tells how long the program must run for its unsaved work to be of use.
USEFUL_FROM = "useful_from"


class Folding(Helper):
    """A short run is folded at its end, which spares the node a process."""

    name, module = "the process that sums the recordings", __name__
    outlook = "Another takes up from its last checkpoint, and nothing is lost."
    patience = 60.0  # it runs at a low priority, and the recordings can wait

    def __init__(self, folder: RunFolder, step: int) -> None:
        # With a malloc arena for each thread, the fold would hold a quarter more memory.
        super().__init__(folder.path, step, MALLOC_ARENA_MAX="1")
        self._folder, self._step = folder, step
        self._needed, self._check_due = False, time.monotonic() + CHECK_PERIOD
        self._finishing: subprocess.Popen[bytes] | None = None

    def _has_grown(self) -> bool:
        folder, journals = self._folder, self._folder.journals(self._step)
        if len(journals) > MANY_JOURNALS or any(series.part(j, 1).exists() for j in journals):
            return True
        if folder.manifest.timeline:  # the launcher folds its samples
            return False
        gpus = (path.stem for path in folder.mailbox.path.glob("*.ready"))
        return series.part(folder.path / POWER, 1).exists() or any(
            len(folder.mailbox.sample_files(gpu)) >= SAMPLE_FILES for gpu in gpus
        )

    def is_due(self) -> bool:
        if not self._needed and time.monotonic() > self._check_due:
            self._check_due = time.monotonic() + CHECK_PERIOD
            with contextlib.suppress(OSError):
                self._needed = self._has_grown()
        return self._needed

    def ask_to_finish(self, process: "subprocess.Popen[bytes]") -> None:
        """Closing its pipes dismisses it, and it then stores what it has folded."""
        self._finishing = process
        if float(self.words.get(USEFUL_FROM, math.inf)) > time.monotonic():
            process.kill()  # its checkpoint is always whole

    def await_end(self) -> None:
        if process := self._finishing:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(END_TIMEOUT)
            process.kill()
            process.wait()


def _catch_up(fold: "Fold") -> None:
    """Once the helper is dismissed, it reads on only to settle a trial."""
    due = time.monotonic() + SAVE_PERIOD
    for _ in fold.advance(time.monotonic()):
        helper.tell(helper.ALIVE)
        if not fold.trials and helper.dismissed_within(0):
            break
        if time.monotonic() > due:
            fold.save()
            due = time.monotonic() + SAVE_PERIOD


def main() -> None:
    """Should this fail, the recordings stay, and the launcher folds them at the end."""
    os.nice(10)
    from perfctr.analysis.fold.regions import Fold
    from perfctr.analysis.state.samples import FINEST

    folder, step = RunFolder.open(Path(sys.argv[1])), int(sys.argv[2])
    fold, dismissed = Fold(folder, step), False
    helper.tell(USEFUL_FROM, "0")
    while True:
        _catch_up(fold)
        if not fold.judge_trials(time.monotonic(), dismissed):
            fold = Fold(folder, step)
            continue
        fold.save()
        if dismissed:
            break
        for gpu, state in () if fold.trials else fold.sums.samplers.items():
            folder.mailbox.suggest_period(gpu, state.period)
        for due in () if helper.dismissed_within(0) else fold.fold_ahead(time.monotonic()):
            helper.tell(USEFUL_FROM, repr(due))
        periods = (state.period for state in fold.sums.samplers.values() if state.period)
        coarse = min(periods, default=0) > FINEST
        wait = LONG_CHECK_PERIOD if coarse and fold.is_saved else CHECK_PERIOD
        if (dismissed := helper.dismissed_within(wait)) and not fold.trials:
            break
    os._exit(0)  # the launcher waits, and freeing the sums takes a while
