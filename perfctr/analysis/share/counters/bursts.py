"""Each traced kernel's counts on the pipes, which give a region's mix of kernels.

Coarse samples cannot tell kernels apart. The trace still shows how the mix changes, so a kernel
then gets its time from that, and its rates from the finest samples.
"""

import numpy as np

from perfctr.analysis.share.counters.alignment import find_offset
from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.samples import Samples
from perfctr.analysis.share.counters.sharing import Sharing
from perfctr.analysis.share.counters.sums import add_fine_rows, add_kernel_rows, burst_group
from perfctr.analysis.state.samples import (
    USUAL_OFFSET,
    burst_row_type,
    fine_row_type,
    kernel_row_type,
)
from perfctr.analysis.tables import appended, find, groups, split_by, table
from perfctr.model.intervals import Array, union

SAME_CLOCK = 10e-6  # the trace and the samples usually agree more closely than this


class BurstFit:
    """Of one chunk. `work` has its spans, and `traced` its kernels."""

    def __init__(self, sharing: Sharing, samples: Samples, work: Array, traced: Array) -> None:
        self._sharing, self._samples, self._work, self._traced = sharing, samples, work, traced

    def _fit_kernels(self, rows: Array, row: Array, traced: Array, offset: float) -> None:
        """A second fit, of the samples in bursts, with kernels in place of their spans."""
        samples, spans = self._samples, self._work[self._work["busy"] & ~self._work["traced"]]
        slack = abs(offset - USUAL_OFFSET)
        starts, ends = union(traced["start"] - slack, traced["end"] + slack)
        touched = np.searchsorted(ends, samples.starts) < np.searchsorted(starts, samples.ends)
        if not (touched := touched & ~samples.lost).any():
            return
        some = Samples(samples.starts[touched], samples.ends[touched], samples.values[touched])
        spans["start"] += offset
        spans["end"] += offset
        work, row = appended(traced, spans), np.append(row, np.full(len(spans), len(rows)))
        if abs(shift := offset - USUAL_OFFSET) > SAME_CLOCK:  # either clock may be off
            varying = Samples(some.starts, some.ends, some.values[:, self._sharing.fitted])
            moving = work["symbol"] > 0
            shift = find_offset(varying, self._sharing.pieces(work, 0), shift, 0, moving)
            work["start"] += shift * moving
            work["end"] += shift * moving
        fit = Fit(some, self._sharing.pieces(work, 0))
        rows["seconds"] = np.bincount(row[fit.cells.piece], fit.cells.seconds, len(rows) + 1)[:-1]
        for at, shares in self._sharing.shares(
            fit, work, list(self._sharing.pipes), row, len(rows) + 1
        ).items():
            pipe = list(self._sharing.pipes).index(at)
            rows["counts"][:, pipe] = shares.counts[:-1]
            rows["replicates"][:, pipe] = shares.replicates[:-1]

    def _at_fine_rates(self, kernels: Array, seconds: Array) -> Array:
        """A row for each of the `kernels` that lasts that long, at the rates that the finest
        samples gave it. One that has had no such samples has 0 seconds."""
        rows = table(fine_row_type(len(self._sharing.pipes)), kernels)
        for process, at in split_by(kernels["process"]).items():
            fine = self._sharing.users[process].work.samples.fine_rows
            found = find(_kernel_keys(fine), _kernel_keys(kernels[at]))
            if len(at := at[found >= 0]):
                fine = fine[found[found >= 0]]
                scale = seconds[at] / fine["seconds"]
                rows["seconds"][at] = seconds[at]
                rows["counts"][at] = fine["counts"] * scale[:, None]
                rows["replicates"][at] = fine["replicates"] * scale[:, None, None]
        return rows

    def add_to_sums(self, offset: float) -> bool:
        """Says whether the bursts are mostly of kernels that need finer samples than these."""
        samples, traced = self._samples, self._traced
        if not self._sharing.pipes or not len(traced) or samples.lost.all():
            return False
        row, examples = groups(traced, "process", "set", "symbol", "burst")
        starts, ends = (
            traced[e].clip(samples.starts[0], samples.ends[-1]) for e in ("start", "end")
        )
        of, seconds = traced[examples], np.bincount(row, ends - starts)
        finest = self._sharing.sampled.is_fine(samples.period)
        rows = self._at_fine_rates(of, seconds * (not finest))
        if (to_fit := (rows["seconds"] == 0) & ((seconds > 0) | finest)).any():
            fitted = table(rows.dtype, of)
            self._fit_kernels(fitted, row, traced, offset)
            rows[to_fit] = fitted[to_fit]
        rows, of = rows[rows["seconds"] > 0], of[rows["seconds"] > 0]
        kernels = table(kernel_row_type(len(self._sharing.pipes)), rows)
        kernels["replicates"] /= of["odds"][:, None, None]
        bursts = table(
            burst_row_type(len(self._sharing.pipes)),
            rows,
            counts=rows["counts"] / of["odds"][:, None],
        )
        bursts["group"] = burst_group(of["burst"], of["odds"] == 1)
        for process, own in split_by(of["process"]).items():
            add_kernel_rows(self._sharing.users[process].work.samples, kernels[own], bursts[own])
            if finest:
                add_fine_rows(self._sharing.users[process].work.samples, rows[own])
        return not finest and bool(seconds[to_fit].sum() > seconds.sum() / 2)


def _kernel_keys(rows: Array) -> Array:
    keys: Array = rows["set"].astype(np.int64) << 32 | rows["symbol"]
    return keys
