"""The process that folds samples while the program runs, so that they do not pile up."""

import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from perfctr.recording.mailbox import Mailbox, Order

if TYPE_CHECKING:  # a short run ends before NumPy and SciPy are needed here
    from perfctr.analysis.counters.fold import Folding

GLANCE = 0.5
# One file is still being written, and CUPTI may hold the kernel trace of the one before.
FILES_KEPT, FEWEST_FILES = 2, 6


def _fold_finished(box: Mailbox, gpu: str, folding: "Folding") -> None:
    from perfctr.analysis.counters.fold import FILES_AT_ONCE
    from perfctr.recording.samples import write_folded

    known_until = folding.follow()
    while len(paths := box.sample_files(gpu)[:-FILES_KEPT][:FILES_AT_ONCE]) == FILES_AT_ONCE:
        rows = folding.read(paths)
        if rows[:, 1].max(initial=0) > known_until:
            return
        chunk = folding.fold(rows)
        write_folded(box, gpu, chunk.until, chunk.as_arrays())
        for path in paths:
            path.unlink()


def _keep_folding(box: Mailbox, order: Order) -> None:
    foldings: dict[str, Folding] = {}
    while box.is_open():
        time.sleep(GLANCE)
        for gpu in (gpu for gpu in order.counters if len(box.sample_files(gpu)) >= FEWEST_FILES):
            from perfctr.analysis.counters import fold

            if gpu not in foldings:
                foldings[gpu] = fold.Folding(box, order, gpu)
            _fold_finished(box, gpu, foldings[gpu])


def main() -> None:
    """Should this fail, the samples stay, and the launcher folds them at the end."""
    os.nice(10)
    box = Mailbox(Path(sys.argv[1]))
    if order := box.order():
        _keep_folding(box, order)
