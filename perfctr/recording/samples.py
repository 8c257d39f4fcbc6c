"""A GPU's samples in a run's mailbox."""

import contextlib
from pathlib import Path

import numpy as np

from perfctr.model.intervals import Array
from perfctr.recording.mailbox import LEADING_COLUMNS


def read_samples(paths: list[Path], counters: int) -> Array:
    """Rows of the leading columns and then the counters. A damaged row is a lost sample."""
    width = LEADING_COLUMNS + counters
    parts = [np.empty((0, width))]
    for path in paths:
        with contextlib.suppress(OSError):  # it has just been folded
            raw = path.read_bytes()
            parts.append(
                np.frombuffer(raw, "<f8", len(raw) // 8 // width * width).reshape(-1, width)
            )
    rows = np.concatenate(parts)
    with np.errstate(invalid="ignore", over="ignore"):
        lengths = rows[:, 1] - rows[:, 0]
        rows = rows[(lengths > 0) & (lengths < 1) & (rows[:, 0] > 0) & (rows[:, 0] < 1e9)]
        rows[:, LEADING_COLUMNS:][~(np.abs(rows[:, LEADING_COLUMNS:]) < 1e30)] = np.nan
    # CUPTI can give infinity for a sample that came in two parts. A unit that the GPU lacks has
    # no value in any sample.
    missing = np.isnan(rows)
    rows = rows[~missing[:, 2 * missing.sum(axis=0) < len(rows)].any(axis=1)]
    ordered: Array = rows[np.argsort(rows[:, 0], kind="stable")]
    return ordered
