"""Keeps the course of the counts that power follows, until the power samples are folded."""

import numpy as np

from perfctr.analysis.share.counters.fit import Fit
from perfctr.analysis.share.counters.shares import Shares
from perfctr.analysis.share.counters.sharing import Sampled
from perfctr.analysis.state.samples import LOAD
from perfctr.analysis.tables import appended, table
from perfctr.groups.counters import counts_dram_bytes
from perfctr.model.intervals import Array

STEP = 2e-3  # seconds. The power sensor smooths over several times as long


def _columns(sampled: Sampled) -> dict[int, int]:
    """By the index of their counters: DRAM's bytes, instructions, and two pipes' cycles."""
    chip = sampled.table
    others = [chip.warp_instructions, chip.pipes.get("tensor"), chip.pipes.get("fp64")]
    return {
        at: 0 if counts_dram_bytes(name) else 1 + others.index(name)
        for at, name in enumerate(sampled.counters)
        if counts_dram_bytes(name) or name in others
    }


def note_load(
    sampled: Sampled, fit: Fit, work: Array, found: dict[int, Shares], offset: float
) -> None:
    """A row ends at each edge of the `work`, so that a short region has its own counts."""
    columns = {at: column for at, column in _columns(sampled).items() if at in found}
    if not columns:
        return
    samples, cells = fit.samples, fit.cells
    starts, ends = samples.starts - offset, samples.ends - offset
    steps = ends[:: max(round(STEP / samples.period), 1)]
    edges = np.concatenate([work["start"], work["end"], starts[samples.gaps], ends[samples.gaps]])
    edges = np.unique(
        np.concatenate([starts[:1], steps, ends[-1:], edges.clip(starts[0], ends[-1])])
    )
    row = np.searchsorted(edges, work["start"][cells.piece] + (cells.low + cells.high) / 2)
    rows = table(LOAD, len(edges), end=edges)
    for at, column in columns.items():
        rows["counts"][:, column] += np.bincount(row, found[at].cells, len(rows))[: len(rows)]
    unknown = np.append(True, samples.gaps[np.searchsorted(ends, (edges[1:] + edges[:-1]) / 2)])
    rows["counts"][unknown] = np.nan
    state = sampled.state
    state.load = appended(state.load, rows[edges > state.load["end"][-1:].sum()])
